// Refuses on arrival what would only wait until its deadline. It has no clock of its own.
#pragma once

#include <map>
#include <mutex>
#include <unordered_map>

#include "server/base/clock.h"
#include "server/base/status.h"

namespace pixmill {

// Under overload a queue serves requests just as they expire, and nearly all its work is wasted. So
// for each client and kind of request this learns how long one takes for each of that kind that is
// ahead of it. It refuses only a client that has lately missed deadlines: a burst that batches
// would absorb cannot be told from overload beforehand. Thread-safe.
class Forecast {
 public:
  // A request with a deadline, between its arrival and its end.
  struct Visit {
    uint64_t client = 0;
    // Equal for requests of one priority that are likely to cost about the same.
    uint64_t kind = 0;
    Time arrived;
    Time deadline;
    // Set by Admit(). The requests that fair queueing will serve before it, and itself.
    int64_t place = 0;
  };

  // How long after a missed deadline, or a refusal, a client is still taken to be overloaded.
  static constexpr std::chrono::seconds kMemory{2};

  // RESOURCE_EXHAUSTED with a retry hint, or else End() must follow.
  Status Admit(Visit& visit);
  void End(const Visit& visit, const Status& status, Time now);

 private:
  // Of one client and kind.
  struct Record {
    double seconds_per_place = 0;
    Time overloaded_until;
  };

  std::mutex mutex_;
  // By kind, and then by client.
  std::unordered_map<uint64_t, std::unordered_map<uint64_t, int64_t>> in_flight_;
  std::map<std::pair<uint64_t, uint64_t>, Record> records_;
};

}  // namespace pixmill
