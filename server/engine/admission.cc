#include "server/engine/admission.h"

#include <algorithm>
#include <array>

namespace pixmill {
namespace {

// The part of the limit that each priority may fill.
constexpr std::array<double, kPriorities> kFillable = {0.6, 0.9, 1};
// Past this part of that, a client is refused once it holds more than is left.
constexpr double kFillableByOne = 0.75;

}  // namespace

Admission::Ticket::~Ticket() { ForceResize(0); }

void Admission::Ticket::Set(int64_t bytes) {
  admission_->used_ += bytes - bytes_;
  auto& by_client = admission_->used_by_client_[static_cast<size_t>(flow_.priority)];
  if ((by_client[flow_.client] += bytes - bytes_) == 0) by_client.erase(flow_.client);
  bytes_ = bytes;
}

Status Admission::Ticket::Resize(int64_t bytes) {
  Admission& all = *admission_;
  if (bytes > all.limit_) {
    return OverLimit("the request needs ", bytes, " bytes of host memory, over max-queued-bytes (",
                     all.limit_, ")");
  }
  const std::lock_guard lock(all.mutex_);
  const int64_t others = all.used_ - bytes_;
  if (bytes > bytes_ && others > 0) {
    const auto level = static_cast<size_t>(flow_.priority);
    const auto found = all.used_by_client_[level].find(flow_.client);
    const int64_t own = found == all.used_by_client_[level].end() ? 0 : found->second - bytes_;
    const double room = kFillable[level] * static_cast<double>(all.limit_);
    const auto total = static_cast<double>(others + bytes);
    const bool greedy = static_cast<double>(own) > room - total && total > kFillableByOne * room;
    if (total > room || greedy) {
      const int wait_ms =
          static_cast<int>(std::clamp(Seconds(all.mean_hold_time_) * 500, 10.0, 5000.0));
      Set(0);  // Or a burst of refused requests would keep out those that fit.
      return TryLater(wait_ms, StrCat("the daemon is full just now (max-queued-bytes is ",
                                      all.limit_, "); try again in ", wait_ms, " ms"));
    }
  }
  Set(bytes);
  return OkStatus();
}

void Admission::Ticket::ForceResize(int64_t bytes) {
  const std::lock_guard lock(admission_->mutex_);
  if (bytes == 0 && bytes_ > 0) {
    admission_->mean_hold_time_ += (Clock::now() - issued_ - admission_->mean_hold_time_) / 16;
  }
  Set(bytes);
}

int64_t Admission::used() const {
  const std::lock_guard lock(mutex_);
  return used_;
}

int64_t Admission::sure_room() const {
  return static_cast<int64_t>(static_cast<double>(limit_) * kFillable[0] * kFillableByOne) - used();
}

}  // namespace pixmill
