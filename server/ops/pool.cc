#include <algorithm>

#include "server/base/checked.h"
#include "server/ops/operators.h"
#include "server/ops/windows.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

const v1::Pool& PoolOf(const v1::Step& step) {
  return step.has_max_pool() ? step.max_pool() : step.average_pool();
}

struct PoolAxis {
  // `axis` is 0 for the rows, 1 for the columns.
  PoolAxis(const v1::Pool& pool, const TensorDesc& input, int axis)
      : side(axis == 0 ? ImageShape(input.shape).height : ImageShape(input.shape).width),
        size(pool.size(axis)),
        stride(pool.strides().empty() ? size : pool.strides(axis)),
        dilation(pool.dilations().empty() ? 1 : pool.dilations(axis)),
        before(pool.pads().empty() ? 0 : pool.pads(axis)),
        after(pool.pads().empty() ? 0 : pool.pads(axis + 2)),
        ceil_mode(pool.ceil_mode()) {}

  int64_t reach() const { return (size - 1) * dilation + 1; }

  // 0 or less if no window fits.
  int64_t outputs() const {
    const int64_t spare = before + side + after - reach() + (ceil_mode ? stride - 1 : 0);
    if (spare < 0) return 0;
    const int64_t last = spare / stride;
    return ceil_mode && last * stride >= before + side ? last : last + 1;
  }

  // How many of the output's taps lie before `end`.
  int64_t TapsBefore(int64_t output, int64_t end) const {
    return std::min(CeilDiv(std::max<int64_t>(end - (output * stride - before), 0), dilation),
                    size);
  }

  int64_t side;
  int64_t size;
  int64_t stride;
  int64_t dilation;
  int64_t before;
  int64_t after;
  bool ceil_mode;
};

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::Pool& pool = PoolOf(step);
  const TensorDesc& input = inputs[0].desc;
  RETURN_IF_ERROR(CheckFeatureMaps(input));
  if (pool.size().empty()) return BadRequest("size is required");
  RETURN_IF_ERROR(CheckList("size", pool.size(), 2, 1));
  RETURN_IF_ERROR(CheckList("strides", pool.strides(), 2, 1));
  RETURN_IF_ERROR(CheckList("pads", pool.pads(), 4, 0));
  RETURN_IF_ERROR(CheckList("dilations", pool.dilations(), 2, 1));
  if (pool.count_pads() && (step.has_max_pool() || input.quantization)) {
    return BadRequest("count_pads is only for average_pool, and not for quantized values");
  }
  const PoolAxis rows(pool, input, 0);
  const PoolAxis columns(pool, input, 1);
  if (rows.outputs() <= 0 || columns.outputs() <= 0) {
    return BadRequest("size: with dilations a window is ", rows.reach(), " by ", columns.reach(),
                      ", which does not fit ", ToString(input.shape), " with its pads");
  }
  RETURN_IF_ERROR(CheckSides(columns.outputs(), rows.outputs()));
  return WithSize(input, columns.outputs(), rows.outputs());
}

WindowAxis WindowsAlong(const PoolAxis& axis, bool averages, bool count_pads) {
  const auto window = [=](int64_t output) {
    const int64_t skipped = axis.TapsBefore(output, 0);
    const int64_t taps = axis.TapsBefore(output, axis.side) - skipped;
    TapWindow found{taps > 0 ? output * axis.stride - axis.before + skipped * axis.dilation : 0,
                    taps};
    const int64_t counted = count_pads ? axis.TapsBefore(output, axis.side + axis.after) : taps;
    if (averages) found.weights = {1 / static_cast<float>(std::max<int64_t>(counted, 1))};
    return found;
  };
  return {window, std::min(axis.size, CeilDiv(axis.side, axis.dilation)),
          std::min(axis.dilation, axis.side)};
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const v1::Pool& pool = PoolOf(step);
  const auto along = [&](int axis) {
    return WindowsAlong({pool, inputs[0].desc(), axis}, step.has_average_pool(), pool.count_pads());
  };
  return FoldWindows(builder, inputs[0],
                     {.fold = step.has_max_pool() ? kFoldMax : kFoldSum,
                      .rows = along(0),
                      .columns = along(1),
                      .even_weights = true},
                     output);
}

Motion MotionOf(const v1::Step& step, std::span<const Argument> inputs,
                const TensorDesc& /*output*/) {
  // An output pixel lies at the middle of its window.
  const auto along = [&](int index) {
    const PoolAxis axis(PoolOf(step), inputs[0].desc, index);
    const auto stride = static_cast<double>(axis.stride);
    return std::pair(1 / stride,
                     0.5 + static_cast<double>(2 * axis.before - axis.reach()) / (2 * stride));
  };
  const auto [scale_y, y] = along(0);
  const auto [scale_x, x] = along(1);
  return MovingImage(inputs[0].desc, Scaling(scale_x, scale_y, x, y));
}

}  // namespace

Operator MaxPoolOperator() { return {.infer = Infer, .lower = Lower, .motion = MotionOf}; }
Operator AveragePoolOperator() { return MaxPoolOperator(); }

}  // namespace pixmill
