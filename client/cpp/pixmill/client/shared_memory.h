// Tensors through shared memory, for a daemon on this host that runs with --allow-shared-memory.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "pixmill/client/tensor_client.h"

namespace pixmill::client {

// Some bytes of a SharedMemory, valid while that lasts. They are the daemon's from a request that
// names them until its answer.
class SharedBytes {
 public:
  SharedBytes() = default;
  SharedBytes(char* data, v1::SharedSpan span) : data_(data), span_(std::move(span)) {}

  char* data() const { return data_; }
  size_t size() const { return static_cast<size_t>(span_.size()); }
  // For an Output's `shared`.
  const v1::SharedSpan& span() const { return span_; }

  // Cut short where these bytes end.
  SharedBytes Part(size_t offset, size_t size) const;
  // An input whose elements are, or will be, at the start of these bytes.
  absl::StatusOr<v1::Tensor> AsTensor(v1::Tensor::DataType dtype,
                                      const std::vector<int64_t>& shape) const;
  // The bytes of a tensor that lies within these, such as an output.
  absl::StatusOr<std::span<char>> BytesOf(const v1::Tensor& tensor) const;

 private:
  char* data_ = nullptr;
  v1::SharedSpan span_;
};

// A POSIX shared memory object, mapped here and registered with the daemon, for requests of the
// client that made it. The client registers it again when the daemon has lost it or has been
// replaced. The last copy's end unregisters and removes it; a process that is killed leaves it in
// /dev/shm.
class SharedMemory {
 public:
  // A daemon that runs as another user needs a wider `mode`.
  static absl::StatusOr<SharedMemory> Create(const TensorClient& client, size_t bytes,
                                             mode_t mode = 0600);

  const SharedBytes& bytes() const;

  // The next size at which tensors side by side each start on a page.
  static size_t Aligned(size_t bytes);

 private:
  struct Mapping;
  explicit SharedMemory(std::shared_ptr<const Mapping> mapping) : mapping_(std::move(mapping)) {}

  std::shared_ptr<const Mapping> mapping_;
};

struct RingOptions {
  int slots = 8;
  // Of each slot.
  size_t input_bytes = 0;
  size_t output_bytes = 0;
  mode_t mode = 0600;
};

// The room of one request.
struct Slot {
  // Moves the request's inline inputs to `input`, and sends its first inline output to `output`.
  // The request is unchanged if the inputs do not fit.
  absl::Status Attach(v1::RunRequest& request) const;

  SharedBytes input;
  SharedBytes output;
};

// Slots of shared memory that requests take in turn. Thread-safe; copies share the slots.
class SharedRing {
 public:
  static absl::StatusOr<SharedRing> Create(const TensorClient& client, const RingOptions& options);

  // Blocks until a slot is free. It is free again when the last copy of the pointer goes, so keep
  // one until the answer has come and the output has been read.
  std::shared_ptr<const Slot> Acquire() const;
  // Null when none is free.
  std::shared_ptr<const Slot> TryAcquire() const;

 private:
  struct State;
  explicit SharedRing(std::shared_ptr<State> state) : state_(std::move(state)) {}
  std::shared_ptr<const Slot> Take(bool wait) const;

  std::shared_ptr<State> state_;
};

}  // namespace pixmill::client
