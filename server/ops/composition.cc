#include "server/ops/composition.h"

#include <algorithm>

#include "kernels/pad.cl"
#include "kernels/pad_rows.cl"
#include "server/base/checked.h"
#include "server/plan/axes.h"

namespace pixmill {
namespace {

ImageLayout SourceLayout(const Padding& padding) {
  return padding.source ? LayoutOf(*padding.source) : ImageLayout{};
}

Operand SourceOperand(const Padding& padding) {
  return padding.source ? Read(*padding.source) : Operand{};
}

// False if kernels/pad_rows.cl cannot do it.
bool RecordPaddedRows(PlanBuilder& builder, const Padding& padding, const Store& store) {
  if (!store.program.empty() || store.to.dtype != padding.dtype || !HasPackedRows(store.to) ||
      (padding.source && !HasPackedRows(*padding.source))) {
    return false;
  }
  const ImageShape window(store.to.shape);
  const int64_t pixel_bytes = window.channels * SizeOf(padding.dtype);
  const int64_t row_bytes = window.width * pixel_bytes;
  // A row may start anywhere in a chunk.
  const int64_t row_chunks = CeilDiv(row_bytes + kPadChunkBytes - 1, kPadChunkBytes);
  const int64_t chunks = window.images * window.height * row_chunks;
  if (IsWide(2 * row_bytes) || IsWide(chunks)) return false;

  std::vector<uint8_t> fill = padding.fill;
  for (int i = 0; !fill.empty() && i < kPadFillSpare; ++i) fill.push_back(uint8_t{fill[i]});
  const PadRowsParams params{
      .output = LayoutOf(store.to),
      .source = SourceLayout(padding),
      .pixel_bytes = DivisorOf(pixel_bytes),
      .row_chunks = DivisorOf(row_chunks),
      .rows = DivisorOf(window.height),
      .x = static_cast<int>(store.start[window.column_axis] - padding.left),
      .y = static_cast<int>(store.start[window.row_axis] - padding.top),
      .chunks = static_cast<int>(chunks),
      .border = padding.border,
  };
  const int group = builder.traits().Tuned("pad_rows.group");
  const int each = builder.traits().Tuned("pad_rows.chunks");
  const int64_t group_chunks = int64_t{group} * each;
  Row row =
      MakeRow(CeilDiv(chunks, group_chunks),
              {Write(store.to), SourceOperand(padding), builder.Constant(std::move(fill))}, params);
  // A mirrored border takes a division for each pixel, which may be each byte.
  row.group_work = group_chunks * kPadChunkBytes * (padding.border == kBorderConstant ? 2 : 6);
  builder.AddLaunch(Kernel("pad_rows", group, {{"CHUNKS", each}}), std::move(row));
  return true;
}

Producer ImageCopier(const View& source) {
  return ImageProducer(source.shape, [source](PlanBuilder& builder, const Store& store) {
    RecordPadding(builder, {source.dtype, source}, store);
  });
}

// Keeps the part of the axis from `start` to `start + size`, and gives whether there is one.
bool Narrow(Store& store, int axis, int64_t start, int64_t size) {
  const int64_t first = std::max(store.start[axis], start);
  const int64_t end = std::min(store.start[axis] + store.to.shape[axis], start + size);
  if (first >= end) return false;
  store.to.offset += (first - store.start[axis]) * store.to.strides[axis];
  store.to.shape[axis] = end - first;
  store.start[axis] = first;
  return true;
}

}  // namespace

void RecordPadding(PlanBuilder& builder, const Padding& padding, const Store& store) {
  if (RecordPaddedRows(builder, padding, store)) return;
  ImageTarget target(store, padding.dtype, builder.traits().Tuned("compose.tile_height"));
  const DataType type = target.PassBitsThrough();
  target.set_taps(2, type);
  target.Record(builder, "pad", kImageGroup, {{"SRC", type}},
                {SourceOperand(padding), builder.Constant(padding.fill)},
                PadParams{target.params(), SourceLayout(padding), static_cast<int>(padding.left),
                          static_cast<int>(padding.top), padding.border});
}

Value WithBox(PlanBuilder& builder, Value image, const Rectangle& box,
              std::function<void(PlanBuilder&, const Store&)> record) {
  const TensorDesc desc = image.desc();
  const ImageShape axes(desc.shape);
  Producer both = std::move(image).AsProducer(builder, axes.channel_axis, ImageCopier);
  both.window_axes &= 1U << axes.row_axis | 1U << axes.column_axis;
  both.record = [axes, box, below = std::move(both.record), above = std::move(record)](
                    PlanBuilder& builder, const Store& store) {
    Store part = store;
    const bool shows = Narrow(part, axes.column_axis, box.left, box.width) &&
                       Narrow(part, axes.row_axis, box.top, box.height);
    if (!shows || part.to.shape != store.to.shape) below(builder, store);
    if (shows) above(builder, part);
  };
  return {desc, std::move(both)};
}

Shape AsImageShape(const Shape& shape) {
  constexpr int64_t kMostChannels = 16;
  const int64_t rank = std::ssize(shape);
  const int64_t kept = std::min<int64_t>(rank, rank > 2 && shape.back() <= kMostChannels ? 3 : 1);
  if (rank == 3 && kept == 3) return shape;
  Shape image = {ElementCount(Shape(shape.begin(), shape.end() - kept))};
  image.insert(image.end(), shape.end() - kept, shape.end());
  if (rank == 0) image.push_back(1);
  return image;
}

Status CheckComputedAsImage(const TensorDesc& desc) {
  RETURN_IF_ERROR(CheckComputable(desc.dtype));
  const ImageShape image(AsImageShape(desc.shape));
  return desc.elements() == 0 ? OkStatus() : CheckSides(image.width, image.height);
}

Value InWords(PlanBuilder& builder, Value image) {
  if (SizeOf(image.desc().dtype) < 8) return image;
  const View& dense = image.Dense(builder);
  const ImageShape axes(dense.shape);
  const TensorDesc words{DataType::kInt32,
                         {axes.images, axes.height, axes.width, 2 * axes.channels}};
  return {words, View{dense.buffer, words.dtype, words.shape, DenseStrides(words.shape),
                      2 * dense.offset}};
}

Value FromWords(PlanBuilder& builder, Value words, const TensorDesc& image) {
  if (SizeOf(image.dtype) < 8) return words;
  return {image,
          View{words.Whole(builder).buffer, image.dtype, image.shape, DenseStrides(image.shape)}};
}

}  // namespace pixmill
