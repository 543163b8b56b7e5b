#include "server/engine/batch_executor.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <vector>

#include "server/base/checked.h"

namespace pixmill {
namespace {

constexpr int64_t kBulkAnswersPerThread = 256;
// Freeing a plan with more launches than this, such as a network's, takes long enough to spread
// out.
constexpr size_t kUsualLaunches = 24;
constexpr int64_t kLongAnswersPerThread = 32;

std::vector<std::vector<Program*>> ProgramsOf(std::span<const DeviceWork> batch) {
  std::vector<std::vector<Program*>> all;
  all.reserve(batch.size());
  for (const DeviceWork& work : batch) {
    std::vector<Program*>& programs = all.emplace_back(work.programs.size());
    std::ranges::transform(work.programs, programs.begin(), &std::shared_ptr<Program>::get);
  }
  return all;
}

// Divides a batch's time among its requests, by their work.
class TimeShares {
 public:
  TimeShares(std::span<const DeviceWork> batch, const PhaseTimes& times)
      : time_(times.upload.value_or(Duration{}) + times.kernels +
              times.download.value_or(Duration{})) {
    for (const DeviceWork& work : batch) total_weight_ += WeightOf(work);
  }

  Duration Of(const DeviceWork& work) const {
    return std::chrono::round<Duration>(time_ * (WeightOf(work) / total_weight_));
  }

 private:
  static double WeightOf(const DeviceWork& work) { return static_cast<double>(work.bytes + 1); }

