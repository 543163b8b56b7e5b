// Where a job's inputs come from: the message, handles and regions.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/engine/engine.h"
#include "server/engine/regions_in_use.h"
#include "server/plan/graph.h"

namespace pixmill {

// It keeps its held tensor or its region in use.
struct Input {
  std::string name;
  std::shared_ptr<HeldTensor> held;
  std::optional<Span> span;
  // Unless it is held.
  Tensor tensor;
};

Status InInput(const std::string& name, const Status& status);
StatusOr<HostBytes> CopyOf(const HostBytes& bytes, const HostAllocator& allocate);

// The names of the request's inputs and constants, sorted.
std::vector<std::string> InputNames(const Request& request);

// Looks up the message's handle or span. Inline bytes are left for ParseTensor().
Status FindInput(const v1::Tensor& message, const Caller& caller, Engine& engine,
                 RegionsInUse& regions, Input& input);
// The tensor that `message` describes in the span, which unlike `data` may be longer than that.
StatusOr<Tensor> TensorIn(const Span& span, const v1::Tensor& message, const Limits& limits);

// In the order that the graph numbers them.
class Inputs {
 public:
  Inputs() = default;
  Inputs(std::vector<Input> inputs, const Graph& graph);

  // Those of InputNames().
  static StatusOr<Inputs> Find(const Request& request, const Graph& graph, Engine& engine,
                               RegionsInUse& regions);
  // Describes those whose bytes came in the message, and takes the bytes from it.
  Status Accept(Request& request, const Limits& limits);

  std::vector<Input>& all() { return inputs_; }
  const std::vector<Input>& all() const { return inputs_; }

  // The bytes of held inputs that the device has no copy of.
  int64_t BytesMissingOn(const DeviceWorker& worker) const;
  // The host memory that Tensors() will take.
  int64_t BytesToCopyFor(const DeviceWorker& worker) const;
  // Makes those copies now for small inputs, side by side, so that one transfer can take them all.
  static void CopyTogether(std::span<StatusOr<Inputs>> items, const DeviceWorker& worker);
  int64_t copied_bytes() const { return copied_bytes_; }
  // For the planner. Blocks if bytes are missing on the worker.
  StatusOr<std::vector<Tensor>> Tensors(const DeviceWorker& worker, const Fleet& fleet) const;

 private:
  bool MustCopy(const Input& input, const DeviceWorker& worker) const;

  std::vector<Input> inputs_;
  bool has_codec_ = false;
  int64_t copied_bytes_ = 0;
};

}  // namespace pixmill
