#include "server/rpc/message_size.h"

#include <grpcpp/support/server_interceptor.h>

#include <string_view>
#include <utility>

#include "server/rpc/raw_message.h"

namespace pixmill {
namespace {

namespace hooks = grpc::experimental;

class LargeMessageDropper final : public hooks::Interceptor {
 public:
  void Intercept(hooks::InterceptorBatchMethods* call) override {
    if (call->QueryInterceptionHookPoint(hooks::InterceptionHookPoints::POST_RECV_MESSAGE)) {
      // The health service takes raw buffers, and cannot parse one that has been cleared.
      auto* message = static_cast<grpc::ByteBuffer*>(call->GetRecvMessage());
      if (message != nullptr && message->Length() > kMaxDescriptionBytes) message->Clear();
    }
    call->Proceed();
  }
};

class HealthInterceptors final : public hooks::ServerInterceptorFactoryInterface {
 public:
  hooks::Interceptor* CreateServerInterceptor(hooks::ServerRpcInfo* call) override {
    const std::string_view method = call->method() != nullptr ? call->method() : "";
    const bool is_health =
        method == "/grpc.health.v1.Health/Check" || method == "/grpc.health.v1.Health/Watch";
    return is_health ? new LargeMessageDropper : nullptr;
  }
};

}  // namespace

Status RefuseIfOversized(Gateway& gateway, const RequestRecord& record, grpc::ByteBuffer& message) {
  const int64_t limit = gateway.engine().limits().max_request_bytes;
  if (std::cmp_less_equal(message.Length(), limit)) return OkStatus();
  // With gRPC's own code and words, which clients look for.
  Status refusal = MakeError(absl::StatusCode::kResourceExhausted, Reason::kOverLimit,
                             StrCat("the request is over max-request-bytes; upload its inputs "
                                    "(Received message larger than max (",
                                    message.Length(), " vs. ", limit, "))"));
  message.Clear();
  gateway.engine().metrics().OversizedRequest(Metrics::Protocol::kGrpc);
  gateway.Ended(record, refusal);
  return refusal;
}

void BoundHealthMessages(grpc::ServerBuilder& builder) {
  std::vector<std::unique_ptr<hooks::ServerInterceptorFactoryInterface>> factories;
  factories.push_back(std::make_unique<HealthInterceptors>());
  builder.experimental().SetInterceptorCreators(std::move(factories));
}

}  // namespace pixmill
