#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/engine/engine.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace pixmill {

// The gRPC server: pixmill's service, health and reflection.
class RpcServer {
 public:
  // Each address is HOST:PORT or unix:PATH. `engine` must outlive the server.
  static StatusOr<std::unique_ptr<RpcServer>> Start(const std::vector<std::string>& addresses,
                                                    Engine& engine);
  RpcServer();
  ~RpcServer();
  RpcServer(const RpcServer&) = delete;
  RpcServer& operator=(const RpcServer&) = delete;

  // Refuses new calls, and blocks until those in flight end; after `grace` it cancels them.
  void Shutdown(Duration grace);

 private:
  std::unique_ptr<grpc::Service> service_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace pixmill
