// Fusion. A Value is a tensor that may not have been computed yet: index changes and the steps
// of a pixel program pile up on it, and cost nothing until something needs its elements in memory.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "server/plan/image_file.h"
#include "server/plan/pixel_program.h"

namespace pixmill {

// What a producer must compute and where it goes, all in the producer's own axes.
struct Store {
  // The first element of the window; `to.shape` is its size.
  Shape start;
  // A dense buffer seen through the permutations and flips that followed the producer.
  View to;
  // Applied to each element after it is rounded to the producer's own type. Channels count from
  // the window's start. With a matrix, `to` has the channels that the program leaves.
  PixelProgram program;
};

// An operator's kernels, recorded only once it is known what follows them.
struct Producer {
  std::function<void(PlanBuilder&, const Store&)> record;
  // Bit masks: the axes that it can compute part of, and those it can look up channels by.
  unsigned window_axes = ~0U;
  unsigned channel_axes = ~0U;
  // The axis along which neighbouring work-items run, if it has one.
  int lane_axis = -1;
  // The axis of at most four channels that it computes together, so that a matrix can mix them.
  int pixel_axis = -1;
  // Whether its kernels can find a program's second tensor.
  bool reads_tensor = false;
  // Whether they can store no type but their own.
  bool keeps_type = false;
};

// Reverses one axis.
void FlipView(View& view, int axis);

class Value {
 public:
  Value(TensorDesc desc, View view) : desc_(std::move(desc)), view_(std::move(view)) {}
  Value(TensorDesc desc, Producer producer);

  const TensorDesc& desc() const { return desc_; }
  // Whether getting the elements takes a launch.
  bool pending() const { return producer_.has_value() || !program_.empty(); }

  // Its bytes, if the step's Operator::reads allows that and they are on the host.
  const Tensor* sent() const { return sent_; }
  void set_sent(const Tensor* tensor) { sent_ = tensor; }
  // As Argument::file.
  const ImageFile* file() const { return file_; }
  void set_file(const ImageFile* file) { file_ = file; }

  // Index changes. New axis i is old axis perm[i].
  void Permute(const Shape& perm);
  void Flip(int axis);
  void Slice(PlanBuilder& builder, int axis, int64_t start, int64_t size);
  // Keeps an axis's first element, and every `stride`th after it.
  void KeepEvery(PlanBuilder& builder, int axis, int64_t stride);
  // Repeats an axis of size 1.
  void Broadcast(PlanBuilder& builder, int axis, int64_t size);
  void Reshape(PlanBuilder& builder, const Shape& shape);

  // Adds steps whose result is a `result`. They have no matrix, and a second tensor only if
  // CanReadTensor().
  void Apply(PlanBuilder& builder, const PixelProgram& steps, const TensorDesc& result);
  bool CanReadTensor(DataType result) const;
  // Whether it has a launch pending on which steps that mix its last axis could ride.
  bool ComputesPixels() const;
  // Adds steps that mix channels. Unless the value's producer has whole pixels, `reader` gives one
  // that reads them from memory.
  void ApplyToPixels(PlanBuilder& builder, const PixelProgram& steps, const TensorDesc& result,
                     const std::function<Producer(const View&)>& reader);

  // For a step whose own kernel can run the pending steps, with channels along `channel_axis`.
  // The value is then what they apply to. Empty if they mix channels or read a second tensor.
  PixelProgram TakeProgram(int channel_axis);

  // All that is pending, as one producer in the value's own axes, for a step that stores over a
  // part of its results. It takes no matrix or second tensor, and channels only along
  // `channel_axis`.
  Producer AsProducer(PlanBuilder& builder, int channel_axis,
                      const std::function<Producer(const View&)>& reader) &&;

  // Each records what is needed to have the elements in memory: with any strides; dense; or dense
  // and alone in their buffer.
  const View& Strided(PlanBuilder& builder);
  const View& Dense(PlanBuilder& builder);
  const View& Whole(PlanBuilder& builder);
  // As Strided(), but an image's flips become strides, and do not change the producer's kernel.
  const View& StridedAsProduced(PlanBuilder& builder);

 private:
  // How one of this value's axes runs over the producer's output.
  struct Axis {
    int source = 0;
    int64_t start = 0;  // The lowest index, flipped or not.
    bool flipped = false;
  };

  void SetProducer(Producer producer);
  // Whether index changes along the axis go to the steps that mix it, and not to the producer.
  bool IsMixed(int axis) const;
  bool CanMix(int axis, DataType result) const;
  bool MustStoreBefore(int channel_axis, DataType result) const;
  void Compute(PlanBuilder& builder);
  // `to` is in the value's axes.
  Store StoreTo(const View& to) const;
  void Produce(PlanBuilder& builder, const Producer& producer);

  TensorDesc desc_;
  View view_;  // Unless there is a producer.
  std::optional<Producer> producer_;
  DataType produced_type_ = DataType::kUint8;
  std::vector<Axis> axes_;
  PixelProgram program_;
  const Tensor* sent_ = nullptr;
  const ImageFile* file_ = nullptr;
};

}  // namespace pixmill
