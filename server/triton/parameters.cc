#include "server/triton/parameters.h"

#include <algorithm>

namespace pixmill::triton {
namespace {

constexpr char kOffsetParameter[] = "shared_memory_offset";

// 0 if it is absent. Releases of the clients differ in which kind of integer they send.
StatusOr<int64_t> CountOf(const Parameters& parameters, const char* name) {
  const auto found = parameters.find(name);
  if (found == parameters.end()) return 0;
  const inference::Parameter& value = found->second;
  if (value.has_uint64_param()) return std::min<uint64_t>(value.uint64_param(), INT64_MAX);
  if (value.has_int64_param() && value.int64_param() >= 0) return value.int64_param();
  return BadRequest("the parameter ", name, " must be an integer, and not negative");
}

// Likewise. Any integer will do, modulo 2^64, as in the other clients.
StatusOr<uint64_t> WordOf(const Parameters& parameters, const char* name) {
  const auto found = parameters.find(name);
  if (found == parameters.end()) return 0;
  const inference::Parameter& value = found->second;
  if (value.has_uint64_param()) return value.uint64_param();
  if (value.has_int64_param()) return static_cast<uint64_t>(value.int64_param());
  return BadRequest("the parameter ", name, " must be an integer");
}

}  // namespace

StatusOr<v1::RunRequest::Priority> PriorityOf(const Parameters& parameters) {
  ASSIGN_OR_RETURN(const int64_t level, CountOf(parameters, "priority"));
  if (level == 1) return v1::RunRequest::HIGH;
  return level <= 2 ? v1::RunRequest::NORMAL : v1::RunRequest::LOW;
}

StatusOr<Time> DeadlineOf(const Parameters& parameters, Time start) {
  using std::chrono::microseconds;
  ASSIGN_OR_RETURN(const int64_t micros, CountOf(parameters, "timeout"));
  if (micros == 0 || micros >= (Time::max() - start) / microseconds(1)) return Time::max();
  return start + microseconds(micros);
}

StatusOr<v1::Draws> DrawsOf(const Parameters& parameters) {
  ASSIGN_OR_RETURN(const uint64_t seed, WordOf(parameters, "seed"));
  ASSIGN_OR_RETURN(const uint64_t epoch, WordOf(parameters, "epoch"));
  v1::Draws draws;
  draws.set_seed(seed);
  draws.set_epoch(epoch);
  return draws;
}

v1::SharedSpan SharedBytes::Part(int64_t offset, int64_t size) const {
  v1::SharedSpan part = message;
  part.set_offset(message.offset() + offset);
  part.set_size(size);
  return part;
}

StatusOr<std::optional<SharedBytes>> SharedBytesOf(const Parameters& parameters,
                                                   const BorrowShared& borrow) {
  const bool has_region = parameters.contains(kRegionParameter);
  const bool has_size = parameters.contains(kByteSizeParameter);
  if (!has_region && !has_size && !parameters.contains(kOffsetParameter)) return std::nullopt;
  if (!has_region || !has_size || !parameters.at(kRegionParameter).has_string_param()) {
    return BadRequest("shared memory needs the string ", kRegionParameter, " and the integer ",
                      kByteSizeParameter);
  }
  ASSIGN_OR_RETURN(const int64_t offset, CountOf(parameters, kOffsetParameter));
  ASSIGN_OR_RETURN(const int64_t size, CountOf(parameters, kByteSizeParameter));
  v1::SharedSpan span;
  span.set_region(parameters.at(kRegionParameter).string_param());
  span.set_offset(offset);
  span.set_size(size);
  ASSIGN_OR_RETURN(SharedBytes shared, borrow(std::move(span)));
  return shared;
}

}  // namespace pixmill::triton
