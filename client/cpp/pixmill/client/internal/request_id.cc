#include "pixmill/client/internal/request_id.h"

#include <algorithm>
#include <cstdint>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

namespace pixmill::client::internal {

std::string NewRequestId() {
  thread_local std::mt19937_64 random = [] {
    std::random_device device;
    return std::mt19937_64(uint64_t{device()} << 32 | device());
  }();
  return absl::StrCat(absl::Hex(random(), absl::kZeroPad16));
}

absl::Status CheckRequestId(const std::string& id) {
  constexpr size_t kLongest = 128;
  if (id.size() <= kLongest && std::all_of(id.begin(), id.end(), absl::ascii_isgraph)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("request_id is at most ", kLongest, " bytes of printable ASCII without spaces"));
}

absl::Status WithRequestId(const absl::Status& error, const std::string& id) {
  absl::Status named(error.code(), absl::StrCat(error.message(), " (request ", id, ")"));
  error.ForEachPayload(
      [&](absl::string_view key, const absl::Cord& value) { named.SetPayload(key, value); });
  named.SetPayload(kRequestIdPayload, absl::Cord(id));
  return named;
}

}  // namespace pixmill::client::internal
