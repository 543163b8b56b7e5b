#pragma once

#include <functional>
#include <memory>
#include <string>

#include "server/base/status.h"

struct mg_context;
struct mg_connection;

namespace pixmill {

// Serves /metrics, /healthz and /readyz until it is destroyed.
class HttpServer {
 public:
  // Called on the server's threads.
  struct Pages {
    std::function<std::string()> metrics;
    std::function<bool()> ready;
  };

  // `address` is HOST:PORT.
  static StatusOr<std::unique_ptr<HttpServer>> Start(const std::string& address, Pages pages);

  explicit HttpServer(Pages pages) : pages_(std::move(pages)) {}
  ~HttpServer();
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;

 private:
  static int Answer(mg_connection* connection);

  Pages pages_;
  std::string host_;
  mg_context* context_ = nullptr;
};

}  // namespace pixmill
