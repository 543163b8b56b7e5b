// The flags that every subcommand has, and the client that they describe.
#pragma once

#include <chrono>
#include <string>

#include "absl/status/statusor.h"
#include "pixmill/client/tensor_client.h"

namespace pixmill::cli {

struct CommonFlags {
  std::string address = client::kDefaultAddress;
  double timeout_seconds = 300;
  double retry_seconds = 10;
  std::string token;
  std::string token_file;
  bool tls = false;  // Any of `tls_files` turns it on too.
  client::TlsOptions tls_files;
  bool json = false;
};

std::chrono::milliseconds FromSeconds(double seconds);

absl::StatusOr<client::TensorClient> Connect(const CommonFlags& flags, int connections = 1);

}  // namespace pixmill::cli
