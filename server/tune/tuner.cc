#include "server/tune/tuner.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <numeric>

#include "absl/strings/str_join.h"
#include "server/engine/batch_runner.h"
#include "server/plan/memory.h"
#include "server/tune/trial.h"

namespace pixmill {
namespace {

constexpr int kTimedRuns = 9;
// A variant must beat the present one by more than timings vary.
constexpr double kWorthwhile = 0.99;

// So that no upload is timed.
Status HoldInputs(Device& device, Workload& workload) {
  for (Tensor& input : workload.inputs) {
    ASSIGN_OR_RETURN(input.held, device.memory().Allocate(PaddedSize(input.desc.bytes())));
    RETURN_IF_ERROR(device.Write(*input.held, 0, input.host.value_or(HostBytes())));
  }
  return OkStatus();
}

StatusOr<Trial> StartTrial(Device& device, const Operators& operators, const Workload& workload,
                           const Tuning& tuning) {
  DeviceTraits traits = device.traits();
  traits.tuning = tuning;
  ASSIGN_OR_RETURN(Trial trial, PlanTrial(operators, workload, traits));
  trial.programs = device.programs().Ask(KernelsOf(trial.plan));
  return trial;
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
  ASSIGN_OR_RETURN(const Workload small, MakeWorkload(probe, device.traits().gpu, /*timed=*/false));
  ASSIGN_OR_RETURN(Workload large, MakeWorkload(probe, device.traits().gpu, /*timed=*/true));
  RETURN_IF_ERROR(HoldInputs(device, large));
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
