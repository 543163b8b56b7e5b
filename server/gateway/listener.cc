#include "server/gateway/listener.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace pixmill {
namespace {

Status LastError() { return absl::UnavailableError(std::generic_category().message(errno)); }

void SetOption(int socket, int level, int name, int value) {
  setsockopt(socket, level, name, &value, sizeof(value));
}

ino_t InodeOf(int socket) {
  struct stat file {};
  return fstat(socket, &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

bool IsLoopback(const sockaddr* address) {
  if (address->sa_family == AF_INET) {
    return ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr) >> 24 ==
           IN_LOOPBACKNET;
  }
  return address->sa_family != AF_INET6 ||
         IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
}

bool ConsumePathScheme(absl::string_view& address) {
  return absl::ConsumePrefix(&address, "unix://") || absl::ConsumePrefix(&address, "unix:");
}

bool FitsSocket(absl::string_view path) {
  return !path.empty() && path.size() + 1 < sizeof(sockaddr_un::sun_path);
}

// A socket's file outlives a daemon that was killed.
void RemoveIfStale(const sockaddr_un& address) {
  struct stat file {};
  if (lstat(address.sun_path, &file) != 0 || !S_ISSOCK(file.st_mode)) return;
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (connect(probe, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 &&
      errno == ECONNREFUSED) {
    unlink(address.sun_path);
  }
  close(probe);
}

}  // namespace

StatusOr<std::unique_ptr<Listener>> Listener::Bind(const std::vector<std::string>& addresses,
                                                   const Options& options) {
  std::unique_ptr<Listener> listener(new Listener(options));
  listener->stop_event_ = eventfd(0, EFD_CLOEXEC);
  if (listener->stop_event_ < 0) return LastError();
  for (const std::string& address : addresses) {
    absl::string_view rest = address;
    const bool abstract = absl::ConsumePrefix(&rest, "unix-abstract:");
    const bool is_unix = abstract || ConsumePathScheme(rest);
    const Status status = is_unix
                              ? listener->BindUnix(std::string(rest), abstract)
                              : listener->BindTcp(std::string(absl::StripPrefix(rest, "dns:///")));
    if (status.ok()) continue;
    return absl::UnavailableError(StrCat(options.flag, ": cannot listen on ", Quote(address), " (",
                                         status.message(),
                                         "); give a HOST:PORT or unix:PATH that is free"));
  }
  return listener;
}

bool Listener::IsUsablePath(const std::string& address) {
  absl::string_view path = address;
  return ConsumePathScheme(path) && FitsSocket(path);
}

Listener::~Listener() {
  Stop();
  if (stop_event_ >= 0) close(stop_event_);
}

Status Listener::BindOne(const sockaddr* address, socklen_t size) {
  const int socket = ::socket(address->sa_family, options_.type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (socket < 0) return absl::UnimplementedError(LastError().message());
  if (address->sa_family != AF_UNIX) SetOption(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (address->sa_family == AF_INET6)
    SetOption(socket, IPPROTO_IPV6, IPV6_V6ONLY, !options_.both_families);
  if (bind(socket, address, size) != 0 || listen(socket, SOMAXCONN) != 0) {
    Status error =
        errno == EADDRNOTAVAIL ? absl::UnimplementedError(LastError().message()) : LastError();
    close(socket);
    return error;
  }
  sockets_.push_back(socket);
  beyond_loopback_ |= !IsLoopback(address);
  return OkStatus();
}

Status Listener::BindUnix(std::string path, bool abstract) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (!FitsSocket(path)) {
    return absl::InvalidArgumentError("a socket's path has 1 to 106 bytes");
  }
  path.copy(address.sun_path + (abstract ? 1 : 0), path.size());
  if (!abstract) RemoveIfStale(address);
  RETURN_IF_ERROR(BindOne(reinterpret_cast<const sockaddr*>(&address),
                          offsetof(sockaddr_un, sun_path) + path.size() + 1));
  if (!abstract) socket_files_.push_back(std::move(path));
  return OkStatus();
}

Status Listener::BindTcp(const std::string& address) {
  const size_t colon = address.rfind(':');
  int port = -1;
  if (colon == std::string::npos || !absl::SimpleAtoi(address.substr(colon + 1), &port) ||
      port < 0 || port > 65535) {
    return absl::InvalidArgumentError("it has no port");
  }
  std::string host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);

  const auto bind_all = [&](const std::string& name) -> Status {
    const addrinfo hints{.ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (const int error = getaddrinfo(name.c_str(), StrCat(port).c_str(), &hints, &found)) {
      return absl::UnavailableError(gai_strerror(error));
    }
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
    // A name may have addresses that this host lacks, and may list one twice.
    std::map<std::string, Status> results;
    for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
      const std::string key(reinterpret_cast<const char*>(entry->ai_addr), entry->ai_addrlen);
      if (!results.contains(key)) results[key] = BindOne(entry->ai_addr, entry->ai_addrlen);
      if (absl::IsUnavailable(results[key])) return results[key];
    }
    return std::ranges::min_element(results, {},
                                    [](const auto& result) { return !result.second.ok(); })
        ->second;
  };
  const bool wildcard = host.empty() || host == "0.0.0.0" || host == "::";
  if (!wildcard || !options_.both_families) return bind_all(host);
  // Either wildcard means both families, where the host has both.
  const Status both = bind_all("::");
  return absl::IsUnimplemented(both) ? bind_all("0.0.0.0") : both;
}

void Listener::Start(OnConnection on_connection) {
  thread_ = std::thread([this, on_connection = std::move(on_connection)] {
    std::vector<pollfd> watched = {{stop_event_, POLLIN}};
    for (const int socket : sockets_) watched.push_back({socket, POLLIN});
    while (watched.front().revents == 0) {
      if (poll(watched.data(), watched.size(), -1) <= 0) continue;
      for (const pollfd& entry : std::span(watched).subspan(1)) {
        if (entry.revents != 0) AcceptFrom(entry.fd, on_connection);
      }
    }
  });
}

void Listener::Stop() {
  if (thread_.joinable()) {
    eventfd_write(stop_event_, 1);
    thread_.join();
  }
  for (const std::string& file : std::exchange(socket_files_, {})) unlink(file.c_str());
  for (const int socket : std::exchange(sockets_, {})) close(socket);
}

void Listener::AcceptFrom(int socket, const OnConnection& on_connection) {
  sockaddr_storage peer{};
  socklen_t size = sizeof(peer);
  const int connection =
      accept4(socket, reinterpret_cast<sockaddr*>(&peer), &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (connection < 0) {
    // With no descriptor to spare the socket stays readable, and this would spin.
    if (errno != EAGAIN) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    return;
  }
  if (!Admit(connection)) {
    close(connection);
    return;
  }
  const bool is_unix = peer.ss_family == AF_UNIX;
  if (is_unix) {
    SetOption(connection, SOL_SOCKET, SO_SNDBUF, 4 << 20);  // Unlike TCP's, it does not grow.
  } else {
    SetOption(connection, IPPROTO_TCP, TCP_NODELAY, 1);
    // A peer that has vanished gives its place up after about two minutes.
    SetOption(connection, SOL_SOCKET, SO_KEEPALIVE, 1);
    SetOption(connection, IPPROTO_TCP, TCP_KEEPIDLE, 60);
    SetOption(connection, IPPROTO_TCP, TCP_KEEPINTVL, 7);
  }
  on_connection(connection, is_unix);
}

bool Listener::Admit(int connection) {
  std::unique_lock lock(mutex_);
  if (std::ssize(connections_) >= options_.max_connections) {
    lock.unlock();
    const bool full = CountConnections() >= options_.max_connections;
    lock.lock();
    if (full && !std::exchange(warned_of_limit_, true)) {
      spdlog::warn("refusing connections past {} ({})",
                   options_.type == SOCK_STREAM ? "max-connections" : "max-regions",
                   options_.max_connections);
    }
    if (full) return false;
  }
  connections_[connection] = InodeOf(connection);
  return true;
}

int64_t Listener::CountConnections() {
  const std::lock_guard lock(mutex_);
  std::erase_if(connections_, [](const auto& open) { return InodeOf(open.first) != open.second; });
  if (2 * std::ssize(connections_) < options_.max_connections) warned_of_limit_ = false;
  return std::ssize(connections_);
}

}  // namespace pixmill
