#include <algorithm>
#include <cmath>

#include "server/base/checked.h"
#include "server/ops/checks.h"
#include "server/ops/conv.h"
#include "server/ops/operators.h"
#include "server/plan/axes.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

using Integers = google::protobuf::RepeatedField<int32_t>;

// The kernels count a padded side, the channels and the weights of one output in an int.
constexpr int64_t kLargestCount = 1 << 28;

bool IsChannelsLast(const v1::Conv2d& conv) { return conv.layout() == v1::Conv2d::NHWC; }

// Puts a list in the layout's order into [N, C, H, W].
Shape ChannelsFirst(const v1::Conv2d& conv, const Shape& list) {
  return IsChannelsLast(conv) ? Shape{list[0], list[3], list[1], list[2]} : list;
}

View ChannelsFirst(const v1::Conv2d& conv, View view) {
  view.shape = ChannelsFirst(conv, view.shape);
  view.strides = ChannelsFirst(conv, view.strides);
  return view;
}

int At(const Integers& list, int index, int fallback) {
  return list.empty() ? fallback : list[index];
}

int64_t GroupsOf(const v1::Conv2d& conv) { return std::max(conv.groups(), 1); }

ConvWindow WindowOf(const v1::Conv2d& conv) {
  return {At(conv.pads(), 0, 0),    At(conv.pads(), 1, 0),      At(conv.strides(), 0, 1),
          At(conv.strides(), 1, 1), At(conv.dilations(), 0, 1), At(conv.dilations(), 1, 1)};
}

bool SuitsWinograd(const v1::Conv2d& conv, const Shape& weights) {
  const ConvWindow window = WindowOf(conv);
  return weights[2] == 3 && weights[3] == 3 && GroupsOf(conv) == 1 && window.stride_y == 1 &&
         window.stride_x == 1 && window.dilation_y == 1 && window.dilation_x == 1;
}

Status CheckFields(const v1::Conv2d& conv) {
  RETURN_IF_ERROR(CheckEnum("layout", conv.layout()));
  RETURN_IF_ERROR(CheckEnum("activation", conv.activation()));
  RETURN_IF_ERROR(CheckEnum("algorithm", conv.algorithm()));
  RETURN_IF_ERROR(CheckEnum("precision", conv.precision()));
  RETURN_IF_ERROR(CheckList("pads", conv.pads(), 4, 0));
  RETURN_IF_ERROR(CheckList("strides", conv.strides(), 2, 1));
  RETURN_IF_ERROR(CheckList("dilations", conv.dilations(), 2, 1));
  if (conv.groups() < 0) return BadRequest("groups ", conv.groups(), " cannot be negative");
  return OkStatus();
}

template <typename... Parts>
Status Misfit(std::span<const Argument> inputs, const Parts&... reason) {
  return BadRequest("inputs: x is ", ToString(inputs[0].desc), " and the weights are ",
                    ToString(inputs[1].desc), "; ", reason...);
}

Status CheckInputs(const v1::Conv2d& conv, std::span<const Argument> inputs) {
  const TensorDesc& x = inputs[0].desc;
  const TensorDesc& weights = inputs[1].desc;
  if ((x.dtype != DataType::kFloat32 && x.dtype != DataType::kFloat16) ||
      weights.dtype != x.dtype) {
    return Misfit(inputs, "their dtype must be FLOAT32 for both or FLOAT16 for both");
  }
  if (x.rank() != 4 || weights.rank() != 4) return Misfit(inputs, "both must have rank 4");
  const int64_t channels = ChannelsFirst(conv, x.shape)[1];
  const int64_t groups = GroupsOf(conv);
  if (channels % groups != 0 || weights.shape[0] % groups != 0) {
    return Misfit(inputs, "groups ", groups, " must divide the ", channels, " input and the ",
                  weights.shape[0], " output channels");
  }
  if (weights.shape[1] != channels / groups) {
    return Misfit(inputs, "as ", IsChannelsLast(conv) ? "NHWC" : "NCHW", " with groups ", groups,
                  ", x needs weights of shape [K,", channels / groups, ",R,S]");
  }
  if (weights.shape[2] == 0 || weights.shape[3] == 0) {
    return Misfit(inputs, "the weights' height and width must be at least 1");
  }
  const int64_t depth =
      ElementCount({std::max<int64_t>(weights.shape[1], 1), weights.shape[2], weights.shape[3]});
  if (std::max({channels, weights.shape[0], depth}) > kLargestCount) {
    return Misfit(inputs, "there may be at most ", kLargestCount,
                  " channels, and as many weights for each");
  }
  if (inputs.size() > 2 &&
      (inputs[2].desc.dtype != x.dtype || inputs[2].desc.shape != Shape{weights.shape[0]})) {
    return BadRequest("inputs: the bias is ", ToString(inputs[2].desc), " and the weights are ",
                      ToString(weights), "; the bias must be ",
                      ToString(TensorDesc{x.dtype, {weights.shape[0]}}));
  }
  return OkStatus();
}

