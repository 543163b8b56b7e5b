// The Open Inference (KServe v2) protocol, which serves the named pipelines as models.
#pragma once

#include <functional>
#include <memory>

namespace grpc {
class Service;
}

namespace pixmill {

class Gateway;
class OpenCalls;
class PipelineSet;

namespace triton {

inline constexpr char kServiceName[] = "inference.GRPCInferenceService";

// `ready` answers ServerReady, and must not block. The others must outlive the service.
std::shared_ptr<grpc::Service> MakeService(Gateway& gateway, OpenCalls& calls,
                                           const PipelineSet& pipelines,
                                           std::function<bool()> ready);

}  // namespace triton
}  // namespace pixmill
