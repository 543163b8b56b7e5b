#pragma once

#include <atomic>
#include <memory>

#include "server/http/channel.h"
#include "server/http/request_reader.h"
#include "server/http/server.h"

namespace pixmill::http {

// Answers one client's requests in turn. It holds no thread while it waits.
class Connection {
 public:
  // `options` and `keep_alive` must outlive it.
  Connection(const asio::any_io_executor& executor, int socket, const ServerOptions& options,
             const std::atomic<bool>& keep_alive)
      : channel_(executor, socket), options_(options), keep_alive_(keep_alive) {}

  // On a strand. `tls` may be null. Unless `admitted` is OK, it answers the first request.
  asio::awaitable<void> Serve(std::shared_ptr<TlsContext> tls, Status admitted);

  Channel& channel() { return channel_; }

 private:
  // Gives whether another request may follow.
  asio::awaitable<bool> Exchange(const Status& admitted);
  asio::awaitable<Status> ReadHead(RequestReader& reader);
  asio::awaitable<Status> ReadBody(RequestReader& reader, Upload& upload, std::string& body);
  asio::awaitable<Response> Run(RequestReader& reader, Upload& upload);
  asio::awaitable<bool> Send(std::string_view text, std::string_view data);
  // Gives the client more time whenever it has `moved` enough bytes since the last time.
  void KeepPace(size_t moved, size_t& due);
  // Why a read has failed.
  Status Interrupted() const;

  Channel channel_;
  const ServerOptions& options_;
  const std::atomic<bool>& keep_alive_;
  const Time opened_ = Clock::now();
  const std::string peer_ = channel_.Peer();
};

}  // namespace pixmill::http