// `axis` is 0 for the height, 1 for the width.
StatusOr<int64_t> OutputSide(const v1::Conv2d& conv, std::span<const Argument> inputs, int axis) {
  const char* name = axis == 0 ? "height" : "width";
  const int64_t pads = int64_t{At(conv.pads(), axis, 0)} + At(conv.pads(), axis + 2, 0);
  const int64_t padded = SaturatingAdd(ChannelsFirst(conv, inputs[0].desc.shape)[2 + axis], pads);
  const int64_t reach = (inputs[1].desc.shape[2 + axis] - 1) * At(conv.dilations(), axis, 1) + 1;
  if (padded > kLargestCount) {
    return Misfit(inputs, "with pads, the ", name, " is over ", kLargestCount);
  }
  if (padded < reach) {
    return Misfit(inputs, "with pads the ", name, " is ", padded,
                  ", and with dilations the weights need ", reach);
  }
  return (padded - reach) / At(conv.strides(), axis, 1) + 1;
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::Conv2d& conv = step.conv2d();
  RETURN_IF_ERROR(CheckFields(conv));
  RETURN_IF_ERROR(CheckInputs(conv, inputs));
  const Shape& weights = inputs[1].desc.shape;
  const bool winograd =
      conv.algorithm() == v1::Conv2d::WINOGRAD_2X2 || conv.algorithm() == v1::Conv2d::WINOGRAD_4X4;
  if (winograd && !SuitsWinograd(conv, weights)) {
    return BadRequest(
        "algorithm: the Winograd forms need 3x3 weights, strides and dilations of 1, ",
        "and one group; the weights are ", ToString(weights));
  }
  ASSIGN_OR_RETURN(const int64_t height, OutputSide(conv, inputs, 0));
  ASSIGN_OR_RETURN(const int64_t width, OutputSide(conv, inputs, 1));
  const int64_t images = inputs[0].desc.shape[0];
  if (IsWide(ElementCount({images, height, width}))) {
    return Misfit(inputs, "with these pads the output has about 2^31 pixels or more; split it");
  }
  return TensorDesc{inputs[0].desc.dtype, IsChannelsLast(conv)
                                              ? Shape{images, height, width, weights[0]}
                                              : Shape{images, weights[0], height, width}};
}

PixelProgram ProgramOf(const v1::Conv2d& conv, DataType dtype, const PixelProgram& later) {
  PixelProgram program;
  if (conv.activation() != v1::Conv2d::ACTIVATION_UNSPECIFIED) {
    const float highest = conv.activation() == v1::Conv2d::RELU6 ? 6.0F : INFINITY;
    program.steps.push_back({.op = kPixelClamp, .lowest = 0, .highest = highest});
  }
  if (!later.empty()) AppendRounding({dtype}, program);
  program.Append(later);
  return WithoutLastHalf(std::move(program), dtype);
}

// Whether fewer multiplications can pay for the transforms, and on a GPU for two more launches.
bool RepaysTransforms(const Convolution& conv, const DeviceTraits& traits) {
  const int64_t inputs = conv.weights.shape[1];
  const int64_t channels = std::min(conv.weights.shape[0], inputs);
  const int64_t millions =
      SaturatingMultiply(ElementCount(conv.output.shape), 9 * inputs) / 1'000'000;
  if (SuitsHopper(conv, traits)) {
    return !conv.reduced && channels >= traits.Tuned("conv.winograd_wgmma_channels") &&
           millions >= traits.Tuned("conv.winograd_mma_millions");
  }
  if (conv.reduced && HasTensorCores(traits)) {
    return conv.input.dtype == DataType::kFloat32 &&
           channels >= traits.Tuned("conv.winograd_mma_channels") &&
           millions >= traits.Tuned("conv.winograd_mma_millions");
  }
  // A small direct convolution takes as long as one work-group's sum over the channels.
  return channels >= traits.Tuned("conv.winograd_channels") &&
         (FusesWinograd(conv, traits) || inputs >= traits.Tuned("conv.winograd_inputs") ||
          millions >= traits.Tuned("conv.winograd_millions"));
}

