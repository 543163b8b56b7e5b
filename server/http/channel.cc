#include "server/http/channel.h"

#include <netdb.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace pixmill::http {
namespace {

using boost::system::error_code;

constexpr size_t kReadBytes = 64 << 10;
// For an expired client to be told why.
constexpr std::chrono::seconds kTimeToExplain{1};
// A client that sends nothing for this long has seen its answer, or has all of it on the way.
constexpr std::chrono::seconds kLingeringSilence{2};

auto Into(error_code& error) { return asio::redirect_error(asio::use_awaitable, error); }

}  // namespace

StatusOr<std::shared_ptr<TlsContext>> MakeTlsContext(const Certificates::Pems& pems) try {
  auto context = std::make_shared<TlsContext>(TlsContext::tls_server);
  SSL_CTX_set_min_proto_version(context->native_handle(), TLS1_2_VERSION);
  context->use_certificate_chain(asio::buffer(pems.cert));
  context->use_private_key(asio::buffer(pems.key), TlsContext::pem);
  if (!pems.client_ca.empty()) {
    context->add_certificate_authority(asio::buffer(pems.client_ca));
    context->set_verify_mode(asio::ssl::verify_peer | asio::ssl::verify_fail_if_no_peer_cert);
    // Without a name for its sessions, OpenSSL fails each client that tries to resume one.
    constexpr unsigned char kName[] = "pixmill";
    SSL_CTX_set_session_id_context(context->native_handle(), kName, sizeof(kName));
  }
  return context;
} catch (const boost::system::system_error& error) {
  return absl::InvalidArgumentError(StrCat("HTTP cannot use the certificates: ", error.what()));
}

Channel::Channel(const asio::any_io_executor& executor, int socket)
    : descriptor_(socket), socket_(executor, {AF_UNSPEC, 0}, socket) {}

void Channel::Await(Waiting waiting, Time deadline) {
  since_ = Clock::now();
  deadline_ = deadline;
  waiting_ = waiting;
}

// Unlike Asio's cancellation, shutdown() is safe on any thread, and also ends later operations.
void Channel::Watch(Time now, Time idle_since) {
  const Waiting waiting = waiting_;
  pollfd hangup{.fd = descriptor_, .events = POLLRDHUP};
  if (waiting == Waiting::kForDaemon && poll(&hangup, 1, 0) > 0) gone_ = true;
  if (expired_) {
    if (now > expired_at_ + kTimeToExplain) Abort();
  } else if (now > deadline_.load() ||
             (waiting == Waiting::kForRequest && since_.load() < idle_since)) {
    expired_ = true;
    expired_at_ = now;
    shutdown(descriptor_, SHUT_RD);
  }
}

void Channel::Abort() {
  expired_ = gone_ = true;
  shutdown(descriptor_, SHUT_RDWR);
}

asio::awaitable<bool> Channel::AwaitBytes() {
  char first = 0;
  error_code error;
  co_await socket_.async_receive(asio::buffer(&first, 1), Socket::message_peek, Into(error));
  co_return !error && !expired_;
}

bool Channel::StartsWithTls() const {
  constexpr char kHandshakeRecord = 22;
  char first = 0;
  return recv(descriptor_, &first, 1, MSG_PEEK) == 1 && first == kHandshakeRecord;
}

asio::awaitable<bool> Channel::Handshake(std::shared_ptr<TlsContext> context) {
  tls_context_ = std::move(context);
  tls_.emplace(socket_, *tls_context_);
  error_code error;
  co_await tls_->async_handshake(asio::ssl::stream_base::server, Into(error));
  co_return !error;
}

asio::awaitable<bool> Channel::Read() {
  const size_t kept = input_.size();
  if (kept > 0) std::memmove(buffer_.data(), input_.data(), kept);
  if (buffer_.size() < kept + kReadBytes) buffer_.resize(kept + kReadBytes);
  const asio::mutable_buffer room = asio::buffer(buffer_) + kept;
  error_code error;
  size_t got = 0;
  if (tls_) {
    got = co_await tls_->async_read_some(room, Into(error));
  } else {
    got = co_await socket_.async_read_some(room, Into(error));
  }
  input_ = {buffer_.data(), kept + got};
  co_return !error && !expired_;
}

asio::awaitable<bool> Channel::Write(std::string_view& text, std::string_view& data) {
  const std::array<asio::const_buffer, 2> both = {asio::buffer(text), asio::buffer(data)};
  error_code error;
  size_t sent = 0;
  if (tls_) {
    sent = co_await tls_->async_write_some(both, Into(error));
  } else {
    sent = co_await socket_.async_write_some(both, Into(error));
  }
  const size_t of_text = std::min(sent, text.size());
  text.remove_prefix(of_text);
  data.remove_prefix(sent - of_text);
  co_return !error;
}

asio::awaitable<void> Channel::Close(Time deadline) {
  Await(Waiting::kForRequest, std::min(deadline, Clock::now() + kLingeringSilence));
  if (tls_) {
    // Sends the closing alert without waiting for the client's.
    SSL_set_shutdown(tls_->native_handle(), SSL_RECEIVED_SHUTDOWN);
    error_code ignored;
    co_await tls_->async_shutdown(Into(ignored));
    tls_.reset();
  }
  shutdown(descriptor_, SHUT_WR);
  for (bool open = true; open;) {
    input_ = {};
    open = co_await Read();
    deadline_ = std::min(deadline, Clock::now() + kLingeringSilence);
  }
}

std::string Channel::Peer() const {
  sockaddr_storage address{};
  auto* peer = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  std::array<char, NI_MAXHOST> host{};
  if (getpeername(descriptor_, peer, &size) == 0 && address.ss_family != AF_UNIX) {
    getnameinfo(peer, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  }
  return host.data();
}

}  // namespace pixmill::http
