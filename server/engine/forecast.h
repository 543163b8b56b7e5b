// Refuses on arrival what would only wait until its deadline. It has no clock of its own.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "server/base/clock.h"
#include "server/base/status.h"

namespace pixmill {

// Whether a request that ended with `status` came too late for its client.
bool RanOutOfTime(Time arrived, Time deadline, const Status& status, Time now);

// Under overload, requests are served just as they expire, and nearly all the work is wasted. So a
// request is refused if those ahead of it, at the pace at which its kind is being answered, would
// take too much of its time. The pace is used, and not how long each request took, since an expired
// request does not tell how long it would have needed.
//
// A pace that was measured under light load says little about a burst, which batches and idle cores
// may absorb. So until a client is overloaded, only its requests' time in kernels counts against
// it. Thread-safe.
class Forecast {
 public:
  // A request with a deadline.
  struct Request {
    uint64_t client = 0;
    // Equal for requests of one priority that are likely to cost about the same.
    uint64_t kind = 0;
    Time arrived;
    Time deadline;
  };

  // How long after a missed deadline, or a refusal, a client is still taken to be overloaded.
  static constexpr std::chrono::seconds kMemory{2};

  // RESOURCE_EXHAUSTED with a retry hint, or else End() must follow.
  Status Admit(const Request& request);
  // `kernel_seconds` is a successful request's share of the devices' time.
  void End(const Request& request, const Status& status, double kernel_seconds, Time now);

 private:
  struct Kind {
    // By client.
    std::unordered_map<uint64_t, int64_t> in_flight;
    // The time with requests in flight, and the answers in it. Both fade.
    double busy_seconds = 0;
    double answers = 0;
    Time updated;
    // For clients that have had no answer yet.
    double kernel_seconds = 0;

    void AdvanceTo(Time now, double memory_seconds);
    double SecondsPerAnswer() const;
  };
  // Of one kind.
  struct Client {
    double kernel_seconds = 0;
    Time overloaded_until;
  };

  void ForgetIfFull(Time now);

  std::mutex mutex_;
  std::unordered_map<uint64_t, Kind> kinds_;
  // By kind and client.
  std::map<std::pair<uint64_t, uint64_t>, Client> clients_;
};

}  // namespace pixmill
