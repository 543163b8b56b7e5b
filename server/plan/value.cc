#include "server/plan/value.h"

#include <algorithm>
#include <cstdlib>

#include "server/plan/move.h"

namespace pixmill {
namespace {

// Scattered stores cost more than a launch of their own from about this size on.
constexpr int64_t kLargestScatteredStore = 1 << 20;
// Neighbouring work-items whose stores lie this many elements apart still share cache lines.
constexpr int64_t kNearStride = 4;

bool Has(unsigned mask, int axis) { return ((mask >> axis) & 1U) != 0; }

Shape WithoutOnes(Shape shape) {
  shape.erase(std::remove(shape.begin(), shape.end(), 1), shape.end());
  return shape;
}

void FlipView(View& view, int axis) {
  view.offset += (view.shape[axis] - 1) * view.strides[axis];
  view.strides[axis] = -view.strides[axis];
}

}  // namespace

Value::Value(TensorDesc desc, Producer producer)
    : desc_(std::move(desc)), producer_(std::move(producer)), axes_(desc_.shape.size()) {
  for (int axis = 0; axis < desc_.rank(); ++axis) axes_[axis].source = axis;
}

void Value::Permute(const Shape& perm) {
  const auto permute = [&](auto& list) {
    const auto old = list;
    for (size_t axis = 0; axis < old.size(); ++axis) list[axis] = old[perm[axis]];
  };
  permute(desc_.shape);
  permute(view_.shape);
  permute(view_.strides);
  permute(axes_);
  if (pointwise_.channel_axis >= 0) {
    pointwise_.channel_axis = std::ranges::find(perm, pointwise_.channel_axis) - perm.begin();
  }
}

void Value::Flip(int axis) {
  const int64_t size = desc_.shape[axis];
  if (size <= 1) return;
  if (pointwise_.channel_axis == axis) pointwise_.SelectChannels(size - 1, size, -1);
  if (producer_) {
    axes_[axis].flipped = !axes_[axis].flipped;
  } else {
    FlipView(view_, axis);
  }
}

void Value::Slice(PlanBuilder& builder, int axis, int64_t start, int64_t size) {
  if (size == desc_.shape[axis]) return;
  if (producer_ && !Has(producer_->window_axes, axes_[axis].source)) Compute(builder);
  if (pointwise_.channel_axis == axis) pointwise_.SelectChannels(start, size, 1);
  if (producer_) {
    axes_[axis].start += axes_[axis].flipped ? desc_.shape[axis] - start - size : start;
  } else {
    view_.offset += start * view_.strides[axis];
    view_.shape[axis] = size;
  }
  desc_.shape[axis] = size;
}

void Value::Broadcast(PlanBuilder& builder, int axis, int64_t size) {
  if (producer_) Compute(builder);
  view_.strides[axis] = 0;
  view_.shape[axis] = desc_.shape[axis] = size;
}

void Value::Reshape(PlanBuilder& builder, const Shape& shape) {
  if (shape == desc_.shape) return;
  if (producer_ || pointwise_.channel_axis >= 0) Compute(builder);
  Shape strides = DenseStrides(shape);
  if (WithoutOnes(shape) == WithoutOnes(desc_.shape)) {
    size_t old_axis = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) continue;
      while (desc_.shape[old_axis] == 1) ++old_axis;
      strides[axis] = view_.strides[old_axis++];
    }
  } else if (!view_.IsDense()) {
    Compute(builder);
  }
  view_.shape = desc_.shape = shape;
  view_.strides = strides;
}

void Value::Apply(PlanBuilder& builder, const Pointwise& steps, const TensorDesc& result) {
  if (pending() && IsRoundedByStore(desc_.dtype)) Compute(builder);
  if (const int axis = steps.channel_axis; axis >= 0) {
    const bool other_axis = pointwise_.channel_axis >= 0 && pointwise_.channel_axis != axis;
    if (other_axis || (producer_ && !Has(producer_->channel_axes, axes_[axis].source))) {
      Compute(builder);
    }
    pointwise_.channel_axis = axis;
  }
  pointwise_.ops.insert(pointwise_.ops.end(), steps.ops.begin(), steps.ops.end());
  desc_ = result;
}

const View& Value::Strided(PlanBuilder& builder) {
  if (pending()) Compute(builder);
  return view_;
}

const View& Value::Dense(PlanBuilder& builder) {
  if (pending() || !view_.IsDense()) Compute(builder);
  return view_;
}

const View& Value::Whole(PlanBuilder& builder) {
  Dense(builder);
  const Buffer& buffer = builder.BufferOf(view_);
  if (view_.offset != 0 || buffer.bytes != desc_.bytes() || buffer.lent) Compute(builder);
  return view_;
}

// Leaves the value whole, with nothing pending.
void Value::Compute(PlanBuilder& builder) {
  const std::optional<Producer> producer = std::exchange(producer_, std::nullopt);
  if (desc_.elements() == 0) {
    view_ = builder.NewTensor(desc_.dtype, desc_.shape);
  } else if (producer) {
    Produce(builder, *producer);
  } else {
    view_ = RecordMove(builder, std::move(view_), pointwise_, desc_.dtype);
  }
  axes_.clear();
  pointwise_ = {};
}

void Value::Produce(PlanBuilder& builder, const Producer& producer) {
  const size_t rank = axes_.size();
  const Shape strides = DenseStrides(desc_.shape);
  Store store{Shape(rank), {nullptr, desc_.dtype, Shape(rank), Shape(rank)}, pointwise_};
  for (size_t axis = 0; axis < rank; ++axis) {
    const auto [source, start, flipped] = axes_[axis];
    const int64_t size = desc_.shape[axis];
    store.start[source] = start;
    store.to.shape[source] = size;
    store.to.strides[source] = strides[axis];
    if (flipped) FlipView(store.to, source);
    if (pointwise_.channel_axis == static_cast<int>(axis)) {
      store.pointwise.channel_axis = source;
      if (flipped) store.pointwise.SelectChannels(size - 1, size, -1);
    }
  }

  const int lane = producer.lane_axis;
  const bool scattered =
      lane >= 0 && desc_.bytes() > kLargestScatteredStore &&
      std::abs(store.to.strides[lane]) > std::max(DenseStrides(store.to.shape)[lane], kNearStride);
  if (!scattered) {
    view_ = builder.NewTensor(desc_.dtype, desc_.shape);
    store.to.buffer = view_.buffer;
    producer.record(builder, store);
    return;
  }

  // Store in the producer's order, and leave the reordering to a tiled kernel.
  store.to = builder.NewTensor(desc_.dtype, store.to.shape);
  producer.record(builder, store);
  View reordered{std::move(store.to.buffer), desc_.dtype, desc_.shape, Shape(rank)};
  for (size_t axis = 0; axis < rank; ++axis) {
    reordered.strides[axis] = store.to.strides[axes_[axis].source];
    if (axes_[axis].flipped) FlipView(reordered, static_cast<int>(axis));
  }
  view_ = RecordMove(builder, std::move(reordered), {}, desc_.dtype);
}

}  // namespace pixmill
