#pragma once

#include <string_view>

#include "server/base/status.h"

namespace pixmill::http {

// The part of a request's body that is the file: all of it, or a multipart form's one file.
// Clients often get Content-Type wrong, so a form is known by its first line, as no image begins.
StatusOr<std::string_view> FileIn(std::string_view body);

}  // namespace pixmill::http
