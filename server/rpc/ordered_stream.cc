#include "server/rpc/ordered_stream.h"

#include <algorithm>

#include "server/rpc/call_context.h"
#include "server/rpc/errors.h"
#include "server/rpc/message_size.h"

namespace pixmill {
namespace {

// Enough to keep several full batches in flight.
constexpr size_t kWindowRequests = 1024;
constexpr int64_t kLargestWindowBytes = 256 << 20;
// So that a few stalled streams cannot fill the daemon.
constexpr int64_t kWindowsInLimit = 16;
constexpr int64_t kSlotBytes = 2 << 10;
// With more than a backlog in flight, several requests are planned at once, or one core would bound
// the stream.
constexpr size_t kBacklog = 16;
constexpr int kMostStarting = 3;
// What such a request will need is not known yet, and it must not be refused for being read early.
constexpr int64_t kRoomForUnplanned = 1 << 30;

}  // namespace

OrderedStream::OrderedStream(Gateway& gateway, OpenCalls& calls, const char* method,
                             grpc::CallbackServerContext& context, Handler handler)
    : gateway_(gateway),
      calls_(calls),
      context_(context),
      handler_(std::move(handler)),
      window_bytes_(std::min(kLargestWindowBytes,
                             gateway.engine().limits().max_queued_bytes / kWindowsInLimit)),
      record_(RecordOf(gateway, method, context)) {}

OrderedStream* OrderedStream::Serve(Gateway& gateway, OpenCalls& calls, const char* method,
                                    grpc::CallbackServerContext& context, Handler handler) {
  const std::shared_ptr<OrderedStream> stream(
      new OrderedStream(gateway, calls, method, context, std::move(handler)));
  const bool open = calls.AddStream(stream);
  const StatusOr<Caller>& caller = stream->record_.caller;
  if (!caller.ok()) gateway.Ended(stream->record_, caller.status());

  const std::lock_guard lock(stream->mutex_);
  if (!caller.ok() || !open) {
    stream->end_ = caller.ok() ? Stopping() : caller.status();
  } else {
    stream->ticket_ = gateway.engine().IssueTicket(*caller);
  }
  stream->Advance();
  return stream.get();
}

void OrderedStream::End(const Status& status) {
  const std::lock_guard lock(mutex_);
  if (!end_) end_ = status;
  Advance();
}

void OrderedStream::EndIfWithdrawn() {
  std::unique_lock lock(mutex_);
  const Status allowed = ticket_ != nullptr ? gateway_.Recheck(*record_.caller) : OkStatus();
  lock.unlock();
  if (!allowed.ok()) End(allowed);
}

void OrderedStream::CancelIfWritingSince(Time time) {
  if (writing_since_.load() < time) context_.TryCancel();
}

bool OrderedStream::HasRoom() {
  const Engine& engine = gateway_.engine();
  const bool may_overlap =
      slots_.size() > kBacklog && engine.sure_room() > kMostStarting * kRoomForUnplanned;
  if (starting_ >= (may_overlap ? kMostStarting : 1)) return false;
  return slots_.empty() || (slots_.size() < kWindowRequests && bytes_ < window_bytes_ &&
                            engine.queued_bytes() < engine.limits().max_queued_bytes / 10 * 9);
}

void OrderedStream::Advance() {
  if (finished_) return;
  if (!writing_ && !broken_ && !slots_.empty() && slots_.front()->answer) {
    writing_ = true;
    writing_since_ = Clock::now();
    // Small answers that are ready together share a packet. Not the first: its write also carries
    // the headers, and would wait for ever for them to be sent.
    const bool more = std::exchange(wrote_, true) && slots_.size() > 1 && slots_[1]->answer;
    grpc::WriteOptions options;
    if (more) options.set_buffer_hint();
    StartWrite(&*slots_.front()->answer, options);
  }
  if (ticket_ != nullptr) ticket_->ForceResize(std::ssize(slots_) * kSlotBytes);
  if (!reading_ && !end_ && HasRoom()) {
    reading_ = true;
    StartRead(&message_);
  }
  if (end_ && !writing_ && (slots_.empty() || broken_)) {
    finished_ = true;
    slots_.clear();
    ticket_.reset();
    Finish(Answer(*end_, record_.ids.id, context_));
  }
}

void OrderedStream::OnReadDone(bool ok) {
  if (!ok) return End(OkStatus());
  if (const Status allowed = gateway_.Recheck(*record_.caller); !allowed.ok()) return End(allowed);
  Accept();
}

RequestRecord OrderedStream::NextRecord() {
  RequestRecord record = record_;
  absl::StrAppend(&record.ids.id, ".", messages_++);
  record.stop_condition.cancelled = [self = shared_from_this()] { return self->broken_.load(); };
  record.arrived = Clock::now();
  return record;
}

void OrderedStream::Accept() {
  RequestRecord record;
  const auto slot = std::make_shared<Slot>();
  grpc::ByteBuffer message;
  {
    const std::lock_guard lock(mutex_);
    if (end_) return;
    record = NextRecord();
    if (const Status refusal = RefuseIfOversized(gateway_, record, message_); !refusal.ok()) {
      end_ = refusal;
      return Advance();
    }
    message.Swap(&message_);
    reading_ = false;
    // Until its handler has said what it holds, it counts at least as the one before.
    bytes_ += slot->bytes = std::max(last_bytes_, static_cast<int64_t>(message.Length()));
    slots_.push_back(slot);
    ++starting_;
    if (slots_.size() > kBacklog) Advance();
  }
  const std::shared_ptr<OrderedStream> self = shared_from_this();
  const auto respond = [self, slot](grpc::ByteBuffer answer, std::function<void()> undo) {
    const std::lock_guard lock(self->mutex_);
    slot->undo = std::move(undo);
    slot->answer.emplace().Swap(&answer);
    const auto bytes = static_cast<int64_t>(slot->answer->Length());
    self->bytes_ += bytes - std::exchange(slot->bytes, bytes);
    self->Advance();
  };
  const int64_t bytes = handler_(message, std::move(record), respond);
  message.Clear();

  const std::lock_guard lock(mutex_);
  if (!slot->answer) bytes_ += bytes - std::exchange(slot->bytes, bytes);
  last_bytes_ = bytes;
  --starting_;
  Advance();
}

void OrderedStream::OnWriteDone(bool ok) {
  if (!ok) OnCancel();
  const std::lock_guard lock(mutex_);
  writing_ = false;
  writing_since_ = Time::max();
  bytes_ -= slots_.front()->bytes;
  slots_.front()->answer->Clear();
  if (ok) slots_.front()->undo = nullptr;
  slots_.pop_front();
  Advance();
}

void OrderedStream::OnCancel() {
  broken_ = true;
  End(absl::CancelledError("the call was cancelled"));
}

void OrderedStream::OnDone() { calls_.RemoveStream(shared_from_this()); }

}  // namespace pixmill
