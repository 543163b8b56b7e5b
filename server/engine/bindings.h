// Where a request's inputs come from and its outputs go: the message, handles and shared memory.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/engine/fleet.h"
#include "server/engine/handle_table.h"
#include "server/engine/region_table.h"
#include "server/plan/planner.h"

namespace pixmill {

// For one thread at a time. It keeps the request's held tensors and regions in use.
class Bindings {
 public:
  // The names of the request's inputs and constants, in the order that the graph numbers them.
  static std::vector<std::string> InputNames(const Request& request);

  // Looks up the handles and spans.
  static StatusOr<Bindings> Find(const Request& request, const Graph& graph, HandleTable& handles,
                                 RegionTable& regions, const Limits& limits);
  // Describes the inputs whose bytes came in the message.
  Status Accept(Request& request, const Limits& limits);

  // The bytes of held inputs that the device has no copy of.
  int64_t BytesMissingOn(const Station& station) const;
  bool AllHeldOn(const Station& station) const;
  // The host memory that Inputs() will take.
  int64_t BytesToCopyFor(const Station& station) const;
  // For the planner. Blocks, unless AllHeldOn() the station.
  StatusOr<std::vector<Tensor>> Inputs(const Station& station, const Fleet& fleet) const;

  // Refuses spans that are too small, and has the device write straight to the others if it can.
  Status AimOutputs(const Planner& planner, Plan& plan, const Station& station) const;
  // What Deliver() must copy from shared inputs that are returned inline as they are.
  int64_t BytesToCopyOut(const Planner& planner) const;
  // Gives each output its bytes, span or handle.
  StatusOr<Reply> Deliver(const Request& request, const Planner& planner,
                          HandleTable& handles) const;

  Status CheckRegions() const;
  void AbandonRegions() const;

 private:
  struct Input {
    std::string name;
    std::shared_ptr<HeldTensor> held;
    std::optional<Span> span;
    // Unless it is held.
    Tensor tensor;
  };

  Status FindInput(const Request& request, HandleTable& handles, RegionTable& regions,
                   const Limits& limits, Input& input);
  StatusOr<Span> Borrow(const Request& request, RegionTable& regions, const v1::SharedSpan& span);
  Status CheckOverlaps() const;
  Status CheckOutputSizes(const Planner& planner) const;
  bool MustCopy(const Input& input, const Station& station) const;
  bool IsShared(const HostBytes& bytes) const;

  std::vector<Input> inputs_;
  // One for each of the graph's outputs.
  std::vector<std::optional<Span>> outputs_;
  // Each one once.
  std::vector<std::shared_ptr<Region>> regions_;
  bool has_codec_ = false;
};

}  // namespace pixmill
