#include "pixmill/client/transport.h"

#include <arpa/inet.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "pixmill/client/error.h"

namespace pixmill::client {
namespace {

constexpr char kErrorTrailer[] = "pixmill-error-bin";

std::string HostOf(absl::string_view address) {
  for (const char* scheme : {"dns:///", "dns:", "ipv4:", "ipv6:"}) {
    absl::ConsumePrefix(&address, scheme);
  }
  const char end = absl::ConsumePrefix(&address, "[") ? ']' : ':';
  return std::string(address.substr(0, address.find(end)));
}

// gRPC's account of a failed connection ends with the only part that helps.
std::string LastClause(const std::string& message) {
  const size_t colon = message.rfind(": ");
  return colon == std::string::npos ? message : message.substr(colon + 2);
}

}  // namespace

bool IsLocalAddress(std::string_view address) {
  if (address.starts_with("unix:") || address.starts_with("unix-abstract:")) return true;
  const std::string host = HostOf({address.data(), address.size()});
  if (in_addr v4{}; inet_pton(AF_INET, host.c_str(), &v4) == 1) {
    return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET || v4.s_addr == INADDR_ANY;
  }
  if (in6_addr v6{}; inet_pton(AF_INET6, host.c_str(), &v6) == 1) {
    return IN6_IS_ADDR_LOOPBACK(&v6) || IN6_IS_ADDR_UNSPECIFIED(&v6);
  }
  return absl::EqualsIgnoreCase(host, "localhost");
}

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address,
                                           grpc::ChannelArguments arguments) {
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetMaxSendMessageSize(-1);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // gRPC's own limit of two minutes would leave a client idle long after a daemon is back.
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  if (IsLocalAddress(address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

absl::Status StatusOfCall(const grpc::Status& status, const grpc::ClientContext& context,
                          const std::string& address) {
  if (status.ok()) return absl::OkStatus();
  v1::Error error;
  const auto& trailers = context.GetServerTrailingMetadata();
  const auto trailer = trailers.find(kErrorTrailer);
  const bool from_daemon =
      trailer != trailers.end() &&
      error.ParseFromArray(trailer->second.data(), static_cast<int>(trailer->second.size()));
  if (!from_daemon && status.error_code() == grpc::StatusCode::UNAVAILABLE) {
    return absl::UnavailableError(absl::StrCat("no daemon answers at ", address, " (",
                                               LastClause(status.error_message()), ")"));
  }
  if (!from_daemon) error.Clear();
  error.set_code(status.error_code());
  error.set_message(status.error_message());
  return StatusOf(error);
}

}  // namespace pixmill::client
