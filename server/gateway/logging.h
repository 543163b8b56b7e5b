// The daemon's log: lines of text, or of JSON, on standard error.
#pragma once

#include <spdlog/common.h>

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace pixmill {

// `format` is "text" or "json". It takes in protobuf's messages too.
void StartLogging(const std::string& format, const std::string& level);

// A message from a library. It is escaped, since it may quote what a peer sent.
void LogLibrary(const char* library, spdlog::level::level_enum level, const std::string& text);

struct LogField {
  std::string name;
  std::variant<std::string, int64_t, double> value;
};

// The id and the fields may hold any text. The fields become keys in JSON, and else NAME=VALUE.
void LogRequest(spdlog::level::level_enum level, const std::string& id, const std::string& outcome,
                const std::vector<LogField>& fields);

}  // namespace pixmill
