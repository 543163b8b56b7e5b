#pragma once

#include <grpc/grpc_security.h>
#include <grpcpp/security/server_credentials.h>

#include <filesystem>
#include <mutex>
#include <string>

#include "server/base/status.h"

namespace pixmill {

// TLS whose files can change while the server runs; new connections get the latest good ones.
// Thread-safe, and must outlive the server.
class ReloadableTls final : public grpc::ServerCredentials {
 public:
  // With `client_ca`, clients need a certificate that it has signed.
  ReloadableTls(std::filesystem::path cert, std::filesystem::path key,
                std::filesystem::path client_ca)
      : cert_(std::move(cert)), key_(std::move(key)), client_ca_(std::move(client_ca)) {}

  // Gives whether they changed. After an error the former ones stay.
  StatusOr<bool> Load();

  // Tokens are checked by the gateway, which plain connections pass too.
  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>&) override {}

 private:
  struct Pems {
    std::string cert;
    std::string key;
    std::string client_ca;

    bool operator==(const Pems&) const = default;
  };

  int AddPortToServer(const std::string& address, grpc_server* server) override;
  static grpc_ssl_certificate_config_reload_status Fetch(
      void* self, grpc_ssl_server_certificate_config** config);

  const std::filesystem::path cert_;
  const std::filesystem::path key_;
  const std::filesystem::path client_ca_;
  std::mutex mutex_;
  Pems pems_;
  bool fetched_ = false;
};

}  // namespace pixmill
