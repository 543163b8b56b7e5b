#include "server/rpc/descriptor_server.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>
#include <cstring>

#include "server/engine/secret_name.h"
#include "server/rpc/errors.h"

namespace pixmill {
namespace {

// From a reservation, or a connection, to its descriptor.
constexpr std::chrono::seconds kLongestWait{10};
// Beyond one for each region.
constexpr int kSpareConnections = 64;

struct Message {
  std::string text;
  Descriptor memory;
};

// Nothing if the peer has closed the socket.
std::optional<Message> Receive(int socket) {
  std::array<char, 128> text{};
  iovec part{text.data(), text.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &part,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
  const ssize_t length = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
  if (length < 0) return std::nullopt;
  Message message{std::string(text.data(), length), Descriptor()};
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header); rights != nullptr) {
    // The padding has room for a second one, which must be closed too.
    for (size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(rights) + at, sizeof(number));
      message.memory = Descriptor(number);
    }
  }
  return length > 0 ? std::optional(std::move(message)) : std::nullopt;
}

bool AddToEpoll(int epoll, int descriptor) {
  epoll_event event{.events = EPOLLIN, .data = {.fd = descriptor}};
  return epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &event) == 0;
}

}  // namespace

StatusOr<std::unique_ptr<DescriptorServer>> DescriptorServer::Start(
    const std::vector<std::string>& grpc_addresses, Engine& engine) {
  std::unique_ptr<DescriptorServer> server(new DescriptorServer(engine));
  ASSIGN_OR_RETURN(const std::string name, SecretName());
  server->addresses_.push_back("unix-abstract:pixmill-" + name);
  // A client in another container may share a folder with the daemon, but no network.
  for (const std::string& address : grpc_addresses) {
    const std::string beside = address + ".memory";
    if (Listener::IsUsablePath(beside)) server->addresses_.push_back(beside);
  }
  ASSIGN_OR_RETURN(
      server->listener_,
      Listener::Bind(server->addresses_,
                     {.max_connections = engine.limits().max_regions + kSpareConnections,
                      .type = SOCK_SEQPACKET}));
  server->epoll_ = Descriptor(epoll_create1(EPOLL_CLOEXEC));
  server->stop_event_ = Descriptor(eventfd(0, EFD_CLOEXEC));
  if (!AddToEpoll(server->epoll_.get(), server->stop_event_.get())) {
    return absl::UnavailableError("the host has no descriptors to spare");
  }
  DescriptorServer* const self = server.get();
  server->watcher_ = std::thread([self] { self->Watch(); });
  server->listener_->Start([self](int socket, bool /*is_unix*/) { self->Add(socket); });
  return server;
}

DescriptorServer::~DescriptorServer() {
  listener_.reset();
  if (!watcher_.joinable()) return;
  eventfd_write(stop_event_.get(), 1);
  watcher_.join();
}

void DescriptorServer::Add(int socket) {
  const auto connection =
      std::make_shared<Connection>(Connection{Descriptor(socket), Clock::now()});
  const std::lock_guard lock(mutex_);
  if (AddToEpoll(epoll_.get(), socket)) connections_[socket] = connection;
}

void DescriptorServer::Watch() {
  constexpr int kSweepMilliseconds = 1000;
  while (true) {
    epoll_event event{};
    if (epoll_wait(epoll_.get(), &event, 1, kSweepMilliseconds) == 1) {
      if (event.data.fd == stop_event_.get()) return;
      OnReadable(event.data.fd);
    }
    DropSilent(Clock::now());
  }
}

void DescriptorServer::OnReadable(int socket) {
  std::optional<Message> message = Receive(socket);
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Connection> connection = connections_.at(socket);
  if (message && !std::exchange(connection->has_spoken, true)) {
    worker_.Post([this, connection, sent = std::make_shared<Message>(*std::move(message))] {
      Attach(connection, sent->text, std::move(sent->memory));
    });
    return;
  }
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket, nullptr);
  connections_.erase(socket);
  worker_.Post([this, connection] { engine_.regions().End(connection->region); });
}

void DescriptorServer::Attach(const std::shared_ptr<Connection>& connection,
                              const std::string& region, Descriptor memory) {
  // The watcher sees the shutdown, and lets go of the connection.
  const std::shared_ptr<void> tether(
      connection.get(), [connection](void*) { shutdown(connection->socket.get(), SHUT_RDWR); });
  const Status status =
      engine_.regions().Attach(region, std::move(memory), tether, engine_.fleet());
  if (status.ok()) connection->region = region;
  v1::Error error = ToError(status);
  if (status.ok()) error.set_message("ready");  // An empty message would read as a closed socket.
  const std::string answer = error.SerializeAsString();
  send(connection->socket.get(), answer.data(), answer.size(), MSG_NOSIGNAL);
}

void DescriptorServer::DropSilent(Time now) {
  engine_.regions().ExpireReservations(now - kLongestWait);
  const std::lock_guard lock(mutex_);
  for (const auto& [socket, connection] : connections_) {
    if (!connection->has_spoken && connection->accepted < now - kLongestWait) {
      shutdown(socket, SHUT_RDWR);
    }
  }
}

}  // namespace pixmill
