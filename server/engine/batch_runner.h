// Runs the device stages of several plans as one batch.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "server/device/device.h"
#include "server/plan/plan.h"

namespace pixmill {

struct BatchReport {
  PhaseTimes times;
  int launches = 0;
  int64_t uploaded_bytes = 0;
  int64_t downloaded_bytes = 0;
};

struct RunBatchOptions {
  // Like a lone request, it spends no workspace on joining its transfers.
  bool separate_transfers = false;
  // Commands::wait_asleep.
  bool wait_asleep = false;
  // Commands::pause. Long work is cut into slices of about a tenth of a second.
  std::function<Status()> pause;
};

// What std::bad_alloc becomes.
inline Status NoHostMemory() { return absl::ResourceExhaustedError("the host is out of memory"); }

// One for each launch, and then those for teams.
std::vector<KernelSpec> KernelsOf(const Plan& plan);
// Equal for plans that may share a batch.
std::string BatchKind(const Plan& plan);
bool UsesDevice(const Plan& plan);

// Gives each buffer that is to be held its place on the device.
Status AllocateHeld(Plan& plan, Device& device);

// The plans are of one kind, have their held buffers and have run their first host stages;
// `programs` are for KernelsOf() them. Blocks. On success each buffer to be downloaded has its
// bytes in `host`; on failure the plans are unchanged, and can run again.
StatusOr<BatchReport> RunBatch(std::span<Plan* const> plans,
                               std::span<const std::shared_ptr<Program>> programs, Device& device,
                               Queue& queue, const RunBatchOptions& options = {});
// Likewise for plans of any kinds, each with its own programs. Launches of one program are merged.
StatusOr<BatchReport> RunUnlikePlans(std::span<Plan* const> plans,
                                     std::span<const std::vector<Program*>> programs,
                                     Device& device, Queue& queue,
                                     const RunBatchOptions& options = {});

}  // namespace pixmill
