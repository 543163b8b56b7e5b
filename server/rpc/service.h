#pragma once

#include <memory>

#include "server/rpc/raw_service.h"

namespace pixmill {

inline constexpr char kServiceName[] = "pixmill.v1.Pixmill";

// Run and RunStream hold no thread while they wait; the other calls have one each.
std::shared_ptr<grpc::Service> MakeService(Gateway& gateway);

}  // namespace pixmill
