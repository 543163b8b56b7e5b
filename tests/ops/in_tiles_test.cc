// InTiles, and what lets a network's steps follow its input's size: formulas and CheckShape.
#include <gmock/gmock.h>

#include "tests/support/op_registry.h"
#include "tests/support/op_request.h"

namespace pixmill::test {
namespace {

Array FirstInputAsItIs(const v1::Step& /*step*/, const Inputs& inputs) { return inputs[0]; }

constexpr char kTiledPool[] =
    "inputs: 'a' name: 'p' max_pool { size: [3, 3] strides: [2, 2] pads: [1, 1, 1, 1] }";

std::string TilesOfPool(const std::string& fields) {
  return StrCat("inputs: ['p', 'a'] in_tiles { ", fields, " }");
}

std::string DrawInTiles(StepDraw& draw) {
  draw.AddInput(Zeros(draw.input()));
  return "overlap: 1";
}

std::string DrawCheckShape(StepDraw& draw) {
  return StrCat("shape: ", ToString(draw.input().shape));
}

const Registration kInTiles(
    "in_tiles",
    {.reference = FirstInputAsItIs, .only_moves = true, .draw = DrawInTiles, .examples = [] {
       return std::vector<Case>{{{kTiledPool, TilesOfPool("overlap: 1 multiple: 2 size: 8")},
                                 {Arbitrary({kF32, {11, 19, 12}})}}};
     }});
const Registration kCheckShape(
    "check_shape",
    {.reference = FirstInputAsItIs, .only_moves = true, .draw = DrawCheckShape, .examples = [] {
       return std::vector<Case>{
           {{"check_shape { shape: [-1, 37] }", "transpose {}"}, {Arbitrary({kF32, {11, 37}})}}};
     }});

using InTilesTest = OpTest;

TEST_F(InTilesTest, TilesGiveTheWholeImagesResult) {
  for (const int64_t width : {8, 9, 16, 17, 23}) {
    const Array maps = Random({kF32, {2, 21, width, 5}});
    Add({kTiledPool, TilesOfPool("overlap: 1 multiple: 2 size: 7")}, {maps});
    // A result that is smaller than its source, and one that is larger.
    Add({"name: 'p' inputs: 'a' max_pool { size: [6, 6] strides: [1, 1] }",
         TilesOfPool("overlap: 5 size: 4")},
        {maps});
    Add({"inputs: 'a' max_pool { size: [2, 2] ceil_mode: true }", "interpolate { scale: [6, 6] }",
         "name: 'p' max_pool { size: [5, 5] strides: [1, 1] pads: [2, 2, 2, 2] }",
         TilesOfPool("overlap: 2 multiple: 2 size: 8")},
        {maps});
  }
  EXPECT_EQ(Check().outcomes[0].launches, 2 * 3);
}

TEST_F(InTilesTest, AStepThatOthersReadRunsWhole) {
  Add({.steps = {kTiledPool, TilesOfPool("size: 2")},
       .inputs = {Random({kF32, {21, 9, 5}})},
       .kept = {"p"}});
  EXPECT_EQ(Check().outcomes[0].launches, 1);
}

TEST_F(InTilesTest, LaterStepsOnEachValueRunOnTheTiles) {
  Add({kTiledPool, TilesOfPool("overlap: 1 multiple: 2 size: 8"), "name: 't' flip {}"},
      {Random({kF32, {21, 19, 5}})});
  Add({kTiledPool, TilesOfPool("overlap: 1 multiple: 2 size: 8"), "name: 't' slice { start: 1 }",
       "inputs: ['t', 'b'] multiply {}", "convert { dtype: UINT8 }"},
      {Random({kF32, {21, 19, 5}}), ArrayOf({kF32, {}}, {2})});
  Check();
}

TEST(InTilesPlanTest, TakesTilesOnlyWhereMemoryIsShort) {
  const Case wide{
      {"inputs: 'a' interpolate { scale: [8, 8] }", "name: 'p' max_pool { size: [4, 4] }",
       TilesOfPool(""), "convert { dtype: UINT8 }"},
      {Zeros({kF32, {2, 200, 300, 1}})}};
  const auto plan_within = [&](int64_t bytes) {
    return StartPlanning(wide, {.max_device_bytes = bytes}).value()->planner->Next(DefaultTraits());
  };
  EXPECT_EQ(plan_within(1 << 30).value().launches.size(), 2U);
  // The result would take 1.9 MB as FLOAT32.
  constexpr int64_t kLimit = 3 << 20;
  EXPECT_LE(plan_within(kLimit).value().device_bytes, kLimit);
  EXPECT_EQ(plan_within(100 << 20).value().launches.size(), 2U * 3);
}

TEST(InTilesRefusalTest, NamesTheCause) {
  const TensorDesc maps{kF32, {40, 50, 2}};
  ExpectRefused({
      {{kTiledPool, TilesOfPool("overlap: -1")}, {maps}, "overlap", 1},
      {{kTiledPool, TilesOfPool("size: 8 multiple: 1")}, {maps}, "multiple", 1},
      {{"name: 'p' inputs: 'a' max_pool { size: [5, 5] strides: [1, 1] }", TilesOfPool("size: 8")},
       {maps},
       "overlap",
       1},
      {{"name: 'p' inputs: 'a' max_pool { size: [1, 1] }", TilesOfPool("size: 1")},
       {{kU8, {300, 300}}},
       "fixed limit",
       1,
       Reason::kOverLimit},
      {{"name: 'p' inputs: 'a' max_pool { size: [99, 1] }", TilesOfPool("size: 8")},
       {maps},
       "size"},
      {{"in_tiles {}"}, {maps, {kF32, {4, 4}}}, "equally many axes"},
      {{"check_shape { shape: [-1, 50, 3] }"}, {maps}, "must be [-1,50,3]"},
      {{"check_shape { shape: [40, 50] }"}, {maps}, "not [40,50,2]"},
  });
}

std::string SliceByFormula(const std::string& terms, const std::string& field = "stop") {
  return StrCat("slice {} measured_inputs: 1 formulas { field: '", field, "' terms: [", terms,
                "] }");
}

TEST_F(InTilesTest, AFormulaFollowsTheSizeOfAnotherInput) {
  const Array numbers = ArrayOf({kF32, {6}}, {0, 1, 2, 3, 4, 5});
  // max(min(-7 / 2 + 7, 5), 1) is 3, since the division rounds down.
  Add({SliceByFormula(
          "{size {input: 1 axis: 1}}, {number: -1}, {operation: MULTIPLY}, {number: 2}, "
          "{operation: DIVIDE}, {number: 7}, {operation: ADD}, {number: 5}, "
          "{operation: MINIMUM}, {number: 1}, {operation: MAXIMUM}")},
      {numbers, Zeros({kU8, {2, 7}})}, ArrayOf({kF32, {3}}, {0, 1, 2}));
  Check();
}

TEST(FormulaRefusalTest, NamesTheCause) {
  const std::vector<TensorDesc> two = {{kF32, {6}}, {kF32, {6}}};
  const std::string lowest = "{number: -9223372036854775808}, {number: -1}, ";
  ExpectRefused({
      {{SliceByFormula("")}, two, "leave 0 values"},
      {{SliceByFormula("{number: 1}, {number: 1}")}, two, "leave 2 values"},
      {{SliceByFormula("{number: 1}, {operation: ADD}")}, two, "two values"},
      {{SliceByFormula("{}")}, two, "empty"},
      {{SliceByFormula("{size {input: 2}}")}, two, "no input 2"},
      {{SliceByFormula("{size {axis: 1}}")}, two, "not an axis"},
      {{SliceByFormula("{number: 1}, {number: 0}, {operation: DIVIDE}")}, two, "divides by 0"},
      {{SliceByFormula(lowest + "{operation: DIVIDE}")}, two, "overflows"},
      {{SliceByFormula(lowest + "{operation: ADD}")}, two, "overflows"},
      {{SliceByFormula("{number: 9000000000}", "axis")}, two, "does not fit"},
      {{SliceByFormula("{number: 1}", "end")}, two, "not a field"},
      {{"probability: 1 " + SliceByFormula("{number: 1}")}, two, "random"},
      {{"slice {} measured_inputs: 2"}, two, "measured_inputs"},
  });
}

}  // namespace
}  // namespace pixmill::test
