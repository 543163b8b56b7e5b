// The parameters by which Triton extends the protocol.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "inference/inference.pb.h"
#include "pixmill/v1/service.pb.h"
#include "server/engine/region.h"

namespace pixmill::triton {

using Parameters = google::protobuf::Map<std::string, inference::Parameter>;

inline constexpr char kRegionParameter[] = "shared_memory_region";
inline constexpr char kByteSizeParameter[] = "shared_memory_byte_size";

// 1 is the highest, and 0 the default.
StatusOr<v1::RunRequest::Priority> PriorityOf(const Parameters& parameters);
// When the request's `timeout` ends; Time::max() if it has none.
StatusOr<Time> DeadlineOf(const Parameters& parameters, Time start);
// From `seed` and `epoch`. The items have the positions 0, 1, 2...
StatusOr<v1::Draws> DrawsOf(const Parameters& parameters);

// A tensor's place in shared memory.
struct SharedBytes {
  // As the engine knows it.
  v1::SharedSpan message;
  Span span;

  v1::SharedSpan Part(int64_t offset, int64_t size) const;
};

// Takes a span whose region has the client's name.
using BorrowShared = std::function<StatusOr<SharedBytes>(v1::SharedSpan)>;

// Nothing if the parameters name no region.
StatusOr<std::optional<SharedBytes>> SharedBytesOf(const Parameters& parameters,
                                                   const BorrowShared& borrow);

}  // namespace pixmill::triton
