// Refuses on arrival what would only wait until its deadline. It has no clock of its own.
#pragma once

#include <array>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "server/base/clock.h"
#include "server/base/status.h"
#include "server/batch/fair_order.h"

namespace pixmill {

// Under overload a queue serves requests just as they expire, and nearly all its work is wasted. So
// for each kind of request this learns how long one takes for each request that is ahead of it. It
// refuses only a kind that has lately missed deadlines: a burst that batches would absorb cannot be
// told from overload beforehand. Thread-safe.
class Forecast {
 public:
  // A request between its arrival and its end.
  struct Visit {
    Flow flow;
    // Equal for requests that are likely to cost about the same.
    uint64_t kind = 0;
    Time arrived;
    Time deadline = Time::max();
    // Set by Admit(). The requests that fair queueing will serve before it, and itself.
    int64_t place = 0;
  };

  // How long after a missed deadline, or a refusal, a kind is still taken to be overloaded.
  static constexpr std::chrono::seconds kMemory{2};

  // RESOURCE_EXHAUSTED with a retry hint, or else End() must follow.
  Status Admit(Visit& visit);
  void End(const Visit& visit, const Status& status, Time now);

 private:
  struct Kind {
    double seconds_per_place = 0;
    Time overloaded_until;
  };

  int64_t PlaceOf(const Flow& flow) const;

  std::mutex mutex_;
  std::array<std::unordered_map<uint64_t, int64_t>, kPriorities> in_flight_by_client_;
  std::unordered_map<uint64_t, Kind> kinds_;
};

}  // namespace pixmill
