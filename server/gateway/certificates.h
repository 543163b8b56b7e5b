#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <string>

#include "server/base/status.h"

namespace pixmill {

// The files of --tls-cert, --tls-key and --tls-client-ca, which can change while the daemon runs.
// Thread-safe.
class Certificates {
 public:
  struct Pems {
    std::string cert;
    std::string key;
    // If it is not empty, clients need a certificate that it has signed.
    std::string client_ca;

    bool operator==(const Pems&) const = default;
  };

  Certificates(std::filesystem::path cert, std::filesystem::path key,
               std::filesystem::path client_ca)
      : cert_(std::move(cert)), key_(std::move(key)), client_ca_(std::move(client_ca)) {}

  // Gives whether they changed. After an error the former ones stay.
  StatusOr<bool> Load();
  // The same pointer until they change.
  std::shared_ptr<const Pems> current() const;

 private:
  const std::filesystem::path cert_;
  const std::filesystem::path key_;
  const std::filesystem::path client_ca_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Pems> pems_ = std::make_shared<Pems>();
};

}  // namespace pixmill
