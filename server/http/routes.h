#pragma once

#include <functional>

#include "server/gateway/gateway.h"
#include "server/http/server.h"
#include "server/pipeline/pipeline_set.h"

namespace pixmill::http {

// Makes a server with `options` answer as docs/http.md describes. The rest must outlive it.
void SetRoutes(Gateway& gateway, const PipelineSet& pipelines, std::function<bool()> ready,
               ServerOptions& options);

}  // namespace pixmill::http
