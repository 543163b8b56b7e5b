// Bounds the host memory that accepted requests hold: max-queued-bytes.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "server/base/clock.h"
#include "server/base/status.h"
#include "server/batch/fair_order.h"

namespace pixmill {

// Some room is always left for higher priorities and for other clients. Thread-safe.
class Admission : public std::enable_shared_from_this<Admission> {
 public:
  // One request's share, given back when it is destroyed. For one thread at a time.
  class Ticket {
   public:
    Ticket(std::shared_ptr<Admission> admission, const Flow& flow)
        : admission_(std::move(admission)), flow_(flow) {}
    ~Ticket();
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;

    // RESOURCE_EXHAUSTED with a retry hint when there is no room just now, and INVALID_ARGUMENT
    // when there never will be. Shrinking cannot fail.
    Status Resize(int64_t bytes);
    // For bytes that exist already, so it never refuses.
    void ForceResize(int64_t bytes);

    int64_t bytes() const { return bytes_; }

   private:
    void Set(int64_t bytes);

    const std::shared_ptr<Admission> admission_;
    const Flow flow_;
    const Time issued_ = Clock::now();
    int64_t bytes_ = 0;
  };

  explicit Admission(int64_t limit) : limit_(limit) {}

  // An empty one.
  std::shared_ptr<Ticket> Issue(const Flow& flow) {
    return std::make_shared<Ticket>(shared_from_this(), flow);
  }

  int64_t used() const;
  // What any one client could add just now, at any priority, without being refused.
  int64_t sure_room() const;

 private:
  const int64_t limit_;
  mutable std::mutex mutex_;
  int64_t used_ = 0;
  std::array<std::unordered_map<uint64_t, int64_t>, kPriorities> used_by_client_;
  // How long requests have been taking, which is how soon there will be room.
  Duration mean_hold_time_{};
};

}  // namespace pixmill
