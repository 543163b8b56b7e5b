// A client's channels, and which of them a call takes.
#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "grpcpp/channel.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/support/channel_arguments.h"
#include "pixmill/client/options.h"
#include "pixmill/v1/service.grpc.pb.h"

namespace pixmill::client::internal {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;

// `time` on the clock that gRPC takes. Time::max() is never.
std::chrono::system_clock::time_point ForGrpc(Time time);

// One gRPC channel: either balanced over the replicas behind its target, or one connection.
struct Lane {
  static constexpr int kHome = -1;  // The number of a lane opened to one of several replicas.

  Lane(std::string target, int number, const std::shared_ptr<grpc::Channel>& channel);

  bool down() const;

  const std::string target;
  const int number;
  const std::shared_ptr<grpc::Channel> channel;
  const std::unique_ptr<v1::Pixmill::Stub> stub;
  grpc::GenericStub raw_stub;
};

using LanePtr = std::shared_ptr<Lane>;

// gRPC's targets for a comma-separated list. IP addresses of one family become one target if
// `join` allows, since gRPC balances over those itself.
absl::StatusOr<std::vector<std::string>> TargetsOf(const std::string& addresses, bool join);

// Handles and regions are all made at one replica, the home, so that a request can use any of them
// together. The home is one connection, which keeps it with one replica behind a proxy too.
// Thread-safe.
class Replicas {
 public:
  Replicas(std::string address, ClientOptions options);

  // What is wrong with the address or the options. If anything is, there are no lanes.
  const absl::Status& problem() const { return problem_; }
  const ClientOptions& options() const { return options_; }

  // Sets the deadline and the token.
  void Configure(grpc::ClientContext& context, Time deadline) const;
  // The outcome of a finished call.
  absl::Status StatusOf(const grpc::Status& status, const grpc::ClientContext& context,
                        const Lane& lane) const;

  // The next in turn of those that are up.
  LanePtr Any();
  // Blocks for one call when a home must be chosen.
  absl::StatusOr<LanePtr> Home(Time deadline);
  // If `lane` is the home, what is made from now on goes elsewhere.
  void Leave(const LanePtr& lane);

  void Remember(const std::string& handle, const LanePtr& lane);
  void Forget(const std::string& handle);
  // Null for a handle that is at home, or that another client made.
  LanePtr LaneOf(const std::string& handle);

  void NoteAnswer();
  // Since when no lane has had a connection: Time::max() if one has, Time::min() if none ever had.
  Time DownSince();

 private:
  absl::Status Connect();
  LanePtr Open(const std::string& target, int number, grpc::ChannelArguments arguments) const;
  LanePtr OpenReplica(const Lane& balanced, const std::string& peer);

  const std::string address_;
  const ClientOptions options_;
  std::shared_ptr<grpc::ChannelCredentials> tls_;
  std::vector<LanePtr> lanes_;
  // Without health checks, for when those leave no lane: a daemon that drains still answers, and
  // behind a proxy a check speaks for one replica alone. Empty when there is one daemon.
  std::vector<LanePtr> spares_;
  absl::Status problem_;
  std::atomic<size_t> turn_ = 0;
  std::atomic<Time> down_since_ = Time::min();

  std::mutex mutex_;
  LanePtr home_;
  std::map<std::string, std::weak_ptr<Lane>> by_peer_;
  std::unordered_map<std::string, LanePtr> by_handle_;
};

}  // namespace pixmill::client::internal