// For weights that suit the Winograd forms.
v1::Conv2d::Algorithm FastestAlgorithm(const Convolution& conv, const DeviceTraits& traits) {
  if (!RepaysTransforms(conv, traits)) return v1::Conv2d::DIRECT;
  if (FusesWinograd(conv, traits)) return v1::Conv2d::WINOGRAD_4X4;
  const int64_t weight_rows = traits.Tuned("conv.weight_rows");
  const Shape& shape = conv.output.shape;
  const auto cost = [&](int64_t tile) {
    const int64_t tiles = shape[0] * CeilDiv(shape[2], tile) * CeilDiv(shape[3], tile);
    return (tile + 2) * (tile + 2) * (tiles + weight_rows);
  };
  if (cost(1) <= std::min(cost(2), cost(4))) return v1::Conv2d::DIRECT;
  return cost(2) <= cost(4) ? v1::Conv2d::WINOGRAD_2X2 : v1::Conv2d::WINOGRAD_4X4;
}

void Record(PlanBuilder& builder, const v1::Conv2d& message, const Convolution& conv) {
  v1::Conv2d::Algorithm algorithm = message.algorithm();
  if (algorithm == v1::Conv2d::ALGORITHM_UNSPECIFIED) {
    algorithm = SuitsWinograd(message, conv.weights.shape)
                    ? FastestAlgorithm(conv, builder.traits())
                    : v1::Conv2d::DIRECT;
  }
  if (algorithm == v1::Conv2d::DIRECT) {
    RecordDirect(builder, conv, /*keeps_infinities=*/message.algorithm() == v1::Conv2d::DIRECT);
  } else {
    RecordWinograd(builder, conv, algorithm == v1::Conv2d::WINOGRAD_2X2 ? 2 : 4);
  }
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& desc,
                      PlanBuilder& builder) {
  const v1::Conv2d& message = step.conv2d();
  if (desc.elements() == 0) return Value(desc, builder.NewTensor(desc.dtype, desc.shape));

  const Convolution reading{
      .input = ChannelsFirst(message, inputs[0].Strided(builder)),
      .weights = inputs[1].Strided(builder),
      .bias = inputs.size() > 2 ? std::optional(inputs[2].Dense(builder)) : std::nullopt,
      .groups = GroupsOf(message),
      .window = WindowOf(message),
      .reduced = message.precision() == v1::Conv2d::REDUCED || desc.dtype == DataType::kFloat16,
  };
  const auto record = [&message, reading](PlanBuilder& builder, const Store& store) {
    Convolution conv = reading;
    conv.output = ChannelsFirst(message, store.to);
    conv.program = ProgramOf(message, store.to.dtype, store.program);
    Record(builder, message, conv);
  };
  return Value(desc, Producer{.record = record,
                              .window_axes = 0,
                              .channel_axes = IsChannelsLast(message) ? 1U << 3 : 1U << 1,
                              .lane_axis = 3,
                              .reads_tensor = true,
                              .keeps_type = true});
}

Motion MotionOf(const v1::Step& step, std::span<const Argument> inputs,
                const TensorDesc& /*output*/) {
  const v1::Conv2d& conv = step.conv2d();
  // An output pixel lies at the middle of the pixels that it reads.
  const auto along = [&](int axis) {
    const int64_t reach = (inputs[1].desc.shape[2 + axis] - 1) * At(conv.dilations(), axis, 1) + 1;
    const double stride = At(conv.strides(), axis, 1);
    return std::pair(1 / stride,
                     0.5 + (At(conv.pads(), axis, 0) - static_cast<double>(reach) / 2) / stride);
  };
  const auto [scale_y, y] = along(0);
  const auto [scale_x, x] = along(1);
  Motion motion = MovingImage(inputs[0].desc, Scaling(scale_x, scale_y, x, y));
  motion.row_axis = IsChannelsLast(conv) ? 1 : 2;
  return motion;
}

}  // namespace

Operator Conv2dOperator() { return {.infer = Infer, .lower = Lower, .motion = MotionOf}; }

}  // namespace pixmill
