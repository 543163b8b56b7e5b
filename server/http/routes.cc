#include "server/http/routes.h"

#include <spdlog/spdlog.h>

#include "server/http/page.h"
#include "server/http/pipeline_call.h"
#include "server/http/probes.h"

namespace pixmill::http {
namespace {

constexpr std::string_view kListPath = "/v1/pipelines";
constexpr std::string_view kCallPrefix = "/v1/pipelines/";

Response WrongMethod(const Head& head, const char* allowed) {
  Response response = ErrorResponse(
      405, BadRequest(Quote(head.path), " takes ", allowed, ", not ", Quote(head.method)));
  response.headers["Allow"] = allowed;
  return response;
}

RequestRecord RecordOf(const Gateway& gateway, const Head& head) {
  // A host is one client, however many connections it needs to keep its requests in flight.
  return {.method = "HTTP",
          .peer = head.peer,
          .ids = head.ids,
          .caller = gateway.Identify({.address = head.peer, .authorization = head.authorization})};
}

Routed Route(Gateway& gateway, const PipelineSet& pipelines, bool ready, const Head& head) {
  RequestRecord record = RecordOf(gateway, head);
  const std::string& path = head.path;
  if (path.starts_with(kCallPrefix) && path != kCallPrefix) {
    if (head.method != "POST") return WrongMethod(head, "POST");
    return BeginPipelineCall(gateway, pipelines, path.substr(kCallPrefix.size()), head,
                             std::move(record));
  }

  const StatusOr<Caller>& caller = record.caller;
  std::optional<Response> response = AnswerProbe(path, ready);
  if (path == "/") {
    response = caller.ok() ? Page(pipelines.Describe()) : Page(std::nullopt);
  } else if (path == kListPath || path == kCallPrefix) {
    response = caller.ok() ? PipelineList(pipelines.Describe()) : ErrorResponse(caller.status());
  }
  if (!response) {
    return ErrorResponse(absl::NotFoundError(
        StrCat("there is nothing at ", Quote(path), "; POST a file to /v1/pipelines/NAME")));
  }
  if (head.method != "GET" && head.method != "HEAD") return WrongMethod(head, "GET, HEAD");
  return *std::move(response);
}

}  // namespace

void SetRoutes(Gateway& gateway, const PipelineSet& pipelines, std::function<bool()> ready,
               ServerOptions& options) {
  options.route = [&gateway, &pipelines, ready = std::move(ready)](const Head& head) {
    return Route(gateway, pipelines, ready(), head);
  };
  options.on_answer = [&gateway](const Head& head, const Response& response) {
    gateway.engine().metrics().HttpAnswered(response.status);
    if (!response.error.ok() && !response.logged) {
      gateway.LogIfFailed(RecordOf(gateway, head), response.error);
    }
    if (!spdlog::should_log(spdlog::level::debug)) return;
    spdlog::debug("HTTP {} {} from {}: {}", Quote(head.method), Quote(head.path),
                  head.peer.empty() ? "a Unix socket" : head.peer, response.status);
  };
}

}  // namespace pixmill::http
