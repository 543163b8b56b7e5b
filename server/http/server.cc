#include "server/http/server.h"

#include <spdlog/spdlog.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/thread_pool.hpp>
#include <condition_variable>
#include <list>

#include "server/base/descriptor.h"
#include "server/base/ticker.h"
#include "server/http/connection.h"

namespace pixmill::http {
namespace {

constexpr std::chrono::milliseconds kWatchPeriod{50};
// At shutdown, for a request that is already on its way.
constexpr std::chrono::milliseconds kLastIdleTime{200};
// Those past the limit that are told so.
constexpr int64_t kRefusedConnections = 64;

}  // namespace

struct Server::Parts {
  struct Entry {
    std::unique_ptr<Connection> connection;
    bool admitted = false;
  };

  explicit Parts(ServerOptions given) : options(std::move(given)), threads(options.threads) {}

  Status FollowCertificates();
  void Accept(Descriptor socket, bool is_unix);
  void Remove(std::list<Entry>::iterator entry);
  void Watch();

  const ServerOptions options;
  std::atomic<bool> keep_alive = true;
  std::atomic<bool> stopping = false;
  // The listener's own.
  std::shared_ptr<const Certificates::Pems> pems;
  std::shared_ptr<TlsContext> tls;
  bool warned_of_limit = false;

  // A connection closes its socket only under the lock, so the watcher never meets a stale one.
  std::mutex mutex;
  std::condition_variable emptied;
  std::list<Entry> entries;
  int64_t admitted = 0;

  asio::thread_pool threads;
  std::unique_ptr<Listener> listener;
  Ticker watcher{kWatchPeriod, [this] { Watch(); }};
};

Status Server::Parts::FollowCertificates() {
  if (options.certificates == nullptr) return OkStatus();
  const auto current = options.certificates->current();
  if (std::exchange(pems, current) == current) return OkStatus();
  ASSIGN_OR_RETURN(tls, MakeTlsContext(*pems));
  return OkStatus();
}

void Server::Parts::Accept(Descriptor socket, bool is_unix) try {
  if (const Status status = FollowCertificates(); !status.ok()) {
    spdlog::error("keeping the former certificates: {}", std::string(status.message()));
  }
  std::unique_lock lock(mutex);
  const bool fits = admitted < options.max_connections;
  if (2 * admitted < options.max_connections) warned_of_limit = false;
  if (!fits && !std::exchange(warned_of_limit, true)) {
    spdlog::warn("{}: refusing connections past {}", options.listener.flag,
                 options.max_connections);
  }
  if (!fits && std::ssize(entries) - admitted >= kRefusedConnections) return;

  const asio::any_io_executor strand = asio::make_strand(threads);
  auto connection = std::make_unique<Connection>(strand, socket.get(), options, keep_alive);
  socket.Release();
  const auto entry = entries.insert(entries.end(), {std::move(connection), fits});
  admitted += fits;
  lock.unlock();
  const Status refusal = absl::ResourceExhaustedError(
      StrCat("the daemon is full just now (max-connections is ", options.max_connections, ")"));
  asio::co_spawn(strand,
                 entry->connection->Serve(is_unix ? nullptr : tls, fits ? OkStatus() : refusal),
                 [this, entry](const std::exception_ptr& thrown) {
                   if (thrown) spdlog::warn("closed an HTTP connection for want of memory");
                   Remove(entry);
                 });
} catch (const std::exception& error) {
  spdlog::warn("cannot take an HTTP connection: {}", error.what());
}

void Server::Parts::Remove(std::list<Entry>::iterator entry) {
  const std::lock_guard lock(mutex);
  admitted -= entry->admitted;
  entries.erase(entry);
  if (entries.empty()) emptied.notify_all();
}

void Server::Parts::Watch() {
  const Time now = Clock::now();
  const std::lock_guard lock(mutex);
  for (const Entry& entry : entries) {
    entry.connection->channel().Watch(now, stopping ? now - kLastIdleTime : Time::min());
  }
}

Server::Server(ServerOptions options) : parts_(std::make_unique<Parts>(std::move(options))) {}

StatusOr<std::unique_ptr<Server>> Server::Start(ServerOptions options) {
  std::unique_ptr<Server> server(new Server(std::move(options)));
  Parts& parts = *server->parts_;
  RETURN_IF_ERROR(parts.FollowCertificates());
  ASSIGN_OR_RETURN(parts.listener, Listener::Bind(parts.options.addresses, parts.options.listener));
  parts.listener->Start(
      [&parts](int socket, bool is_unix) { parts.Accept(Descriptor(socket), is_unix); });
  return server;
}

Server::~Server() {
  parts_->listener.reset();
  std::unique_lock lock(parts_->mutex);
  for (const Parts::Entry& entry : parts_->entries) entry.connection->channel().Abort();
  parts_->emptied.wait(lock, [this] { return parts_->entries.empty(); });
  lock.unlock();
  parts_->threads.join();
}

int64_t Server::CountConnections() const {
  const std::lock_guard lock(parts_->mutex);
  return parts_->admitted;
}

bool Server::beyond_loopback() const { return parts_->listener->beyond_loopback(); }

void Server::EndKeepAlive() { parts_->keep_alive = false; }

void Server::StopAccepting() {
  EndKeepAlive();
  parts_->listener->Stop();
  parts_->stopping = true;
}

void Server::AwaitIdle(Time deadline) {
  std::unique_lock lock(parts_->mutex);
  parts_->emptied.wait_until(lock, deadline, [this] { return parts_->entries.empty(); });
}

}  // namespace pixmill::http
