// max-work. Only plans are made, so the requests here may be ones that would run for hours.
#include "server/plan/work.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <iterator>

#include "absl/strings/str_join.h"
#include "server/base/checked.h"
#include "server/device/tuning.h"
#include "server/ops/operators.h"
#include "tests/support/jpeg_cases.h"
#include "tests/support/op_registry.h"
#include "tests/support/op_request.h"

namespace pixmill::test {
namespace {

using testing::HasSubstr;

DeviceTraits Traits(bool gpu) {
  DeviceTraits traits = DefaultTraits();
  traits.gpu = gpu;
  traits.compute_units = gpu ? 132 : 2;
  if (gpu) traits.tuning = TuningTable::Load({})->Lookup(true, "", "");
  return traits;
}

// Every element is the same one, so a tensor of any size takes no memory.
Status FirstPlan(const Sketch& request, const DeviceTraits& traits, int64_t max_work) {
  const Limits limits{
      .max_response_bytes = kTooLarge, .max_tensor_bytes = int64_t{1} << 40, .max_work = max_work};
  const Case steps{request.steps, std::vector<Array>(request.inputs.size(), Zeros({kU8, {1}}))};
  ASSIGN_OR_RETURN(const v1::RunRequest message, RequestOf(steps));
  std::vector<std::string> names;
  std::vector<Tensor> inputs;
  for (const TensorDesc& desc : request.inputs) {
    names.push_back(InputName(names.size()));
    inputs.push_back({desc, Shape(desc.rank(), 0), HostBytes::Adopt(std::vector<double>(1))});
  }
  const Operators operators = AllOperators();
  ASSIGN_OR_RETURN(Graph graph, ResolveGraph(message, names, operators, limits));
  return Planner(std::move(graph), std::move(inputs), limits).Next(traits).status();
}

void ExpectTooMuchWork(const Status& status) {
  EXPECT_EQ(ReasonOf(status), Reason::kOverLimit) << status;
  EXPECT_THAT(std::string(status.message()), HasSubstr("max-work"));
}

// It does not come apart into a row and a column.
std::string Filter(int side) {
  return StrCat("filter2d { kernel_width: ", side, " kernel: [0,",
                absl::StrJoin(std::vector<int>(size_t{1} * side * side - 1, 1), ","), "] }");
}

std::vector<std::string> Repeated(const std::vector<std::string>& steps, int times) {
  std::vector<std::string> all;
  for (int i = 0; i < times; ++i) all.insert(all.end(), steps.begin(), steps.end());
  return all;
}

constexpr char kCubicWarp[] =
    "warp { matrix: [1, 0.1, 0, 0, 1, 0] sampling { interpolation: CUBIC } }";

TEST(WorkTest, TheDefaultAllowsTheLargestBenchmarksOnTwoCores) {
  const TensorDesc frames{kU8, {32, 1080, 1920, 3}};
  const std::vector<Sketch> requests = {
      {{kCubicWarp}, {frames}},
      {{Filter(3)}, {frames}},
      {{"resize { filter: LINEAR_ANTIALIAS width: 224 height: 224 }", "normalize {}"}, {frames}},
      {{"subtract {}"}, {{kF32, {8192, 8192}}, {kF32, {8192, 8192}}}},
      {{"conv2d { pads: [1, 1, 1, 1] algorithm: DIRECT }"},
       {{kF32, {32, 64, 224, 224}}, {kF32, {64, 64, 3, 3}}}},
      {{"conv2d { pads: [1, 1, 1, 1] }"}, {{kF32, {32, 256, 56, 56}}, {kF32, {256, 256, 3, 3}}}},
  };
  for (const bool gpu : {false, true}) {
    for (const Sketch& request : requests) {
      EXPECT_EQ(FirstPlan(request, Traits(gpu), DefaultMaxWork(Traits(gpu))), OkStatus())
          << request.steps[0];
    }
  }
}

TEST(WorkTest, EveryOperatorStatesWorkThatTheDefaultAllows) {
  for (const Case& typical : TypicalCases()) {
    SCOPED_TRACE(Summary(typical));
    const auto plan_within = [&](const DeviceTraits& traits, int64_t max_work) {
      return StartPlanning(typical, {.max_work = max_work}).value()->planner->Next(traits);
    };
    for (const bool gpu : {false, true}) {
      const StatusOr<Plan> plan = plan_within(Traits(gpu), DefaultMaxWork(Traits(gpu)));
      ASSERT_EQ(plan.status(), OkStatus());
      for (const Launch& launch : plan->launches) {
        for (const Row& row : launch.rows) EXPECT_GT(row.group_work, 0) << launch.kernel.name;
      }
      ExpectTooMuchWork(plan_within(Traits(gpu), 1).status());
    }
  }
}

TEST(WorkTest, TheDefaultRefusesWhatWouldTakeMinutes) {
  std::vector<Sketch> requests;
  for (const auto& [op_case, op] : RegisteredOps()) {
    if (op.extremes != nullptr) std::ranges::copy(op.extremes(), std::back_inserter(requests));
  }
  ASSERT_FALSE(requests.empty());
  for (const bool gpu : {false, true}) {
    for (const Sketch& request : requests) {
      SCOPED_TRACE(request.steps[0].substr(0, 40));
      EXPECT_EQ(FirstPlan(request, Traits(gpu), 0), OkStatus());
      const int64_t most = DefaultMaxWork(Traits(gpu));
      ExpectTooMuchWork(FirstPlan(request, Traits(gpu), most));
    }
  }
}

TEST(WorkTest, FollowsTapsBroadcastsChainsAndWindows) {
  constexpr int64_t kMost = 100'000'000;
  const TensorDesc image{kU8, {1000, 1000, 3}};
  const TensorDesc floats{kF32, {1000, 1000}};
  const std::string resize = "resize { width: 1000 height: 100 filter: ";
  const TensorDesc tall{kU8, {10'000, 1000, 3}};
  const std::vector<std::pair<Sketch, Sketch>> light_and_heavy = {
      {{{Filter(3)}, {image}}, {{Filter(7)}, {image}}},
      {{{Filter(7), "crop { width: 99 height: 99 }"}, {image}}, {{Filter(7)}, {image}}},
      {{{resize + "LINEAR }"}, {tall}}, {{resize + "LANCZOS_ANTIALIAS }"}, {tall}}},
      {{{"remap {}"}, {image, {kF32, {1500, 1500, 2}}}},
       {{"remap { sampling { interpolation: CUBIC } }"}, {image, {kF32, {1500, 1500, 2}}}}},
      {{{"add {}"}, {{kU8, {20'000, 1}}, {kU8, {20'000, 1}}}},
       {{"add {}"}, {{kU8, {20'000, 1}}, {kU8, {1, 20'000}}}}},
      {{Repeated({"normalize { scale: 3 }"}, 5), {floats}},
       {Repeated({"normalize { scale: 3 }"}, 200), {floats}}},
      {{{"conv2d { algorithm: WINOGRAD_4X4 }"}, {{kF32, {1, 64, 99, 99}}, {kF32, {64, 64, 3, 3}}}},
       {{"conv2d { algorithm: WINOGRAD_4X4 }"},
        {{kF32, {50, 64, 99, 99}}, {kF32, {64, 64, 3, 3}}}}},
  };
  for (const auto& [light, heavy] : light_and_heavy) {
    SCOPED_TRACE(heavy.steps[0].substr(0, 70));
    EXPECT_EQ(FirstPlan(light, Traits(false), kMost), OkStatus());
    ExpectTooMuchWork(FirstPlan(heavy, Traits(false), kMost));
  }
}

TEST(WorkTest, CountsWhatIsSlowForItsSize) {
  const std::string row_filter = StrCat("filter2d { kernel_width: 20001 kernel: [",
                                        absl::StrJoin(std::vector<int>(20001, 1), ","), "] }");
  const std::string depthwise = "conv2d { groups: 64 }";
  // Each pair has as many pixels and taps.
  const std::vector<std::pair<Sketch, Sketch>> light_and_heavy = {
      {{{row_filter}, {{kU8, {256, 1024, 3}}}}, {{row_filter}, {{kU8, {1, 256 * 1024, 3}}}}},
      {{{depthwise}, {{kF32, {1, 64, 600, 600}}, {kF32, {64, 1, 31, 31}}}},
       {{depthwise}, {{kF16, {1, 64, 600, 600}}, {kF16, {64, 1, 31, 31}}}}},
  };
  const int64_t most = DefaultMaxWork(Traits(false));
  for (const auto& [light, heavy] : light_and_heavy) {
    SCOPED_TRACE(heavy.steps[0].substr(0, 40));
    EXPECT_EQ(FirstPlan(light, Traits(false), most), OkStatus());
    ExpectTooMuchWork(FirstPlan(heavy, Traits(false), most));
  }
  // Grey takes as long as colour.
  ExpectTooMuchWork(
      FirstPlan({{"encode { format: WEBP }"}, {{kU8, {16'000, 16'000, 1}}}}, Traits(false), most));
}

TEST(WorkTest, APlanStatesItsCodecsOwnMemory) {
  const samples::Image image = samples::Scene(512, 512, 3, 0, 1);
  const auto plan_of = [&](samples::JpegScans scans, const std::string& next) {
    return PlanOf({{"decode {}", next}, {FileOf(samples::Jpeg(image, {.scans = scans}))}}).value();
  };
  const Plan baseline = plan_of(samples::JpegScans::kOne, "encode {}");
  const Plan progressive = plan_of(samples::JpegScans::kProgressive, "crop { width: 1 height: 1 }");
  EXPECT_LT(baseline.decoder_bytes, std::ssize(image.values) / 2);
  EXPECT_GT(baseline.encoder_bytes, std::ssize(image.values));
  // Two bytes for each coefficient, however little of the image is read.
  EXPECT_GT(progressive.decoder_bytes, 2 * std::ssize(image.values));
  EXPECT_EQ(progressive.encoder_bytes, 0);
}

TEST(WorkTest, OneLongWorkGroupCountsAsAFullDevice) {
  const Sketch tile{{Filter(301)}, {{kU8, {32, 64, 3}}}};
  EXPECT_EQ(FirstPlan(tile, Traits(false), 10'000'000'000), OkStatus());
  ExpectTooMuchWork(FirstPlan(tile, Traits(true), 10'000'000'000));
}

// Runs a request that has host stages alone.
Status RunCodecs(const Case& source, int64_t max_work) {
  ASSIGN_OR_RETURN(const auto planned, StartPlanning(source, {.max_work = max_work}));
  while (!planned->planner->done()) {
    ASSIGN_OR_RETURN(Plan plan, planned->planner->Next(DefaultTraits()));
    RETURN_IF_ERROR(RunHostStages(plan, plan.before));
    RETURN_IF_ERROR(RunHostStages(plan, plan.after));
    RETURN_IF_ERROR(planned->planner->Collect(plan));
  }
  return OkStatus();
}

TEST(WorkTest, AddsUpCodecsOverAllOfARequestsPlans) {
  const Array png = FileOf(samples::Png(samples::Noise(3)));
  EXPECT_EQ(RunCodecs({Repeated({"decode {}", "encode {}"}, 2), {png}}, 1'000'000), OkStatus());
  const Status status = RunCodecs({Repeated({"decode {}", "encode {}"}, 20), {png}}, 1'000'000);
  ExpectTooMuchWork(status);
  EXPECT_GT(StepOf(status), 4);
  ExpectTooMuchWork(RunCodecs({{"decode {}"}, {png}}, 1000));
}

}  // namespace
}  // namespace pixmill::test
