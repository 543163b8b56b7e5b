#include "server/metrics/http_server.h"

#include <civetweb.h>

#include <array>
#include <future>
#include <string_view>

namespace pixmill {
namespace {

int Send(mg_connection* connection, int code, const std::string& body) {
  std::string response = StrCat(
      "HTTP/1.1 ", code, " ", mg_get_response_code_text(connection, code),
      "\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: ", body.size(),
      "\r\nConnection: close\r\n\r\n");
  if (std::string_view(mg_get_request_info(connection)->request_method) != "HEAD") response += body;
  mg_write(connection, response.data(), response.size());
  return code;
}

}  // namespace

int HttpServer::Answer(mg_connection* connection) {
  const mg_request_info& request = *mg_get_request_info(connection);
  const Pages& pages = static_cast<const HttpServer*>(request.user_data)->pages_;
  const std::string_view path = request.local_uri != nullptr ? request.local_uri : "";
  if (path == "/metrics") return Send(connection, 200, pages.metrics());
  if (path == "/healthz") return Send(connection, 200, "ok\n");
  if (path == "/readyz") {
    return pages.ready() ? Send(connection, 200, "ready\n") : Send(connection, 503, "not ready\n");
  }
  return Send(connection, 404, "try /metrics, /healthz or /readyz\n");
}

StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const std::string& address, Pages pages) {
  auto server = std::make_unique<HttpServer>(std::move(pages));
  server->host_ = address.substr(0, address.rfind(':'));
  mg_callbacks callbacks{};
  callbacks.begin_request = &Answer;
  std::array<const char*, 7> options = {"listening_ports",    address.c_str(), "num_threads", "4",
                                        "request_timeout_ms", "5000",          nullptr};
  // A bare port would listen on every interface.
  if (address.find(':') != std::string::npos) {
    server->context_ = mg_start(&callbacks, server.get(), options.data());
  }
  if (server->context_ == nullptr) {
    return absl::UnavailableError(StrCat("--metrics-listen: cannot listen on ", Quote(address),
                                         "; give a HOST:PORT that is free"));
  }
  return server;
}

HttpServer::~HttpServer() {
  if (context_ == nullptr) return;
  mg_server_port port{};
  mg_get_server_ports(context_, 1, &port);
  const std::future<void> stopped = std::async(std::launch::async, mg_stop, context_);
  // Its listening thread would sleep on for up to two seconds, unless a connection wakes it.
  if (stopped.wait_for(std::chrono::milliseconds(20)) == std::future_status::ready) return;
  std::array<char, 256> error{};
  mg_connection* wake = mg_connect_client(host_.c_str(), port.port, 0, error.data(), error.size());
  if (wake != nullptr) mg_close_connection(wake);
}

}  // namespace pixmill
