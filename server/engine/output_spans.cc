#include "server/engine/output_spans.h"

#include <algorithm>

namespace pixmill {
namespace {

// Only the kernel that fills a buffer may do with less than the usual alignment.
bool CanLieAt(int64_t offset, BufferId id, const Plan& plan) {
  if (offset % kTensorAlignment == 0) return true;
  if (offset % plan.buffers[id].writer_alignment != 0) return false;
  int64_t uses = 0;
  for (const Launch& launch : plan.launches) {
    for (const Row& row : launch.rows)
      uses += std::ranges::count(row.operands, id, &Operand::buffer);
  }
  return uses == 1;
}

}  // namespace

Status InOutputSpan(size_t index, const Status& status) {
  return status.ok() ? status : Within(StrCat("outputs[", index, "].shared"), status);
}

StatusOr<OutputSpans> FindOutputSpans(const Request& request, Engine& engine, RegionsInUse& regions,
                                      Graph& graph) {
  OutputSpans spans(graph.outputs.size());
  for (int i = 0; i < request.message.outputs_size(); ++i) {
    const v1::Output& output = request.message.outputs(i);
    if (!output.has_shared()) continue;
    StatusOr<Span> span = regions.Borrow(engine.regions(), request.caller, output.shared());
    RETURN_IF_ERROR(InOutputSpan(i, span.status()));
    graph.outputs[i].keep = span->on_device();
    spans[i] = *std::move(span);
  }
  return spans;
}

Status CheckOverlaps(const OutputSpans& spans, const std::string& input, const Span& input_span) {
  for (size_t i = 0; i < spans.size(); ++i) {
    if (!spans[i] || !spans[i]->Overlaps(input_span)) continue;
    return InOutputSpan(i, BadRequest("it overlaps input ", Quote(input)));
  }
  return OkStatus();
}

Status CheckOverlaps(const OutputSpans& spans, const Inputs& inputs) {
  for (const Input& input : inputs.all()) {
    if (input.span) RETURN_IF_ERROR(CheckOverlaps(spans, input.name, *input.span));
  }
  for (size_t i = 0; i < spans.size(); ++i) {
    for (size_t j = 0; spans[i] && j < i; ++j) {
      if (!spans[j] || !spans[i]->Overlaps(*spans[j])) continue;
      return InOutputSpan(i, BadRequest("it overlaps outputs[", j, "]"));
    }
  }
  return OkStatus();
}

void SetOutputDestinations(const OutputSpans& spans, const Planner& planner, Plan& plan,
                           const DeviceWorker& worker) {
  const auto& outputs = planner.graph().outputs;
  const auto result_of = [&](const Graph::Output& output) { return planner.result(output); };
  for (size_t i = 0; i < spans.size(); ++i) {
    const BufferId result = result_of(outputs[i]);
    // A span is the client's to change, so no other output may live in it.
    if (!spans[i] || result < 0 || std::ranges::count(outputs, result, result_of) > 1) continue;
    const Span& span = *spans[i];
    Buffer& buffer = plan.buffers[result];
    if (buffer.bytes != planner.tensor(outputs[i]).desc.bytes()) continue;
    if (span.on_device()) {
      if (buffer.held == nullptr && CanLieAt(span.offset, result, plan)) buffer.held = span.block();
    } else if (buffer.download && buffer.place != Buffer::Place::kResult &&
               span.region->IsPinnedOn(worker.device->memory())) {
      buffer.destination = span.Part(0, buffer.bytes).bytes();
    }
  }
}

bool IsInPlace(const Tensor& result, const Span& span) {
  if (result.desc.bytes() == 0) return true;
  return span.on_device() ? result.held->StartsWhere(*span.block())
                          : result.host->data() == span.bytes().data();
}

void Place(const Tensor& result, const Span& span, std::vector<BlockCopy>& copies) {
  if (IsInPlace(result, span)) return;
  if (span.on_device()) {
    copies.push_back({result.held, span.block(), result.desc.bytes()});
  } else {
    std::ranges::copy(result.host->span(), span.bytes().data());
  }
}

}  // namespace pixmill
