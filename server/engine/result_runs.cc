#include "server/engine/result_runs.h"

#include <algorithm>

namespace pixmill {
namespace {

// A larger result takes far longer to cross the bus than to ask for.
constexpr int64_t kLargestInRun = 2 << 20;
// Drivers keep a stride in 31 bits.
constexpr int64_t kLongestStride = 1 << 30;

int64_t AddressOf(const Buffer* buffer) {
  return reinterpret_cast<intptr_t>(buffer->destination.data());
}

bool Continues(const ResultRun& run, const Buffer* next) {
  const Buffer* last = run.buffers.back();
  const int64_t stride = AddressOf(next) - AddressOf(last);
  if (next->destination_range != last->destination_range || next->bytes != last->bytes)
    return false;
  if (run.buffers.size() > 1) return stride == run.stride;
  return stride >= last->bytes && stride <= kLongestStride;
}

}  // namespace

std::vector<ResultRun> FindResultRuns(std::span<Plan* const> plans) {
  // Runs take workspace of their own, and a lone request is sure to fit only without.
  if (plans.size() == 1) return {};
  std::vector<const Buffer*> aimed;
  for (const Plan* plan : plans) {
    for (const Buffer& buffer : plan->buffers) {
      if (buffer.place == Buffer::Place::kWorkspace && buffer.destination.size() > 0 &&
          buffer.bytes <= kLargestInRun) {
        aimed.push_back(&buffer);
      }
    }
  }
  std::ranges::sort(aimed, {}, AddressOf);
  std::vector<ResultRun> runs;
  for (const Buffer* buffer : aimed) {
    if (runs.empty() || !Continues(runs.back(), buffer)) {
      runs.push_back({{buffer}});
      continue;
    }
    runs.back().stride = AddressOf(buffer) - AddressOf(runs.back().buffers.back());
    runs.back().buffers.push_back(buffer);
  }
  std::erase_if(runs, [](const ResultRun& run) { return run.buffers.size() == 1; });
  return runs;
}

}  // namespace pixmill
