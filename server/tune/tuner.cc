#include "server/tune/tuner.h"

#include <google/protobuf/text_format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <future>
#include <numeric>
#include <random>

#include "absl/strings/str_join.h"
#include "server/base/stored_value.h"
#include "server/engine/batch_runner.h"
#include "server/plan/memory.h"
#include "server/plan/planner.h"

namespace pixmill {
namespace {

constexpr int kTimedRuns = 9;
// A variant must beat the present one by more than timings vary.
constexpr double kWorthwhile = 0.99;

// A probe's request with its inputs, which are both on the host and held.
struct Workload {
  const Probe* probe = nullptr;
  v1::RunRequest request;
  std::vector<Tensor> inputs;
};

// One workload under one tuning, with its kernels being built.
struct Trial {
  const Workload* workload = nullptr;
  std::unique_ptr<Planner> planner;
  Plan plan;
  std::shared_future<ProgramCache::Result> programs;
};

Shape ShapeFor(const Probe& probe, bool gpu, bool timed) {
  const bool bytes = probe.dtype == DataType::kUint8;
  if (!timed) return {2, 263, 331, bytes ? 3 : 1};  // Odd sizes, over several tiles.
  if (bytes) return {gpu ? 32 : 2, 1080, 1920, 3};
  return gpu ? Shape{1, 8192, 8192, 1} : Shape{1, 2048, 2048, 1};
}

StatusOr<Tensor> RandomTensor(Device& device, const TensorDesc& desc, int seed) {
  constexpr int64_t kPeriod = 1'000'003;
  ASSIGN_OR_RETURN(const HostBytes bytes, HostBytes::OnHeap(desc.bytes()));
  const int size = SizeOf(desc.dtype);
  std::mt19937 random(seed);
  for (int64_t i = 0; i < std::min(kPeriod, desc.elements()); ++i) {
    StoreElement(desc.dtype, static_cast<double>(random() % 256), bytes.data() + i * size);
  }
  for (int64_t at = kPeriod * size; at < bytes.size(); at += kPeriod * size) {
    std::memcpy(bytes.data() + at, bytes.data(), std::min(kPeriod * size, bytes.size() - at));
  }
  ASSIGN_OR_RETURN(auto block, device.memory().Allocate(PaddedSize(desc.bytes())));
  RETURN_IF_ERROR(device.Write(*block, 0, bytes));
  return Tensor{desc, {}, bytes, std::move(block)};
}

StatusOr<Workload> MakeWorkload(Device& device, const Probe& probe, bool timed) {
  Workload workload{&probe};
  if (!google::protobuf::TextFormat::ParseFromString(probe.request, &workload.request)) {
    return absl::InternalError(StrCat("cannot parse the probe ", probe.request));
  }
  workload.request.add_outputs()->set_keep(timed);
  const bool gpu = device.traits().gpu;
  for (int i = 0; i < probe.inputs; ++i) {
    const TensorDesc desc{
        probe.dtype, probe.shapes ? probe.shapes(gpu, timed).at(i) : ShapeFor(probe, gpu, timed)};
    ASSIGN_OR_RETURN(workload.inputs.emplace_back(), RandomTensor(device, desc, i));
  }
  return workload;
}

StatusOr<Trial> StartTrial(Device& device, const Operators& operators, const Workload& workload,
                           const Tuning& tuning) {
  std::vector<std::string> names = {"a", "b"};
  names.resize(workload.inputs.size());
  ASSIGN_OR_RETURN(Graph graph, ResolveGraph(workload.request, names, operators, Limits()));
  Trial trial{&workload, std::make_unique<Planner>(std::move(graph), workload.inputs, Limits())};
  DeviceTraits traits = device.traits();
  traits.tuning = tuning;
  ASSIGN_OR_RETURN(trial.plan, trial.planner->Next(traits));
  trial.programs = device.programs().Ask(KernelsOf(trial.plan));
  return trial;
}

StatusOr<Duration> RunOnce(Device& device, Trial& trial) {
  RETURN_IF_ERROR(trial.programs.get().status());
  RETURN_IF_ERROR(AllocateHeld(trial.plan, device));
  Plan* const plan = &trial.plan;
  ASSIGN_OR_RETURN(const BatchReport report,
                   RunBatch({&plan, 1}, *trial.programs.get(), device, device.queues().front()));
  return report.times.kernels;
}

// Dense, with the last axis fastest.
std::vector<double> ExpectedValues(const Workload& workload, const Shape& output) {
  const DataType dtype = workload.probe->dtype;
  const ReadInput read = [&](int input, const Shape& index) {
    const Shape& shape = workload.inputs[input].desc.shape;
    int64_t at = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (index[axis] < 0 || index[axis] >= shape[axis]) return 0.0;
      at = at * shape[axis] + index[axis];
    }
    return LoadElement(dtype, workload.inputs[input].host->data() + at * SizeOf(dtype));
  };
  const Shape strides = DenseStrides(output);
  std::vector<double> values(ElementCount(output));
  Shape index = output;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    for (size_t axis = 0; axis < output.size(); ++axis)
      index[axis] = i / strides[axis] % output[axis];
    values[i] = workload.probe->expected(read, workload.inputs[0].desc.shape, index);
  }
  return values;
}

