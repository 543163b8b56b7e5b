// MixUp and CutMix, which pair each row of a batch with the one before it.
#include <algorithm>
#include <cmath>

#include "kernels/mix_rows.cl"
#include "server/base/checked.h"
#include "server/ops/image.h"
#include "server/ops/operators.h"
#include "server/plan/axes.h"
#include "server/plan/element_work.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

// The logarithm of a draw from Gamma(shape, 1), by Marsaglia and Tsang's method. For a small shape
// the draw itself would often round to 0.
double LogOfGammaDraw(double shape, Dice& dice) {
  const double d = shape + 2.0 / 3;
  while (true) {
    const double normal = dice.Normal();
    const double log_uniform = std::log1p(-dice.Fraction());
    const double v = std::pow(1 + normal / std::sqrt(9 * d), 3);
    if (v <= 0 || log_uniform > normal * normal / 2 + d * (1 - v + std::log(v))) continue;
    // That was a draw for shape + 1.
    return std::log(d * v) + std::log1p(-dice.Fraction()) / shape;
  }
}

// From Beta(alpha, alpha).
StatusOr<double> DrawWeight(double alpha, Dice& dice) {
  if (!(alpha >= 1e-9 && alpha <= 1e9)) {
    return BadRequest("alpha must be from 1e-9 to 1e9, not ", alpha);
  }
  const double own = LogOfGammaDraw(alpha, dice);
  const double other = LogOfGammaDraw(alpha, dice);
  return 1 / (1 + std::exp(other - own));
}

// `params` has its weights or its box. `rows` is dense.
View RecordMix(PlanBuilder& builder, const View& rows, MixRowsParams params, DataType type,
               bool cut) {
  const int group = builder.traits().Tuned("mix_rows.group");
  const int chunks = builder.traits().Tuned("mix_rows.chunks");
  params.rows = rows.shape[0];
  params.row_bytes = ElementCount(rows.shape) / params.rows * SizeOf(rows.dtype);
  const int64_t lead = params.row_bytes % 16 == 0 ? 0 : 16 - SizeOf(rows.dtype);
  params.chunks_per_row = DivisorOf(CeilDiv(params.row_bytes + lead, 16));
  params.chunks = params.chunks_per_row.size * params.rows;
  View output = builder.NewTensor(rows.dtype, rows.shape);
  const int64_t element_work = 4 + 3 * WorkOfConversion(type, builder.traits());
  builder.AddLaunch(Kernel("mix_rows", group,
                           {{"TYPE", type},
                            {"CUT", cut},
                            {"CHUNKS", chunks},
                            {"WIDE", IsWide(SaturatingMultiply(params.chunks, 16))}}),
                    WithGroupWork(int64_t{group} * chunks * 16 / SizeOf(type) * element_work,
                                  MakeRow(CeilDiv(params.chunks, int64_t{group} * chunks),
                                          {Write(output), Read(rows)}, params)));
  return output;
}

StatusOr<std::vector<v1::Step>> DrawMixUp(const v1::Step& step,
                                          std::span<const Argument> /*inputs*/, Dice& dice) {
  const v1::MixUp& mix = step.mix_up();
  const double alpha = mix.has_alpha() ? mix.alpha() : 1;
  if (mix.has_weight() && alpha != 1) return BadRequest("weight is in place of alpha");
  ASSIGN_OR_RETURN(const double weight, mix.has_weight() ? mix.weight() : DrawWeight(alpha, dice));
  std::vector<v1::Step> drawn(1);
  drawn[0].mutable_mix_up()->set_weight(weight);
  return drawn;
}

StatusOr<TensorDesc> InferMixUp(const v1::Step& step, std::span<const Argument> inputs,
                                const Limits& /*limits*/) {
  constexpr int64_t kMostChannels = 4;
  const TensorDesc& desc = inputs[0].desc;
  RETURN_IF_ERROR(CheckComputable(desc.dtype));
  if (desc.rank() == 0) return BadRequest("inputs: takes a batch [N,...], not one number");
  if (desc.rank() == 3 && desc.shape[2] <= kMostChannels) {
    return BadRequest("inputs: takes a batch [N,...], but ", ToString(desc.shape),
                      " looks like one image; send a batch, or reshape it to four axes");
  }
  RETURN_IF_ERROR(CheckFraction("weight", step.mix_up().weight()));
  return desc;
}

StatusOr<Value> LowerMixUp(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                           PlanBuilder& builder) {
  const double weight = step.mix_up().weight();
  if (weight == 1 || output.elements() == 0) return std::move(inputs[0]);
  // The weights add up to 1, so quantized values mix as they are stored.
  const MixRowsParams params{.own_weight = static_cast<float>(WithoutSubnormal(weight)),
                             .other_weight = static_cast<float>(1 - weight)};
  return Value(output, RecordMix(builder, inputs[0].Dense(builder), params, output.dtype, false));
}

