#include "server/ops/level_tables.h"

#include <algorithm>

#include "server/base/checked.h"
#include "server/plan/axes.h"
#include "server/plan/element_work.h"

namespace pixmill {
namespace {

// The order of the pixels does not matter, so this takes the one that gives the longest rows.
ImageLayout InMemoryOrder(View& images) {
  const ImageShape image(images.shape);
  for (const int axis : {image.row_axis, image.column_axis}) {
    if (images.strides[axis] < 0) FlipView(images, axis);
  }
  ImageLayout layout = LayoutOf(images);
  if (layout.row_stride < layout.column_stride) {
    std::swap(layout.row_stride, layout.column_stride);
    std::swap(layout.width, layout.height);
  }
  if (layout.row_stride == layout.width * layout.column_stride) {
    layout.width *= std::exchange(layout.height, 1);
  }
  return layout;
}

}  // namespace

Status CheckCountable(int64_t width, int64_t height) {
  if (width * height <= kLongestSide) return OkStatus();
  return OverLimit("inputs: ", width, " by ", height, " pixels are over the fixed limit of ",
                   kLongestSide, " for one histogram");
}

View RecordLevelTables(PlanBuilder& builder, const View& images, TableRecipe recipe) {
  const DeviceTraits& traits = builder.traits();
  const ImageShape image(images.shape);
  const int64_t colors = ColorsOf({images.dtype, images.shape});
  View source = images;
  ImageLayout layout = LayoutOf(source);
  Shape shape = {image.images, recipe.rows + 1, recipe.columns + 1, colors, kLevels, 4};
  if (recipe.kind != kClaheTable) {
    layout = InMemoryOrder(source);
    recipe.width = layout.width;
    recipe.height = layout.height;
    shape = {image.images, colors, kLevels};
  }
  View tables = builder.NewTensor(DataType::kUint8, shape);

  constexpr int64_t kMostParts = 1024;
  const int64_t runs_across = CeilDiv(recipe.width, kRunPixels);
  const int64_t runs = runs_across * recipe.height;
  const int64_t parts =
      std::min(CeilDiv(runs * kRunPixels, traits.Tuned("level_tables.part_pixels")), kMostParts);
  const bool packed = layout.channel_stride == 1 && layout.column_stride == image.channels;
  const LevelTablesParams params{.source = layout,
                                 .columns = DivisorOf(recipe.columns),
                                 .rows = DivisorOf(recipe.rows),
                                 .parts = DivisorOf(parts),
                                 .runs_across = DivisorOf(runs_across),
                                 .width = static_cast<int>(recipe.width),
                                 .height = static_cast<int>(recipe.height),
                                 .part_runs = static_cast<int>(CeilDiv(runs, parts)),
                                 .packed_rows = packed ? 1 : 0,
                                 .kind = recipe.kind,
                                 .factor = recipe.factor,
                                 .most = recipe.most};
  const int64_t regions = ElementCount({image.images, recipe.rows, recipe.columns});
  const auto launch = [&](bool merge, const View& to, const View& from, int64_t counting) {
    const int64_t finishing = colors * kLevels * kLevels;
    builder.AddLaunch(
        Kernel("level_tables", kLevels,
               {{"SRC", merge ? DataType::kUint8 : source.dtype},
                {"LANES", merge ? colors : image.channels},
                {"MERGE", merge},
                // Each takes a KiB, and a driver may keep some of the local memory for itself.
                {"BANKS", traits.local_bytes > (32 << 10) ? 32 : 16},
                BytesInPtx(traits)}),
        WithGroupWork(counting + finishing, MakeRow(SaturatingMultiply(regions, merge ? 1 : parts),
                                                    {Write(to), Read(from)}, params)));
  };
  const int64_t counting = int64_t{params.part_runs} * kRunPixels * image.channels *
                           ((packed ? 12 : 24) + WorkOfConversion(source.dtype, traits));
  if (parts == 1) {
    launch(false, tables, source, counting);
  } else {
    const View counts = builder.NewTensor(DataType::kInt32, {regions, parts, colors, kLevels});
    launch(false, counts, source, counting);
    launch(true, tables, counts, 2 * parts * colors * kLevels);
  }
  return tables;
}

}  // namespace pixmill
