#include <algorithm>
#include <cmath>

#include "tests/support/op_registry.h"
#include "tests/support/op_tester.h"
#include "tests/support/reference_image.h"

namespace pixmill::test {
namespace {

bool IsLibrarysNearest(v1::Resize::Filter filter) {
  return filter >= v1::Resize::NEAREST_PILLOW && filter <= v1::Resize::NEAREST_OPENCV;
}

double LibrarysNearest(v1::Resize::Filter filter, int64_t index, int64_t in, int64_t out) {
  const auto [at, from, to] = std::tuple<double, double, double>(index, in, out);
  if (filter == v1::Resize::NEAREST_OPENCV) return at * (1 / (to / from));
  if (filter == v1::Resize::NEAREST_TORCH) {
    return static_cast<float>(at) * (static_cast<float>(from) / static_cast<float>(to));
  }
  double centre = from / to / 2;
  for (int64_t i = 0; i < index; ++i) centre += from / to;
  return centre;
}

Taps ResizeTaps(v1::Resize::Filter filter, int64_t index, int64_t in, int64_t out, bool enlarging) {
  const double ratio = static_cast<double>(in) / static_cast<double>(out);
  const double start = static_cast<double>(index) * ratio;
  const double centre = (static_cast<double>(index) + 0.5) * ratio;
  if (filter == v1::Resize::NEAREST) return {{(2 * index + 1) * in / (2 * out), 1}};
  if (IsLibrarysNearest(filter)) {
    return {{std::min(Floor(LibrarysNearest(filter, index, in, out)), in - 1), 1}};
  }
  if (filter == v1::Resize::LINEAR || filter == v1::Resize::CUBIC) {
    return TapsAround(centre - 0.5,
                      filter == v1::Resize::CUBIC ? v1::Sampling::CUBIC : v1::Sampling::LINEAR, in,
                      v1::Sampling::REPLICATE);
  }
  if (filter == v1::Resize::AREA && enlarging) {
    // When either side grows, OpenCV blends two pixels by where the output's far edge falls.
    const int64_t left = index * in / out;
    const double past =
        static_cast<double>((index + 1) * in - (left + 1) * out) / static_cast<double>(in);
    const double share = past <= 0 ? 0 : past - std::floor(past);
    return {{left, 1 - share}, {std::min(left + 1, in - 1), share}};
  }

  if (filter != v1::Resize::AREA) return PillowTaps(filter, centre, ratio, in);
  Taps taps;
  for (int64_t i = Floor(start); i < std::min(Floor(start + ratio) + 1, in); ++i) {
    const auto left = static_cast<double>(i);
    const double covered = std::min(left + 1, start + ratio) - std::max(left, start);
    if (covered > 0) taps.emplace_back(i, covered / ratio);
  }
  return taps;
}

Array ResizeAxis(const Array& image, int axis, v1::Resize::Filter filter, int64_t size,
                 bool enlarging, bool as_pillow) {
  std::vector<Taps> taps;
  for (int64_t i = 0; i < size; ++i) {
    taps.push_back(ResizeTaps(filter, i, image.desc.shape[axis], size, enlarging));
  }
  return as_pillow ? PillowPass(image, axis, std::move(taps)) : FilteredAlong(image, axis, taps);
}

int64_t ScaledSide(int64_t side, int64_t numerator, int64_t denominator) {
  return std::max<int64_t>(
      Round(static_cast<double>(side * numerator) / static_cast<double>(denominator)), 1);
}

Array ResizeReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Resize& resize = step.resize();
  const Array image = AsImages(inputs[0]);
  const int64_t in_width = Width(image);
  const int64_t in_height = Height(image);
  int64_t width = inputs.size() > 1 ? Round(inputs[1].values[1]) : resize.width();
  int64_t height = inputs.size() > 1 ? Round(inputs[1].values[0]) : resize.height();
  if (resize.shorter_side() > 0) {
    width = resize.shorter_side() * in_width / std::min(in_width, in_height);
    height = resize.shorter_side() * in_height / std::min(in_width, in_height);
  }
  if (width == 0) width = ScaledSide(in_width, height, in_height);
  if (height == 0) height = ScaledSide(in_height, width, in_width);

