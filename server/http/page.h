// What the daemon shows of its pipelines: a list for programs, and a page for people.
#pragma once

#include <optional>
#include <vector>

#include "pixmill/v1/service.pb.h"
#include "server/http/message.h"

namespace pixmill::http {

// page.html, embedded at build time.
extern const char kPageHtml[];

Response PipelineList(const std::vector<v1::PipelineInfo>& pipelines);

// Without `pipelines` the page asks for a token, and then fetches the list.
Response Page(const std::optional<std::vector<v1::PipelineInfo>>& pipelines);

}  // namespace pixmill::http
