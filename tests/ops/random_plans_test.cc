// What the items of a random graph cost together. It needs no device.
#include <set>

#include "server/batch/launch_order.h"
#include "server/engine/batch_runner.h"
#include "server/ops/operators.h"
#include "server/plan/planner.h"
#include "tests/support/jpeg_cases.h"
#include "tests/support/op_request.h"
#include "tests/support/sample_images.h"

namespace pixmill::test {
namespace {

// Of a 320x240 JPEG, at the positions from 0 on.
std::vector<Plan> PlansOfItems(std::vector<std::string> steps, int items, Way way) {
  static const Array file = FileOf(samples::Jpeg(samples::Scene(320, 240, 3, 30, 1)));
  steps.insert(steps.begin(), "decode {}");
  const v1::RunRequest request = RequestOf({steps, {file}}).value();
  const Operators operators = AllOperators();
  const auto graph =
      std::make_shared<const Graph>(ResolveGraph(request, {"a"}, operators, {}).value());
  const Tensor input{.desc = file.desc, .host = HostBytes::Adopt(ToBytes(file))};
  const DeviceTraits traits = DefaultTraits();
  std::vector<Plan> plans;
  for (int item = 0; item < items; ++item) {
    Planner planner(graph, {input}, {}, {.position = static_cast<uint64_t>(item)});
    planner.set_way_chooser([way](const Offer& /*offer*/) { return way; });
    plans.push_back(planner.Next(traits).value());
  }
  return plans;
}

TEST(RandomPlansTest, ABatchTakesAboutALaunchForEachKernel) {
  for (const char* augment :
       {"color_jitter { brightness: 0.4 contrast: 0.4 saturation: 0.4 hue: 0.1 } probability: 0.8",
        "rand_augment {}", "trivial_augment {}"}) {
    std::vector<std::vector<std::string>> sequences;
    std::set<std::string> kernels;
    for (const Plan& plan : PlansOfItems(
             {"random_resized_crop { width: 64 }", "random_flip {}", augment,
              "gaussian_blur { sigma: 1 size: 23 } probability: 0.5", "normalize { scale: 0.5 }"},
             256, Way::kDevice)) {
      std::vector<std::string>& keys = sequences.emplace_back();
      for (const KernelSpec& kernel : KernelsOf(plan)) keys.push_back(kernel.Key());
      kernels.insert(keys.begin(), keys.end());
    }
    size_t apart = 0;
    for (const auto& kind : std::set(sequences.begin(), sequences.end())) apart += kind.size();
    const size_t merged = MergeLaunches<std::string>(sequences).size();
    EXPECT_LE(merged, kernels.size() * 4 / 3) << augment;
    EXPECT_LT(2 * merged, apart) << augment;
  }
}

TEST(RandomPlansTest, OnlyWhatARandomCropReadsIsDecoded) {
  for (const char* crop : {"random_resized_crop { width: 64 scale: [0.01, 0.04] }",
                           "random_crop { width: 50 }", "random_crop { width: 50 padding: 20 }",
                           "random_crop { width: 50 padding: 20 border: REFLECT_101 }"}) {
    constexpr int64_t kMostBytes = 320 * 240 * 3 / 20;
    for (const Plan& plan : PlansOfItems({crop}, 20, Way::kHost)) {
      EXPECT_LE(plan.buffers[plan.before.at(0).output].bytes, kMostBytes) << crop;
    }
    for (const Plan& plan : PlansOfItems({crop}, 20, Way::kDevice)) {
      const auto pixels = std::ranges::find(plan.launches, "jpeg_pixels",
                                            [](const Launch& each) { return each.kernel.name; });
      ASSERT_NE(pixels, plan.launches.end());
      EXPECT_LE(plan.buffers[pixels->rows.at(0).operands.at(0).buffer].bytes, kMostBytes) << crop;
    }
  }
}

}  // namespace
}  // namespace pixmill::test
