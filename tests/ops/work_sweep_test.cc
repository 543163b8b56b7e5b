// Holds every operator's stated work against the processor time that it takes on a CPU device, for
// extreme shapes and parameters. It knows no operator by name, so a new one joins by itself.
//
// Compiling takes most of the time, so it runs many cases on each of a few variants of a kernel.
// PIXMILL_SEED picks others, and PIXMILL_WIDE_SWEEP=1 more.
#include <algorithm>
#include <cstdio>
#include <ctime>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "server/base/checked.h"
#include "server/base/stored_value.h"
#include "server/engine/batch_runner.h"
#include "server/ops/operators.h"
#include "server/plan/work.h"
#include "tests/support/costly_files.h"
#include "tests/support/extreme_steps.h"
#include "tests/support/jpeg_cases.h"
#include "tests/support/op_registry.h"
#include "tests/support/op_request.h"

namespace pixmill::test {
namespace {

// A unit is meant to take a core a nanosecond at most. The rest is for noise and slow machines.
constexpr double kMostNanosecondsPerUnit = 4;
// What handing any launch to the driver's threads may take.
constexpr int64_t kNanosecondsPerLaunch = 200'000;
constexpr int64_t kLargestTensorBytes = 16 << 20;
constexpr int64_t kMostWorkPerCase = 60'000'000;
constexpr int64_t kMostWorkPerVariant = 600'000'000;
constexpr int kCandidatesPerOperator = 4000;

int64_t ProcessNanoseconds() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

const std::vector<samples::NamedFile>& Files() {
  static const std::vector<samples::NamedFile> files = samples::CostlyFiles(384);
  return files;
}

// Unlike WorkOfLaunch(), this does not round a lone work-group up to a full device.
int64_t WorkOfGroups(const Plan& plan) {
  int64_t work = 0;
  for (const Launch& launch : plan.launches) {
    for (const Row& row : launch.rows) {
      work = SaturatingAdd(work, SaturatingMultiply(row.groups, row.group_work));
    }
  }
  return work;
}

// Tosses a coin for the decoder, or for FLOAT16 values that are subnormal.
bool IsHeads(const Candidate& candidate) { return candidate.choice >> 31 != 0; }

// FLOAT16 is the type that CPUs are slow at.
const char* KindOf(DataType dtype) {
  return dtype == kF16 ? "FLOAT16" : SizeOf(dtype) == 1 ? "bytes" : "words";
}

// The cases that need the same programs.
struct Variant {
  // The first input's type, whether steps were fused, and the kernels' names.
  std::string family;
  std::vector<KernelSpec> kernels;
  std::vector<Candidate> cases;
};

class WorkSweep : public OpTest, public testing::WithParamInterface<v1::Step::OpCase> {
 public:
  static void SetUpTestSuite() {
    OpTest::SetUpTestSuite();
    const_cast<DeviceTraits&>(traits()).tuning = DefaultTraits().tuning;
  }
  static void TearDownTestSuite() {
    contents_.clear();
    OpTest::TearDownTestSuite();
  }

 protected:
  const Operator& op() const { return operators_.at(GetParam()); }

  // In each family, those with the most cases.
  std::vector<Variant> ChooseVariants() {
    std::map<std::string, Variant> found;
    std::mt19937 random(Seed());
    ExploreCandidates(GetParam(), op(), kCandidatesPerOperator, random,
                      [&](const Candidate& candidate) -> std::optional<std::string> {
                        const StatusOr<Plan> plan = PlanFor(candidate);
                        if (!plan.ok()) return std::nullopt;
                        std::set<std::string> names;
                        std::set<std::string> keys;
                        for (const Launch& launch : plan->launches) {
                          names.insert(launch.kernel.name);
                          keys.insert(launch.kernel.Key());
                        }
                        Variant& variant = found[absl::StrJoin(keys, " ")];
                        const std::string name =
                            names.empty() ? "no kernel" : absl::StrJoin(names, " ");
                        const bool fused = candidate.repeats > 1 && plan->launches.size() == 1;
                        variant.family = StrCat(KindOf(candidate.inputs[0].desc.dtype),
                                                fused ? ", fused: " : ": ", name);
                        variant.kernels = KernelsOf(*plan);
                        variant.cases.push_back(candidate);
                        return name;
                      });
    std::vector<Variant> all;
    for (auto& [keys, variant] : found) all.push_back(std::move(variant));
    std::ranges::stable_sort(all, std::greater(),
                             [](const Variant& each) { return each.cases.size(); });
    std::vector<Variant> chosen;
    std::map<std::string, int> taken;
    std::set<std::string> programs;
    for (Variant& variant : all) {
      const auto is_new = [&](const KernelSpec& spec) { return !programs.contains(spec.Key()); };
      const bool rare = variant.cases.size() < 8;
      if (std::ranges::any_of(variant.kernels, is_new) &&
          (rare || ++taken[variant.family] > (WideSweep() ? 8 : 1))) {
        continue;
      }
      for (const KernelSpec& spec : variant.kernels) programs.insert(spec.Key());
      chosen.push_back(std::move(variant));
    }
    return chosen;
  }

