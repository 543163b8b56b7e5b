#include "pixmill/client/transport.h"

#include <arpa/inet.h>

#include <algorithm>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "grpcpp/create_channel.h"
#include "pixmill/client/error.h"

namespace pixmill::client {
namespace {

constexpr char kErrorTrailer[] = "pixmill-error-bin";
constexpr char kPushbackTrailer[] = "grpc-retry-pushback-ms";
constexpr int kRetryShedCallMillis = 100;

std::optional<std::string> Trailer(const grpc::ClientContext& context, const char* name) {
  const auto& trailers = context.GetServerTrailingMetadata();
  const auto found = trailers.find(name);
  if (found == trailers.end()) return std::nullopt;
  return std::string(found->second.data(), found->second.size());
}

bool WasReset(const grpc::Status& status) {
  return absl::StrContains(status.error_message(), "RST_STREAM");
}

// gRPC has no code for a stream that ends without a status, so its words must tell.
bool WasCutOff(const grpc::Status& status) {
  switch (status.error_code()) {
    case grpc::StatusCode::CANCELLED:
    case grpc::StatusCode::INTERNAL:
    case grpc::StatusCode::UNKNOWN:
      return WasReset(status) || absl::StrContains(status.error_message(), "Stream removed") ||
             absl::StrContains(status.error_message(), "No status received");
    default:
      return false;
  }
}

// gRPC's account of a failed connection ends with the only part that helps.
std::string LastClause(const std::string& message) {
  const size_t colon = message.rfind(": ");
  return colon == std::string::npos ? message : message.substr(colon + 2);
}

}  // namespace

std::string HostOf(std::string_view address) {
  absl::string_view rest(address.data(), address.size());
  for (const char* scheme : {"dns:///", "dns:", "ipv4:", "ipv6:"}) {
    absl::ConsumePrefix(&rest, scheme);
  }
  const char end = absl::ConsumePrefix(&rest, "[") ? ']' : ':';
  return std::string(rest.substr(0, rest.find(end)));
}

bool IsUnixAddress(std::string_view address) {
  return address.starts_with("unix:") || address.starts_with("unix-abstract:");
}

bool IsLocalAddress(std::string_view address) {
  if (IsUnixAddress(address)) return true;
  const std::string host = HostOf(address);
  if (in_addr v4{}; inet_pton(AF_INET, host.c_str(), &v4) == 1) {
    return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET || v4.s_addr == INADDR_ANY;
  }
  if (in6_addr v6{}; inet_pton(AF_INET6, host.c_str(), &v6) == 1) {
    return IN6_IS_ADDR_LOOPBACK(&v6) || IN6_IS_ADDR_UNSPECIFIED(&v6);
  }
  return absl::EqualsIgnoreCase(host, "localhost");
}

std::shared_ptr<grpc::Channel> OpenChannel(
    const std::string& address, grpc::ChannelArguments arguments,
    const std::shared_ptr<grpc::ChannelCredentials>& credentials) {
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetMaxSendMessageSize(-1);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // gRPC's own limit of two minutes would leave a client idle long after a daemon is back.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  if (IsLocalAddress(address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(address, credentials, arguments);
}

absl::Status StatusOfCall(const grpc::Status& status, const grpc::ClientContext& context,
                          const std::string& address) {
  if (status.ok()) return absl::OkStatus();
  v1::Error error;
  const auto details = Trailer(context, kErrorTrailer);
  if (!details || !error.ParseFromString(*details)) {
    error.Clear();
    if (status.error_code() == grpc::StatusCode::UNAVAILABLE || WasCutOff(status)) {
      return absl::UnavailableError(absl::StrCat("no daemon answers at ", address, " (",
                                                 LastClause(status.error_message()), ")"));
    }
    // How gRPC sheds calls when it is short of memory itself.
    if (status.error_code() == grpc::StatusCode::RESOURCE_EXHAUSTED && WasReset(status)) {
      error.set_retry_after_ms(kRetryShedCallMillis);
    }
  }
  if (int millis = 0; absl::SimpleAtoi(Trailer(context, kPushbackTrailer).value_or(""), &millis)) {
    error.set_retry_after_ms(millis < 0 ? 0 : std::max(millis, 1));
  }
  error.set_code(status.error_code());
  error.set_message(status.error_message());
  return StatusOf(error);
}

bool DaemonAnswered(const grpc::ClientContext& context) {
  return context.GetServerTrailingMetadata().count(kErrorTrailer) > 0;
}

}  // namespace pixmill::client
