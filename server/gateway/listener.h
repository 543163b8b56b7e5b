// Listening sockets. gRPC's own cannot limit connections, or tell a Unix socket's peers apart.
#pragma once

#include <sys/socket.h>
#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "server/base/status.h"

namespace pixmill {

// Thread-safe. It stops listening when it is destroyed; connections made by then go on.
class Listener {
 public:
  // Takes over a connected, non-blocking socket.
  using OnConnection = std::function<void(int socket, bool is_unix)>;

  struct Options {
    // The one that gave the addresses, for messages.
    const char* flag = "--listen";
    int64_t max_connections = INT64_MAX;
    int type = SOCK_STREAM;
    // Whether 0.0.0.0 and [::] each mean both IPv4 and IPv6.
    bool both_families = true;
  };

  // Each address is HOST:PORT, unix:PATH or unix-abstract:NAME.
  static StatusOr<std::unique_ptr<Listener>> Bind(const std::vector<std::string>& addresses,
                                                  const Options& options);
  // Whether it is a unix:PATH that is not too long for a socket.
  static bool IsUsablePath(const std::string& address);
  ~Listener();
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  void Start(OnConnection on_connection);
  void Stop();

  bool beyond_loopback() const { return beyond_loopback_; }
  int64_t CountConnections();

 private:
  explicit Listener(const Options& options) : options_(options) {}

  Status BindUnix(std::string path, bool abstract);
  Status BindTcp(const std::string& address);
  Status BindOne(const sockaddr* address, socklen_t size);
  void AcceptFrom(int socket, const OnConnection& on_connection);
  bool Admit(int connection);

  const Options options_;
  std::vector<int> sockets_;
  std::vector<std::string> socket_files_;
  bool beyond_loopback_ = false;
  int stop_event_ = -1;
  std::thread thread_;

  std::mutex mutex_;
  // gRPC closes them without a word, so each is known by its descriptor and inode.
  std::map<int, ino_t> connections_;
  bool warned_of_limit_ = false;
};

}  // namespace pixmill