  // Inputs and outputs stay on the device, so that no transfer is timed.
  StatusOr<Plan> PlanFor(const Candidate& candidate, int64_t max_work = 0) {
    const Limits limits{.max_tensor_bytes = kLargestTensorBytes, .max_work = max_work};
    v1::RunRequest request;
    std::vector<std::string> names;
    std::vector<Tensor> inputs;
    for (size_t i = 0; i < candidate.inputs.size(); ++i) {
      names.push_back(InputName(i));
      ASSIGN_OR_RETURN(inputs.emplace_back(), InputOf(candidate, i));
    }
    for (int i = 0; i < candidate.repeats; ++i) *request.add_steps() = candidate.step;
    for (const std::string& name : names) request.mutable_steps(0)->add_inputs(name);
    request.add_outputs()->set_keep(!op().open_ended);
    ASSIGN_OR_RETURN(Graph graph, ResolveGraph(request, names, operators_, limits));
    Planner planner(std::move(graph), std::move(inputs), limits);
    planner.set_way_chooser(
        [&](const Offer& /*offer*/) { return IsHeads(candidate) ? Way::kDevice : Way::kHost; });
    return planner.Next(PlainTraits());
  }

  // In nanoseconds for each unit of work. Noise only adds, so a bad figure is tried again.
  StatusOr<double> CostOf(const Candidate& candidate, int64_t work) {
    double least = kInfinity;
    for (int tries = 0; tries < 4 && least > kMostNanosecondsPerUnit / 4; ++tries) {
      ASSIGN_OR_RETURN(Plan plan, PlanFor(candidate));
      ASSIGN_OR_RETURN(const auto programs, device().programs().Ask(KernelsOf(plan)).get());
      RETURN_IF_ERROR(AllocateHeld(plan, device()));
      const int64_t start = ProcessNanoseconds();
      RETURN_IF_ERROR(RunHostStages(plan, plan.before));
      if (!plan.launches.empty()) {
        RETURN_IF_ERROR(
            RunBatch(std::array{&plan}, programs, device(), device().queues().front()).status());
      }
      RETURN_IF_ERROR(RunHostStages(plan, plan.after));
      const int64_t spent =
          ProcessNanoseconds() - start - kNanosecondsPerLaunch * (1 + std::ssize(plan.launches));
      least = std::min(
          least, static_cast<double>(spent) / static_cast<double>(std::max<int64_t>(work, 1)));
    }
    return least;
  }

  // A codec's work shows only in the least limit that lets it pass.
  int64_t WorkOf(const Candidate& candidate) {
    const Plan plan = PlanFor(candidate).value();
    if (plan.before.empty() && plan.after.empty()) return WorkOfGroups(plan);
    int64_t limit = 1000;
    while (limit <= kMostWorkPerCase && !PlanFor(candidate, limit).ok()) limit *= 2;
    for (int64_t step = limit / 4; step > limit / 32; step /= 2) {
      if (PlanFor(candidate, limit - step).ok()) limit -= step;
    }
    return limit;
  }

  std::string Described(Candidate candidate) const {
    if (op().reads != Operator::Reads::kFile) return Summary(candidate);
    candidate.inputs.clear();
    return StrCat(Summary(candidate), " a ", FileFor(candidate).name);
  }

 private:
  // One core, which does one unit a nanosecond.
  static DeviceTraits PlainTraits() {
    DeviceTraits plain = traits();
    plain.compute_units = 1;
    plain.work_per_nanosecond = 1;
    return plain;
  }

  static const samples::NamedFile& FileFor(const Candidate& candidate) {
    return Files()[candidate.choice % Files().size()];
  }

  // Random values on the host and the device, of which every input takes the first. As
  // coordinates they fall all over an image, and around it.
  StatusOr<Tensor> ContentsOf(DataType dtype, bool subnormal) {
    Tensor& tensor = contents_[{dtype, subnormal}];
    if (tensor.host) return tensor;
    const double scale = subnormal ? 1e-8 : 1;
    const std::vector<uint8_t> part =
        ToBytes(IsFloat(dtype) ? Random({dtype, {1 << 16}}, -100 * scale, 2000 * scale)
                               : Random({dtype, {1 << 16}}));
    std::vector<uint8_t> bytes;
    while (std::ssize(bytes) < kLargestTensorBytes)
      bytes.insert(bytes.end(), part.begin(), part.end());
    tensor.host = HostBytes::Adopt(std::move(bytes));
    ASSIGN_OR_RETURN(tensor.held, device().memory().Allocate(kLargestTensorBytes));
    RETURN_IF_ERROR(device().Write(*tensor.held, 0, *tensor.host));
    return tensor;
  }

