#include "server/engine/device_work.h"

#include <algorithm>
#include <utility>

#include "server/base/checked.h"
#include "server/batch/batcher.h"
#include "server/plan/work.h"

namespace pixmill {
namespace {

// The buffers whose bytes each request moves for itself. Those leave out weights that an earlier
// request has repacked, and their copies, which a batch reads from the cache.
std::vector<bool> OwnBuffers(const Plan& plan) {
  std::vector<bool> own(plan.buffers.size());
  for (size_t id = 0; id < own.size(); ++id) {
    own[id] = plan.buffers[id].held == nullptr || plan.buffers[id].download;
  }
  for (const Launch& launch : plan.launches) {
    for (const Row& row : launch.rows) {
      for (const Operand& operand : row.operands) {
        if (operand.buffer < 0) continue;
        if (operand.written || plan.buffers[operand.buffer].step < 0) own[operand.buffer] = true;
      }
    }
  }
  return own;
}

}  // namespace

// Dropping the callback at once frees the request's memory before its client can ask for more.
void DeviceWork::Answer(const WorkOutcome& outcome) {
  plan.reset();
  if (done) std::exchange(done, nullptr)(outcome);
}

// Held inputs count too: a kernel's time follows the bytes that it reads.
int64_t WorkOf(const Plan& plan, const DeviceTraits& traits) {
  int64_t bytes = plan.workspace_bytes;
  const std::vector<bool> own = OwnBuffers(plan);
  for (size_t id = 0; id < own.size(); ++id) {
    const Buffer::Place place = plan.buffers[id].place;
    if (own[id] && place != Buffer::Place::kHostOnly && place != Buffer::Place::kWorkspace) {
      bytes += plan.buffers[id].bytes;
    }
  }
  // Or its arithmetic, where that takes longer: a second of it fills a batch.
  constexpr int64_t kBytesPerTenSeconds = 10 * BatchPolicy().max_batch_bytes;
  const int64_t work_per_byte = std::max<int64_t>(1, DefaultMaxWork(traits) / kBytesPerTenSeconds);
  int64_t work = 0;
  for (const Launch& launch : plan.launches)
    work = SaturatingAdd(work, WorkOfLaunch(launch, traits));
  return std::max(bytes, std::min(work / work_per_byte, kBytesPerTenSeconds));
}

bool IsBulk(std::span<const DeviceWork> batch) {
  constexpr int64_t kLeastBytes = 32 << 20;
  int64_t bytes = 0;
  for (const DeviceWork& work : batch) bytes += work.bulk ? work.bytes : 0;
  return bytes >= kLeastBytes;
}

}  // namespace pixmill
