#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/gateway/certificates.h"
#include "server/gateway/gateway.h"

namespace grpc {
class Service;
}

namespace pixmill {

class OpenCalls;

struct RpcOptions {
  // Each is HOST:PORT or unix:PATH.
  std::vector<std::string> addresses;
  // Null for no TLS, which is for TCP alone: a Unix socket has its file's permissions.
  const Certificates* certificates = nullptr;
  // gRPC inflates a message in full before it compares the size with the limit.
  bool allow_compression = false;
  // Clients are asked to connect again after this long. 0 means never.
  int max_connection_seconds = 0;
  // How long a client may keep the daemon waiting in the middle of something.
  int stall_seconds = 60;
  // Further protocols, by their services' full names.
  std::map<std::string, std::function<std::shared_ptr<grpc::Service>(OpenCalls&)>> services;
};

// The gRPC server: pixmill's service, health and reflection. Thread-safe.
class RpcServer {
 public:
  // `gateway` and the certificates must outlive the server.
  static StatusOr<std::unique_ptr<RpcServer>> Start(const RpcOptions& options, Gateway& gateway);
  RpcServer();
  ~RpcServer();
  RpcServer(const RpcServer&) = delete;
  RpcServer& operator=(const RpcServer&) = delete;

  // What gRPC's health service says. Calls are taken either way.
  void SetServing(bool serving);
  // Ends the streams of tokens that are no longer valid.
  void EndWithdrawnStreams();
  int64_t CountConnections();
  bool beyond_loopback() const;

  // Refuses new calls, and blocks until those in flight end; after `grace` it cancels them.
  void Shutdown(Duration grace);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace pixmill
