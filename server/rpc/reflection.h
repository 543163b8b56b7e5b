#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/gateway/gateway.h"
#include "server/rpc/open_calls.h"

namespace grpc {
class Service;
}

namespace pixmill {

// gRPC's reflection in both its versions, for tools such as grpcurl. The one that comes with gRPC
// cannot ask for a token.
std::vector<std::shared_ptr<grpc::Service>> MakeReflectionServices(Gateway& gateway,
                                                                   OpenCalls& calls,
                                                                   std::vector<std::string> names);

}  // namespace pixmill
