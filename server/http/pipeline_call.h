// POST /v1/pipelines/NAME.
#pragma once

#include <string>

#include "server/gateway/gateway.h"
#include "server/http/message.h"
#include "server/pipeline/pipeline_set.h"

namespace pixmill::http {

// Refuses whatever the head alone shows to be wrong, before any of the body is read.
Routed BeginPipelineCall(Gateway& gateway, const PipelineSet& pipelines, const std::string& name,
                         const Head& head, RequestRecord record);

}  // namespace pixmill::http
