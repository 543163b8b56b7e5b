#include "server/engine/device_work.h"

#include <algorithm>
#include <utility>

#include "server/base/checked.h"
#include "server/batch/batcher.h"
#include "server/plan/work.h"

namespace pixmill {

// Dropping the callback at once frees the request's memory before its client can ask for more.
void DeviceWork::Answer(const WorkOutcome& outcome) {
  plan.reset();
  if (done) std::exchange(done, nullptr)(outcome);
}

// Held inputs count too: a kernel's time follows the bytes that it reads.
int64_t WorkOf(const Plan& plan, const DeviceTraits& traits) {
  int64_t bytes = plan.workspace_bytes;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.place != Buffer::Place::kHostOnly && buffer.place != Buffer::Place::kWorkspace) {
      bytes += buffer.bytes;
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
