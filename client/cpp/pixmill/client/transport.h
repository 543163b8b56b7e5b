// The gRPC side of the client, for programs that make their own calls.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/support/channel_arguments.h"

namespace pixmill::client {

// The host of HOST:PORT, with or without one of gRPC's schemes in front.
std::string HostOf(std::string_view address);

bool IsUnixAddress(std::string_view address);

// Whether a gRPC address is a Unix socket or this host's loopback.
bool IsLocalAddress(std::string_view address);

// A connection shared with no other channel, without limits on the size of messages. It connects
// on first use, and never through an HTTP proxy when the address is local.
std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address,
                                           grpc::ChannelArguments arguments = {},
                                           const std::shared_ptr<grpc::ChannelCredentials>&
                                               credentials = grpc::InsecureChannelCredentials());

// The outcome of a finished call to `address`, with the details from its trailer. A call that was
// cut off on its way, such as by a proxy whose replica died, is UNAVAILABLE.
absl::Status StatusOfCall(const grpc::Status& status, const grpc::ClientContext& context,
                          const std::string& address);

// Whether the daemon itself ended a failed call, and so has done with it.
bool DaemonAnswered(const grpc::ClientContext& context);

}  // namespace pixmill::client
