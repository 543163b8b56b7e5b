#include "server/device/queue.h"

#include <algorithm>
#include <array>
#include <thread>

#include "kernels/lib/params.h"

namespace pixmill {
namespace {

// A failure is left for finish() to report.
void SleepUntilDone(const cl::CommandQueue& queue, const cl::Event& event) {
  constexpr std::chrono::microseconds kNap{150};
  if (event() == nullptr || queue.flush() != CL_SUCCESS) return;
  cl_int state = CL_COMPLETE;
  while (event.getInfo(CL_EVENT_COMMAND_EXECUTION_STATUS, &state) == CL_SUCCESS &&
         state > CL_COMPLETE) {
    std::this_thread::sleep_for(kNap);
  }
}

}  // namespace

// Times a run of commands from the events of its first and last alone, since events are not free.
class Queue::Phase {
 public:
  explicit Phase(size_t commands) : left_(commands) {}

  // `wanted` asks for the event of a command in between, as last().
  cl::Event* NextEvent(bool wanted = false) {
    --left_;
    if (first_() == nullptr) return &first_;
    return left_ == 0 || wanted ? &last_ : nullptr;
  }

  const cl::Event& last() const { return last_() != nullptr ? last_ : first_; }

  // A queue can finish without an error although a command in it has failed.
  cl_int Error() const {
    if (first_() == nullptr) return CL_SUCCESS;
    return std::min(CL_SUCCESS, last().getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>());
  }

  // NVIDIA's driver may stamp an event only once other queues' earlier commands have ended too, and
  // waiting for that would tie a short batch to a long one. More than `most` cannot be true.
  std::optional<Duration> Elapsed(Duration most) const {
    if (first_() == nullptr) return Duration{};
    cl_ulong start = 0;
    cl_ulong end = 0;
    if (first_.getProfilingInfo(CL_PROFILING_COMMAND_START, &start) != CL_SUCCESS ||
        last().getProfilingInfo(CL_PROFILING_COMMAND_END, &end) != CL_SUCCESS ||
        end - start > static_cast<cl_ulong>(std::chrono::nanoseconds(most).count())) {
      return std::nullopt;
    }
    return std::chrono::nanoseconds(end - start);
  }

