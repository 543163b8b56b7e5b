// /metrics, /healthz and /readyz, which need no token.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "server/http/server.h"

namespace pixmill::http {

// Unset unless the path is /healthz or /readyz.
std::optional<Response> AnswerProbe(const std::string& path, bool ready);

// For --metrics-listen. It calls the functions on its own threads.
StatusOr<std::unique_ptr<Server>> StartMetricsServer(const std::string& addresses,
                                                     std::function<std::string()> metrics,
                                                     std::function<bool()> ready);

}  // namespace pixmill::http
