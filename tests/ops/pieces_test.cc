// Tiles, PanAndScan and Patches, and the operators that describe or join their results.
#include <cmath>
#include <numeric>

#include "tests/support/op_registry.h"
#include "tests/support/reference_image.h"

namespace pixmill::test {
namespace {

void AppendPiece(const Array& piece, Array& pieces) {
  pieces.desc.shape[0] += piece.desc.shape[0];
  pieces.values.insert(pieces.values.end(), piece.values.begin(), piece.values.end());
  pieces.tolerance = std::max(pieces.tolerance, piece.tolerance);
}

template <typename Message>
Array NoPieces(const Array& image, const Message& size) {
  Array pieces{Sized(image, size.width(), size.height() > 0 ? size.height() : size.width())};
  pieces.desc.shape[0] = 0;
  return pieces;
}

Array TilesReference(const v1::Step& step, const Inputs& inputs) {
  const Array image = AsImages(inputs[0]);
  Array tiles = NoPieces(image, step.tiles());
  const bool has_overview = inputs.size() > 1;
  const v1::Tiles::Place place = step.tiles().place();
  if (has_overview && place <= v1::Tiles::FIRST) AppendPiece(AsImages(inputs[1]), tiles);
  TensorDesc tile = tiles.desc;
  tile.shape[0] = 1;
  for (int64_t n = 0; n < image.desc.shape[0]; ++n) {
    for (int64_t y = 0; y < Height(image); y += Height(tiles)) {
      for (int64_t x = 0; x < Width(image); x += Width(tiles)) {
        const auto pixel = [&](const Shape& i) { return image.At({n, y + i[1], x + i[2], i[3]}); };
        AppendPiece(Generate(tile, pixel), tiles);
      }
    }
  }
  if (has_overview && (place == v1::Tiles::LAST ||
                       (place == v1::Tiles::LAST_IF_SEVERAL && tiles.desc.shape[0] != 1))) {
    AppendPiece(AsImages(inputs[1]), tiles);
  }
  return tiles;
}

Array PanAndScanReference(const v1::Step& step, const Inputs& inputs) {
  const v1::PanAndScan& scan = step.pan_and_scan();
  const Array image = AsImages(inputs[0]);
  Array pieces = NoPieces(image, scan);
  v1::Step resize;
  resize.mutable_resize()->set_filter(scan.filter() == 0 ? v1::Resize::LINEAR_ANTIALIAS
                                                         : scan.filter());
  resize.mutable_resize()->set_width(static_cast<int32_t>(Width(pieces)));
  resize.mutable_resize()->set_height(static_cast<int32_t>(Height(pieces)));
  const auto add = [&](const Array& part) {
    AppendPiece(RegisteredOps().at(v1::Step::kResize).reference(resize, {part}), pieces);
  };
  add(image);
  const bool wide = Width(image) >= Height(image);
  const int64_t longer = std::max(Width(image), Height(image));
  const int64_t shorter = std::min(Width(image), Height(image));
  const double ratio = static_cast<double>(longer) / static_cast<double>(shorter);
  const int64_t least = scan.min_crop_size() == 0 ? 256 : scan.min_crop_size();
  int64_t count = std::max<int64_t>(std::min(Floor(ratio + 0.5), longer / least), 2);
  count = std::min<int64_t>(count, scan.max_crops() == 0 ? 4 : scan.max_crops());
  const int64_t length = (longer + count - 1) / count;
  if (ratio < (scan.has_min_ratio() ? scan.min_ratio() : 1.2) ||
      std::min(length, shorter) < least) {
    return pieces;
  }
  for (int64_t start = 0; start < longer; start += length) {
    const int64_t size = std::min(length, longer - start);
    add(wide ? Window(image, start, 0, size, shorter, {})
             : Window(image, 0, start, shorter, size, {}));
  }
  return pieces;
}

Array PatchesReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Patches& patches = step.patches();
  const Array image = AsImages(inputs[0]);
  const int64_t side = patches.size();
  const int64_t merge = std::max(patches.merge(), 1);
  const int64_t repeat = std::max(patches.repeat(), 1);
  const int64_t channels = image.desc.shape[3];
  TensorDesc desc = image.desc;
  // The images count as rows of blocks.
  const int64_t down = Height(image) / side / merge;
  desc.shape = {desc.shape[0] * down, Width(image) / side / merge, merge, merge};
  const Shape row =
      patches.planar() ? Shape{channels, repeat, side, side} : Shape{repeat, side, side, channels};
  const Shape rows = {ElementCount(desc.shape), ElementCount(row)};
  desc.shape.insert(desc.shape.end(), row.begin(), row.end());
  Array output = Generate(desc, [&](const Shape& i) {
    const int y = patches.planar() ? 6 : 5;
    return image.At({i[0] / down, (i[0] % down * merge + i[2]) * side + i[y],
                     (i[1] * merge + i[3]) * side + i[y + 1], i[patches.planar() ? 4 : 7]});
  });
  output.desc.shape = rows;
  return output;
}

Array ShapeOfReference(const v1::Step& step, const Inputs& inputs) {
  const v1::ShapeOf& wanted = step.shape_of();
  const Shape& shape = inputs[0].desc.shape;
  std::vector<int> axes(wanted.axes().begin(), wanted.axes().end());
  for (int axis = 0; wanted.axes().empty() && axis < std::ssize(shape); ++axis)
    axes.push_back(axis);
  Array numbers{{TypeOr(wanted.dtype(), kI64)}, {wanted.prefix().begin(), wanted.prefix().end()}};
  for (const int axis : axes) {
    const auto size = static_cast<double>(shape[(axis + shape.size()) % shape.size()]);
    numbers.values.push_back(std::floor(size / std::max(wanted.divisor(), 1)) + wanted.offset());
  }
  if (!wanted.scalar()) numbers.desc.shape = {std::ssize(numbers.values)};
  return numbers;
}

Array JoinRowsReference(const v1::Step& /*step*/, const Inputs& inputs) { return inputs[0]; }

int64_t DrawDivisorOf(StepDraw& draw, int64_t size) {
  return std::gcd(size, int64_t{draw.OneOf({60, 12, 8, 7})});
}

std::string DrawTiles(StepDraw& draw) {
  const Shape& shape = draw.input().shape;
  const size_t rows = shape.size() == 4 ? 1 : 0;
  const int64_t height = DrawDivisorOf(draw, shape[rows]);
  return StrCat("height: ", height, " width: ", DrawDivisorOf(draw, shape[rows + 1]));
}

std::string DrawPanAndScan(StepDraw& draw) { return "min_crop_size: 6" + draw.Size(); }

std::string DrawPatches(StepDraw& draw) {
  const Shape& shape = draw.input().shape;
  const size_t rows = shape.size() == 4 ? 1 : 0;
  const int64_t side = DrawDivisorOf(draw, std::gcd(shape[rows], shape[rows + 1]));
  const int repeat = 1 + draw.Below(2);
  return StrCat("size: ", side, " repeat: ", repeat, " planar: ", draw.Below(2));
}

std::string DrawShapeOf(StepDraw& draw) { return StrCat("divisor: ", 1 + draw.Below(3)); }

std::string DrawJoinRows(StepDraw& /*draw*/) { return ""; }

constexpr char kNormalizeBytes[] = "normalize { scale: 0.5 mean: [1, 2, 3] stddev: [4, 8, 2] }";

std::vector<Case> TilesExamples() {
  return {{{"tiles { width: 5 height: 2 place: LAST }"},
           {Arbitrary({kU8, {4, 15, 3}}), Arbitrary({kU8, {2, 5, 3}})}}};
}

std::vector<Case> PanAndScanExamples() {
  return {
      {{"pan_and_scan { width: 5 height: 4 min_crop_size: 4 }"}, {Arbitrary({kU8, {6, 13, 3}})}}};
}

std::vector<Case> PatchesExamples() {
  return {
      {{"patches { size: 2 merge: 2 repeat: 2 planar: true }"}, {Arbitrary({kF32, {4, 12, 3}})}},
      {{"patches { size: 3 }"}, {Arbitrary({kU8, {6, 9, 3}})}}};
}

std::vector<Case> TypicalPatches() {
  return {{{kNormalizeBytes, "patches { size: 14 merge: 2 repeat: 2 planar: true }"},
           {Zeros({kU8, {448, 448, 3}})}}};
}

std::vector<Case> ShapeOfExamples() {
  return {{{"shape_of { axes: [0, 1] divisor: 2 prefix: 1 }"}, {Arbitrary({kU8, {4, 7, 3}})}}};
}

std::vector<Case> JoinRowsExamples() {
  return {{{"transpose {}", "join_rows {}"}, {Arbitrary({kU8, {4, 7, 3}})}}};
}

const Registration kTiles("tiles", {.reference = TilesReference,
                                    .only_moves = true,
                                    .draw = DrawTiles,
                                    .examples = TilesExamples});
const Registration kPanAndScan("pan_and_scan", {.reference = PanAndScanReference,
                                                .draw = DrawPanAndScan,
                                                .examples = PanAndScanExamples});
const Registration kPatches("patches", {.reference = PatchesReference,
                                        .only_moves = true,
                                        .draw = DrawPatches,
                                        .examples = PatchesExamples,
                                        .typical = TypicalPatches});
const Registration kShapeOf("shape_of", {.reference = ShapeOfReference,
                                         .draw = DrawShapeOf,
                                         .examples = ShapeOfExamples});
const Registration kJoinRows("join_rows", {.reference = JoinRowsReference,
                                           .only_moves = true,
                                           .draw = DrawJoinRows,
                                           .examples = JoinRowsExamples});

using PiecesTest = OpTest;

TEST_F(PiecesTest, TilesComeRowByRowWithTheirOverview) {
  for (const char* place : {"FIRST", "LAST", "LAST_IF_SEVERAL"}) {
    const std::string tiles = StrCat("tiles { width: 7 height: 3 place: ", place, " }");
    for (const Shape& shape : {Shape{6, 21, 3}, {3, 7, 3}, {2, 3, 14, 3}, {0, 3, 7, 3}}) {
      Add({tiles}, {Random({kU8, shape}), Random({kU8, {3, 7, 3}})});
    }
  }
  Add({"tiles { width: 2 }"}, {Random({kU8, {4, 6}})});
  Add({"flip { horizontal: true }", "tiles { width: 2 }"}, {Random({kI64, {4, 6, 2}})});
  Check();
}

TEST_F(PiecesTest, PanAndScanCutsTheLongerSide) {
  for (const Shape& shape : {Shape{10, 11, 3}, {10, 12, 3}, {10, 25, 3}, {61, 9, 3}, {7, 50, 3}}) {
    Add({"pan_and_scan { width: 6 height: 5 min_crop_size: 6 }"}, {Random({kU8, shape})});
    Add({"pan_and_scan { width: 6 min_crop_size: 8 max_crops: 6 min_ratio: 1 }"},
        {Random({kU8, shape})});
  }
  const Report report = Check();
  EXPECT_EQ(report.outcomes[0].output.desc.shape, (Shape{1, 5, 6, 3}));
  EXPECT_EQ(report.outcomes[4].output.desc.shape, (Shape{4, 5, 6, 3}));
  EXPECT_TRUE(report.outcomes[4].placements.empty());
}

TEST_F(PiecesTest, PatchesOfAnySizeAndOrderShareALaunch) {
  for (const DataType dtype : Types({kU8, kF16})) {
    for (const int64_t channels : {1, 3, 4}) {
      for (const char* order : {"", " planar: true"}) {
        for (const char* fields : {"size: 14 merge: 2 repeat: 2", "size: 2 merge: 7", "size: 4",
                                   "size: 7 merge: 2 repeat: 3", "size: 1"}) {
          const std::string patches = StrCat("patches { ", fields, order, " }");
          Add({patches}, {Random({dtype, {28, 84, channels}})});
          Add({"flip { vertical: true horizontal: true }", patches},
              {WithGaps(Random({dtype, {2, 56, 28, channels}}), 1, 5)});
        }
      }
    }
  }
  Add({"patches { size: 2 }"}, {Random({kU8, {4, 6}})});
  Add({"patches { size: 2 }"}, {Zeros({kU8, {0, 4, 6, 3}})});
  EXPECT_GE(Check().largest_batch, 30);
}

TEST_F(PiecesTest, PatchesNormalizeWhatAResizeStoresAsBytes) {
  for (const char* order : {"", " planar: true"}) {
    ExpectFused({.steps = {"resize { filter: NEAREST width: 28 height: 56 }",
                           StrCat("name: 'floats' ", kNormalizeBytes),
                           StrCat("patches { size: 14 merge: 2 repeat: 2", order, " }")},
                 .inputs = {Random({kU8, {9, 11, 3}})},
                 .kept = {"floats"}},
                "resize patches");
  }
  Add({kNormalizeBytes, "slice { axis: 2 stride: -1 }", "patches { size: 2 }"},
      {Random({kU8, {4, 6, 3}})});
  EXPECT_EQ(Check().outcomes[0].KernelNames(), "patches");
}

TEST_F(PiecesTest, ShapeOfGivesSizes) {
  const Array image = Random({kU8, {28, 43, 3}});
  Add({"shape_of { axes: [0, -2] divisor: 14 prefix: 1 }"}, {image},
      ArrayOf({kI64, {3}}, {1, 2, 3}));
  Add({"shape_of { axes: 2 offset: -4 scalar: true dtype: INT32 }"}, {image},
      ArrayOf({kI32, {}}, {-1}));
  Add({"shape_of {}"}, {Zeros({kF64, {0, 5}})});
  Add({"shape_of {}"}, {Zeros({kBool, {}})});
  Add({"resize { filter: LINEAR width: 9 height: 4 }", "shape_of {}"}, {image},
      ArrayOf({kI64, {3}}, {4, 9, 3}));
  EXPECT_EQ(Check().outcomes.back().KernelNames(), "write_numbers");
}

TEST(PiecesRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 6, 3}};
  ExpectRefused({
      {{"tiles {}"}, {image}, "width must be at least 1"},
      {{"tiles { width: 4 }"}, {image}, "do not fill"},
      {{"tiles { width: 2 place: 9 }"}, {image}, "place"},
      {{"tiles { width: 2 }"}, {image, image}, "the overview"},
      {{"tiles { width: 2 }"}, {image, {kF32, {2, 2, 3}}}, "the overview"},
      {{"pan_and_scan { width: 2 height: -1 }"}, {image}, "height"},
      {{"pan_and_scan { width: 2 max_crops: 65 }"}, {image}, "max_crops"},
      {{"pan_and_scan { width: 2 min_crop_size: -1 }"}, {image}, "min_crop_size"},
      {{"pan_and_scan { width: 2 min_ratio: nan }"}, {image}, "min_ratio"},
      {{"pan_and_scan { width: 2 filter: 99 }"}, {image}, "filter"},
      {{"pan_and_scan { width: 2 min_crop_size: 1 }"}, {{kU8, {1, 5}}}, "would be empty"},
      {{"pan_and_scan { width: 2 }"}, {{kU8, {2, 4, 6, 3}}}, "one image"},
      {{"patches {}"}, {image}, "size must be at least 1"},
      {{"patches { size: 2 merge: 2 }"}, {image}, "multiples of size * merge, 4"},
      {{"patches { size: 2147483647 merge: 2147483647 }"}, {image}, "multiples"},
      {{"patches { size: 2 merge: -1 }"}, {image}, "merge"},
      {{"patches { size: 2 repeat: 65 }"}, {image}, "repeat"},
      {{"shape_of { axes: 3 }"}, {image}, "axes: 3"},
      {{"shape_of { divisor: -1 }"}, {image}, "divisor"},
      {{"shape_of { scalar: true }"}, {image}, "scalar"},
      {{"shape_of { dtype: FLOAT32 }"}, {image}, "dtype"},
      {{"shape_of { offset: 2147483647 dtype: INT32 }"}, {image}, "INT32 cannot hold"},
      {{"shape_of { prefix: [1, 1, 1, 1, 1, 1, 1, 1, 1] }"}, {image}, "prefix"},
      {{"join_rows {}"}, {{kU8, {}}}, "no rows"},
  });
}

}  // namespace
}  // namespace pixmill::test
