#include "server/engine/bindings.h"

#include <algorithm>
#include <cstring>

#include "server/base/checked.h"
#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

// Operators read small inputs on the host, as sizes and constants.
constexpr int64_t kLargestReadOnHost = 64 << 10;

Status InInput(const std::string& name, const Status& status) {
  return status.ok() ? status : Within(StrCat("input ", Quote(name)), status);
}

Status InOutput(size_t index, const Status& status) {
  return status.ok() ? status : Within(StrCat("outputs[", index, "].shared"), status);
}

StatusOr<HostBytes> CopyOf(const HostBytes& bytes, const HostAllocator& allocate) {
  ASSIGN_OR_RETURN(HostBytes copy, allocate(bytes.size()));
  std::ranges::copy(bytes.span(), copy.data());
  return copy;
}

// Unlike `data`, a span may be longer than its tensor.
StatusOr<Tensor> TensorIn(const Span& span, const v1::Tensor& message, const Limits& limits) {
  if (!message.strides().empty()) return ParseTensor(message, span.bytes, limits);
  ASSIGN_OR_RETURN(const TensorDesc desc, ParseDesc(message, limits));
  if (span.bytes.size() < desc.bytes()) {
    return BadRequest("shared.size is ", span.bytes.size(), ", but ", ToString(desc), " needs ",
                      desc.bytes());
  }
  return Tensor{.desc = desc, .host = span.bytes.Slice(0, desc.bytes())};
}

}  // namespace

std::vector<std::string> Bindings::InputNames(const Request& request) {
  std::vector<std::string> names;
  for (const auto& input : request.message.inputs()) names.push_back(input.first);
  for (const auto& constant : request.constants) names.push_back(constant.first);
  // A map has no order of its own, and the same request should always fail the same way.
  std::ranges::sort(names);
  return names;
}

StatusOr<Span> Bindings::Borrow(const Request& request, RegionTable& regions,
                                const v1::SharedSpan& span) {
  ASSIGN_OR_RETURN(Span lent, regions.Lend(request.caller, span));
  if (std::ranges::count(regions_, lent.region) == 0) regions_.push_back(lent.region);
  return lent;
}

Status Bindings::FindInput(const Request& request, HandleTable& handles, RegionTable& regions,
                           const Limits& limits, Input& input) {
  if (const auto found = request.constants.find(input.name); found != request.constants.end()) {
    input.held = found->second;
    return OkStatus();
  }
  const v1::Tensor& message = request.message.inputs().at(input.name);
  if (message.has_handle()) {
    ASSIGN_OR_RETURN(input.held, handles.Find(request.caller.owner, message.handle()));
  } else if (message.has_shared()) {
    ASSIGN_OR_RETURN(input.span, Borrow(request, regions, message.shared()));
    ASSIGN_OR_RETURN(input.tensor, TensorIn(*input.span, message, limits));
  }
  return OkStatus();
}

StatusOr<Bindings> Bindings::Find(const Request& request, const Graph& graph, HandleTable& handles,
                                  RegionTable& regions, const Limits& limits) {
  Bindings bindings;
  bindings.has_codec_ = std::ranges::any_of(graph.nodes, [](const Graph::Node& node) {
    return node.op->reads == Operator::Reads::kFile || node.op->open_ended;
  });
  for (std::string& name : InputNames(request)) {
    Input& input = bindings.inputs_.emplace_back(Input{std::move(name)});
    RETURN_IF_ERROR(
        InInput(input.name, bindings.FindInput(request, handles, regions, limits, input)));
  }
  bindings.outputs_.resize(graph.outputs.size());
  for (int i = 0; i < request.message.outputs_size(); ++i) {
    if (!request.message.outputs(i).has_shared()) continue;
    StatusOr<Span> span = bindings.Borrow(request, regions, request.message.outputs(i).shared());
    RETURN_IF_ERROR(InOutput(i, span.status()));
    bindings.outputs_[i] = *std::move(span);
  }
  RETURN_IF_ERROR(bindings.CheckOverlaps());
  RETURN_IF_ERROR(bindings.CheckRegions());
  return bindings;
}

Status Bindings::CheckOverlaps() const {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!outputs_[i]) continue;
    for (const Input& input : inputs_) {
      if (input.span && outputs_[i]->Overlaps(*input.span)) {
        return InOutput(i, BadRequest("it overlaps input ", Quote(input.name)));
      }
    }
    for (size_t j = 0; j < i; ++j) {
      if (outputs_[j] && outputs_[i]->Overlaps(*outputs_[j])) {
        return InOutput(i, BadRequest("it overlaps outputs[", j, "]"));
      }
    }
  }
  return OkStatus();
}

