#include "server/rpc/call_context.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <string>

namespace pixmill {

bool IsLocalPeer(const std::string& peer) {
  // Only a Unix socket's connections are handed to gRPC as bare descriptors.
  return std::ranges::any_of(
      std::array{"fd:", "ipv4:127.", "ipv6:%5B::1%5D:", "ipv6:[::1]:", "ipv6:%5B::ffff:127."},
      [&](const char* prefix) { return peer.starts_with(prefix); });
}

StatusOr<Caller> Identify(const Gateway& gateway, const grpc::ServerContextBase& context) {
  const std::string address = context.peer();
  Peer peer{.address = address, .local = IsLocalPeer(address)};
  if (gateway.needs_token()) {
    const auto& metadata = context.client_metadata();
    if (const auto found = metadata.find("authorization"); found != metadata.end()) {
      peer.authorization = {found->second.data(), found->second.size()};
    }
  }
  return gateway.Identify(peer);
}

StopCondition StopConditionOf(const grpc::CallbackServerContext& context) {
  StopCondition condition{.cancelled = [&context] { return context.IsCancelled(); }};
  const auto left = context.deadline() - std::chrono::system_clock::now();
  if (left < std::chrono::years(1)) condition.deadline = Clock::now() + left;
  return condition;
}

}  // namespace pixmill
