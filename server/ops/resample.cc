#include "server/ops/resample.h"

#include <algorithm>

#include "kernels/resize.cl"
#include "kernels/resize_across.cl"
#include "kernels/resize_down.cl"
#include "server/base/checked.h"
#include "server/ops/pass_order.h"
#include "server/ops/taps.h"
#include "server/plan/axes.h"

namespace pixmill {
namespace {

using Filter = v1::Resize;

// One launch of kernels/resize.cl.
struct Pass {
  int weights = WEIGHTS_FLOAT;
  const TapTable* columns = nullptr;
  const TapTable* rows = nullptr;
  // The most taps of an index, or 0 for any number.
  int column_taps = 0;
  int row_taps = 0;
};

void RecordPass(PlanBuilder& builder, const Pass& pass, const View& source, DataType own,
                const std::vector<uint8_t>& fill, const Store& store) {
  ImageTarget target(store, own, builder.traits().Tuned("resize.tile_height"));
  const bool fixed_point = pass.weights == WEIGHTS_FIXED;
  const DataType type = pass.weights == WEIGHTS_NONE ? target.PassBitsThrough() : source.dtype;
  target.set_taps(pass.columns->most_taps() * pass.rows->most_taps(), type);
  target.Record(builder, "resize", builder.traits().Tuned("resize.group"),
                {{"SRC", type},
                 {"WEIGHTS", pass.weights},
                 {"COLUMN_TAPS", pass.column_taps},
                 {"ROW_TAPS", pass.row_taps},
                 {"PACKED_SOURCE", FitsSourceBox(source)},
                 BytesInPtx(builder.traits())},
                {Read(source), builder.Constant(pass.columns->Words(fixed_point)),
                 builder.Constant(pass.rows->Words(fixed_point)), builder.Constant(fill)},
                ResizeParams{target.params(), LayoutOf(source)});
}

// Gives the result as a view of words that hold a pixel each.
View RecordAcrossInWords(PlanBuilder& builder, const TapTable& columns, const View& source,
                         int64_t width) {
  const ImageShape image(source.shape);
  const int group = builder.traits().Tuned("resize_across.group");
  const int rows = builder.traits().Tuned("resize_across.rows");
  const int turns = builder.traits().Tuned("resize_across.turns");
  View across =
      builder.NewTensor(DataType::kUint8, {image.images, image.height, RoundUp(width, 4), 4});
  const ResizeAcrossParams params{
      LayoutOf(source), DivisorOf(CeilDiv(width, kAcrossColumns)),
      DivisorOf(CeilDiv(image.height, int64_t{group} / kAcrossColumns * rows * turns)), width};
  builder.AddLaunch(
      Kernel("resize_across", group,
             {{"LANES", image.channels},
              {"ROWS", rows},
              {"TURNS", turns},
              BytesInPtx(builder.traits())}),
      WithGroupWork(
          ElementCount(
              {group,
               std::min<int64_t>(int64_t{rows} * turns,
                                 RoundUp(CeilDiv(image.height, group / kAcrossColumns), rows)),
               4, columns.most_taps()}),
          MakeRow(
              SaturatingMultiply(image.images, params.tiles_across.size * params.tiles_down.size),
              {Write(across), Read(source), builder.Constant(columns.Words(true))}, params)));
  return across;
}

void RecordDownFromWords(PlanBuilder& builder, const TapTable& columns, const TapTable& rows,
                         const View& across, const std::vector<uint8_t>& fill, const Store& store) {
  const DeviceTraits& traits = builder.traits();
  ImageTarget target(store, DataType::kUint8, traits.Tuned("resize_down.tile_height"));
  target.set_taps(rows.most_taps(), DataType::kUint8);
  const auto [first, end] = columns.UnfilledRange();
  ResizeDownParams params{target.params(), ImageShape(across.shape).height,
                          LayoutOf(across).row_stride, first, end};
  std::ranges::copy(fill, params.fill);
  target.Record(builder, "resize_down", kImageGroup, {BytesInPtx(traits)},
                {Read(across), builder.Constant(rows.Words(true))}, params);
}

// Cuts one axis of the source down to the indices that the table reads.
void KeepSourceRange(TapTable& table, View& source, int axis) {
  const auto [first, count] = table.SourceRange();
  source.offset += first * source.strides[axis];
  source.shape[axis] = count;
  table.Rebase(first);
}

// Takes the pass down ahead of the others, and leaves them a table that only copies rows.
void GoDownFirst(PlanBuilder& builder, TapTable& columns, TapTable& rows, View& source,
                 int64_t height) {
  if (columns.SourceRange().second == 0) return;
  const ImageShape image(source.shape);
  KeepSourceRange(columns, source, image.column_axis);
  KeepSourceRange(rows, source, image.row_axis);
  source = RecordPassDown(builder, rows, std::move(source), height);
  rows = rows.Identity();
}

// Across and then down, as Pillow does it; for UINT8 with its rounding in between.
void RecordTwoPasses(PlanBuilder& builder, const Resampling& resampling, TapTable columns,
                     TapTable rows, View source, const Store& store) {
  const int64_t width = ImageShape(store.to.shape).width;
  const DataType own = source.dtype;
  const bool fixed_point = own == DataType::kUint8 && resampling.filter != Filter::AREA;
  const int weights = fixed_point ? WEIGHTS_FIXED : WEIGHTS_FLOAT;
  if (fixed_point && IsDownFirst(resampling.pass_order, resampling.columns, resampling.rows)) {
    GoDownFirst(builder, columns, rows, source, ImageShape(store.to.shape).height);
  }
  const ImageShape image(source.shape);
  KeepSourceRange(rows, source, image.row_axis);
  const int64_t row_count = source.shape[image.row_axis];

  if (fixed_point && image.channels <= 4 && HasPackedRows(source)) {
    const View across = RecordAcrossInWords(builder, columns, source, width);
    return RecordDownFromWords(builder, columns, rows, across, resampling.fill, store);
  }
  const View across = builder.NewTensor(fixed_point ? own : DataType::kFloat32,
                                        {image.images, row_count, width, image.channels});
  const TapTable same_rows(Filter::NEAREST, {row_count, row_count}, 0, row_count, false);
  // The second pass does the filling, and reads nothing of this.
  const std::vector<uint8_t> no_fill(image.channels * SizeOf(across.dtype));
  RecordPass(builder, {weights, &columns, &same_rows, 0, 1}, source, across.dtype, no_fill,
             {Shape(4), across});
  const TapTable same_columns = columns.Identity();
  RecordPass(builder, {weights, &same_columns, &rows, 1, 0}, across, own, resampling.fill, store);
}

Status ReserveTables(PlanBuilder& builder, const Resampling& resampling, int64_t width,
                     int64_t height) {
  const auto bytes = [&](const AxisScale& scale, int64_t count) {
    const int64_t words = RoundUp(TapTable::MostTaps(resampling.filter, scale), 4) + 2;
    return SaturatingMultiply(count, words * int64_t{sizeof(int32_t)});
  };
  return builder.ReserveConstants(
      SaturatingAdd(bytes(resampling.columns, width), bytes(resampling.rows, height)));
}

}  // namespace

bool IsNearest(Filter::Filter filter) {
  return filter == Filter::NEAREST || filter == Filter::NEAREST_PILLOW ||
         filter == Filter::NEAREST_TORCH || filter == Filter::NEAREST_OPENCV;
}

void RecordResampling(PlanBuilder& builder, const Resampling& resampling, View source,
                      const Store& store) {
  const auto& [filter, across, down, fill, pass_order] = resampling;
  const ImageShape window(store.to.shape);
  if (!ReserveTables(builder, resampling, window.width, window.height).ok()) return;
  const bool enlarging = across.scaled > across.source || down.scaled > down.source;
  TapTable columns(filter, across, store.start[window.column_axis], window.width, enlarging);
  TapTable rows(filter, down, store.start[window.row_axis], window.height, enlarging);
  if (builder.MayShrinkTo(source) && columns.SourceRange().second > 0 &&
      rows.SourceRange().second > 0) {
    KeepSourceRange(columns, source, window.column_axis);
    KeepSourceRange(rows, source, window.row_axis);
    builder.ShrinkTo(source);
  }

  int taps = 0;
  if (IsNearest(filter) || rows.SourceRange().second == 0) {
    taps = 1;
  } else if (filter == Filter::LINEAR || (filter == Filter::AREA && enlarging)) {
    taps = 2;
  } else if (filter == Filter::CUBIC) {
    taps = 4;
  } else {
    return RecordTwoPasses(builder, resampling, std::move(columns), std::move(rows),
                           std::move(source), store);
  }
  RecordPass(builder, {taps == 1 ? WEIGHTS_NONE : WEIGHTS_FLOAT, &columns, &rows, taps, taps},
             source, source.dtype, fill, store);
}

}  // namespace pixmill
