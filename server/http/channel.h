// A connection's bytes, in the clear or through TLS, and how long its client may take over them.
#pragma once

#include <atomic>
#include <boost/asio/awaitable.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/base/clock.h"
#include "server/gateway/certificates.h"

namespace pixmill::http {

namespace asio = boost::asio;
using TlsContext = asio::ssl::context;

StatusOr<std::shared_ptr<TlsContext>> MakeTlsContext(const Certificates::Pems& pems);

// One coroutine uses it, while any thread may call Watch() and Abort().
class Channel {
 public:
  enum class Waiting {
    kForRequest,  // Or for the client to close. Nothing is lost if the channel is closed instead.
    kForClient,
    kForDaemon,
  };

  // Takes over a connected socket.
  Channel(const asio::any_io_executor& executor, int socket);

  // Past the deadline, reads fail for good, and a moment later writes do too.
  void Await(Waiting waiting, Time deadline = Time::max());
  // To be called often: it applies the deadline, and notices a client that has left while it waited
  // for the daemon. A channel that has waited for a request since before `idle_since` expires too.
  void Watch(Time now, Time idle_since);
  void Abort();
  bool expired() const { return expired_; }
  // Whether an answer would be of no use.
  bool gone() const { return gone_; }

  // Each of these gives false once the connection has ended, failed or expired.
  asio::awaitable<bool> AwaitBytes();
  asio::awaitable<bool> Handshake(std::shared_ptr<TlsContext> context);
  // Adds to input().
  asio::awaitable<bool> Read();
  // Takes some from the front of the two, which are sent as one.
  asio::awaitable<bool> Write(std::string_view& text, std::string_view& data);
  // Ends the output, and discards input until the client closes too or `deadline` passes. Closing
  // at once would reset the connection, and a client that is still sending would miss its answer.
  asio::awaitable<void> Close(Time deadline);

  // After AwaitBytes().
  bool StartsWithTls() const;
  // What has been read; its reader removes what it uses.
  std::string_view& input() { return input_; }
  // The client's IP address; empty on a Unix socket.
  std::string Peer() const;

 private:
  using Socket = asio::generic::stream_protocol::socket;

  const int descriptor_;
  Socket socket_;
  std::shared_ptr<TlsContext> tls_context_;
  std::optional<asio::ssl::stream<Socket&>> tls_;
  std::string buffer_;
  std::string_view input_;

  std::atomic<Waiting> waiting_ = Waiting::kForClient;
  std::atomic<Time> since_ = Clock::now();
  std::atomic<Time> deadline_ = Time::max();
  std::atomic<bool> expired_ = false;
  std::atomic<bool> gone_ = false;
  // The watcher's own.
  Time expired_at_;
};

}  // namespace pixmill::http
