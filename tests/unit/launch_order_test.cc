#include "server/batch/launch_order.h"

#include <gmock/gmock.h>

#include <random>
#include <set>
#include <string>

namespace pixmill {
namespace {

// Each letter is a kernel. Fails unless every plan gets its own launches, in its own order.
std::string MergedLetters(const std::vector<std::string>& plans) {
  std::vector<std::vector<char>> kernels;
  kernels.reserve(plans.size());
  for (const std::string& plan : plans) kernels.emplace_back(plan.begin(), plan.end());
  std::string order;
  std::vector<std::string> ran(plans.size());
  for (const auto& [kernel, members] : MergeLaunches<char>(kernels)) {
    order += kernel;
    // A plan's rows run in any order, so a launch must not hold two of its steps.
    EXPECT_EQ(std::ranges::adjacent_find(members, std::greater_equal()), members.end());
    for (const size_t plan : members) ran[plan] += kernel;
  }
  EXPECT_EQ(ran, plans);
  return order;
}

TEST(LaunchOrderTest, EqualPlansTakeTheLaunchesOfOne) {
  EXPECT_EQ(MergedLetters({"abbac", "abbac", "abbac"}), "abbac");
  EXPECT_EQ(MergedLetters({"", "ab", ""}), "ab");
  EXPECT_EQ(MergedLetters({}), "");
}

TEST(LaunchOrderTest, SkippedStepsCostNoLaunch) {
  const std::string all = "abcdefgh";
  std::vector<std::string> plans(1U << all.size());
  for (size_t taken = 0; taken < plans.size(); ++taken) {
    for (size_t step = 0; step < all.size(); ++step) {
      if ((taken >> step & 1U) != 0) plans[taken] += all[step];
    }
  }
  EXPECT_EQ(MergedLetters(plans), all);
  plans.pop_back();
  EXPECT_EQ(MergedLetters(plans), all);
}

TEST(LaunchOrderTest, EveryOrderOfFourStepsSharesItsStartAndEnd) {
  std::vector<std::string> plans;
  std::string steps = "bchs";
  do {
    plans.push_back("JKLR" + steps + "GN");
  } while (std::ranges::next_permutation(steps).found);
  // Twelve letters are the fewest that hold every order of four.
  EXPECT_THAT(MergedLetters(plans), testing::MatchesRegex("JKLR[bchs]{12,14}GN"));
}

TEST(LaunchOrderTest, TakesAtMostTheDistinctKernelsAtEachDepth) {
  std::mt19937 random(17);
  for (int round = 0; round < 200; ++round) {
    std::vector<std::string> plans(1 + random() % 40);
    const auto kernels = 1 + random() % 14;
    std::set<std::pair<size_t, char>> distinct;
    for (std::string& plan : plans) {
      for (size_t left = random() % 9; left > 0; --left) {
        plan += static_cast<char>('a' + random() % kernels);
        distinct.emplace(left, plan.back());
      }
    }
    EXPECT_LE(MergedLetters(plans).size(), distinct.size());
  }
}

}  // namespace
}  // namespace pixmill
