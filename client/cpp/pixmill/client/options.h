// Settings of a client and of one call.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>

namespace pixmill::client {

// The files are PEM, and are read when the client is made.
struct TlsOptions {
  // Who signed the daemon's certificate. Empty trusts the system's authorities.
  std::string ca_file;
  // Both or neither: what the client shows to a daemon with --tls-client-ca.
  std::string cert_file;
  std::string key_file;
  // The name on the daemon's certificate, where the address has another.
  std::string server_name;
};

// A call is sent again after UNAVAILABLE, a broken connection, or a full daemon's hint. When time
// runs out it returns the last error.
struct RetryOptions {
  // How long after its first failure a call may be sent again. Zero turns retries off.
  std::chrono::milliseconds budget = std::chrono::seconds(10);
  // How long to wait while no daemon takes a connection. A client that never had an answer does
  // not.
  std::chrono::milliseconds outage = std::chrono::seconds(2);
};

struct ClientOptions {
  // For each call that sets none of its own, retries included. Unset waits for ever.
  std::optional<std::chrono::milliseconds> timeout;
  // To each replica. Calls take turns on them; large inline tensors need several.
  int connections = 1;
  // Sent as a bearer token.
  std::string token;
  // For TCP addresses. Unix sockets stay plain, as the daemon's do.
  std::optional<TlsOptions> tls;
  RetryOptions retry;
};

struct CallOptions {
  std::optional<std::chrono::milliseconds> timeout;
  // Ends the call with CANCELLED.
  std::stop_token stop;
  // For the random parameters of a run or a batch, in place of the seed in its request's `draws`.
  std::optional<uint64_t> seed;
  // What the daemon's log and this call's error name it by. Empty makes a random one.
  std::string request_id;
};

}  // namespace pixmill::client