Status Bindings::Accept(Request& request, const Limits& limits) {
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

int64_t Bindings::BytesMissingOn(const Station& station) const {
  int64_t bytes = 0;
  for (const Input& input : inputs_) {
    if (input.held == nullptr || input.held->On(station.device->memory())) continue;
    // Even an empty one is missing.
    bytes = SaturatingAdd(bytes, std::max<int64_t>(input.held->desc().bytes(), 1));
  }
  return bytes;
}

bool Bindings::AllHeldOn(const Station& station) const { return BytesMissingOn(station) == 0; }

// A client can change its memory at any time, so the host parses only copies.
bool Bindings::MustCopy(const Input& input, const Station& station) const {
  return input.span && (has_codec_ || input.tensor.host->size() <= kLargestReadOnHost ||
                        !input.span->region->IsPinnedOn(station.device->memory()));
}

int64_t Bindings::BytesToCopyFor(const Station& station) const {
  int64_t bytes = BytesMissingOn(station);
  for (const Input& input : inputs_) {
    if (MustCopy(input, station)) bytes = SaturatingAdd(bytes, input.tensor.host->size());
  }
  return bytes;
}

StatusOr<std::vector<Tensor>> Bindings::Inputs(const Station& station, const Fleet& fleet) const {
  std::vector<Tensor> tensors;
  for (const Input& input : inputs_) {
    StatusOr<Tensor> tensor = input.held ? input.held->BringTo(station, fleet) : input.tensor;
    RETURN_IF_ERROR(InInput(input.name, tensor.status()));
    if (MustCopy(input, station)) {
      ASSIGN_OR_RETURN(tensor->host, CopyOf(*tensor->host, station.device->host_allocator()));
    }
    tensors.push_back(*std::move(tensor));
  }
  return tensors;
}

Status Bindings::CheckOutputSizes(const Planner& planner) const {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const TensorDesc& desc = planner.tensor(planner.graph().outputs[i]).desc;
    if (!outputs_[i] || outputs_[i]->bytes.size() >= desc.bytes()) continue;
    return InOutput(i, BadRequest("size is ", outputs_[i]->bytes.size(), ", but ", ToString(desc),
                                  " needs ", desc.bytes()));
  }
  return OkStatus();
}

Status Bindings::AimOutputs(const Planner& planner, Plan& plan, const Station& station) const {
  // Until every size is known, one span could still prove too small, and none may be written.
  if (regions_.empty() || !planner.sizes_known()) return OkStatus();
  RETURN_IF_ERROR(CheckOutputSizes(planner));
  const auto& outputs = planner.graph().outputs;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const BufferId result = planner.result(outputs[i]);
    if (!outputs_[i] || result < 0 || !outputs_[i]->region->IsPinnedOn(station.device->memory())) {
      continue;
    }
    Buffer& buffer = plan.buffers[result];
    if (buffer.download && buffer.place != Buffer::Place::kResult &&
        buffer.bytes == planner.tensor(outputs[i]).desc.bytes()) {
      buffer.destination = outputs_[i]->bytes.Slice(0, buffer.bytes);
    }
  }
  return OkStatus();
}

bool Bindings::IsShared(const HostBytes& bytes) const {
  return std::ranges::any_of(regions_, [&](const std::shared_ptr<Region>& region) {
    const auto address = [](const uint8_t* data) { return reinterpret_cast<uintptr_t>(data); };
    return address(bytes.data()) - address(region->mapping().data()) <=
           static_cast<uintptr_t>(region->mapping().size());
  });
}

int64_t Bindings::BytesToCopyOut(const Planner& planner) const {
  int64_t bytes = 0;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Graph::Output& output = planner.graph().outputs[i];
    const std::optional<HostBytes>& host = planner.tensor(output).host;
    if (!output.keep && !outputs_[i] && host && IsShared(*host)) bytes += host->size();
  }
  return bytes;
}

StatusOr<Reply> Bindings::Deliver(const Request& request, const Planner& planner,
                                  HandleTable& handles) const {
  RETURN_IF_ERROR(CheckOutputSizes(planner));
  const auto& outputs = planner.graph().outputs;
  Reply reply;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& tensor = planner.tensor(outputs[i]);
    v1::Tensor& message = *reply.message.add_outputs();
    Describe(tensor.desc, message);
    message.set_name(outputs[i].name);
    HostBytes bytes = outputs[i].keep ? HostBytes() : tensor.host.value_or(HostBytes());
    if (outputs_[i]) {
      if (bytes.data() != outputs_[i]->bytes.data()) {
        std::ranges::copy(bytes.span(), outputs_[i]->bytes.data());
      }
      *message.mutable_shared() = request.message.outputs(static_cast<int>(i)).shared();
      message.mutable_shared()->set_size(std::exchange(bytes, {}).size());
    } else if (IsShared(bytes)) {  // The span is the client's again before these bytes are sent.
      ASSIGN_OR_RETURN(bytes, CopyOf(bytes, HostBytes::OnHeap));
    }
    reply.data.push_back(std::move(bytes));
  }
  RETURN_IF_ERROR(CheckRegions());

  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (!outputs[i].keep) continue;
    const Tensor& tensor = planner.tensor(outputs[i]);
    const StatusOr<std::string> handle =
        handles.Add(request.caller.owner, tensor.desc, tensor.held);
    if (!handle.ok()) {
      for (const auto& made : reply.message.outputs()) {
        handles.Release(request.caller.owner, made.handle());
      }
      return handle.status();
    }
    reply.message.mutable_outputs(i)->set_handle(*handle);
  }
  return reply;
}

Status Bindings::CheckRegions() const {
  for (const auto& region : regions_) RETURN_IF_ERROR(region->mapping().Check());
  return OkStatus();
}

void Bindings::AbandonRegions() const {
  for (const auto& region : regions_) region->Abandon();
}

}  // namespace pixmill
