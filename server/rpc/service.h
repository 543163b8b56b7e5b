#pragma once

#include <memory>

#include "server/rpc/raw_service.h"

namespace pixmill {

inline constexpr char kServiceName[] = "pixmill.v1.Pixmill";

std::shared_ptr<grpc::Service> MakeService(Gateway& gateway, OpenCalls& calls,
                                           const std::vector<std::string>& descriptor_sockets);

}  // namespace pixmill
