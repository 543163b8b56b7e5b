#include "server/plan/tile_grid.h"

#include <algorithm>
#include <cmath>

#include "server/base/checked.h"

namespace pixmill {
namespace {

// Smaller tiles would save little memory, and be nearly all overlap or launches.
constexpr int64_t kSmallestMiddle = 16;

// The rest is for the source, the result, the weights and the kernels' own tensors.
int64_t BytesForOneTile(const Limits& limits) {
  return std::min(limits.max_device_bytes > 0 ? limits.max_device_bytes / 4 : kTooLarge,
                  limits.max_tensor_bytes / 2);
}

// For tiles of about equal sizes, of at most `side` pixels with their overlaps.
int64_t MiddleFor(const TileAxis& axis, double side) {
  if (side >= static_cast<double>(axis.source)) return RoundUp(axis.source, axis.multiple);
  const int64_t room = static_cast<int64_t>(side) - 2 * axis.overlap - axis.source % axis.multiple;
  const int64_t most = std::max(
      {room / axis.multiple * axis.multiple, axis.multiple, axis.overlap / 2, kSmallestMiddle});
  return RoundUp(CeilDiv(axis.source, CeilDiv(axis.source, most)), axis.multiple);
}

}  // namespace

int64_t TileAxis::tiles() const {
  // A result that is smaller than its source may end before the source's last tiles.
  return std::min(CeilDiv(source, middle),
                  CeilDiv(result, SaturatingMultiply(middle / multiple, pitch)));
}

TileSpan TileAxis::Span(int64_t tile) const {
  const auto in_result = [&](int64_t place) { return SaturatingMultiply(place / multiple, pitch); };
  const bool last = tile + 1 == tiles();
  const int64_t start = std::max<int64_t>(tile * middle - overlap, 0);
  // Every tile leaves the same remainder as the source, so that strides round alike.
  const int64_t end = std::min((tile + 1) * middle + overlap + source % multiple, source);
  const int64_t first = in_result(tile * middle);
  return {start, end - start, in_result(start), first,
          (last ? result : in_result((tile + 1) * middle)) - first};
}

int64_t TileGrid::tiles() const {
  return ElementCount({axes[0].tiles(), axes[1].tiles(), axes[2].tiles()});
}

std::optional<TileGrid> CutIntoTiles(const v1::InTiles& fields, const Shape& source,
                                     int64_t peak_bytes, const Limits& limits) {
  const int64_t budget = BytesForOneTile(limits);
  if (ElementCount(source) == 0 || (fields.size() == 0 && peak_bytes <= budget)) {
    return std::nullopt;
  }
  const int64_t multiple = std::max(fields.multiple(), 1);
  const int row_axis = source.size() == 4 ? 1 : 0;
  const auto side = [&](int axis) {
    return TileAxis{.axis = axis,
                    .source = source[axis],
                    .middle = RoundUp(fields.size(), multiple),
                    .overlap = RoundUp(fields.overlap(), multiple),
                    .multiple = multiple};
  };
  TileGrid grid{{TileAxis{}, side(row_axis), side(row_axis + 1)}};
  auto& [images, rows, columns] = grid.axes;
  if (row_axis > 0) images = {.axis = 0, .source = source[0], .middle = source[0]};
  if (fields.size() == 0) {
    const double fitting = static_cast<double>(budget) / static_cast<double>(peak_bytes) *
                           static_cast<double>(images.source);
    const auto height = static_cast<double>(rows.source);
    const auto width = static_cast<double>(columns.source);
    const double pixels = fitting * height * width;
    const double tile_width = std::min(width, std::max(std::sqrt(pixels), pixels / height));
    images.middle = std::max<int64_t>(static_cast<int64_t>(fitting), 1);
    rows.middle = MiddleFor(rows, pixels / tile_width);
    columns.middle = MiddleFor(columns, tile_width);
  }
  const auto is_whole = [](const TileAxis& axis) { return axis.middle >= axis.source; };
  return std::ranges::all_of(grid.axes, is_whole) ? std::nullopt : std::optional(grid);
}

}  // namespace pixmill
