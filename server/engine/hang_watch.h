#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "server/engine/device_work.h"

namespace pixmill {

// Knows which works are held up by each call into a driver, so that they can be answered if the
// call never returns. Thread-safe.
class HangWatch {
 public:
  // Gives what `call` does, or UNAVAILABLE if it was abandoned. Until it returns, only this class
  // may touch the `done` and `stop_condition` of `held`.
  Status Call(std::span<DeviceWork> held, const std::function<Status()>& call);
  // Within Call(held): UNAVAILABLE if it was abandoned, and CANCELLED if nobody waits for the first
  // `size` of the works. It counts as progress.
  Status CheckWanted(std::span<const DeviceWork> held, size_t size);
  // This thread has heard from the driver, so none of its calls has hung.
  void NoteProgress();

  bool empty() const;
  bool AnySilentSince(Time time) const;
  // Gives up on the calls that have made no progress since `time`, and answers their works.
  void AbandonSilentSince(Time time);

 private:
  struct DriverCall {
    Time last_progress;
    std::span<DeviceWork> held;
    bool abandoned = false;
    std::thread::id thread = std::this_thread::get_id();
  };

  void NoteProgressLocked(Time now);

  mutable std::mutex mutex_;
  std::list<DriverCall> calls_;
};

}  // namespace pixmill
