#include "server/plan/parameters.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include <cmath>
#include <map>
#include <set>

namespace pixmill {
namespace {

using testing::HasSubstr;

v1::Step StepFromText(const std::string& text) {
  v1::Step step;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &step));
  return step;
}

std::string Drawing(const std::string& field, const std::string& source) {
  return StrCat("parameters { field: '", field, "' ", source, " } ");
}

// Of the items at positions 0 to 9,999.
std::vector<double> DrawsOf(const std::string& source, bool whole = false) {
  const v1::Step step =
      StepFromText(Drawing(whole ? "size" : "sigma", source) + "gaussian_blur {}");
  const auto varying = *VaryingStep::Make(step);
  std::vector<double> values;
  for (uint64_t position = 0; position < 10'000; ++position) {
    const v1::GaussianBlur blur = varying->For({7, 0, position}, 0)->gaussian_blur();
    values.push_back(whole ? blur.size() : blur.sigma());
  }
  return values;
}

double ShareUnder(const std::vector<double>& values, double limit) {
  const auto count = std::ranges::count_if(values, [&](double value) { return value < limit; });
  return static_cast<double>(count) / static_cast<double>(values.size());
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

TEST(ParametersTest, AnIntegerTakesBothEndsAsOftenAsTheRest) {
  const std::vector<double> values = DrawsOf("uniform { low: -1.5 high: 2 }", /*whole=*/true);
  EXPECT_EQ(std::set(values.begin(), values.end()), std::set<double>({-1, 0, 1, 2}));
  EXPECT_NEAR(ShareUnder(values, 0), 0.25, 0.02);
  EXPECT_NEAR(ShareUnder(values, 2), 0.75, 0.02);
  EXPECT_EQ(DrawsOf("choice { values: 2.7 }", /*whole=*/true)[0], 3);
}

TEST(ParametersTest, ADrawDependsOnItsKeyItsStepAndItsFieldAlone) {
  const std::string source = "uniform { high: 1 }";
  const v1::Step step =
      StepFromText(Drawing("gain", source) + Drawing("gamma", source) + "gamma {}");
  const auto draw = [&](int index, const DrawKey& key) {
    return (*VaryingStep::Make(step))->For(key, index)->gamma();
  };
  const double first = draw(0, {1, 2, 3}).gamma();
  // Users keep their seeds, so no release may change this. NumPy's Philox gives the same.
  EXPECT_EQ(first, 0.9176364359642093);
  const std::set<double> all = {first,
                                draw(0, {1, 2, 3}).gain(),
                                draw(1, {1, 2, 3}).gamma(),
                                draw(0, {0, 2, 3}).gamma(),
                                draw(0, {1, 3, 3}).gamma(),
                                draw(0, {1, 2, 2}).gamma()};
  EXPECT_EQ(all.size(), 6);
}

TEST(ParametersTest, AnItemTakesTheValueAtItsPosition) {
  const v1::Step step = StepFromText(Drawing("mean[1]", "per_item { values: [5, 6] }") +
                                     "normalize { mean: [3, 0] }");
  const auto varying = *VaryingStep::Make(step);
  v1::Draws draws;
  EXPECT_EQ(varying->For(DrawKeyOf(draws, 1), 0)->ShortDebugString(),
            "normalize { mean: 3 mean: 6 }");
  draws.add_positions(2);
  draws.add_positions(0);
  EXPECT_EQ(varying->For(DrawKeyOf(draws, 1), 0)->normalize().mean(1), 5);
  EXPECT_THAT(varying->For(DrawKeyOf(draws, 0), 0).status().ToString(),
              HasSubstr("mean[1]: per_item has 2 values, so none for position 2"));
  EXPECT_TRUE(CheckDraws(draws, 2).ok());
  EXPECT_THAT(CheckDraws(draws, 3).ToString(), HasSubstr("2 positions for 3 items"));
}

TEST(ParametersTest, DrawsBeyondABoundBecomeTheBound) {
  const std::vector<double> draws = DrawsOf("normal { mean: 5 stddev: 2 } at_least: 3 at_most: 5");
  EXPECT_EQ(std::ranges::min(draws), 3);
  EXPECT_EQ(std::ranges::max(draws), 5);
  EXPECT_NEAR(ShareUnder(draws, 3.0001), 0.159, 0.02);
  EXPECT_NEAR(ShareUnder(draws, 5), 0.5, 0.02);
}

TEST(ParametersTest, RefusesWhatGivesNoFiniteNumber) {
  for (const char* source :
       {"", "choice { values: nan }", "per_item {}", "choice { values: [1, inf] }",
        "uniform { low: 2 high: 1 }", "uniform { low: -1e308 high: 1e308 }", "uniform { low: nan }",
        "log_uniform { high: 1 }", "normal { stddev: -1 }", "normal { stddev: 1e308 }",
        "choice { values: 1 } at_least: 2 at_most: 1", "choice { values: 1 } at_most: nan",
        "choice { values: 1 } at_least: inf"}) {
    const Status status =
        VaryingStep::Make(StepFromText(Drawing("gain", source) + "gamma {}")).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument) << source;
    EXPECT_THAT(status.ToString(), HasSubstr("gain: ")) << source;
  }
}

TEST(ParametersTest, RefusesWhatNamesNoNumberOrDoesNotFitIt) {
  const auto error = [](const std::string& parameters) {
    const v1::Step step = StepFromText(parameters + "warp { matrix: [1, 2] }");
    const auto varying = VaryingStep::Make(step);
    return (varying.ok() ? (*varying)->For({}, 0).status() : varying.status()).ToString();
  };
  for (const auto& [field, cause] :
       std::map<std::string, std::string>{{"", "is not a field"},
                                          {"width.x", "is not a field"},
                                          {"width[0]", "is not a list"},
                                          {"matrix", "is a list"},
                                          {"matrix[2]", "is not an entry"},
                                          {"matrix[-1]", "is not an entry"},
                                          {"matrix[0", "is not an entry"},
                                          {"sampling", "is not a number"},
                                          {"sampling.border", "is not a number"}}) {
    EXPECT_THAT(error(Drawing(field, "choice { values: 1 }")), HasSubstr(cause)) << field;
  }
  EXPECT_THAT(error(Drawing("width", "choice { values: 3e9 }")),
              HasSubstr("width: 3e+09 does not fit"));
  EXPECT_THAT(error(Drawing("width", "uniform { low: 0.2 high: 0.8 }")), HasSubstr("whole"));
  EXPECT_THAT(
      error(Drawing("width", "choice { values: 1 }") + Drawing("width", "choice { values: 2 }")),
      HasSubstr("two"));
}

}  // namespace
}  // namespace pixmill
