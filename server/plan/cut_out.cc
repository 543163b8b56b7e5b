#include "server/plan/cut_out.h"

#include <algorithm>
#include <cstdlib>

namespace pixmill {

std::optional<Rectangle> CutOut(const Shape& image, View& view) {
  const Shape strides = DenseStrides(image);
  Shape extent(3, 1);
  int64_t lowest = view.offset;
  int row_axis = -1;
  for (int axis = 0; axis < std::ssize(view.shape); ++axis) {
    if (view.shape[axis] == 1) continue;
    const auto along = std::ranges::find(strides, std::abs(view.strides[axis])) - strides.begin();
    if (view.shape[axis] == 0 || along == 3 || extent[along] > 1) return std::nullopt;
    extent[along] = view.shape[axis];
    lowest += std::min<int64_t>(view.strides[axis], 0) * (view.shape[axis] - 1);
    if (along == 0) row_axis = axis;
  }
  const Rectangle window{lowest % strides[0] / strides[1], lowest / strides[0], extent[1],
                         extent[0]};
  // A view that was reshaped can run on from one row or pixel into the next.
  if (window.left + window.width > image[1] || lowest % strides[1] + extent[2] > image[2] ||
      (window.width == image[1] && window.height == image[0])) {
    return std::nullopt;
  }

  const int64_t in_rows = view.offset - window.top * strides[0] - window.left * strides[1];
  const int64_t row_stride = window.width * image[2];
  view.offset = in_rows / strides[0] * row_stride + in_rows % strides[0];
  if (row_axis >= 0) view.strides[row_axis] = view.strides[row_axis] / strides[0] * row_stride;
  return window;
}

}  // namespace pixmill
