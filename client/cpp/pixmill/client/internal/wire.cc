#include "pixmill/client/internal/wire.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "grpcpp/alarm.h"
#include "grpcpp/support/proto_buffer_reader.h"
#include "pixmill/client/error.h"
#include "pixmill/client/internal/request_id.h"

namespace pixmill::client::internal {

absl::Status CheckSize(const google::protobuf::Message& request) {
  const size_t bytes = request.ByteSizeLong();
  if (bytes <= std::numeric_limits<int>::max()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "a request of ", bytes, " bytes is over protobuf's limit of 2 GiB; Upload its tensors"));
}

absl::StatusOr<EncodedRequest> EncodedRequest::Of(const v1::RunRequest& request) {
  if (absl::Status status = CheckSize(request); !status.ok()) return status;
  const grpc::Slice slice(static_cast<size_t>(request.GetCachedSize()));
  request.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(slice.begin()));
  return EncodedRequest{grpc::ByteBuffer(&slice, 1), Affinity::Of(request)};
}

EncodedRequest EncodedRequest::MergedWith(const EncodedRequest& other) const {
  std::vector<grpc::Slice> slices;
  std::vector<grpc::Slice> more;
  bytes.Dump(&slices);
  other.bytes.Dump(&more);
  slices.insert(slices.end(), more.begin(), more.end());
  EncodedRequest merged{grpc::ByteBuffer(slices.data(), slices.size()), affinity};
  merged.affinity.Add(other.affinity);
  return merged;
}

bool Parse(const grpc::ByteBuffer& bytes, google::protobuf::Message& message) {
  grpc::ByteBuffer shared(bytes);
  grpc::ProtoBufferReader reader(&shared);
  return reader.status().ok() && message.ParseFromZeroCopyStream(&reader);
}

bool ParseField(const grpc::ByteBuffer& bytes, int number, google::protobuf::Message& field) {
  using Format = google::protobuf::internal::WireFormatLite;
  grpc::ByteBuffer shared(bytes);
  grpc::ProtoBufferReader reader(&shared);
  google::protobuf::io::CodedInputStream input(&reader);
  while (const uint32_t tag = input.ReadTag()) {
    if (tag == Format::MakeTag(number, Format::WIRETYPE_LENGTH_DELIMITED)) {
      return Format::ReadMessage(&input, &field);
    }
    if (!Format::SkipField(&input, tag)) break;
  }
  return false;
}

// Its operations in flight keep it alive.
class Streams::Call : public std::enable_shared_from_this<Call> {
 public:
  Call(const Replicas& replicas, Pollers& pollers, ChannelPtr channel)
      : replicas_(replicas),
        pollers_(pollers),
        channel_(std::move(channel)),
        queue_(pollers.Queue(channel_->number)) {}

  // False, with `done` left alone, if the call has ended.
  bool Send(const grpc::ByteBuffer& request, Time deadline, Done& done) {
    const std::lock_guard lock(mutex_);
    if (ended_) return false;
    unwritten_.push_back(request);
    unanswered_.push_back({deadline, std::move(done), sent_++});
    if (stream_ == nullptr) {
      replicas_.Configure(context_, Time::max());
      context_.AddMetadata(kRequestIdHeader, id_);
      stream_ = channel_->raw_stub.PrepareCall(&context_, "/pixmill.v1.Pixmill/RunStream", queue_);
      stream_->StartCall(Tag(&Call::OnStarted));
    }
    WriteNext();
    if (!watching_) Watch();
    return true;
  }

  void Cancel() { context_.TryCancel(); }

 private:
  struct Request {
    Time deadline;
    Done done;
    int64_t number = 0;
  };

  // As the daemon names a stream's messages.
  std::string IdOf(const Request& request) const { return absl::StrCat(id_, ".", request.number); }

  void* Tag(void (Call::*handler)(bool)) {
    return pollers_.Tag([self = shared_from_this(), handler](bool ok) { (*self.*handler)(ok); });
  }

  // These two need the mutex held.

