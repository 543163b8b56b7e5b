#include "server/gateway/request_ids.h"

#include <algorithm>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace pixmill {
namespace {

constexpr size_t kLongestHeaderId = 128;

// VERSION-TRACE-PARENT-FLAGS, which a later version may add to.
std::string_view TraceIdIn(std::string_view traceparent) {
  constexpr std::string_view kForm = "xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx";
  const auto fits = [](char form, char seen) {
    return form == '-' ? seen == '-' : absl::ascii_isxdigit(seen);
  };
  if (!std::ranges::equal(kForm, traceparent.substr(0, kForm.size()), fits)) return {};
  const std::string_view trace = traceparent.substr(3, 32);
  return trace.find_first_not_of('0') == std::string_view::npos ? std::string_view() : trace;
}

std::string RandomId() {
  thread_local std::mt19937_64 random = [] {
    std::random_device device;
    return std::mt19937_64(uint64_t{device()} << 32 | device());
  }();
  return absl::StrCat(absl::Hex(random(), absl::kZeroPad16));
}

}  // namespace

RequestIds RequestIds::From(std::string_view x_request_id, std::string_view traceparent) {
  RequestIds ids{.id = std::string(x_request_id.substr(0, kLongestHeaderId)),
                 .trace_id = std::string(TraceIdIn(traceparent))};
  std::ranges::replace_if(
      ids.id, [](char letter) { return !absl::ascii_isprint(letter); }, '?');
  if (ids.id.empty()) ids.id = ids.trace_id.empty() ? RandomId() : ids.trace_id;
  return ids;
}

}  // namespace pixmill