  Duration time_;
  double total_weight_ = 0;
};

// Work that was given up halfway has had the device all the same.
void AnswerGivenUp(std::span<DeviceWork> batch, Time start) {
  const Time now = Clock::now();
  const BatchReport report{.times = {.kernels = now - start}};
  const TimeShares shares(batch, report.times);
  for (DeviceWork& work : batch) {
    work.Answer({.status = work.stop_condition->Check(now),
                 .batch = report,
                 .waited = start - work.submitted,
                 .device_time = shares.Of(work)});
  }
}

}  // namespace

BatchExecutor::BatchExecutor(Device& device, Metrics& metrics,
                             std::function<void(const Status&)> on_loss)
    : device_(device),
      metrics_(metrics),
      on_loss_(std::move(on_loss)),
      answer_threads_(std::clamp(UsableCores() / 2, 2, 8)) {}

void BatchExecutor::Run(std::span<DeviceWork> batch, Queue& queue,
                        const std::function<void()>& between_slices) {
  ++running_;
  RunPart(batch, batch.size(), queue, Attempt::kFirst, between_slices);
  --running_;
}

void BatchExecutor::RunPart(std::span<DeviceWork> held, size_t size, Queue& queue, Attempt attempt,
                            const std::function<void()>& between_slices) {
  const std::span<DeviceWork> batch = held.first(size);
  const auto answer_all = [&](const WorkOutcome& outcome) {
    for (DeviceWork& work : batch) work.Answer(outcome);
  };
  if (device_.memory().lost()) return answer_all(WorkOutcome::Lost(DeviceLoss::kBeforeRunning));

  std::vector<Plan*> plans;
  for (const DeviceWork& work : batch) plans.push_back(work.plan.get());
  const Time start = Clock::now();
  const auto pause = [&]() -> Status {
    if (device_.memory().lost()) return DeviceLost();
    RETURN_IF_ERROR(hang_watch_.CheckWanted(held, size));
    between_slices();
    hang_watch_.NoteProgress();
    return OkStatus();
  };
  const RunBatchOptions options{.separate_transfers = attempt != Attempt::kFirst,
                                .wait_asleep = IsBulk(batch),
                                .pause = pause};
  BatchReport report;
  const Status status = hang_watch_.Call(held, [&]() -> Status {
    ASSIGN_OR_RETURN(report,
                     batch.front().varies
                         ? RunUnlikePlans(plans, ProgramsOf(batch), device_, queue, options)
                         : RunBatch(plans, batch.front().programs, device_, queue, options));
    return OkStatus();
  });
  if (status.ok()) {
    Count(batch, report);
    return Deliver(batch, report, start);
  }
  if (absl::IsCancelled(status)) return AnswerGivenUp(batch, start);

  // A driver whose context is lost may also say that it has no memory.
  if (absl::IsUnavailable(status) || size == 1) TestDevice(held);
  if (device_.memory().lost()) return answer_all(WorkOutcome::Lost(DeviceLoss::kWhileRunning));
  if (size > 1) {  // Halving finds a size that fits, or the one request at fault.
    RunPart(held, size / 2, queue, Attempt::kHalf, between_slices);
    RunPart(held.subspan(size / 2), size - size / 2, queue, Attempt::kHalf, between_slices);
  } else if (!absl::IsUnavailable(status)) {
    answer_all({status});
  } else if (attempt != Attempt::kRepeat) {
    RunPart(held, 1, queue, Attempt::kRepeat, between_slices);
  } else {
    answer_all({absl::InternalError(
        StrCat("the request failed twice on a device that works: ", status.message()))});
  }
}

void BatchExecutor::Count(std::span<const DeviceWork> batch, const BatchReport& report) {
  const auto from_clients =
      static_cast<int>(std::ranges::count(batch, false, &DeviceWork::warm_up));
  if (from_clients == 0) return;
  metrics_.BatchRan(from_clients, report.launches);
  metrics_.BytesMoved(Metrics::Direction::kUploaded, report.uploaded_bytes);
  metrics_.BytesMoved(Metrics::Direction::kDownloaded, report.downloaded_bytes);
}

// Writing answers to their sockets takes longer than their batch did, and the queue would be idle.
void BatchExecutor::Deliver(std::span<DeviceWork> batch, const BatchReport& report, Time start) {
  const auto answer = [report, start, shares = TimeShares(batch, report.times),
                       size = static_cast<int>(batch.size())](std::span<DeviceWork> part) {
    for (DeviceWork& work : part) {
      work.Answer({.batch = report,
                   .batch_size = size,
                   .waited = start - work.submitted,
                   .device_time = shares.Of(work)});
    }
  };
  if (batch.size() == 1 && (running_ == 1 || batch[0].flow.priority == Priority::kHigh)) {
    return answer(batch);
  }
  // A batch call's items write to no socket, and many threads would only contend for their call.
  const bool is_long = batch[0].plan->launches.size() > kUsualLaunches;
  const int64_t least = !batch[0].bulk ? 1
                        : is_long      ? kLongAnswersPerThread
                                       : kBulkAnswersPerThread;
  const size_t each = std::max(least, CeilDiv(std::ssize(batch), answer_threads_.size()));
  for (size_t first = 0; first < batch.size(); first += each) {
    const std::span<DeviceWork> works = batch.subspan(first, std::min(each, batch.size() - first));
    const auto part = std::make_shared<std::vector<DeviceWork>>(
        std::make_move_iterator(works.begin()), std::make_move_iterator(works.end()));
    answer_threads_.Post(part->front().flow,
                         report.downloaded_bytes / std::ssize(batch) * std::ssize(works),
                         [answer, part] { answer(*part); });
  }
}

void BatchExecutor::TestDevice(std::span<DeviceWork> held) {
  if (device_.memory().lost()) return;
  const Status status = hang_watch_.Call(held, [&] { return device_.Test(); });
  if (!status.ok()) on_loss_(status);
}

void BatchExecutor::AbandonIfHung(Time now, Duration allowed) {
  if (!device_.HasHung(now, allowed) && !hang_watch_.AnySilentSince(now - allowed)) return;
  on_loss_(absl::UnavailableError("it has not answered within hang-seconds"));
  hang_watch_.AbandonSilentSince(now - allowed);
}

}  // namespace pixmill
