// Outputs that go to a client's regions.
#pragma once

#include <optional>
#include <vector>

#include "server/engine/inputs.h"
#include "server/plan/planner.h"

namespace pixmill {

// One for each of a graph's outputs.
using OutputSpans = std::vector<std::optional<Span>>;

Status InOutputSpan(size_t index, const Status& status);

// Looks them up, and tells the graph to leave on the device what goes to a GPU's memory.
StatusOr<OutputSpans> FindOutputSpans(const Request& request, Engine& engine, RegionsInUse& regions,
                                      Graph& graph);
// Of the outputs with an input, or with each other.
Status CheckOverlaps(const OutputSpans& spans, const std::string& input, const Span& input_span);
Status CheckOverlaps(const OutputSpans& spans, const Inputs& inputs);

// Has the device write straight to the spans where it can. All are large enough.
void SetOutputDestinations(const OutputSpans& spans, const Planner& planner, Plan& plan,
                           const DeviceWorker& worker);

// Whether the result lies at the start of the span already.
bool IsInPlace(const Tensor& result, const Span& span);
// Puts it there: at once on the host, and on a GPU by adding to `copies`. If it lies in the same
// region, it lies after the span's start, and on a GPU by at least its own length.
void Place(const Tensor& result, const Span& span, std::vector<BlockCopy>& copies);

}  // namespace pixmill
