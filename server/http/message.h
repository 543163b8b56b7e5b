// Requests and answers, as the routes see them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "server/base/host_bytes.h"
#include "server/base/status.h"
#include "server/gateway/request_ids.h"

namespace pixmill::http {

// A request without its body.
struct Head {
  std::string method;
  // Without the query, and with %XX decoded.
  std::string path;
  std::string authorization;
  std::string x_request_id;
  std::string traceparent;
  // From those two, once the head has been read.
  RequestIds ids;
  // Unset if the body comes in chunks.
  std::optional<int64_t> body_bytes;
  bool expects_continue = false;
  bool keep_alive = false;
  // The client's IP address; empty on a Unix socket.
  std::string peer;
};

struct Response {
  int status = 200;
  std::string type;
  std::map<std::string, std::string> headers;
  // The body is these two together, so that a result is never copied.
  std::string text;
  HostBytes data;
  // For ErrorResponse(): the cause, and whether the log has it already.
  Status error;
  bool logged = false;
};

// A request that its route has accepted, and whose body is yet to be read.
class Upload {
 public:
  using Respond = std::function<void(Response)>;

  virtual ~Upload() = default;

  // Before the body takes this many bytes in all.
  virtual Status Reserve(int64_t bytes) = 0;
  // The most that Reserve() could allow.
  virtual int64_t most_bytes() const = 0;

  // Exactly one of these two ends it. Run() calls `respond` once, on any thread.
  virtual void Run(std::string body, std::function<bool()> cancelled, Respond respond) = 0;
  virtual Response Refuse(const Status& status) = 0;
};

using Routed = std::variant<Response, std::unique_ptr<Upload>>;

// Under the HTTP status that suits the error. Complete() writes its body.
Response ErrorResponse(const Status& error);
Response ErrorResponse(int status, const Status& error);
// Adds the request's id, and for an error the JSON with its message, code and reason.
void Complete(Response& response, const std::string& request_id);

}  // namespace pixmill::http