  StatusOr<Tensor> InputOf(const Candidate& candidate, size_t index) {
    if (op().reads == Operator::Reads::kFile && index == 0) {
      const samples::File& file = FileFor(candidate).file;
      const std::shared_ptr<uint8_t> unowned(std::shared_ptr<void>(),
                                             const_cast<uint8_t*>(file.data()));
      return Tensor{.desc = {kU8, {std::ssize(file)}},
                    .host = HostBytes(unowned, std::ssize(file))};
    }
    const auto& [desc, reversed] = candidate.inputs[index];
    if (desc.bytes() > kLargestTensorBytes) return absl::OutOfRangeError("too large to try");
    ASSIGN_OR_RETURN(Tensor tensor,
                     ContentsOf(desc.dtype, desc.dtype == kF16 && IsHeads(candidate)));
    tensor.desc = desc;
    tensor.host = tensor.host->Slice(0, desc.bytes());
    if (reversed) {
      tensor.strides = DenseStrides(Shape(desc.shape.rbegin(), desc.shape.rend()));
      std::ranges::reverse(tensor.strides);
    }
    return tensor;
  }

  static inline std::map<std::pair<DataType, bool>, Tensor> contents_;
  const Operators operators_ = AllOperators();
};

TEST_P(WorkSweep, TakesNoLongerThanItStates) {
  ASSERT_FALSE(traits().gpu) << "only a CPU device's time is the process's";
  const std::vector<Variant> variants = ChooseVariants();
  std::vector<KernelSpec> kernels;
  for (const Variant& variant : variants) {
    kernels.insert(kernels.end(), variant.kernels.begin(), variant.kernels.end());
  }
  ASSERT_EQ(device().programs().Ask(kernels).get().status(), OkStatus());

  int measured = 0;
  for (const Variant& variant : variants) {
    std::vector<std::pair<double, std::string>> costs;
    std::set<std::string> seen;
    int64_t total = 0;
    // Neighbours are alike.
    std::vector<Candidate> cases = variant.cases;
    std::ranges::shuffle(cases, std::mt19937(Seed()));
    for (const Candidate& candidate : cases) {
      const std::string name = Described(candidate);
      if (total > kMostWorkPerVariant * (variant.kernels.empty() ? 8 : 1)) break;
      if (!seen.insert(name).second) continue;
      const int64_t work = WorkOf(candidate);
      if (work > kMostWorkPerCase) continue;
      total += work + kNanosecondsPerLaunch;
      const StatusOr<double> cost = CostOf(candidate, work);
      ASSERT_EQ(cost.status(), OkStatus()) << name;
      costs.emplace_back(*cost, StrCat(name, ", stating ", work));
    }
    if (costs.empty()) continue;
    measured += static_cast<int>(costs.size());
    std::ranges::sort(costs, std::greater());
    if (costs[0].first > 0)
      std::printf("%6.2f ns a unit, the most of %zu cases of %s\n", costs[0].first, costs.size(),
                  variant.family.c_str());
    EXPECT_LE(costs[0].first, kMostNanosecondsPerUnit) << variant.family << ": " << costs[0].second;
  }
  EXPECT_GT(measured, 0) << "none of the operator's examples begins with it";
}

using JpegWork = OpTest;

// The sweep's files are too small to show what a long scan costs.
TEST_F(JpegWork, TheDevicesDecoderTakesNoLongerThanItStates) {
  ASSERT_FALSE(traits().gpu) << "only a CPU device's time is the process's";
  const samples::Image noise = samples::Scene(1500, 1500, 3, 255, 1);
  const std::vector<samples::NamedFile> files = {
      {"photo", samples::Jpeg(samples::Scene(1500, 1500, 3, 20, 1), {.quality = 90})},
      {"noise", samples::Jpeg(noise)},
      {"long codes", samples::Jpeg(noise, {.long_codes = true})},
      {"flat",
       samples::Jpeg(samples::Scene(1500, 1500, 3, 0, 1), {.quality = 1, .optimize = true})},
      {"out of step",
       samples::Jpeg(noise, {.space = samples::JpegSpace::kRgb, .restart_interval = 65535})}};
  for (const auto& [name, file] : files) {
    const auto planned = StartPlanning({{"decode {}"}, {FileOf(file)}}).value();
    planned->planner->set_way_chooser([](const Offer& /*offer*/) { return Way::kDevice; });
    Plan plan = planned->planner->Next(DefaultTraits()).value();
    ASSERT_EQ(plan.attempts.size(), 1) << name;
    const auto programs = device().programs().Ask(KernelsOf(plan)).get().value();
    int64_t least = kTooLarge;
    for (int tries = 0; tries < 3; ++tries) {
      const int64_t start = ProcessNanoseconds();
      ASSERT_EQ(RunBatch(std::array{&plan}, programs, device(), device().queues().front()).status(),
                OkStatus());
      least = std::min(least, ProcessNanoseconds() - start);
    }
    const double cost = static_cast<double>(least) / static_cast<double>(WorkOfGroups(plan));
    std::printf("%6.2f ns a unit: %s\n", cost, name.c_str());
    EXPECT_LE(cost, kMostNanosecondsPerUnit) << name;
  }
}

std::vector<v1::Step::OpCase> OpCases() {
  std::vector<v1::Step::OpCase> cases;
  for (const auto& [op_case, op] : AllOperators()) cases.push_back(op_case);
  return cases;
}

INSTANTIATE_TEST_SUITE_P(Every, WorkSweep, testing::ValuesIn(OpCases()),
                         [](const auto& info) { return OpName(info.param); });

}  // namespace
}  // namespace pixmill::test
