#include "server/plan/value.h"

#include <algorithm>
#include <cstdlib>

#include "server/base/checked.h"
#include "server/plan/axes.h"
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

void SliceView(View& view, int axis, int64_t start, int64_t size) {
  view.offset += start * view.strides[axis];
  view.shape[axis] = size;
}

}  // namespace

void FlipView(View& view, int axis) {
  view.offset += (view.shape[axis] - 1) * view.strides[axis];
  view.strides[axis] = -view.strides[axis];
}

Value::Value(TensorDesc desc, Producer producer) : desc_(std::move(desc)) {
  SetProducer(std::move(producer));
}

void Value::SetProducer(Producer producer) {
  producer_ = std::move(producer);
  produced_type_ = view_.buffer != nullptr ? view_.dtype : desc_.dtype;
  view_ = {};
  axes_.assign(desc_.rank(), {});
  for (int axis = 0; axis < desc_.rank(); ++axis) axes_[axis].source = axis;
}

bool Value::IsMixed(int axis) const {
  return program_.channel_axis == axis && program_.MixedChannels() > 0;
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
  if (program_.tensor) {
    permute(program_.tensor->view.shape);
    permute(program_.tensor->view.strides);
  }
  if (program_.channel_axis >= 0) {
    program_.channel_axis = std::ranges::find(perm, program_.channel_axis) - perm.begin();
  }
}

void Value::Flip(int axis) {
  const int64_t size = desc_.shape[axis];
  if (size <= 1) return;
  if (program_.channel_axis == axis) program_.SelectChannels(size - 1, size, -1);
  if (program_.tensor) FlipView(program_.tensor->view, axis);
  if (IsMixed(axis)) return;
  if (producer_) {
    axes_[axis].flipped = !axes_[axis].flipped;
  } else {
    FlipView(view_, axis);
  }
}

void Value::Slice(PlanBuilder& builder, int axis, int64_t start, int64_t size) {
  if (size == desc_.shape[axis]) return;
  if (producer_ && !IsMixed(axis) && !Has(producer_->window_axes, axes_[axis].source)) {
    Compute(builder);
  }
  if (program_.channel_axis == axis) program_.SelectChannels(start, size, 1);
  if (program_.tensor) SliceView(program_.tensor->view, axis, start, size);
  if (!producer_) {
    SliceView(view_, axis, start, size);
    builder.ShrinkTo(view_);
  } else if (!IsMixed(axis)) {
    axes_[axis].start += axes_[axis].flipped ? desc_.shape[axis] - start - size : start;
  }
  desc_.shape[axis] = size;
}

void Value::KeepEvery(PlanBuilder& builder, int axis, int64_t stride) {
  const int64_t size = CeilDiv(desc_.shape[axis], stride);
  if (size == desc_.shape[axis]) return;
  if (producer_) Compute(builder);
  if (program_.channel_axis == axis) program_.SelectChannels(0, size, static_cast<int>(stride));
  view_.strides[axis] *= stride;
  view_.shape[axis] = desc_.shape[axis] = size;
}

void Value::Broadcast(PlanBuilder& builder, int axis, int64_t size) {
  if (producer_) Compute(builder);
  view_.strides[axis] = 0;
  view_.shape[axis] = desc_.shape[axis] = size;
}

