#include "server/plan/memory.h"

#include <algorithm>

#include "server/base/checked.h"
#include "server/base/range_allocator.h"

namespace pixmill {
namespace {

// Time 0 is the upload, launch i runs at i + 1, and the download follows the last.
struct Use {
  int first = -1;
  int last = -1;
  bool written = false;
};

std::vector<Use> FindUses(const Plan& plan) {
  std::vector<Use> uses(plan.buffers.size());
  int time = 0;
  for (const Launch& launch : plan.launches) {
    ++time;
    for (const Row& row : launch.rows) {
      for (const Operand& operand : row.operands) {
        if (operand.buffer < 0) continue;
        Use& use = uses[operand.buffer];
        if (use.first < 0) use.first = time;
        use.last = time;
        use.written |= operand.written;
      }
    }
  }
  return uses;
}

Buffer::Place PlaceOf(const Buffer& buffer, const Use& use) {
  if (buffer.held != nullptr || buffer.wanted_held) return Buffer::Place::kHeld;
  if (use.first < 0) return Buffer::Place::kHostOnly;
  if (buffer.bytes > kLargestPacked) return Buffer::Place::kWorkspace;
  if (buffer.from_host) return Buffer::Place::kPacked;
  return buffer.wanted_on_host ? Buffer::Place::kResult : Buffer::Place::kWorkspace;
}

}  // namespace

int64_t PaddedSize(int64_t bytes) {
  return RoundUp(SaturatingAdd(bytes, kTensorSlack), kTensorAlignment);
}

void PlaceBuffers(Plan& plan) {
  const std::vector<Use> uses = FindUses(plan);
  const size_t end = plan.launches.size() + 1;
  std::vector<std::vector<Buffer*>> born(end + 1);
  std::vector<std::vector<Buffer*>> dead(end + 1);
  int64_t outside_workspace = 0;
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    Buffer& buffer = plan.buffers[i];
    buffer.place = PlaceOf(buffer, uses[i]);
    if (buffer.place == Buffer::Place::kHostOnly) continue;
    buffer.upload = buffer.from_host && buffer.held == nullptr;
    buffer.download = buffer.wanted_on_host && (uses[i].written || !buffer.from_host);
    if (buffer.place == Buffer::Place::kWorkspace) {
      born[buffer.upload ? 0 : uses[i].first].push_back(&buffer);
      dead[buffer.download ? end : uses[i].last].push_back(&buffer);
    } else if (buffer.held == nullptr) {
      outside_workspace += PaddedSize(buffer.bytes);
    }
  }

  RangeAllocator workspace(kTooLarge);
  plan.workspace_bytes = 0;
  for (size_t time = 0; time <= end; ++time) {
    for (Buffer* buffer : born[time]) {
      const int64_t size = PaddedSize(buffer->bytes);
      buffer->offset = workspace.Allocate(size).value_or(kTooLarge);
      plan.workspace_bytes = std::max(plan.workspace_bytes, SaturatingAdd(buffer->offset, size));
    }
    if (plan.workspace_bytes == kTooLarge) break;
    for (Buffer* buffer : dead[time]) workspace.Free(buffer->offset, PaddedSize(buffer->bytes));
  }
  plan.device_bytes = SaturatingAdd(plan.workspace_bytes, outside_workspace);
}

}  // namespace pixmill
