#include "tests/support/op_registry.h"

namespace pixmill::test {
namespace {

std::string DrawOneOf(StepDraw& draw) {
  draw.AddEarlierTensor();
  return draw.OneOf({"", "weights: [1, 0]", "weights: [0, 1]"});
}

std::vector<Case> OneOfExamples() {
  return {{{"one_of {}", "transpose {}"},
           {Arbitrary({kU8, {11, 37, 3}}), Arbitrary({kU8, {5, 4, 3}})}}};
}

const Registration kOneOf("one_of",
                          {.only_moves = true, .draw = DrawOneOf, .examples = OneOfExamples});

using OneOfTest = OpTest;

TEST_F(OneOfTest, RunsOnlyTheChosenStepsAndFusesThem) {
  const auto choosing = [&](const std::string& weights) {
    Add({"name: 'dark' convert { dtype: INT16 }", "name: 'flipped' flip { vertical: true }",
         "name: 'shifted' inputs: 'dark' normalize { mean: 3 }",
         StrCat("inputs: ['flipped', 'shifted', 'a'] one_of { weights: ", weights, " }"),
         "transpose {}"},
        {Random({kU8, {9, 7, 3}})});
  };
  for (const char* weights : {"[1, 0, 0]", "[0, 1, 0]", "[0, 0, 1]"}) choosing(weights);
  for (const Outcome& outcome : Check().outcomes) EXPECT_EQ(outcome.launches, 1);
}

TEST_F(OneOfTest, ASkippedStepPassesItsFirstInputOn) {
  const Array image = Random({kU8, {4, 5, 3}});
  Add({"probability: 0 subtract {}"}, {image, Random({kU8, {4, 5, 3}})}, image);
  Add({"probability: 1 flip { vertical: true }", "flip { vertical: true }"}, {image}, image);
  Add({"probability: 0 crop { width: 99 height: 99 }", "probability: 0 gamma {}"}, {image}, image);
  Check();
}

TEST(OneOfRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  ExpectRefused({
      {{"one_of { weights: [1, 1] }"}, {image}, "weights has 2 values for 1 inputs"},
      {{"one_of { weights: [0, 0] }"}, {image, image}, "weights"},
      {{"one_of { weights: [2, -1] }"}, {image, image}, "weights"},
      {{"one_of { weights: [nan, 1] }"}, {image, image}, "weights"},
      {{"one_of { weights: [1e308, 1e308] }"}, {image, image}, "weights"},
      {{"probability: 1.5 flip {}"}, {image}, "probability"},
      {{"probability: nan flip {}"}, {image}, "probability"},
      {{"probability: 0.5 encode {}"}, {image}, "probability"},
      {{"probability: 0.5 decode {}"}, {{kU8, {9}}}, "probability"},
      {{"parameters { field: 'ignore_orientation' choice { values: 1 } } decode {}"},
       {image},
       "parameters"},
  });
}

}  // namespace
}  // namespace pixmill::test
