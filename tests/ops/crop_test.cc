// Crop, Flip and Reshape.
#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "tests/support/op_registry.h"
#include "tests/support/op_tester.h"
#include "tests/support/reference_image.h"

namespace pixmill::test {
namespace {

Array CropReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Crop& crop = step.crop();
  const Array image = AsImages(inputs[0]);
  std::array<int64_t, 4> box = {crop.x(), crop.y(), crop.width(), crop.height()};
  if (inputs.size() > 1) std::ranges::transform(inputs[1].values, box.begin(), Round);
  auto [x, y, width, height] = box;
  if (crop.center()) {
    const auto start = [&](int64_t spare) {
      if (crop.round_down()) return Floor(static_cast<double>(spare) / 2);
      return spare < 0 ? spare / 2 : Round(static_cast<double>(spare) / 2);
    };
    x = start(Width(image) - width);
    y = start(Height(image) - height);
  }
  return WithRank(Window(image, x, y, width, height, crop.fill()), inputs[0].desc.rank());
}

std::string DrawCrop(StepDraw& draw) {
  if (draw.Below(4) == 3) return "x: -2 y: 1 fill: 9" + draw.Size();
  const Shape& shape = draw.input().shape;
  const auto span = [&](const char* start_field, const char* size_field, int64_t size) {
    const int half = static_cast<int>(size + 1) / 2;
    const int start = draw.Below(half);
    return StrCat(start_field, start, size_field, size - start - draw.Below(half));
  };
  const size_t row_axis = shape.size() == 4 ? 1 : 0;
  const std::string rows = span("y: ", " height: ", shape[row_axis]);
  return rows + span(" x: ", " width: ", shape[row_axis + 1]);
}

std::vector<Case> CropExamples() {
  return {
      {{"crop { x: 1 width: 137 height: 2 }"}, {Arbitrary({kU8, {3, 139}})}},
      {{"crop { x: -1 y: -1 width: 35 height: 9 fill: 3 }", "convert { dtype: FLOAT32 }"},
       {WithGaps(Arbitrary({kU8, {11, 37, 3}}), 0, 2)}},
  };
}

const Registration kCrop("crop", {.reference = CropReference,
                                  .only_moves = true,
                                  .draw = DrawCrop,
                                  .examples = CropExamples});

Array FlipReference(const v1::Step& step, const Inputs& inputs) {
  const Array image = AsImages(inputs[0]);
  const Array flipped = Generate(image.desc, [&](Shape index) {
    if (step.flip().vertical()) index[1] = Height(image) - 1 - index[1];
    if (step.flip().horizontal()) index[2] = Width(image) - 1 - index[2];
    return image.At(index);
  });
  return WithRank(flipped, inputs[0].desc.rank());
}

std::string DrawFlip(StepDraw& draw) { return draw.OneOf({"horizontal: true", "vertical: true"}); }

std::vector<Case> FlipExamples() {
  return {{{"flip { horizontal: true }"}, {WithGaps(Arbitrary({kU8, {19, 35, 3}}), 0, 2)}}};
}

const Registration kFlip("flip", {.reference = FlipReference,
                                  .only_moves = true,
                                  .draw = DrawFlip,
                                  .examples = FlipExamples});

Array ReshapeReference(const v1::Step& step, const Inputs& inputs) {
  Array array = inputs[0];
  Shape shape(step.reshape().shape().begin(), step.reshape().shape().end());
  if (auto* free = std::ranges::find(shape, -1); free != shape.end()) {
    *free = 1;
    *free = array.desc.elements() / ElementCount(shape);
  }
  array.desc.shape = shape;
  return array;
}

std::string DrawReshape(StepDraw& draw) {
  const Shape& shape = draw.input().shape;
  if (shape.size() == 3) return StrCat("shape: [1, ", absl::StrJoin(shape, ","), "]");
  return StrCat("shape: [-1, ", shape.end()[-2], ",", shape.back(), "]");
}

std::vector<Case> ReshapeExamples() {
  return {{{"reshape { shape: [-1, 3] }"}, {WithGaps(Arbitrary({kU8, {3, 139}}), 0, 1)}}};
}

const Registration kReshape("reshape", {.reference = ReshapeReference,
                                        .only_moves = true,
                                        .draw = DrawReshape,
                                        .examples = ReshapeExamples});

using CropTest = OpTest;

std::string Crop(int64_t x, int64_t y, int64_t width, int64_t height, const char* more = "") {
  return StrCat("crop { x: ", x, " y: ", y, " width: ", width, " height: ", height, " ", more,
                " }");
}

TEST_F(CropTest, CutsAndMirrorsEveryFormat) {
  for (const DataType dtype : {kU8, kI8, kU16, kI16, kI32, kF16, kF32, kF64, kBf16, kI64, kBool}) {
    for (const int64_t channels : {1, 2, 3, 4, 5, 19}) {
      const Array image = Random({dtype, {6, 70, channels}});
      Add({Crop(1, 2, 67, 3)}, {image});
      Add({Crop(69, 0, 1, 6)}, {image});
      Add({Crop(0, 1, 70, 4)}, {image});
      Add({"flip { horizontal: true }"}, {image});
      Add({"flip { vertical: true }"}, {WithGaps(image, 0, 1)});
      Add({Crop(3, 1, 9, 5), "flip { horizontal: true vertical: true }"}, {image});
    }
  }
  Check();
}

TEST_F(CropTest, MirrorsRowsAroundTileEdges) {
  for (const int64_t width : {1, 15, 16, 17, 341, 1364, 5120, 5121, 33001}) {
    Add({"flip { horizontal: true }"}, {Random({kU8, {2, width, 3}})});
    Add({"flip { horizontal: true }"}, {WithGaps(Random({kU8, {2, width}}), 0, 1)});
    Add({"flip { vertical: true }"}, {Random({kU8, {width, 3}})});
  }
  Add({"flip {}"}, {Random({kU8, {4, 5}, Quantization{2, 1}})});
  Add({"flip { horizontal: true vertical: true }"}, {Random({kU8, {3, 20, 21, 3}})});
  Add({"flip { horizontal: true }", Crop(1, 1, 2, 2)}, {Zeros({kU8, {0, 4, 5, 3}})});
  Check();
}

TEST_F(CropTest, FillsWhatLiesOutside) {
  for (const PixelFormat& format : Formats({{kU8, 3}, {kI32, 2}, {kF16, 5}})) {
    const Array image = Random({format.dtype, {2, 20, 30, format.channels}});
    Add({Crop(-3, -2, 65, 33, "fill: 7.5")}, {image});
    Add({Crop(25, 18, 9, 4, "fill: -1e9")}, {image});
    Add({Crop(-50, 3, 9, 4, "fill: 1")}, {image});
    Add({Crop(INT32_MAX, INT32_MIN, 3, 3, "fill: nan")}, {image});
    Add({"flip { horizontal: true }", Crop(-1, 0, 32, 20, "fill: 3")}, {image});
  }
  Add({Crop(-1, -1, 9, 9, "fill: [1, 2, 3]")}, {Random({kU8, {5, 5, 3}, Quantization{2, 9}})});
  for (const DataType dtype : {kF64, kBf16, kI64, kBool}) {
    Add({Crop(-1, -1, 9, 9, "fill: 0.1")}, {Random({dtype, {5, 5}})});
    Add({Crop(-1, -1, 9, 9, "fill: [-100, 1e30]")}, {Random({dtype, {5, 5, 2}})});
  }
  Check();
}

TEST_F(CropTest, RepeatsTheImageOutsideWithABorder) {
  const Array image = ArrayOf({kU8, {2, 3}}, {1, 2, 3, 4, 5, 6});
  Add({"crop { center: true width: 6 height: 1 border: REFLECT_101 }"}, {image},
      ArrayOf({kU8, {1, 6}}, {2, 1, 2, 3, 2, 1}));
  Add({"crop { x: 4 y: -1 width: 2 height: 2 border: PERIODIC }"}, {image},
      ArrayOf({kU8, {2, 2}}, {5, 6, 2, 3}));
  Add({"crop { x: -9 y: 1 width: 1 height: 2 border: REPLICATE }"}, {image},
      ArrayOf({kU8, {2, 1}}, {4, 4}));
  Check();
}

TEST_F(CropTest, CentresAndTakesItsWindowAsAnInput) {
  const Array image = Random({kU8, {10, 20, 3}});
  Add({"flip {}", Crop(0, 0, 15, 7, "center: true")}, {image});
  Add({"crop {}"}, {image, ArrayOf({kI32, {4}}, {4, 1, 9, 8})});
  Add({Crop(0, 0, 23, 15, "center: true fill: 0")}, {image});
  Add({"crop { fill: 4 }"}, {image, ArrayOf({kI32, {4}}, {-4, 1, 9, 18})});
  // Cuts of 2.5 and 1.5 go to the even side, and padding of 1.5 and 2.5 down.
  const std::vector<Placement> expected = {{1, 20, 10, 1, 1, -2, -2},
                                           {0, 20, 10, 1, 1, -4, -1},
                                           {0, 20, 10, 1, 1, 1, 2},
                                           {0, 20, 10, 1, 1, 4, -1}};
  const auto fields = [](const Placement& p) {
    return std::tuple(p.step, p.input_width, p.input_height, p.scale_x, p.scale_y, p.offset_x,
                      p.offset_y);
  };
  const Report report = Check();
  for (size_t i = 0; i < expected.size(); ++i) {
    ASSERT_EQ(report.outcomes[i].placements.size(), 1U);
    EXPECT_EQ(fields(report.outcomes[i].placements[0]), fields(expected[i]));
  }
}

TEST_F(CropTest, CentredPaddingHasItsOddPixelRightAndBelow) {
  const Array dot = ArrayOf({kU8, {1, 1}}, {9});
  for (int64_t padding = 0; padding < 9; ++padding) {
    const int64_t side = padding + 1;
    Add({Crop(0, 0, side, side, "center: true fill: 0")}, {dot},
        Generate({kU8, {side, side}}, [&](const Shape& index) {
          return index[0] == padding / 2 && index[1] == padding / 2 ? 9 : 0;
        }));
  }
  Check();
}

TEST_F(CropTest, RoundsTheCentreDownIfAsked) {
  const Array row = ArrayOf({kU8, {1, 5}}, {1, 2, 3, 4, 5});
  const char* centred = "center: true round_down: true fill: 0";
  Add({Crop(0, 0, 2, 1, centred)}, {row}, ArrayOf({kU8, {1, 2}}, {2, 3}));
  Add({Crop(0, 0, 2, 2, centred)}, {row}, ArrayOf({kU8, {2, 2}}, {0, 0, 2, 3}));
  Add({Crop(0, 0, 8, 1, centred)}, {row}, ArrayOf({kU8, {1, 8}}, {0, 0, 1, 2, 3, 4, 5, 0}));
  Check();
}

TEST_F(CropTest, ReshapesWithoutALaunchUnlessTheOrderChanges) {
  const Array image = Random({kU8, {6, 10, 3}, Quantization{2, 1}});
  Add({"reshape { shape: [3, -1, 1, 4] }"}, {image});
  Add({"reshape {}"}, {Random({kF64, {1, 1}})});
  Add({"reshape { shape: [5, 0] }"}, {Zeros({kF32, {0, 3}})});
  Add({"reshape { shape: [-1, 7] }"}, {Zeros({kF32, {0}})});
  for (const Outcome& outcome : Check().outcomes) EXPECT_EQ(outcome.launches, 0);

  Add({"reshape { shape: [-1] }"}, {WithGaps(image, 0, 2)});
  Add({"transpose {}", "reshape { shape: [6, 10, 3] }"}, {image});
  Add({"flip { vertical: true }", "reshape { shape: [1, 6, 1, 10, 3] }"}, {image});
  Add({Crop(0, 2, 10, 3), "reshape { shape: [9, 10] }", Crop(1, 1, 5, 5)}, {image});
  Check();
}

TEST(CropRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  ExpectRefused({
      {{Crop(0, 0, 0, 2)}, {image}, "width"},
      {{Crop(0, 0, 2, -1)}, {image}, "height"},
      {{Crop(4, 0, 2, 2)}, {image}, "fill"},
      {{Crop(0, -1, 2, 2)}, {image}, "fill"},
      {{Crop(INT32_MAX, 0, INT32_MAX, 2)}, {image}, "fill"},
      {{Crop(0, 0, 2, 2, "fill: [1, 2]")}, {image}, "fill"},
      {{Crop(1, 0, 2, 2, "center: true")}, {image}, "center"},
      {{Crop(0, 0, 2, 2, "round_down: true")}, {image}, "round_down"},
      {{Crop(0, 0, 2, 2)}, {image, {kI32, {4}}}, "width"},
      {{"crop {}"}, {image, {kI32, {2}}}, "[x, y, width, height]"},
      {{Crop(0, 0, 200000, 200000, "fill: 0")}, {image}, "max-tensor-bytes", 0, Reason::kOverLimit},
      {{Crop(0, 0, 1, 1)}, {{kU8, {4}}}, "inputs"},
      {{"flip {}"}, {{kU8, {1, 1, 1, 1, 1}}}, "inputs"},
      {{"flip {}"}, {{kU8, {4, 5, 0}}}, "inputs"},
      {{"reshape { shape: [59] }"}, {image}, "shape"},
      {{"reshape { shape: [7, -1] }"}, {image}, "shape"},
      {{"reshape { shape: [-1, -1] }"}, {image}, "shape"},
      {{"reshape { shape: [-2, -30] }"}, {image}, "shape"},
      {{"reshape { shape: [0, -1] }"}, {{kU8, {0}}}, "shape"},
      {{"reshape { shape: [1, 1, 1, 1, 1, 1, 1, 1, 60] }"}, {image}, "shape"},
      {{"reshape { shape: [4611686018427387919, 4] }"}, {image}, "shape"},
  });
}

}  // namespace
}  // namespace pixmill::test
