#include "server/plan/tracing.h"

#include <algorithm>
#include <cmath>

namespace pixmill {
namespace {

using Entry = Trail::Entry;
using Kind = Motion::Kind;

// For each tensor, so that tracing takes time in proportion to the request.
constexpr size_t kMostSources = 8;
constexpr const char* kPlacedDifferently = "combines images that are placed differently";

PictureAxes ChannelsLast(const Shape& shape) {
  return shape.size() == 4 ? PictureAxes{1, 2} : PictureAxes{0, 1};
}

PictureSize SizeAlong(const Shape& shape, PictureAxes axes) {
  return {shape[axes.columns], shape[axes.rows]};
}

// What the motion does to an axis of an input of this shape.
Motion::Axis AxisOf(const Motion& motion, const Shape& input, int axis) {
  if (motion.axes.size() < input.size()) return {};
  return motion.axes[motion.axes.size() - input.size() + axis];
}

// The input's axis that becomes the output's axis `to`, or -1.
int AxisBefore(const Motion& motion, const Shape& input, int to) {
  for (int axis = 0; axis < std::ssize(input); ++axis) {
    if (AxisOf(motion, input, axis).to == to) return axis;
  }
  return -1;
}

// Whether the input is repeated along the output's rows or columns, as a mean for each channel is.
bool IsRepeated(const Entry& entry, const Shape& input, PictureAxes axes) {
  return entry.inputs.size() > 1 &&
         std::ranges::any_of(std::array{axes.rows, axes.columns}, [&](int to) {
           const int axis = AxisBefore(entry.motion, input, to);
           return axis < 0 || (input[axis] == 1 && entry.shape[to] != 1);
         });
}

// Whether the step takes other axes for the picture's. Axes of size 1 can stand for each other.
bool Mistakes(const Motion& motion, const Shape& input, PictureAxes axes) {
  const auto differ = [&](int a, int b) { return a != b && (input[a] != 1 || input[b] != 1); };
  return motion.row_axis >= 0 &&
         (differ(axes.rows, motion.row_axis) || differ(axes.columns, motion.row_axis + 1));
}

// As a model without convolutions takes an image.
bool IsFlat(const Shape& shape) {
  return shape.size() == 1 || (shape.size() == 2 && shape[0] == 1);
}

bool IsUnmoved(const Traced& traced) {
  return std::ranges::all_of(traced.sources, [](const Source& source) {
    return source.last_leg < 0 && (!source.obstacle || source.obstacle->step < 0);
  });
}

void Merge(const Source& added, int step, Traced& into) {
  auto& sources = into.sources;
  auto* const known = std::ranges::find(sources, added.input, &Source::input);
  if (known == sources.end() && sources.size() < kMostSources) {
    sources.push_back(added);
  } else if (known == sources.end()) {
    if (std::ranges::none_of(sources, [&](const Source& x) { return LieAlike(x, added); })) {
      sources.back().obstacle = {step, kPlacedDifferently};
    }
  } else if (!known->obstacle && !LieAlike(*known, added)) {
    known->obstacle = added.obstacle.value_or(Obstacle{step, kPlacedDifferently});
  }
}

}  // namespace

bool LieAlike(const Source& a, const Source& b) {
  return !a.obstacle && !b.obstacle && a.whole.from == b.whole.from &&
         std::ranges::equal(a.whole.matrix, b.whole.matrix, [](double x, double y) {
           return std::abs(x - y) <= 1e-9 * (1e-3 + std::abs(x));
         });
}

Tracing::Tracing(std::span<const std::shared_ptr<const Entry>> entries) : entries_(entries) {
  FindNamedAxes();
  traced_.reserve(entries.size());
  for (int i = 0; i < std::ssize(entries); ++i) {
    if (entries[i]->step < 0) {
      traced_.push_back(Start(i, std::array{Source{.input = i}}, FirstAxes(i)));
    } else {
      traced_.push_back(entries[i]->motion.kind == Kind::kUnpack ? Unpack(i) : Move(i));
    }
  }
}

void Tracing::FindNamedAxes() {
  named_.resize(entries_.size());
  for (size_t i = entries_.size(); i-- > 0;) {
    const Motion& motion = entries_[i]->motion;
    const std::optional<PictureAxes> later = named_[i];
    for (const int input : entries_[i]->inputs) {
      if (motion.row_axis >= 0) {
        named_[input] = {motion.row_axis, motion.row_axis + 1};
      } else if (later) {
        const int rows = AxisBefore(motion, entries_[input]->shape, later->rows);
        const int columns = AxisBefore(motion, entries_[input]->shape, later->columns);
        if (rows >= 0 && columns >= 0) {
          named_[input] = {std::min(rows, columns), std::max(rows, columns)};
        }
      }
    }
  }
}

std::optional<PictureAxes> Tracing::FirstAxes(int entry) const {
  if (named_[entry]) return named_[entry];
  const Shape& shape = entries_[entry]->shape;
  const int rank = static_cast<int>(shape.size());
  if (rank < 2 || rank > 4) return std::nullopt;
  const bool looks_channel_first = rank > 2 && shape[rank - 3] <= 4 && shape.back() > 4;
  return looks_channel_first ? PictureAxes{rank - 2, rank - 1} : ChannelsLast(shape);
}

// The sources' pixels first form a picture in this entry.
Traced Tracing::Start(int entry, std::span<const Source> sources,
                      std::optional<PictureAxes> axes) const {
  Traced traced{.axes = axes};
  for (const Source& source : sources) {
    Source& started = traced.sources.emplace_back(Source{.input = source.input});
    if (axes) {
      started.whole.from = started.whole.to = SizeAlong(entries_[entry]->shape, *axes);
    } else {
      started.obstacle = {.reason = "is not an image"};
    }
  }
  return traced;
}

// Later steps still have placements of their own, so the tensor gets axes afresh.
Traced Tracing::Lose(int entry, const char* reason) const {
  const Entry& lost = *entries_[entry];
  const Traced& first = traced_[lost.inputs[0]];
  Traced traced{.axes = FirstAxes(entry), .sources = first.sources};
  if (!first.axes && !first.packed && !traced.axes) return traced;
  traced.obstacle = {lost.step, reason};
  for (Source& source : traced.sources) {
    if (!source.obstacle || source.obstacle->step < 0) source.obstacle = traced.obstacle;
  }
  return traced;
}

Traced Tracing::Unpack(int entry) const {
  const Entry& unpacking = *entries_[entry];
  const Traced& input = traced_[unpacking.inputs[0]];
  const PictureAxes axes = ChannelsLast(unpacking.shape);
  if (input.packed) return {.axes = axes, .sources = input.sources};
  if (IsUnmoved(input)) return Start(entry, input.sources, axes);
  return Lose(entry, unpacking.motion.refusal);
}

std::optional<Tracing::Landing> Tracing::Land(const Entry& entry, int input) const {
  const Motion& motion = entry.motion;
  const Shape& shape = entries_[input]->shape;
  std::optional<PictureAxes> axes = traced_[input].axes;
  if (!axes || Mistakes(motion, shape, *axes)) return std::nullopt;
  if (motion.row_axis >= 0) axes = {motion.row_axis, motion.row_axis + 1};
  const PictureSize from = SizeAlong(shape, *axes);
  if (motion.kind == Kind::kPack) return Landing{*axes, {from, from}};

  const Motion::Axis y = AxisOf(motion, shape, axes->rows);
  const Motion::Axis x = AxisOf(motion, shape, axes->columns);
  if (x.to == Motion::Axis::kGone || y.to == Motion::Axis::kGone) return std::nullopt;
  const PictureAxes landed{std::min(y.to, x.to), std::max(y.to, x.to)};
  if (IsRepeated(entry, shape, landed)) return std::nullopt;
  Matrix3 matrix = Compose(motion.matrix, Scaling(x.scale, y.scale, x.offset, y.offset));
  if (x.to < y.to) matrix = Compose(matrix, kSwap);
  return Landing{
      landed,
      {from, SizeAlong(entry.shape, landed), matrix, motion.replay ? &*motion.replay : nullptr}};
}

void Tracing::Carry(const Source& source, const Leg& leg, int step, Traced& to) {
  Source carried = source;
  if (!source.obstacle && leg.moves()) {
    carried.whole = source.whole.Then(leg);
    carried.last_leg = static_cast<int>(legs_.size());
    legs_.push_back({leg, source.last_leg});
    if (!std::ranges::all_of(carried.whole.matrix, [](double x) { return std::isfinite(x); })) {
      carried.obstacle = {step, "moves pixels too far"};
    }
  }
  Merge(carried, step, to);
}

Traced Tracing::Move(int entry) {
  const Entry& moving = *entries_[entry];
  const Motion& motion = moving.motion;
  // The axes of an input that has moved are known, while those of the others are a guess.
  std::optional<Landing> leading;
  for (const int input : moving.inputs) {
    const std::optional<Landing> landing = Land(moving, input);
    if (!landing) continue;
    const bool moved = !IsUnmoved(traced_[input]);
    if (moved || !leading) leading = landing;
    if (moved) break;
  }
  if (!leading) {
    const Traced& first = traced_[moving.inputs[0]];
    if (first.packed) return Lose(entry, "works on a file, planes of YUV or a flat image");
    if (motion.kind == Kind::kReshape && IsUnmoved(first) && (named_[entry] || !first.axes)) {
      return Start(entry, first.sources, FirstAxes(entry));
    }
    if (motion.kind == Kind::kReshape && first.axes && IsFlat(moving.shape)) {
      return {.packed = true, .sources = first.sources};
    }
    const bool mistaken =
        first.axes && Mistakes(motion, entries_[moving.inputs[0]]->shape, *first.axes);
    return Lose(entry, mistaken ? "takes other axes for the rows and columns; see its layout"
                                : motion.refusal);
  }

  Traced traced{.axes = leading->axes, .leg = leading->leg};
  for (const int input : moving.inputs) {
    if (IsRepeated(moving, entries_[input]->shape, leading->axes)) continue;
    const std::optional<Landing> landing = Land(moving, input);
    const bool lands = landing && landing->axes == leading->axes;
    for (Source source : traced_[input].sources) {
      if (!lands && !source.obstacle) source.obstacle = {moving.step, kPlacedDifferently};
      Carry(source, lands ? landing->leg : Leg{}, moving.step, traced);
    }
  }
  traced.packed = motion.kind == Kind::kPack;
  if (traced.packed) traced.axes.reset();
  return traced;
}

}  // namespace pixmill
