#include "server/rpc/call_context.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <string>

#include "absl/strings/str_replace.h"

namespace pixmill {
namespace {

// HOST:PORT, from gRPC's URL for a peer. Empty for a Unix socket.
std::string AddressOf(const std::string& peer) {
  if (peer.starts_with("ipv4:")) return peer.substr(5);
  if (!peer.starts_with("ipv6:")) return "";
  return absl::StrReplaceAll(peer.substr(5), {{"%5B", "["}, {"%5D", "]"}});
}

}  // namespace

bool IsLocalPeer(const std::string& peer) {
  // Only a Unix socket's connections are handed to gRPC as bare descriptors.
  return std::ranges::any_of(
      std::array{"fd:", "ipv4:127.", "ipv6:%5B::1%5D:", "ipv6:[::1]:", "ipv6:%5B::ffff:127."},
      [&](const char* prefix) { return peer.starts_with(prefix); });
}

RequestRecord RecordOf(const Gateway& gateway, const char* method,
                       const grpc::ServerContextBase& context) {
  const auto header = [&metadata = context.client_metadata()](const char* name) {
    const auto found = metadata.find(name);
    if (found == metadata.end()) return std::string_view();
    return std::string_view(found->second.data(), found->second.size());
  };
  const std::string peer = context.peer();
  RequestRecord record{
      .method = method,
      .peer = AddressOf(peer),
      .ids = RequestIds::From(header("x-request-id"), header("traceparent")),
      .caller = gateway.Identify(
          {.address = peer, .local = IsLocalPeer(peer), .authorization = header("authorization")}),
      .stop_condition = {.cancelled = [&context] { return context.IsCancelled(); }}};
  const auto left = context.deadline() - std::chrono::system_clock::now();
  if (left < std::chrono::years(1)) record.stop_condition.deadline = Clock::now() + left;
  return record;
}

}  // namespace pixmill
