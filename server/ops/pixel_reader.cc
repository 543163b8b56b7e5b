#include "server/ops/pixel_reader.h"

#include <algorithm>

#include "kernels/map_pixels.cl"
#include "kernels/read_pixels.cl"
#include "server/base/checked.h"
#include "server/ops/image.h"
#include "server/plan/axes.h"
#include "server/plan/element_work.h"

namespace pixmill {
namespace {

// Moves the store's window, and its flips of rows and columns, to the source.
void MoveIndexChanges(const Shape& start, View& source, View& to) {
  const ImageShape image(source.shape);
  for (const int axis : {image.row_axis, image.column_axis}) {
    source.offset += start[axis] * source.strides[axis];
    source.shape[axis] = to.shape[axis];
    if (to.strides[axis] >= 0) continue;
    FlipView(source, axis);
    FlipView(to, axis);
  }
}

int64_t QuadsOf(const DeviceTraits& traits, const View& source, const View& to) {
  constexpr int kTableBytes = 2 << 10;
  const int group = traits.Tuned("map_pixels.group");
  const int widest = std::max(SizeOf(source.dtype), SizeOf(to.dtype));
  // Loaded and stored pixels each take up to 16 bytes of local memory for a quad of bytes.
  const int64_t most = (traits.local_bytes - kTableBytes) / (int64_t{2} * 16 * group) / 4 * 4;
  return std::max<int64_t>(std::min<int64_t>(traits.Tuned("map_pixels.quads"), most) / widest, 1);
}

bool SuitsMapping(const DeviceTraits& traits, const View& source, const View& to,
                  const PixelProgram& program, AdjustKind adjustment) {
  if (traits.Tuned("map_pixels.quads") == 0 || !to.IsDense() || to.offset != 0 || program.tensor ||
      IsWide(ElementCount(source.shape))) {
    return false;
  }
  const ImageShape image(source.shape);
  const int64_t group_pixels = 4 * QuadsOf(traits, source, to) * traits.Tuned("map_pixels.group");
  // A work-group has room for two images' tables.
  if (adjustment == kAdjustByTables && image.images > 2 &&
      image.height * image.width < group_pixels)
    return false;
  // A flip must not keep the items of an augmentation from sharing a launch.
  return adjustment != kAdjustNothing || program.HasColorSteps() || source.IsDense();
}

void RecordMapping(PlanBuilder& builder, const View& source, const Adjustment& adjustment,
                   const View& to, const PixelProgram& program) {
  const DeviceTraits& traits = builder.traits();
  const ImageShape image(source.shape);
  const int64_t stored_channels = ImageShape(to.shape).channels;
  const int group = traits.Tuned("map_pixels.group");
  const int64_t quads = QuadsOf(traits, source, to);
  const int64_t pixels = image.images * image.height * image.width;
  const MapPixelsParams params{LayoutOf(source), DivisorOf(image.width),
                               DivisorOf(image.height * image.width), static_cast<int>(pixels),
                               source.IsDense() ? 1 : 0};
  const int64_t group_pixels = 4 * quads * group;
  Row row = MakeRow(CeilDiv(pixels, group_pixels),
                    {Write(to), Read(source), adjustment.first, adjustment.second}, params);
  const int64_t moving = source.IsDense() ? 4 : HasPackedRows(source) ? 8 : 16;
  row.group_work = 4 * group_pixels *
                   (moving + WorkOfConversion(source.dtype, traits) + WorkOfSteps(program, traits) +
                    WorkOfConversion(to.dtype, traits));
  AddLaunchWithProgram(builder, "map_pixels", group,
                       {{"OWN", source.dtype},
                        {"DST", to.dtype},
                        {"LANES", image.channels},
                        {"DST_LANES", stored_channels},
                        {"ADJUST", adjustment.kind},
                        {"QUADS", quads},
                        BytesInPtx(traits)},
                       std::move(row), WithoutLastRounding(program), to.dtype);
}

}  // namespace

void RecordPixelReading(PlanBuilder& builder, const View& source, const Adjustment& adjustment,
                        const Store& store) {
  View window = source;
  View to = store.to;
  MoveIndexChanges(store.start, window, to);
  if (SuitsMapping(builder.traits(), window, to, store.program, adjustment.kind)) {
    return RecordMapping(builder, window, adjustment, to, store.program);
  }
  constexpr int kTileHeight = 32;
  ImageTarget target(store, source.dtype, kTileHeight);
  target.set_whole_tiles();
  target.Record(builder, "read_pixels", kImageGroup, {{"ADJUST", adjustment.kind}},
                {Read(source), adjustment.first, adjustment.second},
                ReadPixelsParams{target.params(), LayoutOf(source)});
}

}  // namespace pixmill
