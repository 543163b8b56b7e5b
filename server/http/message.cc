#include "server/http/message.h"

#include <json/value.h>

#include <algorithm>

#include "pixmill/v1/service.pb.h"

namespace pixmill::http {
namespace {

int HttpStatusOf(const Status& error) {
  switch (error.code()) {
    case absl::StatusCode::kInvalidArgument:
      return ReasonOf(error) == Reason::kOverLimit ? 413 : 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kDeadlineExceeded:
      return 408;
    case absl::StatusCode::kCancelled:
      return 499;  // As proxies log a client that has gone.
    case absl::StatusCode::kResourceExhausted:
    case absl::StatusCode::kUnavailable:
      return 503;
    default:
      return 500;
  }
}

}  // namespace

Response ErrorResponse(const Status& error) { return ErrorResponse(HttpStatusOf(error), error); }

Response ErrorResponse(int status, const Status& error) {
  Response response{.status = status, .type = "application/json", .error = error};
  if (status == 401) response.headers["WWW-Authenticate"] = "Bearer realm=\"pixmill\"";
  if (status == 503) {
    const int milliseconds = std::max(RetryAfterOf(error).value_or(0), 1);
    response.headers["Retry-After"] = StrCat((milliseconds + 999) / 1000);
  }
  return response;
}

void Complete(Response& response, const std::string& request_id) {
  response.headers["X-Request-Id"] = request_id;
  if (response.error.ok()) return;
  Json::Value json;
  json["message"] = std::string(response.error.message());
  json["code"] = absl::StatusCodeToString(response.error.code());
  if (const Reason reason = ReasonOf(response.error); reason != Reason::kUnspecified) {
    json["reason"] = v1::Error::Reason_Name(static_cast<v1::Error::Reason>(reason));
  }
  json["request_id"] = request_id;
  response.text = json.toStyledString();
}

}  // namespace pixmill::http
