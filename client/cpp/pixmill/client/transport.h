// The gRPC side of the client, for programs that make their own calls.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "grpcpp/support/channel_arguments.h"

namespace pixmill::client {

// Whether a gRPC address is a Unix socket or this host's loopback.
bool IsLocalAddress(std::string_view address);

// A connection shared with no other channel, without limits on the size of messages. It connects
// on first use, and never through an HTTP proxy when the address is local.
std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address,
                                           grpc::ChannelArguments arguments = {});

// The outcome of a finished call to `address`, with the details from its trailer.
absl::Status StatusOfCall(const grpc::Status& status, const grpc::ClientContext& context,
                          const std::string& address);

}  // namespace pixmill::client