 private:
  size_t left_;
  cl::Event first_;
  cl::Event last_;
};

Status Queue::Launch(const Dispatch& dispatch, const cl::Buffer& workspace, cl::Event* event) {
  cl::Kernel& kernel = dispatch.program->kernels[index_];
  cl_uint index = 0;
  cl_int error = CL_SUCCESS;
  const auto pass = [&](const auto& argument) {
    if (error == CL_SUCCESS) error = kernel.setArg(index++, argument);
  };
  pass(workspace);
  pass(workspace);
  for (size_t i = 0; i < kSlabsPerLaunch; ++i) {
    pass(i < dispatch.slabs.size() ? dispatch.slabs[i]->buffer : cl::Buffer());
  }
  pass(static_cast<cl_ulong>(dispatch.table_offset));
  pass(dispatch.rows);
  pass(dispatch.first_group);
  const size_t group = dispatch.program->spec.group_size;
  if (error == CL_SUCCESS) {
    error = queue_.enqueueNDRangeKernel(kernel, cl::NullRange, dispatch.groups * group, group,
                                        nullptr, event);
  }
  return Within(dispatch.program->spec.name, Check(error, "launching the kernel"));
}

Status Queue::EnqueueUploads(const Commands& commands, const cl::Buffer& workspace, Phase& upload) {
  for (const auto& [slab, offset, host] : commands.uploads) {
    RETURN_IF_ERROR(Check(
        queue_.enqueueWriteBuffer(slab != nullptr ? slab->buffer : workspace, CL_FALSE, offset,
                                  host.size(), host.data(), nullptr, upload.NextEvent()),
        "uploading"));
  }
  for (const auto& [from, to, bytes] : commands.copies) {
    RETURN_IF_ERROR(
        Check(queue_.enqueueCopyBuffer(from->slab()->buffer, to->slab()->buffer, from->offset(),
                                       to->offset(), bytes, nullptr, upload.NextEvent()),
              "copying"));
  }
  return OkStatus();
}

Status Queue::EnqueueWrites(const Commands& commands, const Slice& slice,
                            const cl::Buffer& workspace, Phase& upload, Phase& kernels) {
  if (slice.first) RETURN_IF_ERROR(EnqueueUploads(commands, workspace, upload));
  for (const Dispatch& dispatch : slice.dispatches) {
    const bool last = &dispatch == &slice.dispatches.back();
    RETURN_IF_ERROR(Launch(dispatch, workspace, kernels.NextEvent(last)));
  }
  return OkStatus();
}

Status Queue::EnqueueWritesInOrder(const Commands& commands, const Slice& slice,
                                   const cl::Buffer& workspace, Phase& upload, Phase& kernels) {
  if (commands.written.empty()) return EnqueueWrites(commands, slice, workspace, upload, kernels);
  const std::lock_guard lock(memory_->write_order());
  std::vector<cl::Event> earlier;
  for (const Slab* slab : commands.written) {
    const cl::Event& event = slab->last_write;
    if (event() != nullptr && event.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>() > CL_COMPLETE) {
      earlier.push_back(event);
    }
  }
  if (!earlier.empty()) {
    RETURN_IF_ERROR(Check(queue_.enqueueBarrierWithWaitList(&earlier), "ordering writes"));
  }
  RETURN_IF_ERROR(EnqueueWrites(commands, slice, workspace, upload, kernels));
  for (Slab* slab : commands.written) {
    slab->last_write = (commands.dispatches.empty() ? upload : kernels).last();
  }
  // Another queue may wait only for an event that has been flushed.
  return Check(queue_.flush(), "flushing a queue");
}

Status Queue::EnqueueSlices(const Commands& commands, const cl::Buffer& workspace, Phase& upload,
                            Phase& kernels) {
  const auto end = commands.dispatches.end();
  for (auto start = commands.dispatches.begin();;) {
    const auto next =
        std::ranges::find_if(start == end ? end : start + 1, end, &Dispatch::after_pause);
    const Slice slice{{start, next}, start == commands.dispatches.begin()};
    RETURN_IF_ERROR(EnqueueWritesInOrder(commands, slice, workspace, upload, kernels));
    if (next == end) return OkStatus();
    RETURN_IF_ERROR(Check(queue_.finish(), "running a batch"));
    RETURN_IF_ERROR(Check(kernels.Error(), "running a batch"));
    if (commands.pause) RETURN_IF_ERROR(commands.pause());
    start = next;
  }
}

Status Queue::EnqueueReads(const Commands& commands, const cl::Buffer& workspace, Phase& download) {
  for (const auto& [slab, offset, host] : commands.downloads) {
    RETURN_IF_ERROR(
        Check(queue_.enqueueReadBuffer(slab != nullptr ? slab->buffer : workspace, CL_FALSE, offset,
                                       host.size(), host.data(), nullptr, download.NextEvent()),
              "downloading"));
  }
  for (const StridedDownload& each : commands.strided_downloads) {
    using Place = std::array<size_t, 3>;
    const Place origin = {0, static_cast<size_t>(each.offset / each.device_stride), 0};
    const Place extent = {each.first_row.span().size(), static_cast<size_t>(each.rows), 1};
    RETURN_IF_ERROR(
        Check(queue_.enqueueReadBufferRect(workspace, CL_FALSE, origin, Place{}, extent,
                                           each.device_stride, 0, each.host_stride, 0,
                                           each.first_row.data(), nullptr, download.NextEvent()),
              "downloading"));
  }
  return OkStatus();
}

StatusOr<Duration> Queue::RunLaterDownloads(const Commands& commands, const cl::Buffer& workspace) {
  Commands later;
  ASSIGN_OR_RETURN(later.downloads, commands.later_downloads());
  const Time start = Clock::now();
  Phase download(later.downloads.size());
  Status status = EnqueueReads(later, workspace, download);
  if (status.ok() && commands.wait_asleep) SleepUntilDone(queue_, download.last());
  status.Update(Check(queue_.finish(), "downloading"));
  RETURN_IF_ERROR(status);
  RETURN_IF_ERROR(Check(download.Error(), "downloading"));
  return Clock::now() - start;
}

StatusOr<PhaseTimes> Queue::Run(const Commands& commands) {
  cl::Buffer workspace;
  if (commands.workspace_bytes > 0) {
    ASSIGN_OR_RETURN(workspace, memory_->AcquireWorkspace(index_, commands.workspace_bytes));
  }
  const Time start = Clock::now();
  Phase upload(commands.uploads.size() + commands.copies.size());
  Phase kernels(commands.dispatches.size());
  Phase download(commands.downloads.size() + commands.strided_downloads.size());
  Status status = EnqueueSlices(commands, workspace, upload, kernels);
  if (status.ok()) status = EnqueueReads(commands, workspace, download);
  if (status.ok() && commands.wait_asleep) {
    for (const Phase* phase : {&upload, &kernels, &download}) SleepUntilDone(queue_, phase->last());
  }
  status.Update(Check(queue_.finish(), "running a batch"));
  StatusOr<Duration> later = Duration{};
  if (status.ok() && commands.later_downloads) later = RunLaterDownloads(commands, workspace);
  if (commands.workspace_bytes > 0) memory_->ReleaseWorkspace(index_);
  RETURN_IF_ERROR(status);
  RETURN_IF_ERROR(later.status());
  RETURN_IF_ERROR(
      Check(std::min({upload.Error(), kernels.Error(), download.Error()}), "running a batch"));
  const Duration all = Clock::now() - start;
  PhaseTimes times{upload.Elapsed(all), kernels.Elapsed(all).value_or(all), download.Elapsed(all)};
  if (times.download) *times.download += *later;
  return times;
}

}  // namespace pixmill
