// The daemon's log: lines of text, or of JSON, on standard error.
#pragma once

#include <spdlog/common.h>

#include <string>

#include "server/base/clock.h"
#include "server/base/status.h"

namespace pixmill {

// `format` is "text" or "json". It takes in protobuf's messages too.
void StartLogging(const std::string& format, const std::string& level);

// A message from a library. It is escaped, since it may quote what a peer sent.
void LogLibrary(const char* library, spdlog::level::level_enum level, const std::string& text);

// An error for a request that made a device fail, and otherwise a debug message.
void LogRequest(const std::string& id, const Status& status, Duration duration);

}  // namespace pixmill