  int64_t scaled_width = width;
  int64_t scaled_height = height;
  if (resize.fit() == v1::Resize::CONTAIN || resize.fit() == v1::Resize::COVER) {
    const bool by_width =
        (width * in_height <= height * in_width) == (resize.fit() == v1::Resize::CONTAIN);
    const int64_t to = by_width ? width : height;
    const int64_t from = by_width ? in_width : in_height;
    scaled_width = ScaledSide(in_width, to, from);
    scaled_height = ScaledSide(in_height, to, from);
  }
  const bool enlarging = scaled_width > in_width || scaled_height > in_height;
  const bool as_pillow = image.desc.dtype == kU8 && resize.filter() >= v1::Resize::LINEAR_ANTIALIAS;
  Array scaled = image;
  for (const int axis : PassAxes(resize.pass_order(), image, scaled_width, scaled_height)) {
    scaled = ResizeAxis(scaled, axis, resize.filter(), axis == 1 ? scaled_height : scaled_width,
                        enlarging, as_pillow);
  }
  Array output = Window(scaled, (scaled_width - width) / 2, (scaled_height - height) / 2, width,
                        height, resize.fill());
  if (!as_pillow && resize.filter() != v1::Resize::NEAREST && !IsLibrarysNearest(resize.filter()))
    output = Inexact(std::move(output), image);
  return WithRank(std::move(output), inputs[0].desc.rank());
}

std::string DrawResize(StepDraw& draw) {
  const char* filter = draw.OneOf({"LINEAR", "LINEAR_ANTIALIAS", "LANCZOS_ANTIALIAS",
                                   "CUBIC_ANTIALIAS", "NEAREST", "CUBIC", "AREA"},
                                  4);
  const std::string size = draw.Size();
  const int order = draw.Below(4);
  return StrCat("fill: 114 filter: ", filter, size, "pass_order: ", order, " fit: ", draw.Below(4));
}

std::vector<Case> ResizeExamples() {
  const Array image = WithGaps(Arbitrary({kU8, {11, 37, 3}}), 0, 2);
  return {
      {{"resize { filter: LINEAR width: 35 height: 9 }", "transpose { perm: [2, 0, 1] }"}, {image}},
      {{"resize { filter: CUBIC_ANTIALIAS width: 35 height: 13 fit: CONTAIN }"}, {image}},
      {{"resize { filter: LINEAR_ANTIALIAS width: 5 height: 3 }", "normalize {}"}, {image}},
      {{"resize { filter: HAMMING width: 37 height: 5 pass_order: PILLOW_13 }"}, {image}},
      {{"resize { filter: AREA width: 4 height: 3 }"}, {Arbitrary({kF16, {5, 6, 5}})}},
  };
}

std::vector<Case> TypicalResizes() {
  return OnPhotos(
      {{"resize { filter: LINEAR width: 224 height: 224 }"},
       {"resize { filter: CUBIC_ANTIALIAS width: 99 height: 99 }",
        "normalize { mean: [1, 2, 3] dtype: FLOAT16 }", "transpose { perm: [2, 0, 1] }"},
       {"resize { filter: LINEAR_ANTIALIAS width: 999 height: 9 pass_order: PILLOW_13 }"}});
}

const Registration kResize("resize", {.reference = ResizeReference,
                                      .draw = DrawResize,
                                      .examples = ResizeExamples,
                                      .typical = TypicalResizes});

using ResizeTest = OpTest;

constexpr const char* kFilters[] = {"NEAREST",
                                    "LINEAR",
                                    "CUBIC",
                                    "AREA",
                                    "LINEAR_ANTIALIAS",
                                    "CUBIC_ANTIALIAS",
                                    "LANCZOS_ANTIALIAS",
                                    "NEAREST_PILLOW",
                                    "NEAREST_TORCH",
                                    "NEAREST_OPENCV",
                                    "BOX",
                                    "HAMMING"};

std::string Resize(const char* filter, int64_t width, int64_t height, const char* more = "") {
  return StrCat("resize { filter: ", filter, " width: ", width, " height: ", height, " ", more,
                " }");
}

TEST_F(ResizeTest, ShrinksAndEnlargesAroundTileEdges) {
  const std::vector<std::pair<int64_t, int64_t>> sizes = {{1, 1},   {31, 7},  {32, 8},  {33, 9},
                                                          {63, 17}, {64, 47}, {65, 33}, {94, 47},
                                                          {47, 90}, {129, 65}};
  const Array image = Random({kU8, {47, 94, 3}});
  for (const char* filter : kFilters) {
    for (const auto& [width, height] : sizes) Add({Resize(filter, width, height)}, {image});
    Add({Resize(filter, 9, 5)}, {Random({kU8, {1, 1, 3}})});
    Add({Resize(filter, 9, 5)}, {Random({kU8, {2, 3, 3}})});
  }
  EXPECT_GE(Check().largest_batch, 12);
}

TEST_F(ResizeTest, TakesEachTypeAndChannelCount) {
  const auto add = [&](const char* filter, const std::vector<PixelFormat>& usual) {
    for (const PixelFormat& format : Formats(usual)) {
      const Array image = Random({format.dtype, {23, 41, format.channels}});
      Add({Resize(filter, 17, 10)}, {image});
      Add({Resize(filter, 67, 30, "fit: CONTAIN fill: 7")}, {image});
    }
  };
  add("NEAREST", {{kI32, 2}});
  add("LINEAR", {{kI8, 4}, {kF16, 19}, {kBf16, 3}});
  add("CUBIC", {{kU16, 1}});
  add("AREA", {});
  add("LINEAR_ANTIALIAS", {{kU8, 1}, {kU8, 5}});
  add("CUBIC_ANTIALIAS", {{kI16, 2}});
  add("LANCZOS_ANTIALIAS", {{kU8, 4}, {kF32, 1}});
  Check();
}

TEST_F(ResizeTest, ReadsViewsAndBatchesAndWritesWindows) {
  const Array image = Random({kU8, {40, 75, 3}});
  for (const char* filter : kFilters) {
    const std::string resize = Resize(filter, 37, 29);
    for (const int64_t shift : {1, 2, 3}) {
      Add({resize}, {WithGaps(image, 0, shift)});
      Add({StrCat("crop { x: ", shift, " y: 3 width: 70 height: 35 }"), resize}, {image});
    }
    Add({resize}, {ViewOf(image, {40, 75, 3}, {75, 1, 3000})});
    Add({resize}, {ViewOf(image, {40, 75, 3}, {0, 3, 1})});
    Add({"flip { vertical: true }", resize}, {image});
    Add({"flip { horizontal: true }", resize}, {image});
    Add({resize, "crop { x: 3 y: 11 width: 33 height: 9 }", "flip { vertical: true }"}, {image});
    Add({resize}, {Random({kU8, {3, 31, 50, 3}})});
    Add({resize}, {Zeros({kU8, {0, 31, 50, 3}})});
  }
  Check();
}

TEST_F(ResizeTest, TakesPointwiseStepsOnPillowsPixelsAndFill) {
  for (const char* fit : {"", "fit: CONTAIN fill: [0, 7, 255]"}) {
    for (const Shape& shape : {Shape{300, 41, 3}, {2, 45, 150, 3}}) {
      Add({Resize("CUBIC_ANTIALIAS", 70, 67, fit),
           "normalize { mean: [1, 2, 3] stddev: [3, 5, 7] }",
           shape.size() == 3 ? "transpose { perm: [2, 0, 1] }" : "flip { horizontal: true }"},
          {Random({kU8, shape})});
    }
  }
  for (const Outcome& outcome : Check().outcomes) {
    EXPECT_EQ(outcome.KernelNames(), "resize_across resize_down");
  }
}

TEST_F(ResizeTest, GoesDownFirstWhereThatPillowDoes) {
  const auto resize = [](int64_t width, int64_t height, const char* order, const char* more = "") {
    return Resize("CUBIC_ANTIALIAS", width, height, StrCat("pass_order: ", order, more).c_str());
  };
  const std::vector<std::tuple<Shape, std::string, bool>> rows = {
      {{40, 30, 3}, resize(20, 20, "PILLOW_13"), false},
      {{41, 30, 3}, resize(20, 20, "PILLOW_13"), true},
      {{21, 10, 3}, resize(20, 20, "PILLOW_13"), true},
      {{20, 10, 3}, resize(20, 20, "PILLOW_13"), false},
      {{300, 3, 3}, resize(2, 20, "PILLOW_12"), false},
      {{301, 3, 3}, resize(2, 20, "PILLOW_12"), true},
      {{301, 3, 3}, resize(2, 20, "ACROSS_FIRST"), false}};
  for (const auto& [shape, step, down_first] : rows) Add({step}, {Random({kU8, shape})});
  const Report report = Check();
  for (size_t i = 0; i < rows.size(); ++i) {
    EXPECT_EQ(report.outcomes[i].KernelNames().starts_with("resize_bytes_down"),
              std::get<bool>(rows[i]));
  }

  const Array tall = Random({kU8, {400, 91, 3}});
  const std::string squeeze = resize(70, 33, "PILLOW_13");
  for (const int64_t shift : {1, 2, 3}) Add({squeeze}, {WithGaps(tall, 0, shift)});
  Add({"flip { vertical: true }", squeeze}, {tall});
  Add({"flip { horizontal: true }", squeeze}, {tall});
  Add({squeeze, "crop { x: 31 y: 11 width: 33 height: 9 }"}, {tall});
  Add({resize(40, 50, "PILLOW_13", " fit: COVER")}, {tall});
  Add({resize(40, 50, "PILLOW_13", " fit: CONTAIN fill: 7")}, {tall});
  Add({resize(40, 50, "PILLOW_13", " fit: CONTAIN fill: 7"), "crop { width: 3 height: 50 }"},
      {tall});
  Add({squeeze}, {Random({kU8, {2, 150, 41, 5}})});
  Add({squeeze}, {Random({kU8, {150, 41}})});
  Check();
}

TEST_F(ResizeTest, MakesOnlyWhatACropKeepsOfAVeryThinImage) {
  const std::string resize = "resize { filter: LANCZOS_ANTIALIAS shorter_side: 256 }";
  for (const Shape& shape : {Shape{8000, 1, 3}, {1, 8000, 3}, {65535, 1, 3}}) {
    const auto color = [](const Shape& index) { return 10 + 100 * index[2]; };
    Add({resize, "crop { center: true width: 24 height: 24 }"}, {Generate({kU8, shape}, color)},
        Generate({kU8, {24, 24, 3}}, color));
  }
  Check();
  ExpectRefused({
      {{resize, "crop { width: 1 height: 2000000 }"},
       {{kU8, {8000, 1}}},
       "weights",
       1,
       Reason::kOverLimit},
      {{resize}, {{kU8, {65535, 1, 3}}}, "max-tensor-bytes", 0, Reason::kOverLimit},
  });
}

TEST_F(ResizeTest, LeavesALargeTranspositionToATiledKernel) {
  const Array image = Random({kU8, {40, 75, 3}});
  for (const int64_t width : {70, 701}) {
    Add({Resize("NEAREST", width, 520), "flip { horizontal: true }", "transpose {}",
         "crop { x: 3 y: 1 width: 515 height: " + StrCat(width - 3) + " }"},
        {image});
  }
  const Report report = Check();
  EXPECT_EQ(report.outcomes[0].KernelNames(), "resize");
  EXPECT_EQ(report.outcomes[1].KernelNames(), "resize transpose");
}

TEST_F(ResizeTest, TakesSidesPast32767) {
  for (const char* filter : kFilters) {
    if (filter == std::string("NEAREST_PILLOW")) continue;  // Its reference would take seconds.
    Add({Resize(filter, 33001, 1)}, {Random({kU8, {2, 40000, 3}})});
    Add({Resize(filter, 1, 5)}, {Random({kU8, {33000, 1, 3}})});
  }
  Check();
}

TEST_F(ResizeTest, FitsAndFills) {
  for (const char* filter : kFilters) {
    for (const char* fit : {"fit: CONTAIN fill: [1, 2, 300]", "fit: CONTAIN", "fit: COVER"}) {
      for (const Shape& shape : {Shape{30, 71, 3}, {71, 30, 3}, {1, 200, 3}}) {
        Add({Resize(filter, 40, 37, fit)}, {Random({kU8, shape, Quantization{1, 9}})});
      }
    }
    // A window of nothing but fill.
    Add({Resize(filter, 40, 40, "fit: CONTAIN fill: 5"), "crop { width: 40 height: 3 }"},
        {Random({kU8, {10, 80, 3}})});
  }
  Check();
}

TEST_F(ResizeTest, WorksOutSizesAndReportsPlacements) {
  struct Row {
    const char* fields;
    Shape shape;
    double scale_x, scale_y, offset_x, offset_y;
  };
  // Of an image 20 wide and 10 high.
  const std::vector<Row> rows = {
      {"width: 5", {2, 5, 3}, 0.25, 0.2, 0, 0},
      {"width: 7", {4, 7, 3}, 0.35, 0.4, 0, 0},
      {"width: 1", {1, 1, 3}, 0.05, 0.1, 0, 0},
      {"height: 15", {15, 30, 3}, 1.5, 1.5, 0, 0},
      {"shorter_side: 7", {7, 14, 3}, 0.7, 0.7, 0, 0},
      {"width: 10 height: 10 fit: CONTAIN", {10, 10, 3}, 0.5, 0.5, 0, 2},
      {"width: 5 height: 5 fit: COVER", {5, 5, 3}, 0.5, 0.5, -2, 0},
  };
  const Array image = Random({kU8, {10, 20, 3}});
  for (const Row& row : rows) Add({StrCat("resize { filter: NEAREST ", row.fields, " }")}, {image});
  Add({"resize { filter: NEAREST shorter_side: 5 }"}, {Random({kU8, {11, 7, 3}})});
  Add({"resize { filter: LINEAR }"}, {image, ArrayOf({kI32, {2}}, {13, 9})});
  Add({"resize { filter: LINEAR }"}, {image, WithGaps(ArrayOf({kI32, {2}}, {13, 9}), 0, 1)});
  const Report report = Check();
  for (size_t i = 0; i < rows.size(); ++i) {
    SCOPED_TRACE(rows[i].fields);
    EXPECT_EQ(report.outcomes[i].output.desc.shape, rows[i].shape);
    ASSERT_EQ(report.outcomes[i].placements.size(), 1U);
    const Placement& placement = report.outcomes[i].placements[0];
    EXPECT_EQ(placement.input_width, 20);
    EXPECT_EQ(placement.input_height, 10);
    EXPECT_DOUBLE_EQ(placement.scale_x, rows[i].scale_x);
    EXPECT_DOUBLE_EQ(placement.scale_y, rows[i].scale_y);
    EXPECT_EQ(placement.offset_x, rows[i].offset_x);
    EXPECT_EQ(placement.offset_y, rows[i].offset_y);
  }
  EXPECT_EQ(report.outcomes[rows.size()].output.desc.shape, (Shape{7, 5, 3}));
  EXPECT_EQ(report.outcomes.back().output.desc.shape, (Shape{13, 9, 3}));
}

TEST(ResizeRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  const TensorDesc size{kI32, {2}};
  ExpectRefused({
      {{"resize { width: 3 }"}, {image}, "filter"},
      {{Resize("99", 3, 3)}, {image}, "filter"},
      {{Resize("LINEAR", 0, 0)}, {image}, "width"},
      {{Resize("LINEAR", 3, -1)}, {image}, "height"},
      {{Resize("LINEAR", 0, 0, "shorter_side: -1")}, {image}, "shorter_side"},
      {{Resize("LINEAR", 3, 0, "shorter_side: 2")}, {image}, "shorter_side"},
      {{Resize("LINEAR", 3, 0, "fit: CONTAIN")}, {image}, "fit"},
      {{Resize("LINEAR", 0, 0, "fit: COVER shorter_side: 2")}, {image}, "fit"},
      {{Resize("LINEAR", 3, 3, "fit: 9")}, {image}, "fit"},
      {{Resize("LINEAR", 3, 3, "fill: [1, 2]")}, {image}, "fill"},
      {{Resize("LINEAR", 3, 3)}, {image, size}, "width"},
      {{Resize("LINEAR", 0, 0)}, {image, size}, "width"},
      {{Resize("LINEAR", 0, 0)}, {image, {kF32, {2}}}, "INT32"},
      {{Resize("LINEAR", 0, 0)}, {image, {kI32, {3}}}, "[height, width]"},
      {{"name: 'size' inputs: ['b', 'b'] add {}",
        "inputs: ['a', 'size'] " + Resize("LINEAR", 0, 0)},
       {image, size},
       "sizes",
       1},
      {{Resize("LINEAR", 3, 3)}, {{kF64, {4, 5}}}, "FLOAT64"},
      {{Resize("LINEAR", 3, 3)}, {{kU8, {0, 5}}}, "inputs"},
      {{Resize("LINEAR", 200000, 200000)}, {image}, "max-tensor-bytes", 0, Reason::kOverLimit},
      {{Resize("LINEAR", INT32_MAX, 1)}, {image}, "width", 0, Reason::kOverLimit},
  });
}

}  // namespace
}  // namespace pixmill::test
