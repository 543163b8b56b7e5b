#include "server/ops/windows.h"

#include <cstdlib>

#include "kernels/fold_windows.cl"
#include "server/base/checked.h"
#include "server/plan/element_work.h"

namespace pixmill {
namespace {

int64_t BytesOfTables(const Windows& windows, const WindowAxis& axis, int64_t outputs) {
  const int64_t weights = windows.even_weights ? 1 : axis.most_taps;
  return SaturatingMultiply(outputs,
                            int64_t{sizeof(AxisWindow)} + weights * int64_t{sizeof(float)});
}

int64_t WorkOfValue(const Windows& windows, const View& source, const DeviceTraits& traits) {
  const int64_t apart = std::max(std::abs(source.strides[3]) * windows.channel_step,
                                 std::abs(source.strides[2]) * windows.columns.dilation / 16);
  // Short rows of taps, and taps or channels that lie far apart, miss the cache.
  constexpr int64_t kMiss = 8;
  const int64_t per_tap = (apart * SizeOf(source.dtype) >= kCacheLineBytes / 4 ? kMiss : 2) +
                          WorkOfConversion(source.dtype, traits);
  return SaturatingMultiply(windows.rows.most_taps, 2 + windows.columns.most_taps * per_tap);
}

void RecordWindows(PlanBuilder& builder, const Windows& windows, View source, const Store& store) {
  const Shape start = AsFourAxes(store.start, 0);
  const Shape shape = AsFourAxes(store.to.shape, 1);
  const int64_t bytes = SaturatingAdd(BytesOfTables(windows, windows.rows, shape[1]),
                                      BytesOfTables(windows, windows.columns, shape[2]));
  if (!builder.ReserveConstants(bytes).ok()) return;  // The planner refuses the request.

  const int64_t size = SizeOf(source.dtype);
  std::vector<AxisWindow> table;
  std::vector<float> weights;
  for (const int axis : {1, 2}) {
    const WindowAxis& along = axis == 1 ? windows.rows : windows.columns;
    for (int64_t i = 0; i < shape[axis]; ++i) {
      const TapWindow window = along.window(start[axis] + i);
      table.push_back(
          {(window.first * source.strides[axis] + window.channel * source.strides[3]) * size,
           static_cast<int>(window.taps), static_cast<int>(weights.size())});
      weights.insert(weights.end(), window.weights.begin(), window.weights.end());
    }
  }

  const int64_t work = WorkOfValue(windows, source, builder.traits());
  source.strides[3] *= windows.channel_step;
  source.offset += start[0] * source.strides[0] + start[3] * source.strides[3];
  PixelProgram rounding;
  if (windows.fold == kFoldSum) AppendRounding({source.dtype}, rounding);
  const RunTarget target(store, source, rounding);
  const FoldWindowsParams params{
      .runs = target.params(),
      .image_stride = source.strides[0] * size,
      .row_stride = source.strides[1] * windows.rows.dilation * size,
      .column_stride = source.strides[2] * windows.columns.dilation * size,
      .channel_stride = source.strides[3] * size,
      .weight_step = windows.even_weights ? 0 : 1,
  };
  target.Record(builder, "fold_windows", {{"FOLD", windows.fold}},
                {builder.Constant(std::move(table)), builder.Constant(std::move(weights))}, params,
                work);
}

}  // namespace

Value FoldWindows(PlanBuilder& builder, Value& image, Windows windows, const TensorDesc& output) {
  if (output.elements() == 0) return {output, builder.NewTensor(output.dtype, output.shape)};
  View source = AsFourAxes(image.Strided(builder));
  // A window may start at any multiple of the output's channels, and runs must still be aligned.
  source.shape[3] = ImageShape(output.shape).channels;
  const auto record = [windows = std::move(windows), source](PlanBuilder& builder,
                                                             const Store& store) {
    RecordWindows(builder, windows, source, store);
  };
  return {output, RunProducer(output.shape, record)};
}

}  // namespace pixmill