Status CheckImages(const TensorDesc& desc) {
  if (desc.rank() != 4) {
    return BadRequest("inputs: takes a batch of images [N,H,W,C], not ", ToString(desc.shape));
  }
  RETURN_IF_ERROR(CheckImage(desc));
  return CheckSides(desc.shape[2], desc.shape[1]);
}

StatusOr<std::vector<v1::Step>> DrawCutMix(const v1::Step& step, std::span<const Argument> inputs,
                                           Dice& dice) {
  const v1::CutMix& mix = step.cut_mix();
  RETURN_IF_ERROR(CheckImages(inputs[0].desc));
  const ImageShape image(inputs[0].desc.shape);
  std::vector<int64_t> box(mix.box().begin(), mix.box().end());
  const double alpha = mix.has_alpha() ? mix.alpha() : 1;
  if (box.empty()) {
    ASSIGN_OR_RETURN(const double weight, DrawWeight(alpha, dice));
    // Around any pixel, and cut off at the image's edges.
    const auto draw_side = [&](int64_t size) {
      const auto centre = static_cast<int64_t>(dice.Fraction() * static_cast<double>(size));
      const auto half = static_cast<int64_t>(std::sqrt(1 - weight) / 2 * static_cast<double>(size));
      const int64_t first = std::max<int64_t>(centre - half, 0);
      return std::pair(first, std::min(centre + half, size) - first);
    };
    const auto [x, width] = draw_side(image.width);
    const auto [y, height] = draw_side(image.height);
    box = {x, y, width, height};
  } else if (alpha != 1) {
    return BadRequest("box is in place of alpha");
  }
  if (box.size() == 4) box.insert(box.end(), {image.width, image.height});
  std::vector<v1::Step> drawn(1);
  for (const int64_t number : box) drawn[0].mutable_cut_mix()->add_box(static_cast<int>(number));
  return drawn;
}

StatusOr<TensorDesc> InferCutMix(const v1::Step& step, std::span<const Argument> inputs,
                                 const Limits& /*limits*/) {
  const auto& box = step.cut_mix().box();
  if (box.size() != 6) return BadRequest("box takes 4 or 6 numbers, not ", box.size());
  if (*std::ranges::min_element(box) < 0 || box[4] == 0 || box[5] == 0 ||
      box[2] > box[4] - box[0] || box[3] > box[5] - box[1]) {
    return BadRequest("box: the box at x ", box[0], ", y ", box[1], " of width ", box[2],
                      " and height ", box[3], " is not within the ", box[4], "x", box[5], " image");
  }
  return inputs[0].desc;
}

StatusOr<Value> LowerCutMix(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                            PlanBuilder& builder) {
  const auto& box = step.cut_mix().box();
  const ImageShape image(output.shape);
  const auto scaled = [](int64_t edge, int64_t from, int64_t to) {
    return (2 * edge * to + from) / (2 * from);
  };
  const int64_t left = scaled(box[0], box[4], image.width);
  const int64_t right = scaled(box[0] + box[2], box[4], image.width);
  const int64_t top = scaled(box[1], box[5], image.height);
  const int64_t bottom = scaled(box[1] + box[3], box[5], image.height);
  Value& value = inputs[0];
  if (left == right || top == bottom || output.elements() == 0) return std::move(value);

  // Channels that lie in planes are mixed there.
  value.Permute({0, 3, 1, 2});
  const bool planar = value.Strided(builder).IsDense();
  if (!planar) value.Permute({0, 2, 3, 1});
  const DataType unit = UnitType(std::min(SizeOf(output.dtype), 4));
  const int64_t pixel = (planar ? 1 : image.channels) * SizeOf(output.dtype) / SizeOf(unit);
  const MixRowsParams params{.columns = DivisorOf(image.width * pixel),
                             .lines = DivisorOf(image.height),
                             .box_left = left * pixel,
                             .box_right = right * pixel,
                             .box_top = static_cast<int>(top),
                             .box_bottom = static_cast<int>(bottom)};
  Value mixed(value.desc(), RecordMix(builder, value.Dense(builder), params, unit, true));
  if (planar) mixed.Permute({0, 2, 3, 1});
  return mixed;
}

Motion MixUpMotion(const v1::Step& /*step*/, std::span<const Argument> /*inputs*/,
                   const TensorDesc& output) {
  Motion motion = KeepingAxes(output.rank());
  motion.axes[0] = {};
  motion.refusal = "mixes the image's rows";
  return motion;
}

}  // namespace

Operator MixUpOperator() {
  return {.infer = InferMixUp, .lower = LowerMixUp, .motion = MixUpMotion, .draw = DrawMixUp};
}

Operator CutMixOperator() {
  return {.infer = InferCutMix, .lower = LowerCutMix, .draw = DrawCutMix};
}

}  // namespace pixmill
