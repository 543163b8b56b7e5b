#include "server/engine/hang_watch.h"

#include <algorithm>
#include <utility>

namespace pixmill {

Status HangWatch::Call(std::span<DeviceWork> held, const std::function<Status()>& call) {
  std::unique_lock lock(mutex_);
  const auto entry = calls_.insert(calls_.end(), {Clock::now(), held});
  lock.unlock();
  const Status status = call();
  lock.lock();
  const bool abandoned = entry->abandoned;
  calls_.erase(entry);
  return abandoned ? DeviceLost() : status;
}

Status HangWatch::CheckWanted(std::span<const DeviceWork> held, size_t size) {
  const Time now = Clock::now();
  const std::lock_guard lock(mutex_);
  const auto call = std::ranges::find_if(
      calls_, [held](const DriverCall& other) { return other.held.data() == held.data(); });
  // The works have been answered, so they may not be asked anything.
  if (call->abandoned) return DeviceLost();
  NoteProgressLocked(now);
  const auto unwanted = [now](const DeviceWork& work) { return work.IsUnwanted(now); };
  return std::ranges::all_of(held.first(size), unwanted) ? absl::CancelledError("") : OkStatus();
}

void HangWatch::NoteProgress() {
  const std::lock_guard lock(mutex_);
  NoteProgressLocked(Clock::now());
}

void HangWatch::NoteProgressLocked(Time now) {
  for (DriverCall& call : calls_) {
    if (call.thread == std::this_thread::get_id()) call.last_progress = now;
  }
}

bool HangWatch::empty() const {
  const std::lock_guard lock(mutex_);
  return calls_.empty();
}

bool HangWatch::AnySilentSince(Time time) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(calls_,
                             [time](const DriverCall& call) { return call.last_progress < time; });
}

void HangWatch::AbandonSilentSince(Time time) {
  std::vector<DeviceWork> hung;
  {
    const std::lock_guard lock(mutex_);
    for (DriverCall& call : calls_) {
      if (call.last_progress >= time || std::exchange(call.abandoned, true)) continue;
      // The plans stay with the call, since the driver may still use their bytes.
      for (DeviceWork& work : call.held)
        hung.push_back({.done = std::exchange(work.done, nullptr)});
    }
  }
  for (DeviceWork& work : hung) work.Answer(WorkOutcome::Lost(DeviceLoss::kHung));
}

}  // namespace pixmill
