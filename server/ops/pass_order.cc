#include "server/ops/pass_order.h"

#include <algorithm>

#include "kernels/resize_bytes_down.cl"
#include "server/base/checked.h"
#include "server/plan/axes.h"
#include "server/plan/move.h"

namespace pixmill {

bool IsDownFirst(v1::Resize::PassOrder order, const AxisScale& columns, const AxisScale& rows) {
  const int64_t lost_rows = rows.source - rows.scaled;
  if (lost_rows <= 0) return false;
  if (order == v1::Resize::PILLOW_12) return rows.source > 100 * columns.source;
  return order == v1::Resize::PILLOW_13 && lost_rows > 2 * (columns.source - columns.scaled);
}

View RecordPassDown(PlanBuilder& builder, const TapTable& rows, View source, int64_t height) {
  if (!HasPackedRows(source)) source = RecordMove(builder, source, {}, source.dtype);
  const ImageShape image(source.shape);
  const DeviceTraits& traits = builder.traits();
  const int group = traits.Tuned("resize_bytes_down.group");
  const int words = traits.Tuned("resize_bytes_down.words");
  const int64_t row_bytes = image.width * image.channels;
  const int64_t tile_bytes = int64_t{4} * words * kBytesDownSharing;
  const int64_t tile_height = group / kBytesDownSharing;
  const ResizeBytesDownParams params{LayoutOf(source),
                                     DivisorOf(CeilDiv(row_bytes, tile_bytes)),
                                     DivisorOf(CeilDiv(height, tile_height)),
                                     row_bytes,
                                     RoundUp(row_bytes, 16),
                                     height};
  View result = builder.NewTensor(DataType::kUint8, {image.images, height, params.pitch});
  builder.AddLaunch(
      Kernel("resize_bytes_down", group, {{"WORDS", words}, {"LANES", 4}, BytesInPtx(traits)}),
      WithGroupWork(
          ElementCount({tile_bytes, std::min(tile_height, height), RoundUp(rows.most_taps(), 4)}),
          MakeRow(ElementCount({image.images, params.tiles_across.size, params.tiles_down.size}),
                  {Write(result), Read(source), builder.Constant(rows.Words(true))}, params)));
  result.shape = {image.images, height, image.width, image.channels};
  result.strides = {result.strides[0], params.pitch, image.channels, 1};
  return result;
}

}  // namespace pixmill
