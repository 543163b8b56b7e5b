#include "server/engine/forecast.h"

#include <algorithm>

namespace pixmill {
namespace {

// The rest of a request's time is for the spread of waits, and for the answer's way back.
constexpr double kUsableShare = 0.7;
constexpr size_t kMostRecords = 16384;

// A client's clock starts before the daemon's, so it gives up first, and the call is cancelled.
bool RanOutOfTime(const Forecast::Visit& visit, const Status& status, Time now) {
  const bool late = now - visit.arrived > (visit.deadline - visit.arrived) * kUsableShare;
  return now >= visit.deadline || (absl::IsCancelled(status) && late);
}

}  // namespace

Status Forecast::Admit(Visit& visit) {
  const std::lock_guard lock(mutex_);
  auto& by_client = in_flight_[visit.kind];
  const int64_t own = by_client.contains(visit.client) ? by_client[visit.client] : 0;
  // Clients take turns, so each other one gets no more than this one does.
  visit.place = 1;
  for (const auto& [client, count] : by_client) visit.place += std::min(count, own + 1);

  const auto record = records_.find({visit.kind, visit.client});
  // The first in line is never refused, so that the forecast is always put to the test.
  if (visit.place > 1 && record != records_.end() &&
      visit.arrived < record->second.overloaded_until) {
    const double needed = record->second.seconds_per_place * static_cast<double>(visit.place);
    if (needed > kUsableShare * Seconds(visit.deadline - visit.arrived)) {
      // Only a client with requests in flight keeps its record up to date.
      if (own > 0) record->second.overloaded_until = visit.arrived + kMemory;
      const int wait_ms = static_cast<int>(std::clamp(needed * 500, 10.0, 5000.0));
      return TryLater(wait_ms, StrCat("the daemon is too busy just now to finish this before its "
                                      "deadline; try again in ",
                                      wait_ms, " ms, or allow more time"));
    }
  }
  ++by_client[visit.client];
  return OkStatus();
}

void Forecast::End(const Visit& visit, const Status& status, Time now) {
  const std::lock_guard lock(mutex_);
  auto& by_client = in_flight_[visit.kind];
  if (--by_client[visit.client] == 0) by_client.erase(visit.client);
  if (by_client.empty()) in_flight_.erase(visit.kind);
  const bool missed = RanOutOfTime(visit, status, now);
  if (!missed && !status.ok()) return;

  if (records_.size() >= kMostRecords) {
    std::erase_if(records_, [now](const auto& old) { return old.second.overloaded_until < now; });
    if (records_.size() >= kMostRecords / 2) records_.clear();
  }
  Record& record = records_[{visit.kind, visit.client}];
  if (missed) record.overloaded_until = now + kMemory;
  double& average = record.seconds_per_place;
  const double seen = Seconds(now - visit.arrived) / static_cast<double>(visit.place);
  // One that was given up on would have taken longer still.
  if (!status.ok() && seen < average) return;
  // What was learned while a kernel compiled must not outlast the first quick answer.
  average = average == 0 || seen < average / 4 ? seen : average + (seen - average) / 8;
}

}  // namespace pixmill
