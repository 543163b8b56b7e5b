#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/base/clock.h"
#include "server/gateway/certificates.h"
#include "server/gateway/listener.h"
#include "server/http/message.h"

namespace pixmill::http {

struct ServerOptions {
  std::vector<std::string> addresses;
  Listener::Options listener;
  // Null for no TLS, which is for TCP alone.
  const Certificates* certificates = nullptr;
  int threads = 1;
  // A few more are answered with 503, and the rest are closed.
  int64_t max_connections = 0;
  // How long a client may keep the daemon waiting.
  Duration stall{};
  // The first answer after this long closes its connection.
  Duration max_connection_age = Duration::max();

  // Both are called on the server's threads. `on_answer` may be empty.
  std::function<Routed(const Head&)> route;
  std::function<void(const Head&, const Response&)> on_answer;
};

// An HTTP/1.1 server. Thread-safe.
class Server {
 public:
  // The certificates must outlive it.
  static StatusOr<std::unique_ptr<Server>> Start(ServerOptions options);
  // Cuts off the connections that are left, and waits for the requests that they have begun to run.
  ~Server();
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  int64_t CountConnections() const;
  bool beyond_loopback() const;

  // From now on each answer closes its connection, so that clients move to other replicas.
  void EndKeepAlive();
  // Also refuses new connections, and closes those that are between requests.
  void StopAccepting();
  // Blocks until no connection is left, or the deadline.
  void AwaitIdle(Time deadline);

 private:
  struct Parts;
  explicit Server(ServerOptions options);

  std::unique_ptr<Parts> parts_;
};

}  // namespace pixmill::http
