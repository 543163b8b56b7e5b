#include "server/rpc/unary_call.h"

#include <grpcpp/server_context.h>

#include "server/rpc/errors.h"

namespace pixmill {

void UnreadAnswers::CancelSentBefore(Time time) {
  // The lock keeps each call alive.
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : entries_) {
    if (entry.sent >= time) break;
    entry.context->TryCancel();
  }
}

void UnaryCall::End(const Status& status, std::function<void()> undo) {
  undo_ = std::move(undo);
  {
    const std::lock_guard lock(unread_.mutex_);
    entry_ = unread_.entries_.insert(unread_.entries_.end(), {&context_, Clock::now()});
  }
  Finish(Answer(status, id_, context_));
}

void UnaryCall::OnDone() {
  {
    const std::lock_guard lock(unread_.mutex_);
    unread_.entries_.erase(entry_);
  }
  if (undo_ && context_.IsCancelled()) undo_();
  delete this;
}

}  // namespace pixmill