  void WriteNext() {
    if (!writable_ || ended_ || unwritten_.empty()) return;
    writable_ = false;
    grpc::WriteOptions options;
    if (unwritten_.size() > 1) options.set_buffer_hint();
    stream_->Write(unwritten_.front(), options, Tag(&Call::OnWritten));
    unwritten_.pop_front();
  }

  void Watch() {
    Time first = Time::max();
    for (const Request& request : unanswered_) first = std::min(first, request.deadline);
    if (first == Time::max()) return;
    if (first <= Clock::now()) {
      ended_ = timed_out_ = true;
      context_.TryCancel();
      return;
    }
    watching_ = true;
    alarm_.emplace().Set(queue_, ForGrpc(first), Tag(&Call::OnAlarm));
  }

  void OnAlarm(bool /*ok*/) {
    const std::lock_guard lock(mutex_);
    watching_ = false;
    if (!ended_) Watch();
  }

  void OnStarted(bool ok) {
    if (!ok) return End();
    stream_->Read(&response_, Tag(&Call::OnRead));
    OnWritten(true);
  }

  void OnWritten(bool ok) {
    const std::lock_guard lock(mutex_);
    writable_ = ok;  // If not, a read fails too.
    WriteNext();
  }

  void OnRead(bool ok) {
    if (!ok) return End();
    Request request;
    if (const std::lock_guard lock(mutex_); !unanswered_.empty()) {
      request = std::move(unanswered_.front());
      unanswered_.pop_front();
    }
    grpc::ByteBuffer response;
    response.Swap(&response_);
    stream_->Read(&response_, Tag(&Call::OnRead));
    if (!request.done) return Cancel();  // An answer to nothing, so none can be trusted.
    v1::Error error;
    const bool failed = ParseField(response, v1::RunResponse::kErrorFieldNumber, error);
    request.done(failed ? Outcome{StatusOf(error), true, IdOf(request)} : Outcome(), response);
  }

  void End() {
    const std::lock_guard lock(mutex_);
    ended_ = true;
    if (watching_) alarm_->Cancel();
    stream_->Finish(&status_, Tag(&Call::OnFinished));
  }

  void OnFinished(bool /*ok*/) {
    absl::Status status = replicas_.StatusOf(status_, context_, *channel_);
    if (status.ok() || timed_out_) {
      status = absl::UnavailableError("the stream ended before this request's answer");
    }
    const Time now = Clock::now();
    for (const Request& request : std::exchange(unanswered_, {})) {
      const bool late = request.deadline <= now;
      request.done(
          {late ? absl::DeadlineExceededError("Deadline Exceeded") : status, false, IdOf(request)},
          {});
    }
  }

  const Replicas& replicas_;
  Pollers& pollers_;
  const ChannelPtr channel_;
  grpc::CompletionQueue* const queue_;
  const std::string id_ = NewRequestId();
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  grpc::ByteBuffer response_;
  grpc::Status status_;

  std::mutex mutex_;
  std::deque<grpc::ByteBuffer> unwritten_;
  std::deque<Request> unanswered_;
  int64_t sent_ = 0;
  std::optional<grpc::Alarm> alarm_;
  bool writable_ = false;
  bool watching_ = false;
  bool ended_ = false;
  bool timed_out_ = false;
};

bool Streams::Send(const ChannelPtr& channel, const grpc::ByteBuffer& request, Time deadline,
                   Done done) {
  const std::lock_guard lock(mutex_);
  if (cancelled_) return false;
  auto call = calls_[channel.get()].lock();
  if (call != nullptr && call->Send(request, deadline, done)) return true;
  std::erase_if(calls_, [](const auto& entry) { return entry.second.expired(); });
  calls_[channel.get()] = call = std::make_shared<Call>(replicas_, pollers_, channel);
  return call->Send(request, deadline, done);
}

void Streams::Cancel() {
  const std::lock_guard lock(mutex_);
  cancelled_ = true;
  for (const auto& [channel, open] : calls_) {
    if (const auto call = open.lock()) call->Cancel();
  }
}

}  // namespace pixmill::client::internal
