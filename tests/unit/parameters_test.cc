#include "server/plan/parameters.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include <cmath>
#include <set>

namespace pixmill {
namespace {

using testing::HasSubstr;

v1::Step GammaStep(const std::string& fields) {
  v1::Step step;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString("gamma { " + fields + " }", &step));
  return step;
}

// Of the items at positions 0 to 9,999.
std::vector<double> DrawsOf(const std::string& source) {
  const v1::Step step = GammaStep("gamma { " + source + " }");
  const auto varying = *VaryingStep::Find(step, 0);
  std::vector<double> values;
  for (uint64_t position = 0; position < 10'000; ++position) {
    values.push_back(varying->For({7, 0, position})->gamma().gamma().value());
  }
  return values;
}

double ShareUnder(const std::vector<double>& values, double limit) {
  const auto count = std::ranges::count_if(values, [&](double value) { return value < limit; });
  return static_cast<double>(count) / static_cast<double>(values.size());
}

TEST(ParametersTest, ConstantsDoNotVary) {
  EXPECT_EQ(*VaryingStep::Find(GammaStep("gamma { value: 2 }"), 0), nullptr);
}

TEST(ParametersTest, DrawsHaveTheirDistributions) {
  constexpr double kNoise = 0.02;
  const std::vector<double> uniform = DrawsOf("uniform { low: 2 high: 6 }");
  EXPECT_EQ(ShareUnder(uniform, 2), 0);
  EXPECT_NEAR(ShareUnder(uniform, 3), 0.25, kNoise);
  EXPECT_EQ(ShareUnder(uniform, 6), 1);
  EXPECT_NEAR(ShareUnder(DrawsOf("log_uniform { low: 1 high: 16 }"), 2), 0.25, kNoise);
  const std::vector<double> normal = DrawsOf("normal { mean: 5 stddev: 2 }");
  EXPECT_NEAR(ShareUnder(normal, 3), 0.159, kNoise);
  EXPECT_NEAR(ShareUnder(normal, 9), 0.977, kNoise);
  const std::vector<double> choice = DrawsOf("choice { values: [1, 4, 9] }");
  EXPECT_EQ(std::set(choice.begin(), choice.end()), std::set<double>({1, 4, 9}));
  EXPECT_NEAR(ShareUnder(choice, 2), 0.333, kNoise);
}

TEST(ParametersTest, ADrawDependsOnItsKeyItsStepAndItsFieldAlone) {
  const v1::Step step = GammaStep("gamma { uniform { high: 1 } } gain { uniform { high: 1 } }");
  const auto draw = [&](int index, const DrawKey& key) {
    return (*VaryingStep::Find(step, index))->For(key)->gamma();
  };
  const double first = draw(0, {1, 2, 3}).gamma().value();
  // Users keep their seeds, so no release may change this. NumPy's Philox gives the same.
  EXPECT_EQ(first, 0.9176364359642093);
  const std::set<double> all = {first,
                                draw(0, {1, 2, 3}).gain().value(),
                                draw(1, {1, 2, 3}).gamma().value(),
                                draw(0, {0, 2, 3}).gamma().value(),
                                draw(0, {1, 3, 3}).gamma().value(),
                                draw(0, {1, 2, 2}).gamma().value()};
  EXPECT_EQ(all.size(), 6);
}

TEST(ParametersTest, AnItemTakesTheValueAtItsPosition) {
  const v1::Step step = GammaStep("gamma { per_item { values: [5, 6] } } gain { value: 3 }");
  const auto varying = *VaryingStep::Find(step, 0);
  v1::Draws draws;
  EXPECT_EQ(varying->For(DrawKeyOf(draws, 1))->gamma().gamma().value(), 6);
  EXPECT_EQ(varying->For(DrawKeyOf(draws, 1))->gamma().gain().value(), 3);
  draws.add_positions(2);
  draws.add_positions(0);
  EXPECT_EQ(varying->For(DrawKeyOf(draws, 1))->gamma().gamma().value(), 5);
  EXPECT_THAT(varying->For(DrawKeyOf(draws, 0)).status().ToString(),
              HasSubstr("gamma: per_item has 2 values, so none for position 2"));
  EXPECT_TRUE(CheckDraws(draws, 2).ok());
  EXPECT_THAT(CheckDraws(draws, 3).ToString(), HasSubstr("2 positions for 3 items"));
}

TEST(ParametersTest, RefusesWhatGivesNoFiniteNumber) {
  for (const char* source :
       {"", "value: nan", "per_item {}", "choice { values: [1, inf] }",
        "uniform { low: 2 high: 1 }", "uniform { low: -1e308 high: 1e308 }", "uniform { low: nan }",
        "log_uniform { high: 1 }", "normal { stddev: -1 }", "normal { stddev: 1e308 }"}) {
    const Status status = VaryingStep::Find(GammaStep(StrCat("gain { ", source, " }")), 0).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument) << source;
    EXPECT_THAT(status.ToString(), HasSubstr("gain: ")) << source;
  }
}

}  // namespace
}  // namespace pixmill
