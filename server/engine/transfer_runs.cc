#include "server/engine/transfer_runs.h"

#include <algorithm>

#include "server/base/checked.h"

namespace pixmill {
namespace {

// Drivers keep a stride in 31 bits.
constexpr int64_t kLongestStride = 1 << 30;

template <typename Wanted, typename Continues>
std::vector<TransferRun> FindRuns(std::span<Plan* const> plans, HostBytes Buffer::*bytes,
                                  const Wanted& wanted, const Continues& continues) {
  TransferRun all;
  for (const Plan* plan : plans) {
    for (const Buffer& buffer : plan->buffers) {
      if ((buffer.*bytes).pinned_range() != nullptr && buffer.bytes > 0 &&
          buffer.bytes <= kLargestInRun && wanted(buffer)) {
        all.push_back(&buffer);
      }
    }
  }
  std::ranges::sort(all, {}, [&](const Buffer* buffer) { return (buffer->*bytes).data(); });
  std::vector<TransferRun> runs;
  for (const Buffer* next : all) {
    if (runs.empty() ||
        (runs.back().back()->*bytes).pinned_range() != (next->*bytes).pinned_range() ||
        !continues(runs.back(), *next)) {
      runs.emplace_back();
    }
    runs.back().push_back(next);
  }
  std::erase_if(runs, [](const TransferRun& run) { return run.size() == 1; });
  return runs;
}

}  // namespace

std::vector<TransferRun> FindUploadRuns(std::span<Plan* const> plans) {
  std::vector<TransferRun> runs = FindRuns(
      plans, &Buffer::host,
      [](const Buffer& buffer) {
        return buffer.upload && !buffer.download && buffer.place != Buffer::Place::kHeld;
      },
      [](const TransferRun& run, const Buffer& next) {
        return next.host.data() - run.back()->host.data() ==
               RoundUp(run.back()->bytes, kTensorAlignment);
      });
  // So few bytes are cheaper to pack.
  std::erase_if(runs, [](const TransferRun& run) {
    return run.back()->host.data() + run.back()->bytes - run.front()->host.data() <=
           2 * kLargestPacked;
  });
  return runs;
}

std::vector<TransferRun> FindDownloadRuns(std::span<Plan* const> plans) {
  return FindRuns(
      plans, &Buffer::destination,
      [](const Buffer& buffer) {
        return !buffer.upload && buffer.place == Buffer::Place::kWorkspace;
      },
      [](const TransferRun& run, const Buffer& next) {
        const int64_t stride = next.destination.data() - run.back()->destination.data();
        if (next.bytes != run.back()->bytes) return false;
        if (run.size() > 1)
          return stride == run[1]->destination.data() - run[0]->destination.data();
        return stride >= next.bytes && stride <= kLongestStride;
      });
}

}  // namespace pixmill
