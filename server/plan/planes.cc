#include "server/plan/planes.h"

#include <algorithm>
#include <cstdlib>

#include "kernels/planes.cl"
#include "server/base/checked.h"
#include "server/plan/axes.h"
#include "server/plan/element_work.h"

namespace pixmill {

bool RecordIfPlanes(PlanBuilder& builder, const View& source, const PixelProgram& program,
                    const View& output) {
  constexpr int64_t kMostPlanes = 4;
  constexpr int64_t kLongestPixel = 64;
  const DeviceTraits& traits = builder.traits();
  const int group = traits.Tuned("planes.group");
  const int each = traits.Tuned("planes.pixels");
  if (program.tensor || IsWide(ElementCount(source.shape))) return false;
  Loops images = LoopsOver(source, output);
  const auto take_innermost = [&] {
    const Loop loop = images.empty() ? Loop{} : images.back();
    if (!images.empty()) images.pop_back();
    return loop;
  };
  const Loop columns = take_innermost();
  const auto lies_in_pixel = [&](const Loop& loop) {
    return loop.count > 1 && loop.count <= kMostPlanes &&
           std::abs(loop.a_stride) * loop.count <= std::abs(columns.a_stride);
  };
  const Loop rows = images.empty() || lies_in_pixel(images.back()) ? Loop{} : take_innermost();
  const Loop planes = take_innermost();
  const int64_t pixels = rows.count * columns.count;
  if (!lies_in_pixel(planes) || std::abs(columns.a_stride) > kLongestPixel || pixels < group) {
    return false;
  }
  if (const int axis = program.channel_axis;
      axis >= 0 && (output.strides[axis] != pixels || output.shape[axis] != planes.count)) {
    return false;
  }

  const PlanesParams params{AxesOf(images),
                            DivisorOf(CeilDiv(pixels, int64_t{group} * each)),
                            DivisorOf(columns.count),
                            rows.a_stride,
                            static_cast<int>(columns.a_stride),
                            static_cast<int>(planes.a_stride),
                            pixels};
  Row row = MakeRow(params.groups_per_image.size * TurnsOf(images), {Write(output), Read(source)},
                    params);
  constexpr int64_t kMoving = 4;
  row.group_work = planes.count * group * each *
                   (kMoving + WorkOfConversion(source.dtype, traits) +
                    WorkOfSteps(program, traits) + WorkOfConversion(output.dtype, traits));
  AddLaunchWithProgram(
      builder, "planes", group,
      {{"SRC", source.dtype}, {"DST", output.dtype}, {"PLANES", planes.count}, {"PIXELS", each}},
      std::move(row), WithoutLastRounding(program), output.dtype);
  return true;
}

}  // namespace pixmill