// `expected` is worked out by the first call, and kept for the rest.
Status CheckResult(Device& device, Trial& trial, std::vector<double>& expected) {
  // Or a variant that writes nothing would pass on what the one before left in the workspace.
  ASSIGN_OR_RETURN(const HostBytes poison, HostBytes::OnHeap(trial.plan.workspace_bytes));
  std::ranges::fill(poison.span(), 0xa5);
  RETURN_IF_ERROR(device.queues()
                      .front()
                      .Run({.workspace_bytes = poison.size(), .uploads = {{nullptr, 0, poison}}})
                      .status());
  RETURN_IF_ERROR(RunOnce(device, trial).status());
  RETURN_IF_ERROR(trial.planner->Collect(trial.plan));
  const Tensor& output = trial.planner->tensor(trial.planner->graph().outputs[0]);
  if (expected.empty()) expected = ExpectedValues(*trial.workload, output.desc.shape);
  for (size_t i = 0; i < expected.size(); ++i) {
    const double value =
        LoadElement(output.desc.dtype, output.host->data() + i * SizeOf(output.desc.dtype));
    if (!(std::abs(value - expected[i]) <= trial.workload->probe->tolerance)) {
      return absl::DataLossError(StrCat("element ", i, " is ", value, ", not ", expected[i]));
    }
  }
  return OkStatus();
}

StatusOr<double> MedianMicros(Device& device, Trial trial) {
  std::vector<Duration> times(kTimedRuns);
  for (Duration& time : times) {
    ASSIGN_OR_RETURN(time, RunOnce(device, trial));
  }
  std::ranges::sort(times);
  return Seconds(times[kTimedRuns / 2]) * 1e6;
}

// Values for the knobs that start with `prefix`, the present ones first.
std::vector<Tuning> Combinations(const TuningTable& table, const std::string& prefix,
                                 const Tuning& present) {
  std::vector<Tuning> all = {{}};
  for (const auto& [knob, values] : table.choices()) {
    if (!knob.starts_with(prefix)) continue;
    for (Tuning& combination : all) combination[knob] = present.at(knob);
    const size_t count = all.size();
    for (const int value : values) {
      for (size_t i = 0; i < count && value != present.at(knob); ++i) {
        all.push_back(all[i]);
        all.back()[knob] = value;
      }
    }
  }
  return all;
}

// The time of one probe under each combination, or why that combination is unfit.
StatusOr<std::vector<StatusOr<double>>> Measure(Device& device, const Operators& operators,
                                                const Probe& probe, const Tuning& present,
                                                const std::vector<Tuning>& combinations) {
  ASSIGN_OR_RETURN(const Workload small, MakeWorkload(device, probe, /*timed=*/false));
  ASSIGN_OR_RETURN(const Workload large, MakeWorkload(device, probe, /*timed=*/true));
  std::vector<Trial> checks;
  std::vector<Trial> timings;
  for (Tuning tuning : combinations) {
    tuning.insert(present.begin(), present.end());
    ASSIGN_OR_RETURN(checks.emplace_back(), StartTrial(device, operators, small, tuning));
    ASSIGN_OR_RETURN(timings.emplace_back(), StartTrial(device, operators, large, tuning));
  }
  // Compilers would take the cores from a CPU device's kernels.
  for (const Trial& trial : timings) trial.programs.wait();
  std::vector<double> expected;
  std::vector<StatusOr<double>> results;
  for (size_t i = 0; i < combinations.size(); ++i) {
    const Status right = CheckResult(device, checks[i], expected);
    results.push_back(right.ok() ? MedianMicros(device, std::move(timings[i])) : right);
  }
  return results;
}

StatusOr<Tuning> BestFor(Device& device, const Operators& operators, const std::string& prefix,
                         const std::vector<Probe>& probes, const TuningTable& table,
                         const Tuning& present) {
  const std::vector<Tuning> combinations = Combinations(table, prefix, present);
  std::vector<std::vector<double>> times(combinations.size());
  std::vector<Status> faults(combinations.size());
  for (const Probe& probe : probes) {
    if (probe.knobs != prefix) continue;
    ASSIGN_OR_RETURN(const auto results, Measure(device, operators, probe, present, combinations));
    for (size_t i = 0; i < results.size(); ++i) {
      faults[i].Update(results[i].status());
      times[i].push_back(results[i].value_or(0));
    }
  }
  const Tuning* best = nullptr;
  double best_time = INFINITY;
  for (size_t i = 0; i < combinations.size(); ++i) {
    const std::string name = absl::StrJoin(combinations[i], " ", absl::PairFormatter("="));
    if (!faults[i].ok()) {
      spdlog::warn("{}: discarded: {}", name, std::string(faults[i].message()));
      continue;
    }
    spdlog::info("{}: {:.0f} us", name, fmt::join(times[i], ", "));
    const double time = std::accumulate(times[i].begin(), times[i].end(), 0.0);
    if (time >= best_time) continue;
    best = &combinations[i];
    best_time = i == 0 ? time * kWorthwhile : time;
  }
  if (best != nullptr) return *best;
  return absl::InternalError(StrCat("no variant of ", prefix, "* is right on this device"));
}

}  // namespace

StatusOr<Tuning> Tune(Device& device, const TuningTable& table, const Operators& operators,
                      const std::vector<Probe>& probes) {
  Tuning present = device.traits().tuning;
  Tuning chosen;
  for (size_t i = 0; i < probes.size(); ++i) {
    const std::string& prefix = probes[i].knobs;
    if (std::ranges::find(probes, prefix, &Probe::knobs) != probes.begin() + i) continue;
    ASSIGN_OR_RETURN(const Tuning best, BestFor(device, operators, prefix, probes, table, present));
    for (const auto& [knob, value] : best) present[knob] = chosen[knob] = value;
  }
  return chosen;
}

}  // namespace pixmill
