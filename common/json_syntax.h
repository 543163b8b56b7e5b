// From JSON text to values, with a cause for each fault. Only json_reader.cc uses it.
#pragma once

#include <json/value.h>

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common/json_reader.h"

namespace pixmill {

// In quotes, escaped, and cut short if it is long.
std::string QuoteForMessage(absl::string_view text);

// Rewrites single quotes, bare keys and odd escapes as JSON has them. Lines keep their numbers.
std::string WithStandardQuoting(absl::string_view text);

// Parses places.text(). A lenient dialect may have trailing commas.
absl::StatusOr<Json::Value> ParseJson(const JsonPlaces& places, JsonDialect dialect);

}  // namespace pixmill
