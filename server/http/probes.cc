#include "server/http/probes.h"

#include "absl/strings/str_split.h"

namespace pixmill::http {
namespace {

Response ProbeText(int status, std::string text) {
  return {.status = status,
          .type = "text/plain; version=0.0.4; charset=utf-8",
          .text = std::move(text)};
}

}  // namespace

std::optional<Response> AnswerProbe(const std::string& path, bool ready) {
  if (path == "/healthz") return ProbeText(200, "ok\n");
  if (path == "/readyz") return ready ? ProbeText(200, "ready\n") : ProbeText(503, "not ready\n");
  return std::nullopt;
}

StatusOr<std::unique_ptr<Server>> StartMetricsServer(const std::string& addresses,
                                                     std::function<std::string()> metrics,
                                                     std::function<bool()> ready) {
  const auto route = [metrics = std::move(metrics), ready = std::move(ready)](const Head& head) {
    if (head.path == "/metrics") return ProbeText(200, metrics());
    return AnswerProbe(head.path, ready())
        .value_or(ProbeText(404, "try /metrics, /healthz or /readyz\n"));
  };
  // Threads of its own, so that the probes answer however busy the daemon is.
  return Server::Start({.addresses = absl::StrSplit(addresses, ','),
                        .listener = {.flag = "--metrics-listen", .both_families = false},
                        .threads = 4,
                        .max_connections = 1024,
                        .stall = std::chrono::seconds(5),
                        .max_connection_age = Duration::zero(),
                        .route = route});
}

}  // namespace pixmill::http
