// A short run of each target on blindly damaged seeds, which needs neither clang nor a sanitizer.
#include <gtest/gtest.h>

#include <random>

#include "tests/fuzz/targets.h"

namespace pixmill::fuzz {
namespace {

constexpr int kRuns = 2000;

std::string Damaged(std::string bytes, std::mt19937& random) {
  for (int changes = 1 + static_cast<int>(random() % 3); changes > 0 && !bytes.empty(); --changes) {
    // Headers come first, and matter most.
    const size_t at = random() % (1 + random() % bytes.size());
    switch (random() % 8) {
      case 0:
        bytes.erase(at, random() % 9);
        break;
      case 1:
        bytes.insert(at, bytes.substr(random() % bytes.size(), random() % 9));
        break;
      case 2:
        bytes[at] = static_cast<char>(random());
        break;
      default:
        bytes[at] = static_cast<char>(bytes[at] ^ (1 << random() % 8));
    }
  }
  return bytes;
}

TEST(FuzzTest, EachTargetTakesItsSeedsAndSurvivesDamageToThem) {
  for (const auto& [name, target] : AllTargets()) {
    const std::vector<std::string> seeds = target.seeds();
    for (size_t i = 0; i < seeds.size(); ++i) EXPECT_TRUE(target.run(seeds[i])) << name << i;
    std::mt19937 random(1);
    int accepted = 0;
    for (int run = 0; run < kRuns; ++run) {
      accepted += static_cast<int>(target.run(Damaged(seeds[run % seeds.size()], random)));
    }
    EXPECT_GT(accepted, 0) << name;
    EXPECT_LT(accepted, kRuns) << name;
  }
}

}  // namespace
}  // namespace pixmill::fuzz
