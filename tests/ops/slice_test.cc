#include <algorithm>

#include "tests/support/op_registry.h"

namespace pixmill::test {
namespace {

Array SliceReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Slice& slice = step.slice();
  TensorDesc desc = inputs[0].desc;
  const int axis = (slice.axis() + desc.rank()) % desc.rank();
  const int64_t size = desc.shape[axis];
  const bool forwards = slice.stride() >= 0;
  std::vector<int64_t> taken;
  int64_t passed = 0;
  for (int64_t turn = 0; turn < size; ++turn) {
    const int64_t i = forwards ? turn : size - 1 - turn;
    const auto has_reached = [&](int64_t index) {
      const int64_t place = index < 0 ? index + size : index;
      return forwards ? i >= place : i <= place;
    };
    if (slice.has_stop() && has_reached(slice.stop())) break;
    if (slice.has_start() && !has_reached(slice.start())) continue;
    if (slice.stride() == 0 || passed++ % slice.stride() == 0) taken.push_back(i);
  }
  desc.shape[axis] = std::ssize(taken);
  return Generate(desc, [&](Shape index) {
    index[axis] = taken[index[axis]];
    return inputs[0].At(index);
  });
}

std::string DrawSlice(StepDraw& draw) {
  const int axis = draw.Below(draw.input().rank());
  const int start = draw.Below(2 * static_cast<int>(draw.input().shape[axis]));
  return StrCat("axis: ", axis, " start: ", start - draw.input().shape[axis],
                " stride: ", draw.OneOf({1, -1, 2, -3}));
}

std::vector<Case> SliceExamples() {
  return {{{"slice { axis: 1 start: -2 stride: -2 }"}, {Arbitrary({kU8, {3, 139, 3}})}}};
}

const Registration kSlice("slice", {.reference = SliceReference,
                                    .only_moves = true,
                                    .draw = DrawSlice,
                                    .examples = SliceExamples});

using SliceTest = OpTest;

TEST_F(SliceTest, TakesWhatPythonsSliceTakes) {
  const Array rows = Random({kI32, {2, 7}});
  for (const int64_t stride : Shape{0, 2, -1, -3, INT64_MAX, INT64_MIN}) {
    for (const char* start :
         {"", "start: 2", "start: -2", "start: -9223372036854775808", "start: 7"}) {
      for (const char* stop :
           {"", "stop: 0", "stop: -1", "stop: -8", "stop: 9223372036854775807"}) {
        Add({StrCat("slice { axis: -1 ", start, " ", stop, " stride: ", stride, " }")}, {rows});
      }
    }
  }
  Add({"slice { start: -2 stop: 0 stride: -2 }"}, {ArrayOf({kI32, {6}}, {0, 1, 2, 3, 4, 5})},
      ArrayOf({kI32, {2}}, {4, 2}));
  Add({"slice { stride: -1 }"}, {Zeros({kU8, {0, 3}})});
  Add({"slice { axis: 1 stride: 2 }"}, {Random({kF64, {3, 5, 2}})});
  Check({.guarded = false});
}

TEST_F(SliceTest, IsAViewForTheNextKernelOrAWindowOfTheLast) {
  const Array image = Random({kU8, {20, 37, 3}});
  const std::string resize = "name: 'r' resize { width: 70 height: 33 filter: LINEAR }";
  ExpectFused(
      {{"name: 's' slice { axis: 1 start: 3 stride: 2 }", resize}, {image}, std::nullopt, {"s"}},
      "resize");
  ExpectFused({{resize, "slice { start: 20 stop: 4 stride: -1 }"}, {image}, std::nullopt, {"r"}},
              "resize");
  ExpectFused({{"name: 'n' normalize { mean: [1, 20, 300] }", "slice { axis: 2 stride: -2 }"},
               {image},
               std::nullopt,
               {"n"}},
              "elementwise");
}

TEST(SliceRefusalTest, NamesTheField) {
  ExpectRefused({
      {{"slice { axis: 2 }"}, {{kU8, {4, 5}}}, "axis"},
      {{"slice { axis: -3 }"}, {{kU8, {4, 5}}}, "axis"},
      {{"slice {}"}, {{kU8, {}}}, "axis"},
  });
}

}  // namespace
}  // namespace pixmill::test
