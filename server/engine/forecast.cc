#include "server/engine/forecast.h"

#include <algorithm>

namespace pixmill {
namespace {

// The rest of a request's time is for the spread of waits, and for the answer's way back.
constexpr double kUsableShare = 0.7;
constexpr size_t kMostKinds = 4096;

// A client's clock starts before the daemon's, so it gives up first, and the call is cancelled.
bool RanOutOfTime(const Forecast::Visit& visit, const Status& status, Time now) {
  const bool late = now - visit.arrived > (visit.deadline - visit.arrived) * kUsableShare;
  return now >= visit.deadline || (absl::IsCancelled(status) && late);
}

}  // namespace

int64_t Forecast::PlaceOf(const Flow& flow) const {
  const auto level = static_cast<size_t>(flow.priority);
  const auto& equals = in_flight_by_client_[level];
  const auto own = equals.find(flow.client);
  const int64_t turns = 1 + (own == equals.end() ? 0 : own->second);
  // Clients take turns, so each other one gets no more than this one does.
  int64_t place = 1;
  for (const auto& [client, count] : equals) place += std::min(count, turns);
  return place;
}

Status Forecast::Admit(Visit& visit) {
  const std::lock_guard lock(mutex_);
  if (visit.deadline != Time::max()) {
    visit.place = PlaceOf(visit.flow);
    const auto kind = kinds_.find(visit.kind);
    // The first in line is never refused, so that the forecast is always put to the test.
    if (visit.place > 1 && kind != kinds_.end() && visit.arrived < kind->second.overloaded_until) {
      const double needed = kind->second.seconds_per_place * static_cast<double>(visit.place);
      const double usable = kUsableShare * Seconds(visit.deadline - visit.arrived);
      if (needed > usable) {
        kind->second.overloaded_until = visit.arrived + kMemory;
        const int wait_ms = static_cast<int>(std::clamp(needed * 500, 10.0, 5000.0));
        return TryLater(wait_ms, StrCat("the daemon is too busy just now to finish this before its "
                                        "deadline; try again in ",
                                        wait_ms, " ms, or allow more time"));
      }
    }
  }
  ++in_flight_by_client_[static_cast<size_t>(visit.flow.priority)][visit.flow.client];
  return OkStatus();
}

void Forecast::End(const Visit& visit, const Status& status, Time now) {
  const std::lock_guard lock(mutex_);
  auto& equals = in_flight_by_client_[static_cast<size_t>(visit.flow.priority)];
  if (--equals[visit.flow.client] == 0) equals.erase(visit.flow.client);
  if (visit.deadline == Time::max()) return;
  const bool missed = RanOutOfTime(visit, status, now);
  if (!missed && !status.ok()) return;

  if (kinds_.size() >= kMostKinds && !kinds_.contains(visit.kind)) {
    std::erase_if(kinds_, [now](const auto& kind) { return kind.second.overloaded_until < now; });
    if (kinds_.size() >= kMostKinds / 2) kinds_.clear();
  }
  Kind& kind = kinds_[visit.kind];
  const double seen = Seconds(now - visit.arrived) / static_cast<double>(visit.place);
  if (missed) kind.overloaded_until = now + kMemory;
  // One that was given up on would have taken longer still.
  if (status.ok() || seen > kind.seconds_per_place) {
    kind.seconds_per_place +=
        (seen - kind.seconds_per_place) / (kind.seconds_per_place > 0 ? 8 : 1);
  }
}

}  // namespace pixmill
