#include "server/rpc/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>

#include "absl/strings/str_join.h"
#include "server/rpc/service.h"

namespace pixmill {

RpcServer::RpcServer() = default;
RpcServer::~RpcServer() = default;

StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const std::vector<std::string>& addresses,
                                                      Engine& engine) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  auto server = std::make_unique<RpcServer>();
  server->service_ = std::make_unique<Service>(engine);

  grpc::ServerBuilder builder;
  for (const std::string& address : addresses) {
    builder.AddListeningPort(address, grpc::InsecureServerCredentials());
  }
  // Otherwise a second daemon would take half of the first one's connections, and say nothing.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(static_cast<int>(engine.limits().max_request_bytes));
  builder.SetMaxSendMessageSize(-1);
  builder.RegisterService(server->service_.get());
  server->server_ = builder.BuildAndStart();
  if (server->server_ == nullptr) {
    return absl::UnavailableError(StrCat("--listen: cannot listen on ",
                                         Quote(absl::StrJoin(addresses, ", ")),
                                         "; give a HOST:PORT or unix:PATH that is free"));
  }
  server->server_->GetHealthCheckService()->SetServingStatus(v1::Pixmill::service_full_name(),
                                                             true);
  return server;
}

void RpcServer::Shutdown(Duration grace) {
  server_->GetHealthCheckService()->Shutdown();
  server_->Shutdown(std::chrono::system_clock::now() + grace);
}

}  // namespace pixmill
