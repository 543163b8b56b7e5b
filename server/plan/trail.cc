#include "server/plan/trail.h"

#include <algorithm>

#include "server/plan/tracing.h"

namespace pixmill {
namespace {

std::string Explain(const Graph& graph, const Obstacle& obstacle, int input = 0) {
  if (obstacle.step < 0) {
    return StrCat("input ", Quote(graph.input_names[input]), " ", obstacle.reason);
  }
  return StrCat("step ", obstacle.step, " (", graph.nodes[obstacle.step].op_name, ") ",
                obstacle.reason);
}

// Empty if one placement holds for all of the tensor's sources.
std::string RefusalOf(const Graph& graph, const Traced& traced) {
  const Source& first = traced.sources.front();
  for (const Source& source : traced.sources) {
    if (source.obstacle) return Explain(graph, *source.obstacle, source.input);
    if (LieAlike(first, source)) continue;
    return StrCat("it combines the inputs ", Quote(graph.input_names[first.input]), " and ",
                  Quote(graph.input_names[source.input]), ", which are placed differently");
  }
  return "";
}

void SetLeg(const Leg& leg, v1::Transform& message) {
  const auto side = [](int64_t size) {
    return static_cast<int32_t>(std::min<int64_t>(size, INT32_MAX));
  };
  message.set_input_width(side(leg.from.width));
  message.set_input_height(side(leg.from.height));
  message.set_width(side(leg.to.width));
  message.set_height(side(leg.to.height));
  message.mutable_matrix()->Assign(leg.matrix.begin(), leg.matrix.end());
}

void SetSource(const Graph& graph, const Source& source, v1::Transform& message) {
  message.set_input(graph.input_names[source.input]);
  if (source.obstacle) {
    message.set_refusal(Explain(graph, *source.obstacle, source.input));
  } else {
    SetLeg(source.whole, message);
  }
}

void DescribeOutput(const Graph& graph, const Traced& traced, v1::Transform& message) {
  message.set_refusal(RefusalOf(graph, traced));
  if (message.refusal().empty()) SetSource(graph, traced.sources.front(), message);
  if (traced.sources.size() == 1) return;
  for (const Source& source : traced.sources) SetSource(graph, source, *message.add_by_input());
}

}  // namespace

int Trail::AddInput(const Shape& shape) {
  entries_.push_back(std::make_shared<const Entry>(Entry{.shape = shape}));
  return size() - 1;
}

int Trail::Add(int step, Motion motion, std::span<const int> inputs, const Shape& shape) {
  const std::span<const int> shown = inputs.first(motion.inputs);
  entries_.push_back(std::make_shared<const Entry>(
      Entry{step, std::move(motion), {shown.begin(), shown.end()}, shape}));
  return size() - 1;
}

size_t Trail::Bytes() const {
  size_t bytes = entries_.size() * sizeof(Entry);
  for (const auto& entry : entries_) {
    if (entry->motion.replay) bytes += entry->motion.replay->ByteSizeLong();
  }
  return bytes;
}

StatusOr<Route> Trail::RouteTo(const Graph& graph, int entry) const {
  const Tracing tracing(entries_);
  if (const std::string refusal = RefusalOf(graph, tracing[entry]); !refusal.empty()) {
    return BadRequest("inputs: the image cannot be followed: ", refusal);
  }
  const Source& source = tracing[entry].sources.front();
  Route route{source.whole.from};
  for (int leg = source.last_leg; leg >= 0; leg = tracing.legs()[leg].previous) {
    route.legs.push_back(tracing.legs()[leg].leg);
  }
  std::ranges::reverse(route.legs);
  return route;
}

void Trail::Describe(const Graph& graph, std::span<const int> outputs, v1::Report& report) const {
  const Tracing tracing(entries_);
  for (int last = graph.input_count; last < size(); ++last) {
    const int step = entries_[last]->step;
    if (last + 1 < size() && entries_[last + 1]->step == step) continue;
    // A step has several entries if it has a layout, or if several steps ran in its place.
    std::optional<Leg> whole;
    std::optional<Obstacle> obstacle;
    bool geometric = false;
    for (int i = last; entries_[i]->step == step; i = entries_[i]->inputs[0]) {
      const Traced& traced = tracing[i];
      if (traced.obstacle) obstacle = traced.obstacle;
      if (!traced.leg) continue;
      whole = whole ? traced.leg->Then(*whole) : traced.leg;
      geometric |= traced.leg->moves() || entries_[i]->motion.kind == Motion::Kind::kImage;
    }
    if (!geometric && !obstacle) continue;
    v1::Transform& message = *report.add_steps();
    message.set_step(step);
    if (obstacle) {
      message.set_refusal(Explain(graph, *obstacle));
    } else if (whole) {
      SetLeg(*whole, message);
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    v1::Transform& message = *report.add_outputs();
    message.set_step(graph.outputs[i].tensor - graph.input_count);
    DescribeOutput(graph, tracing[outputs[i]], message);
  }
}

}  // namespace pixmill
