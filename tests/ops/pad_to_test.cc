#include "tests/support/op_registry.h"
#include "tests/support/reference_image.h"

namespace pixmill::test {
namespace {

struct PadToPlan {
  std::vector<int> axes;
  Shape shape;
  Shape before;
};

PadToPlan PadToPlanOf(const v1::PadTo& pad, const Shape& input) {
  const int rank = static_cast<int>(input.size());
  const int rows = rank == 4 ? 1 : 0;
  PadToPlan plan{{rows, rows + 1}, input, Shape(rank)};
  if (pad.has_axis()) plan.axes = {(pad.axis() + rank) % rank};
  for (const int axis : plan.axes) {
    const int64_t given = pad.has_axis() ? pad.size() : axis == rows ? pad.height() : pad.width();
    int64_t& size = plan.shape[axis];
    while (size < given || size % std::max(pad.multiple(), 1) != 0) ++size;
    if (pad.center()) plan.before[axis] = (size - input[axis]) / 2;
  }
  return plan;
}

Array PadToReference(const v1::Step& step, const Inputs& inputs) {
  const Array& input = inputs[0];
  const PadToPlan plan = PadToPlanOf(step.pad_to(), input.desc.shape);
  return Generate({input.desc.dtype, plan.shape, input.desc.quantization}, [&](Shape index) {
    bool inside = true;
    for (const int axis : plan.axes) {
      index[axis] -= plan.before[axis];
      inside &= index[axis] >= 0 && index[axis] < input.desc.shape[axis];
    }
    return inside ? input.At(index) : FillOf(step.pad_to().fill(), input, index.back());
  });
}

Array PadMaskReference(const v1::Step& step, const Inputs& inputs) {
  const Shape& input = inputs[0].desc.shape;
  const PadToPlan plan = PadToPlanOf(step.pad_mask(), input);
  TensorDesc mask{TypeOr(step.pad_mask().mask_dtype(), kBool)};
  for (const int axis : plan.axes) mask.shape.push_back(plan.shape[axis]);
  return Generate(mask, [&](const Shape& index) {
    for (size_t i = 0; i < index.size(); ++i) {
      const int64_t place = index[i] - plan.before[plan.axes[i]];
      if (place < 0 || place >= input[plan.axes[i]]) return 0.0;
    }
    return 1.0;
  });
}

std::string DrawPadTo(StepDraw& draw) {
  const std::string fields = StrCat("fill: 9 mask_dtype: UINT8 multiple: ", 1 + draw.Below(16));
  return StrCat(fields, " center: ", draw.Below(2));
}

std::vector<Case> PadToExamples() {
  return {{{"pad_to { width: 25 multiple: 2 center: true fill: [1, 2, 3] }"},
           {Arbitrary({kU8, {3, 21, 3}})}},
          {{"pad_to { axis: 0 size: 5 }"}, {Arbitrary({kF32, {3, 7}})}}};
}

std::vector<Case> PadMaskExamples() {
  return {{{"pad_mask { height: 5 width: 23 mask_dtype: INT64 }"}, {Arbitrary({kU8, {3, 21, 3}})}}};
}

const Registration kPadTo("pad_to", {.reference = PadToReference,
                                     .only_moves = true,
                                     .draw = DrawPadTo,
                                     .examples = PadToExamples});
const Registration kPadMask("pad_mask", {.reference = PadMaskReference,
                                         .draw = DrawPadTo,
                                         .examples = PadMaskExamples});

using PadToTest = OpTest;

TEST_F(PadToTest, PadsAnImageOrAnyAxisAndMasksIt) {
  for (const char* op : {"pad_to", "pad_mask"}) {
    const auto add = [&](const char* fields, const TensorDesc& input) {
      for (const char* center : {"", " center: true"}) {
        Add({StrCat(op, " { ", fields, center, " }")}, {Random(input)});
      }
    };
    add("width: 40 height: 9 fill: [1, 2, 3]", {kU8, {6, 37, 3}});
    add("height: 9", {kU8, {6, 37}});
    add("multiple: 32 mask_dtype: INT64", {kF32, {2, 33, 1, 2}});
    add("width: 5 height: 5 multiple: 4 fill: -1", {kI64, {3, 2, 1}});
    add("largest: true width: 3 height: 8", {kU8, {5, 7, 3}});
    add("multiple: 1", {kU8, {1, 1}});
    add("axis: 0 size: 6 fill: 2", {kF32, {3, 2, 5, 4, 2}});
    add("axis: -2 multiple: 4 mask_dtype: INT64", {kI64, {3, 5, 2}});
    add("axis: -1 size: 70", {kI8, {3}, Quantization{0.5F, -7}});
    add("axis: 0 size: 2 fill: 5", {kU8, {0, 4, 3}});
    add("axis: 1 size: 6", {kU8, {0, 4, 3}});
    add("axis: 0 largest: true", {kU8, {0}});
  }
  Check();
}

TEST(PadToPlanTest, AMaskDoesNotComputeItsInput) {
  const Case mask{{"resize { filter: LINEAR width: 9 }", "pad_mask { multiple: 8 }"},
                  {Zeros({kU8, {20, 30, 3}})}};
  EXPECT_EQ(PlanOf(mask).value().launches.size(), 1U);
}

TEST(PadToRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  ExpectRefused({
      {{"pad_to {}"}, {image}, "a size, multiple or largest is required"},
      {{"pad_to { width: 4 }"}, {image}, "width is 4, but the input's is 5"},
      {{"pad_mask { axis: 0 size: 3 }"}, {image}, "size is 3"},
      {{"pad_to { height: -1 }"}, {image}, "height must be at least 0"},
      {{"pad_to { multiple: -1 }"}, {image}, "multiple"},
      {{"pad_to { size: 9 }"}, {image}, "size needs an axis"},
      {{"pad_to { axis: 0 width: 9 }"}, {image}, "axis is in place of"},
      {{"layout: CHW pad_to { axis: 0 size: 9 }"}, {image}, "axis is in place of"},
      {{"pad_to { axis: 3 size: 9 }"}, {image}, "axis 3"},
      {{"pad_to { axis: 0 size: 9 fill: [1, 2, 3] }"}, {image}, "fill"},
      {{"pad_to { width: 9 fill: [1, 2] }"}, {image}, "fill"},
      {{"pad_mask { width: 9 mask_dtype: 77 }"}, {image}, "mask_dtype"},
      {{"pad_to { width: 9 }"}, {{kU8, {4}}}, "an image's shape"},
      {{"pad_to { multiple: 2147483647 }"}, {image}, "a side", 0, Reason::kOverLimit},
      {{"pad_to { multiple: 1000000 }"}, {image}, "max-tensor-bytes", 0, Reason::kOverLimit},
  });
}

}  // namespace
}  // namespace pixmill::test
