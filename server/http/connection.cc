#include "server/http/connection.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/http/status.hpp>
#include <ctime>

namespace pixmill::http {
namespace {

using Waiting = Channel::Waiting;

// A body or an answer that is slower than this over a whole stall period is cut off.
constexpr double kSlowestBytesPerSecond = 1024;

std::string FormatHead(const Response& response, bool keep_alive) {
  namespace wire = boost::beast::http;
  const std::time_t now = std::time(nullptr);
  std::tm utc{};
  char date[32];
  std::strftime(date, sizeof(date), "%a, %d %b %Y %T GMT", gmtime_r(&now, &utc));
  std::string head =
      StrCat("HTTP/1.1 ", response.status, " ",
             std::string(wire::obsolete_reason(wire::int_to_status(response.status))),
             "\r\nDate: ", date, "\r\nContent-Type: ", response.type,
             "\r\nContent-Length: ", response.text.size() + response.data.size(),
             "\r\nConnection: ", keep_alive ? "keep-alive" : "close",
             "\r\nX-Content-Type-Options: nosniff\r\n");
  for (const auto& [name, value] : response.headers) {
    absl::StrAppend(&head, name, ": ", value, "\r\n");
  }
  return head + "\r\n";
}

// Upload::Run() as an operation of Asio's, whose `handler` resumes the connection's coroutine.
template <typename Handler>
void StartUpload(Handler handler, Upload& upload, std::string body, const Channel& channel) {
  const auto resume = std::make_shared<Handler>(std::move(handler));
  const auto respond = [resume](Response response) {
    // The server may stop as soon as the coroutine has resumed, but not within post().
    const auto work = asio::make_work_guard(resume->get_executor());
    asio::post(work.get_executor(),
               [handler = std::move(*resume), response = std::move(response)]() mutable {
                 handler(std::move(response));
               });
  };
  upload.Run(
      std::move(body), [&channel] { return channel.gone(); }, respond);
}

}  // namespace

asio::awaitable<void> Connection::Serve(std::shared_ptr<TlsContext> tls, Status admitted) {
  channel_.Await(Waiting::kForRequest, opened_ + options_.stall);
  bool open = co_await channel_.AwaitBytes();
  if (!open) co_return;
  if (tls != nullptr && !channel_.StartsWithTls()) {
    admitted = BadRequest("this port uses TLS, so its address begins with https://");
  } else if (tls != nullptr) {
    channel_.Await(Waiting::kForClient, opened_ + options_.stall);
    open = co_await channel_.Handshake(std::move(tls));
  }
  while (open) open = co_await Exchange(admitted);
  co_await channel_.Close(Clock::now() + options_.stall);
}

asio::awaitable<bool> Connection::Exchange(const Status& admitted) {
  if (channel_.input().empty()) {
    channel_.Await(Waiting::kForRequest, Clock::now() + options_.stall);
    const bool begun = co_await channel_.Read();
    if (!begun) co_return false;
  }
  RequestReader reader;
  Head& head = reader.head();
  head.peer = peer_;
  const Status read = co_await ReadHead(reader);
  // An empty line after the last request began no other.
  if (!read.ok() && !absl::IsInvalidArgument(read) && head.method.empty() &&
      channel_.input().empty()) {
    co_return false;
  }

  head.ids = RequestIds::From(head.x_request_id, head.traceparent);
  Routed routed;
  if (!read.ok()) {
    routed = ReasonOf(read) == Reason::kOverLimit ? ErrorResponse(431, read) : ErrorResponse(read);
  } else if (!admitted.ok()) {
    routed = ErrorResponse(admitted);
  } else {
    channel_.Await(Waiting::kForDaemon);
    routed = options_.route(head);
  }
  if (routed.index() != 0) {
    Response result = co_await Run(reader, *std::get<1>(routed));
    routed = std::move(result);
  }
  auto& response = std::get<Response>(routed);
  Complete(response, head.ids.id);
  if (options_.on_answer) options_.on_answer(head, response);

  const bool keep_alive = admitted.ok() && head.keep_alive && reader.done() && keep_alive_ &&
                          Clock::now() - opened_ < options_.max_connection_age;
  std::string text = FormatHead(response, keep_alive);
  std::string_view data;
  if (head.method != "HEAD") {
    text += response.text;
    data = {reinterpret_cast<const char*>(response.data.data()), response.data.span().size()};
  }
  const bool sent = co_await Send(text, data);
  co_return sent&& keep_alive;
}

asio::awaitable<Status> Connection::ReadHead(RequestReader& reader) {
  channel_.Await(Waiting::kForClient, Clock::now() + options_.stall);
  while (true) {
    const StatusOr<bool> complete = reader.ReadHead(channel_.input());
    if (complete.value_or(true)) co_return complete.status();
    const bool open = co_await channel_.Read();
    if (!open) co_return Interrupted();
  }
}

asio::awaitable<Status> Connection::ReadBody(RequestReader& reader, Upload& upload,
                                             std::string& body) {
  if (reader.head().expects_continue && !reader.done()) {
    co_await Send("HTTP/1.1 100 Continue\r\n\r\n", "");
  }
  for (size_t due = 0;;) {
    const StatusOr<bool> complete = reader.ReadBody(channel_.input(), upload, body);
    if (complete.value_or(true)) co_return complete.status();
    KeepPace(body.size(), due);
    const bool open = co_await channel_.Read();
    if (!open) co_return Interrupted();
  }
}

asio::awaitable<Response> Connection::Run(RequestReader& reader, Upload& upload) {
  std::string body;
  const Status read = co_await ReadBody(reader, upload, body);
  if (!read.ok()) co_return upload.Refuse(read);
  channel_.Await(Waiting::kForDaemon);
  const auto start = [&](auto handler) {
    StartUpload(std::move(handler), upload, std::move(body), channel_);
  };
  co_return co_await asio::async_initiate<const asio::use_awaitable_t<>&, void(Response)>(
      start, asio::use_awaitable);
}

asio::awaitable<bool> Connection::Send(std::string_view text, std::string_view data) {
  const size_t total = text.size() + data.size();
  bool open = true;
  for (size_t due = 0; open && text.size() + data.size() > 0;) {
    KeepPace(total - text.size() - data.size(), due);
    open = co_await channel_.Write(text, data);
  }
  co_return open;
}

void Connection::KeepPace(size_t moved, size_t& due) {
  if (moved < due) return;
  due = moved + static_cast<size_t>(kSlowestBytesPerSecond * Seconds(options_.stall));
  channel_.Await(Waiting::kForClient, Clock::now() + options_.stall);
}

Status Connection::Interrupted() const {
  if (!channel_.expired()) return absl::CancelledError("the connection ended within the request");
  return absl::DeadlineExceededError(
      StrCat("the request came too slowly for stall-seconds (", Seconds(options_.stall), ")"));
}

}  // namespace pixmill::http
