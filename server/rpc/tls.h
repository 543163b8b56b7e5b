#pragma once

#include <grpc/grpc_security.h>
#include <grpcpp/security/server_credentials.h>

#include <memory>
#include <mutex>
#include <string>

#include "server/gateway/certificates.h"

namespace pixmill {

// Gives gRPC's new connections the latest good certificates. Thread-safe, and must outlive the
// server.
class ReloadableTls final : public grpc::ServerCredentials {
 public:
  explicit ReloadableTls(const Certificates& certificates) : certificates_(certificates) {}

  // Tokens are checked by the gateway, which plain connections pass too.
  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>&) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override;
  static grpc_ssl_certificate_config_reload_status Fetch(
      void* self, grpc_ssl_server_certificate_config** config);

  const Certificates& certificates_;
  std::mutex mutex_;
  std::shared_ptr<const Certificates::Pems> fetched_;
};

}  // namespace pixmill
