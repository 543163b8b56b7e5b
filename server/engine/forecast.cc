#include "server/engine/forecast.h"

#include <algorithm>
#include <cmath>

namespace pixmill {
namespace {

// The part of a request's time that the kernels of those ahead of it may take.
constexpr double kKernelShareInBurst = 0.75;
// On a device that stays full that part is the mean wait, and a large batch takes far longer.
constexpr double kKernelShareInOverload = 1.0 / 3;
// The part that they may take in all. The host's threads serve in order, so waits differ less.
constexpr double kShareInOverload = 0.6;
// How many times a request's allowed time the pace is averaged over. Answers come in batches.
constexpr double kPaceMemory = 2;
// A client's clock starts before the daemon's, so it gives up first, and the call is cancelled.
constexpr double kShareBeforeGivingUp = 0.7;
constexpr size_t kMostRecords = 16384;

double AllowedSeconds(const Forecast::Request& request) {
  return std::max(Seconds(request.deadline - request.arrived), 1e-6);
}

// It falls at once, since other batches and first runs only ever add to a kernel's time.
void LearnKernelSeconds(double seen, double& estimate) {
  estimate = estimate == 0 ? seen : std::min(seen, estimate + (seen - estimate) / 8);
}

}  // namespace

bool RanOutOfTime(Time arrived, Time deadline, const Status& status, Time now) {
  const bool late = Seconds(now - arrived) > kShareBeforeGivingUp * Seconds(deadline - arrived);
  return now >= deadline || (absl::IsCancelled(status) && late);
}

void Forecast::Kind::AdvanceTo(Time now, double memory_seconds) {
  if (now <= updated) return;
  const double passed = Seconds(now - std::exchange(updated, now));
  if (in_flight.empty()) return;
  const double kept = std::exp(-passed / memory_seconds);
  busy_seconds = busy_seconds * kept + memory_seconds * (1 - kept);
  answers *= kept;
}

double Forecast::Kind::SecondsPerAnswer() const { return busy_seconds / std::max(answers, 1e-3); }

Status Forecast::Admit(const Request& request) {
  const double allowed = AllowedSeconds(request);
  const std::lock_guard lock(mutex_);
  ForgetIfFull(request.arrived);
  Kind& kind = kinds_[request.kind];
  Client& client = clients_[{request.kind, request.client}];
  kind.AdvanceTo(request.arrived, kPaceMemory * allowed);

  const auto found = kind.in_flight.find(request.client);
  const int64_t own = found == kind.in_flight.end() ? 0 : found->second;
  // Clients take turns, so each other one gets no more than this one does. With nothing ahead a
  // request is never refused, so the forecast is always put to the test.
  int64_t ahead = 0;
  for (const auto& [other, count] : kind.in_flight) ahead += std::min(count, own + 1);

  const bool overloaded = request.arrived < client.overloaded_until;
  const bool known = client.kernel_seconds > 0;
  const double wait = kind.SecondsPerAnswer() * static_cast<double>(ahead);
  const double kernel_wait = std::min(
      wait, (known ? client.kernel_seconds : kind.kernel_seconds) * static_cast<double>(ahead));
  const bool fits = overloaded ? wait <= kShareInOverload * allowed &&
                                     kernel_wait <= kKernelShareInOverload * allowed
                               : own == 0 || kernel_wait <= kKernelShareInBurst * allowed;
  if (fits) {
    ++kind.in_flight[request.client];
    return OkStatus();
  }
  // What only other clients' requests show does not make this one overloaded.
  if (own > 0 && (overloaded || known)) client.overloaded_until = request.arrived + kMemory;
  const int wait_ms = static_cast<int>(std::clamp(std::min(wait, allowed) * 500, 10.0, 5000.0));
  return TryLater(wait_ms, StrCat("the daemon is too busy just now to finish this before its "
                                  "deadline; try again in ",
                                  wait_ms, " ms, or allow more time"));
}

void Forecast::End(const Request& request, const Status& status, double kernel_seconds, Time now) {
  const std::lock_guard lock(mutex_);
  Kind& kind = kinds_[request.kind];
  Client& client = clients_[{request.kind, request.client}];
  kind.AdvanceTo(now, kPaceMemory * AllowedSeconds(request));
  if (--kind.in_flight[request.client] == 0) kind.in_flight.erase(request.client);
  if (RanOutOfTime(request.arrived, request.deadline, status, now))
    client.overloaded_until = now + kMemory;
  if (!status.ok()) return;
  kind.answers += 1;
  LearnKernelSeconds(kernel_seconds, kind.kernel_seconds);
  LearnKernelSeconds(kernel_seconds, client.kernel_seconds);
}

void Forecast::ForgetIfFull(Time now) {
  if (clients_.size() < kMostRecords) return;
  std::erase_if(clients_, [now](const auto& old) { return old.second.overloaded_until < now; });
  if (clients_.size() >= kMostRecords / 2) clients_.clear();
  std::erase_if(kinds_, [](const auto& old) { return old.second.in_flight.empty(); });
}

}  // namespace pixmill
