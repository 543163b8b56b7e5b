// Requests and responses as gRPC's bytes, and the RunStream calls that carry them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "grpcpp/support/byte_buffer.h"
#include "pixmill/client/internal/attempts.h"
#include "pixmill/client/internal/pollers.h"

namespace pixmill::client::internal {

// Copies share the bytes.
struct EncodedRequest {
  static absl::StatusOr<EncodedRequest> Of(const v1::RunRequest& request);
  // As protobuf merges two messages, without copying either.
  EncodedRequest MergedWith(const EncodedRequest& other) const;

  grpc::ByteBuffer bytes;
  Affinity affinity;
};

// gRPC aborts the process on a message that protobuf cannot write.
absl::Status CheckSize(const google::protobuf::Message& request);

bool Parse(const grpc::ByteBuffer& bytes, google::protobuf::Message& message);
// Reads one field of a message, and skips the others where they lie. False if it is absent.
bool ParseField(const grpc::ByteBuffer& bytes, int number, google::protobuf::Message& field);

// One RunStream call on each channel in use, opened again after it breaks. Thread-safe.
class Streams {
 public:
  // Runs once, on a poller's thread. A request's own error is the outcome's status.
  using Done = std::function<void(Outcome outcome, grpc::ByteBuffer response)>;

  Streams(const Replicas& replicas, Pollers& pollers) : replicas_(replicas), pollers_(pollers) {}

  // False once cancelled. A request that passes its deadline holds up those behind it, so the call
  // is then cancelled and they are UNAVAILABLE.
  bool Send(const ChannelPtr& channel, const grpc::ByteBuffer& request, Time deadline, Done done);
  // Must be called in the end, since the pollers wait for open calls.
  void Cancel();

 private:
  class Call;

  const Replicas& replicas_;
  Pollers& pollers_;
  std::mutex mutex_;
  std::map<const Channel*, std::weak_ptr<Call>> calls_;
  bool cancelled_ = false;
};

}  // namespace pixmill::client::internal
