#include "server/plan/way_policy.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>

namespace pixmill {
namespace {

using namespace std::chrono_literals;

constexpr auto kTimed = v1::Step::kDecode;
constexpr auto kAlsoTimed = v1::Step::kEncode;
constexpr auto kWithoutKnob = v1::Step::kConcat;

// For 16 host threads.
WayPolicy MakePolicy(WaySetting setting = WaySetting::kAuto, int knob = 1) {
  const Operator timed{.auto_knob = "knob"};
  return {{{kTimed, timed}, {kAlsoTimed, timed}, {kWithoutKnob, {}}},
          {{kTimed, setting}},
          {.tuning = {{"knob", knob}}},
          16};
}

// Two ways that take fixed times.
class Simulation {
 public:
  static constexpr int kFiles = 4 * WayPolicy::kTrialPeriod;

  explicit Simulation(WaySetting setting = WaySetting::kAuto, int tries_device = 1)
      : policy_(MakePolicy(setting, tries_device)) {}

  struct Times {
    Duration host;
    Duration device_first;
    Duration device_further;
  };

  // How many of kFiles go to the device, once the policy has seen as many.
  int OnDevice(const Times& times, int load, int64_t effort = 500'000) {
    const Offer offer{kTimed, effort};
    int on_device = 0;
    for (int i = -kFiles; i < kFiles; ++i) {
      if (policy_.ChooserAt(load)(offer) == Way::kHost) {
        policy_.StageRan({.offer = offer}, times.host);
        batch_ = 0;
        continue;
      }
      batch_ = std::min(batch_ + 1, load);
      policy_.BatchRan({.attempts = {{offer}}}, load,
                       times.device_first + times.device_further * (batch_ - 1));
      on_device += i >= 0 ? 1 : 0;
    }
    return on_device;
  }

 private:
  WayPolicy policy_;
  int batch_ = 0;
};

constexpr int kMost = Simulation::kFiles * 9 / 10;
constexpr int kFew = Simulation::kFiles / 10;

TEST(WayPolicyTest, WeighsLatencyAloneAndThroughputUnderLoad) {
  const Simulation::Times small{200us, 400us, 2us};
  Simulation strong;
  EXPECT_LT(strong.OnDevice(small, 1), kFew);
  EXPECT_GT(strong.OnDevice(small, 200), kMost);
  // A device that beats one core, but not sixteen.
  const Simulation::Times weak_times{2ms, 1ms, 800us};
  Simulation weak;
  EXPECT_GT(weak.OnDevice(weak_times, 1), kMost);
  EXPECT_LT(weak.OnDevice(weak_times, 200), 2 * kFew);
}

TEST(WayPolicyTest, DoesNotTakeTheJitterOfSmallBatchesForACostPerFile) {
  WayPolicy policy = MakePolicy();
  const Offer offer{kTimed, 1};
  const Plan plan{.attempts = {{offer}}};
  policy.StageRan({.offer = offer}, 2ms);
  EXPECT_EQ(policy.ChooserAt(60)(offer), Way::kDevice);
  EXPECT_EQ(policy.ChooserAt(60)(offer), Way::kHost) << "until the first has been measured";
  policy.BatchRan(plan, 1, 1ms);
  for (const auto time : {1ms, 3ms, 2ms, 3ms}) policy.BatchRan(plan, 60, time);
  EXPECT_EQ(policy.ChooserAt(60)(offer), Way::kDevice);
}

TEST(WayPolicyTest, JudgesEachSizeApartAndNoticesChange) {
  Simulation simulation;
  EXPECT_GT(simulation.OnDevice({20ms, 2ms, 1ms}, 1, 12'000'000), kMost);
  EXPECT_LT(simulation.OnDevice({20us, 90ms, 1us}, 1, 1000), kFew);
  EXPECT_GT(simulation.OnDevice({20ms, 2ms, 1ms}, 1, 12'000'000), kMost);
  EXPECT_GT(simulation.OnDevice({20us, 10us, 1us}, 1, 1000), kMost);
}

TEST(WayPolicyTest, ObeysTheFlagAndTheDevicesTuning) {
  EXPECT_EQ(Simulation(WaySetting::kHost).OnDevice({9ms, 1ms, 0ms}, 1), 0);
  EXPECT_EQ(Simulation(WaySetting::kAuto, 0).OnDevice({9ms, 1ms, 0ms}, 1), 0);
  EXPECT_EQ(Simulation(WaySetting::kDevice, 0).OnDevice({1ms, 9ms, 9ms}, 1), Simulation::kFiles);
}

TEST(WayPolicyTest, JudgesEachOperatorApart) {
  WayPolicy policy = MakePolicy(WaySetting::kAuto);
  policy.StageRan({.offer = {kTimed, 1}}, 2ms);
  EXPECT_EQ(policy.ChooserAt(1)({kAlsoTimed, 1}), Way::kHost) << "until the host has been timed";
  EXPECT_EQ(policy.ChooserAt(1)({kTimed, 1}), Way::kDevice);
  EXPECT_EQ(policy.ChooserAt(1)({kWithoutKnob, 1}), Way::kDevice);
}

TEST(WayPolicyTest, TimesEveryAttemptOfAPlan) {
  WayPolicy policy = MakePolicy();
  const Offer first{kTimed, 1};
  const Offer second{kAlsoTimed, 1};
  for (const Offer& offer : {first, second}) {
    policy.StageRan({.offer = offer}, 2ms);
    EXPECT_EQ(policy.ChooserAt(1)(offer), Way::kDevice) << "as a trial";
  }
  policy.BatchRan({.attempts = {{first}, {second}}}, 1, 3ms);
  EXPECT_EQ(policy.ChooserAt(1)(first), Way::kDevice);
  EXPECT_EQ(policy.ChooserAt(1)(second), Way::kDevice);
}

TEST(WayPolicyTest, ManyItemsGoToTheDeviceUnlessThatIsRuledOut) {
  EXPECT_EQ(MakePolicy().ChooserForMany()({kTimed, 1}), Way::kDevice);
  EXPECT_EQ(MakePolicy(WaySetting::kHost).ChooserForMany()({kTimed, 1}), Way::kHost);
  EXPECT_EQ(MakePolicy(WaySetting::kAuto, 0).ChooserForMany()({kTimed, 1}), Way::kHost);
}

}  // namespace
}  // namespace pixmill
