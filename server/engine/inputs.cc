#include "server/engine/inputs.h"

#include <algorithm>

#include "server/base/checked.h"
#include "server/engine/transfer_runs.h"
#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

// Operators read small inputs on the host, as sizes and constants.
constexpr int64_t kLargestReadOnHost = 64 << 10;

// These copies are made before their items are admitted.
constexpr int64_t kMostCopiedTogether = 12 << 20;

StatusOr<Tensor> TensorInBytes(const HostBytes& bytes, const v1::Tensor& message,
                               const Limits& limits) {
  if (!message.strides().empty()) return ParseTensor(message, bytes, limits);
  ASSIGN_OR_RETURN(const TensorDesc desc, ParseDesc(message, limits));
  if (bytes.size() < desc.bytes()) {
    return BadRequest("shared.size is ", bytes.size(), ", but ", ToString(desc), " needs ",
                      desc.bytes());
  }
  return Tensor{.desc = desc, .host = bytes.Slice(0, desc.bytes())};
}

}  // namespace

Status InInput(const std::string& name, const Status& status) {
  return status.ok() ? status : Within(StrCat("input ", Quote(name)), status);
}

StatusOr<HostBytes> CopyOf(const HostBytes& bytes, const HostAllocator& allocate) {
  ASSIGN_OR_RETURN(HostBytes copy, allocate(bytes.size()));
  std::ranges::copy(bytes.span(), copy.data());
  return copy;
}

std::vector<std::string> InputNames(const Request& request) {
  std::vector<std::string> names;
  for (const auto& input : request.message.inputs()) names.push_back(input.first);
  for (const auto& constant : request.constants) names.push_back(constant.first);
  // A map has no order of its own, and the same request should always fail the same way.
  std::ranges::sort(names);
  return names;
}

StatusOr<Tensor> TensorIn(const Span& span, const v1::Tensor& message, const Limits& limits) {
  if (!span.on_device()) return TensorInBytes(span.bytes(), message, limits);
  // Only the length of the bytes is looked at.
  ASSIGN_OR_RETURN(Tensor tensor, TensorInBytes({nullptr, span.size}, message, limits));
  const int element = SizeOf(tensor.desc.dtype);
  if (span.offset % element != 0) {
    return BadRequest("on a GPU, shared.offset must be a multiple of the element size");
  }
  // Operators take every buffer to be aligned, but no view.
  const int64_t lead = span.offset % kTensorAlignment;
  tensor.host.reset();
  tensor.held = span.Part(-lead, lead + span.size).block();
  tensor.lent = lead / element;
  return tensor;
}

Status FindInput(const v1::Tensor& message, const Caller& caller, Engine& engine,
                 RegionsInUse& regions, Input& input) {
  if (message.has_handle()) {
    ASSIGN_OR_RETURN(input.held, engine.handles().Find(caller.owner, message.handle()));
  } else if (message.has_shared()) {
    ASSIGN_OR_RETURN(input.span, regions.Borrow(engine.regions(), caller, message.shared()));
    ASSIGN_OR_RETURN(input.tensor, TensorIn(*input.span, message, engine.limits()));
  }
  return OkStatus();
}

Inputs::Inputs(std::vector<Input> inputs, const Graph& graph)
    : inputs_(std::move(inputs)),
      has_codec_(std::ranges::any_of(graph.nodes, [](const Graph::Node& node) {
        return node.op->reads == Operator::Reads::kFile || node.op->open_ended;
      })) {}

StatusOr<Inputs> Inputs::Find(const Request& request, const Graph& graph, Engine& engine,
                              RegionsInUse& regions) {
  std::vector<Input> inputs;
  for (std::string& name : InputNames(request)) {
    Input& input = inputs.emplace_back();
    input.name = std::move(name);
    if (const auto found = request.constants.find(input.name); found != request.constants.end()) {
      input.held = found->second;
      continue;
    }
    const v1::Tensor& message = request.message.inputs().at(input.name);
    RETURN_IF_ERROR(
        InInput(input.name, FindInput(message, request.caller, engine, regions, input)));
  }
  return Inputs(std::move(inputs), graph);
}

Status Inputs::Accept(Request& request, const Limits& limits) {
  for (Input& input : inputs_) {
    if (input.held != nullptr || input.span) continue;
    StatusOr<Tensor> tensor =
        ParseTensor(request.message.inputs().at(input.name), request.data[input.name], limits);
    RETURN_IF_ERROR(InInput(input.name, tensor.status()));
    input.tensor = *std::move(tensor);
  }
  request.data.clear();
  return OkStatus();
}

int64_t Inputs::BytesMissingOn(const DeviceWorker& worker) const {
  int64_t bytes = 0;
  for (const Input& input : inputs_) {
    if (input.held == nullptr || input.held->On(worker.device->memory())) continue;
    // Even an empty one is missing.
    bytes = SaturatingAdd(bytes, std::max<int64_t>(input.held->desc().bytes(), 1));
  }
  return bytes;
}

// A client can change its memory at any time, so the host parses only copies.
bool Inputs::MustCopy(const Input& input, const DeviceWorker& worker) const {
  return input.span && !input.span->on_device() &&
         (has_codec_ || input.tensor.host->size() <= kLargestReadOnHost ||
          !input.span->region->IsPinnedOn(worker.device->memory()));
}

int64_t Inputs::BytesToCopyFor(const DeviceWorker& worker) const {
  int64_t bytes = BytesMissingOn(worker);
  for (const Input& input : inputs_) {
    if (MustCopy(input, worker)) bytes = SaturatingAdd(bytes, input.tensor.host->size());
  }
  return bytes;
}

void Inputs::CopyTogether(std::span<StatusOr<Inputs>> items, const DeviceWorker& worker) {
  std::vector<std::pair<Inputs*, Input*>> copied;
  int64_t bytes = 0;
  for (StatusOr<Inputs>& item : items) {
    if (!item.ok()) continue;
    for (Input& input : item->inputs_) {
      if (!item->MustCopy(input, worker) || input.tensor.host->size() > kLargestInRun) continue;
      if (bytes >= kMostCopiedTogether) break;
      copied.emplace_back(&*item, &input);
      bytes += RoundUp(input.tensor.host->size(), kTensorAlignment);
    }
  }
  if (copied.size() < 2) return;
  const StatusOr<HostBytes> block = worker.device->pinned().Allocate(bytes);
  if (!block.ok()) return;
  int64_t offset = 0;
  for (const auto& [item, input] : copied) {
    const HostBytes copy = block->Slice(offset, input->tensor.host->size());
    std::ranges::copy(input->tensor.host->span(), copy.data());
    input->tensor.host = copy;
    input->span.reset();
    item->copied_bytes_ += copy.size();
    offset += RoundUp(copy.size(), kTensorAlignment);
  }
}

StatusOr<std::vector<Tensor>> Inputs::Tensors(const DeviceWorker& worker,
                                              const Fleet& fleet) const {
  std::vector<Tensor> tensors;
  for (const Input& input : inputs_) {
    StatusOr<Tensor> tensor = input.held ? input.held->BringTo(worker, fleet) : input.tensor;
    RETURN_IF_ERROR(InInput(input.name, tensor.status()));
    if (MustCopy(input, worker)) {
      ASSIGN_OR_RETURN(tensor->host, CopyOf(*tensor->host, worker.device->host_allocator()));
    }
    tensors.push_back(*std::move(tensor));
  }
  return tensors;
}

}  // namespace pixmill
