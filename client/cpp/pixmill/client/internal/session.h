// What the copies of a client share, and the loops that send a call until it is answered.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "pixmill/client/internal/attempts.h"
#include "pixmill/client/internal/pollers.h"
#include "pixmill/client/internal/wire.h"

namespace pixmill::client::internal {

// Thread-safe. Its end waits for the calls in flight.
class Session {
 public:
  // Makes one whole blocking call on attempts.channel().
  using Exchange = std::function<grpc::Status(const Attempts&, grpc::ClientContext&)>;
  // Runs once, on a poller's thread.
  using Done =
      std::function<void(absl::StatusOr<grpc::ByteBuffer> response, const ChannelPtr& channel)>;

  static std::shared_ptr<Session> Open(const std::string& address, const ClientOptions& options);

  // Blocks, and returns the channel that answered.
  absl::StatusOr<ChannelPtr> Call(Affinity affinity, const CallOptions& options,
                                  const Exchange& exchange);

  // Sends a RunRequest on one of `streams`, or as a Run if that is null.
  void Start(EncodedRequest request, std::shared_ptr<Streams> streams, const CallOptions& options,
             Done done);
  // What Start() gave, as a message. The client learns where the handles in it are.
  absl::StatusOr<v1::RunResponse> Decode(const absl::StatusOr<grpc::ByteBuffer>& bytes,
                                         const ChannelPtr& channel);
  void RememberHandles(const v1::RunResponse& response, const ChannelPtr& channel);

  // Blocks, and returns the name by which requests find the region from now on.
  absl::StatusOr<std::string> Register(const std::shared_ptr<Region>& region);

  // Does not wait for the answer. If the call fails, the daemon's idle limit ends the handle.
  void ReleaseSoon(const std::string& handle);
  // Runs `action` on a poller's thread.
  void At(Time time, std::function<void()> action);

  std::shared_ptr<Streams> NewStreams() { return std::make_shared<Streams>(replicas_, pollers_); }
  Replicas& replicas() { return replicas_; }
  Regions& regions() { return regions_; }
  // Of all calls so far.
  int64_t retries() const { return retries_; }

 private:
  class AsyncCall;

  Session(const std::string& address, const ClientOptions& options);
  absl::StatusOr<ChannelPtr> Repeat(Affinity affinity, const CallOptions& options,
                                    const std::function<Outcome(const Attempts&)>& attempt);

  Replicas replicas_;
  Regions regions_;
  std::atomic<int64_t> retries_ = 0;
  Pollers pollers_;  // Last, since its handlers use the others.
};

// For calls that a destructor makes.
inline constexpr std::chrono::seconds kCleanUpTimeout{5};

}  // namespace pixmill::client::internal
