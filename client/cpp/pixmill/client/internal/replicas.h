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
struct Channel {
  static constexpr int kHome = -1;  // The number of a channel opened to one of several replicas.

  Channel(std::string target, int number, const std::shared_ptr<grpc::Channel>& channel);

  bool down() const;

  const std::string target;
  const int number;
  const std::shared_ptr<grpc::Channel> grpc_channel;
  const std::unique_ptr<v1::Pixmill::Stub> stub;
  grpc::GenericStub raw_stub;
};

using ChannelPtr = std::shared_ptr<Channel>;

// gRPC's targets for a comma-separated list. IP addresses of one family become one target if
// `join` allows, since gRPC balances over those itself.
absl::StatusOr<std::vector<std::string>> TargetsOf(const std::string& addresses, bool join);

// Handles and regions are all made at one replica, the home, so that a request can use any of them
// together. The home is one connection, which keeps it with one replica behind a proxy too.
// Thread-safe.
class Replicas {
 public:
  Replicas(std::string address, ClientOptions options);

  // What is wrong with the address or the options. If anything is, there are no channels.
  const absl::Status& problem() const { return problem_; }
  const ClientOptions& options() const { return options_; }

  // Sets the deadline and the token.
  void Configure(grpc::ClientContext& context, Time deadline) const;
  // The outcome of a finished call.
  absl::Status StatusOf(const grpc::Status& status, const grpc::ClientContext& context,
                        const Channel& channel) const;

  // The next in turn of those that are up.
  ChannelPtr Any();
  // Blocks for one call when a home must be chosen.
  absl::StatusOr<ChannelPtr> Home(Time deadline);
  // If `channel` is the home, what is made from now on goes elsewhere.
  void Leave(const ChannelPtr& channel);

  void Remember(const std::string& handle, const ChannelPtr& channel);
  void Forget(const std::string& handle);
  // Null for a handle that is at home, or that another client made.
  ChannelPtr ChannelOf(const std::string& handle);

  void NoteAnswer();
  // Since when no channel has had a connection: Time::max() if one has, Time::min() if none ever
  // had.
  Time DownSince();

 private:
  absl::Status Connect();
  ChannelPtr Open(const std::string& target, int number, grpc::ChannelArguments arguments) const;
  ChannelPtr OpenReplica(const Channel& balanced, const std::string& peer);

  const std::string address_;
  const ClientOptions options_;
  std::shared_ptr<grpc::ChannelCredentials> tls_;
  std::vector<ChannelPtr> channels_;
  // Without health checks, for when those leave no channel: a daemon that drains still answers, and
  // behind a proxy a check speaks for one replica alone. Empty when there is one daemon.
  std::vector<ChannelPtr> spares_;
  absl::Status problem_;
  std::atomic<size_t> turn_ = 0;
  std::atomic<Time> down_since_ = Time::min();

  std::mutex mutex_;
  ChannelPtr home_;
  std::map<std::string, std::weak_ptr<Channel>> by_peer_;
  std::unordered_map<std::string, ChannelPtr> by_handle_;
};

}  // namespace pixmill::client::internal
