#include "server/tune/speed.h"

#include <algorithm>
#include <cmath>

#include "kernels/speed.cl"
#include "server/plan/work.h"

namespace pixmill {
namespace {

constexpr int kGroup = 256;
constexpr int kGroupsPerGpuUnit = 8;
constexpr double kRunNanoseconds = 400'000;
constexpr int kFewestRuns = 12;
constexpr int kMostRuns = 48;
constexpr std::chrono::milliseconds kBudget{200};
constexpr double kFewestTurns = 4;
constexpr double kMostTurns = 1 << 15;

// An SM of an H100 does 246 multiply-adds a nanosecond, and 8 units of the operators' work. An x86
// core at 3 GHz does 12 of this kernel's, and 1 unit.
constexpr double kGpuMultiplyAddsPerUnit = 30;
constexpr double kCpuMultiplyAddsPerUnit = 12;

}  // namespace

KernelSpec SpeedKernel() { return {"speed", kGroup, ""}; }

StatusOr<double> MeasureSpeed(Device& device, Program& program) {
  const DeviceTraits& traits = device.traits();
  // A busy host soon gives one core a turn, but seldom all of them at once.
  const uint32_t groups = traits.gpu ? kGroupsPerGpuUnit * traits.compute_units : 1;
  const double per_turn = static_cast<double>(groups) * kGroup * int{kSpeedMultiplyAddsPerTurn};
  const Time end = Clock::now() + kBudget;
  double best = 0;
  for (int run = 0; run < kFewestRuns || (run < kMostRuns && Clock::now() < end); ++run) {
    const auto turns = static_cast<uint32_t>(
        std::clamp(best * kRunNanoseconds / per_turn, kFewestTurns, kMostTurns));
    ASSIGN_OR_RETURN(const PhaseTimes times,
                     device.queues().front().Run(
                         {.workspace_bytes = 1,
                          .dispatches = {{.program = &program, .rows = turns, .groups = groups}}}));
    // A coarse clock must not make a short run look fast.
    const double nanoseconds = std::max(Seconds(times.kernels) * 1e9, kRunNanoseconds / 4);
    best = std::max(best, turns * per_turn / nanoseconds);
  }
  if (traits.gpu) return best / kGpuMultiplyAddsPerUnit;
  return best / kCpuMultiplyAddsPerUnit * std::min(traits.compute_units, UsableCores());
}

double SettledSpeed(double measured, DeviceTraits traits) {
  traits.work_per_nanosecond = 0;
  const double usual = WorkPerNanosecond(traits);
  // Operators gain little from faster arithmetic alone, and a neighbour can halve a measurement.
  if (measured >= usual / 3) return usual;
  return usual * std::min(0.25, std::exp2(std::round(std::log2(measured / usual))));
}

}  // namespace pixmill