void Value::Reshape(PlanBuilder& builder, const Shape& shape) {
  if (shape == desc_.shape) return;
  if (producer_ || program_.channel_axis >= 0) Compute(builder);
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

bool Value::MustStoreBefore(int channel_axis, DataType result) const {
  // A comparison gives values that the type holds.
  const bool rounded = !program_.empty() && program_.steps.back().op == kPixelCompare;
  if (pending() && IsRoundedByStore(desc_.dtype) && !rounded) return true;
  if (producer_ && producer_->keeps_type && result != desc_.dtype) return true;
  if (channel_axis < 0) return false;
  return (program_.channel_axis >= 0 && program_.channel_axis != channel_axis) ||
         (producer_ && !Has(producer_->channel_axes, axes_[channel_axis].source));
}

void Value::Apply(PlanBuilder& builder, const PixelProgram& steps, const TensorDesc& result) {
  if (MustStoreBefore(steps.channel_axis, result.dtype)) Compute(builder);
  program_.Append(steps);
  desc_ = result;
}

bool Value::CanReadTensor(DataType result) const {
  return producer_ && producer_->reads_tensor && !program_.tensor && !MustStoreBefore(-1, result) &&
         !IsWide(desc_.elements());
}

bool Value::CanMix(int axis, DataType result) const {
  // A matrix adds its terms in one order, so the channels must not come to it flipped. And it
  // changes the elements by which a second tensor is found.
  const bool unfit = producer_ && (producer_->pixel_axis != axes_[axis].source ||
                                   axes_[axis].flipped || program_.tensor);
  return !unfit && !MustStoreBefore(axis, result);
}

bool Value::ComputesPixels() const { return pending() && CanMix(desc_.rank() - 1, desc_.dtype); }

void Value::ApplyToPixels(PlanBuilder& builder, const PixelProgram& steps, const TensorDesc& result,
                          const std::function<Producer(const View&)>& reader) {
  if (!CanMix(steps.channel_axis, result.dtype)) Compute(builder);
  if (!producer_) SetProducer(reader(view_));
  program_.Append(steps);
  desc_ = result;
}

PixelProgram Value::TakeProgram(int channel_axis) {
  if (program_.tensor || program_.MixedChannels() > 0 ||
      (program_.channel_axis >= 0 && program_.channel_axis != channel_axis)) {
    return {};
  }
  desc_.dtype = producer_ ? produced_type_ : view_.dtype;
  return std::exchange(program_, {});
}

Producer Value::AsProducer(PlanBuilder& builder, int channel_axis,
                           const std::function<Producer(const View&)>& reader) && {
  if (program_.tensor || !std::ranges::is_sorted(axes_, {}, &Axis::source) ||
      (program_.channel_axis >= 0 && program_.channel_axis != channel_axis)) {
    Compute(builder);
  }
  if (!producer_) SetProducer(reader(view_));
  Producer joined{
      .window_axes = producer_->window_axes,
      .channel_axes = channel_axis < 0 ? 0 : producer_->channel_axes & 1U << channel_axis,
      .lane_axis = producer_->lane_axis,
      .keeps_type = producer_->keeps_type};
  // No copy is made, since a decoder leaves pixels out only for a view's sole owner.
  joined.record = [value = std::move(*this)](PlanBuilder& builder, const Store& store) mutable {
    for (int axis = 0; axis < value.desc_.rank(); ++axis) {
      value.Slice(builder, axis, store.start[axis], store.to.shape[axis]);
    }
    value.program_.Append(store.program);
    value.producer_->record(builder, value.StoreTo(store.to));
  };
  return joined;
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

const View& Value::StridedAsProduced(PlanBuilder& builder) {
  std::vector<int> flipped;
  for (int axis = 0; axis < std::ssize(axes_); ++axis) {
    if (axes_[axis].flipped && axes_[axis].source != producer_->pixel_axis) flipped.push_back(axis);
  }
  for (const int axis : flipped) Flip(axis);
  Strided(builder);
  for (const int axis : flipped) Flip(axis);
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
    view_ = RecordMove(builder, std::move(view_), program_, desc_.dtype);
  }
  axes_.clear();
  program_ = {};
}

Store Value::StoreTo(const View& to) const {
  const size_t rank = axes_.size();
  Store store{Shape(rank), to, program_};
  for (size_t axis = 0; axis < rank; ++axis) {
    const auto [source, start, flipped] = axes_[axis];
    const int64_t size = desc_.shape[axis];
    store.start[source] = start;
    store.to.shape[source] = size;
    store.to.strides[source] = to.strides[axis];
    if (flipped) FlipView(store.to, source);
    if (program_.channel_axis == static_cast<int>(axis)) {
      store.program.channel_axis = source;
      if (flipped) store.program.SelectChannels(size - 1, size, -1);
    }
  }
  return store;
}

void Value::Produce(PlanBuilder& builder, const Producer& producer) {
  const size_t rank = axes_.size();
  Store store = StoreTo({nullptr, desc_.dtype, desc_.shape, DenseStrides(desc_.shape)});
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
  for (size_t axis = 0; program_.tensor && axis < rank; ++axis) {
    View& tensor = store.program.tensor->view;
    const int source = axes_[axis].source;
    tensor.shape[source] = desc_.shape[axis];
    tensor.strides[source] = program_.tensor->view.strides[axis];
    if (axes_[axis].flipped) FlipView(tensor, source);
  }
  producer.record(builder, store);
  View reordered{std::move(store.to.buffer), desc_.dtype, desc_.shape, Shape(rank)};
  for (size_t axis = 0; axis < rank; ++axis) {
    reordered.strides[axis] = store.to.strides[axes_[axis].source];
    if (axes_[axis].flipped) FlipView(reordered, static_cast<int>(axis));
  }
  view_ = RecordMove(builder, std::move(reordered), {}, desc_.dtype);
}

}  // namespace pixmill
