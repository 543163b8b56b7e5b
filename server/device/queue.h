// A command queue, and the list of commands that it runs for one batch.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "server/base/clock.h"
#include "server/base/host_bytes.h"
#include "server/device/memory.h"
#include "server/device/program_cache.h"

namespace pixmill {

struct Transfer {
  // Null means the queue's workspace.
  Slab* slab = nullptr;
  int64_t offset = 0;
  HostBytes host;
};

// Rows of one size from the workspace, in one transfer.
struct StridedDownload {
  // A multiple of `device_stride`.
  int64_t offset = 0;
  int64_t device_stride = 0;
  HostBytes first_row;
  int64_t host_stride = 0;
  int64_t rows = 0;
};

// One kernel launch, with the arguments of kernels/lib/batch.h.
struct Dispatch {
  Program* program = nullptr;
  std::vector<Slab*> slabs;
  // Where in the workspace its table is.
  int64_t table_offset = 0;
  uint32_t rows = 0;
  uint32_t first_group = 0;
  uint32_t groups = 0;
  // The commands before it have been long enough: wait for them, and call Commands::pause.
  bool after_pause = false;
};

// Run in this order. The caller keeps the programs and slabs alive.
struct Commands {
  int64_t workspace_bytes = 0;
  std::vector<Transfer> uploads;
  std::vector<BlockCopy> copies;
  std::vector<Dispatch> dispatches;
  std::vector<Transfer> downloads;
  std::vector<StridedDownload> strided_downloads;
  // May be empty. Called once all of the above has ended, for downloads that depend on its results.
  std::function<StatusOr<std::vector<Transfer>>()> later_downloads;
  // The slabs that the uploads, copies and kernels write to.
  std::vector<Slab*> written;
  // NVIDIA's driver spins while it waits. Sleeping frees that core, and answers a little later.
  bool wait_asleep = false;
  // May be empty. An error from it ends the commands there.
  std::function<Status()> pause;
};

// By the device's clock, each from its first command's start to its last one's end. Where the
// driver does not say, a transfer has no time, and the kernels have the whole batch's.
struct PhaseTimes {
  std::optional<Duration> upload;
  Duration kernels{};
  std::optional<Duration> download;
};

// Not thread-safe, except for commands without dispatches or workspace.
class Queue {
 public:
  // `index` chooses its workspace and kernel objects.
  Queue(cl::CommandQueue queue, int index, std::shared_ptr<DeviceMemory> memory)
      : queue_(std::move(queue)), index_(index), memory_(std::move(memory)) {}

  // Blocks until the device is done with the commands, also after an error.
  StatusOr<PhaseTimes> Run(const Commands& commands);

 private:
  class Phase;

  Status Launch(const Dispatch& dispatch, const cl::Buffer& workspace, cl::Event* event);
  // The dispatches from one pause to the next. The first slice also has the uploads and copies.
  struct Slice {
    std::span<const Dispatch> dispatches;
    bool first = false;
  };

  Status EnqueueUploads(const Commands& commands, const cl::Buffer& workspace, Phase& upload);
  Status EnqueueWrites(const Commands& commands, const Slice& slice, const cl::Buffer& workspace,
                       Phase& upload, Phase& kernels);
  Status EnqueueWritesInOrder(const Commands& commands, const Slice& slice,
                              const cl::Buffer& workspace, Phase& upload, Phase& kernels);
  Status EnqueueSlices(const Commands& commands, const cl::Buffer& workspace, Phase& upload,
                       Phase& kernels);
  Status EnqueueReads(const Commands& commands, const cl::Buffer& workspace, Phase& download);
  // Blocks, and gives the time that it took.
  StatusOr<Duration> RunLaterDownloads(const Commands& commands, const cl::Buffer& workspace);

  cl::CommandQueue queue_;
  int index_;
  std::shared_ptr<DeviceMemory> memory_;
};

}  // namespace pixmill
