#include "server/rpc/call_watch.h"

#include <algorithm>

namespace pixmill {
namespace {

constexpr int kMostCallsOfOneClient = 32;
constexpr int kRetryMilliseconds = 20;

}  // namespace

CallWatch::Watched::Watched(CallWatch& watch, grpc::ServerContext& context, uint64_t client)
    : watch_(watch) {
  const std::lock_guard lock(watch_.mutex_);
  if (std::ranges::count(watch_.entries_, client, &Entry::client) >= kMostCallsOfOneClient) {
    admitted_ = TryLater(kRetryMilliseconds,
                         StrCat("a client may have ", kMostCallsOfOneClient,
                                " uploads, downloads and the like at once, a fixed limit"));
  }
  entry_ = watch_.entries_.insert(watch_.entries_.end(), {&context, client});
}

CallWatch::Watched::~Watched() {
  const std::lock_guard lock(watch_.mutex_);
  watch_.entries_.erase(entry_);
}

void CallWatch::Watched::SetWaitingSince(Time time) {
  const std::lock_guard lock(watch_.mutex_);
  entry_->waiting_since = time;
}

void CallWatch::CancelWaitingSince(Time time) {
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : entries_) {
    if (entry.waiting_since < time) entry.context->TryCancel();
  }
}

bool CallWatch::empty() const {
  const std::lock_guard lock(mutex_);
  return entries_.empty();
}

}  // namespace pixmill
