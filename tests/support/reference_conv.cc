#include <algorithm>

#include "tests/support/reference.h"

namespace pixmill::test {

Array ReferenceConv2d(const v1::Conv2d& conv, const Array& x, const Array& weights,
                      const Array* bias) {
  const auto field = [](const auto& list, int index, int64_t fallback) -> int64_t {
    return list.empty() ? fallback : list[index];
  };
  // Where the channels and the rows are; the columns follow the rows.
  const int c = conv.layout() == v1::Conv2d::NHWC ? 3 : 1;
  const int h = conv.layout() == v1::Conv2d::NHWC ? 1 : 2;
  const Shape& in = x.desc.shape;
  const Shape& taps = weights.desc.shape;
  const Shape strides = DenseStrides(in);
  Shape out = in;
  out[c] = taps[0];
  for (int i = 0; i < 2; ++i) {
    const int64_t padded = in[h + i] + field(conv.pads(), i, 0) + field(conv.pads(), i + 2, 0);
    const int64_t reach = (taps[2 + i] - 1) * field(conv.dilations(), i, 1) + 1;
    out[h + i] = (padded - reach) / field(conv.strides(), i, 1) + 1;
  }

  Array result = Generate({x.desc.dtype, out}, [&](const Shape& at) {
    const auto source = [&](int i, int64_t tap) {
      return at[h + i] * field(conv.strides(), i, 1) + tap * field(conv.dilations(), i, 1) -
             field(conv.pads(), i, 0);
    };
    const int64_t first = at[c] / (taps[0] / std::max(conv.groups(), 1)) * taps[1];
    double sum = bias != nullptr ? bias->values[at[c]] : 0;
    for (int64_t tap = 0; tap < taps[2] * taps[3]; ++tap) {
      const int64_t row = source(0, tap / taps[3]);
      const int64_t column = source(1, tap % taps[3]);
      if (row < 0 || row >= in[h] || column < 0 || column >= in[h + 1]) continue;
      const int64_t pixel = at[0] * strides[0] + row * strides[h] + column * strides[h + 1];
      for (int64_t i = 0; i < taps[1]; ++i) {
        sum += x.values[pixel + (first + i) * strides[c]] *
               weights.values[(at[c] * taps[1] + i) * taps[2] * taps[3] + tap];
      }
    }
    if (conv.activation() != v1::Conv2d::ACTIVATION_UNSPECIFIED && sum < 0) return 0.0;
    return conv.activation() == v1::Conv2d::RELU6 && sum > 6 ? 6.0 : sum;
  });
  const bool full = x.desc.dtype == kF32 && conv.precision() != v1::Conv2d::REDUCED;
  result.relative_l2 = full ? 1e-5 : 2e-3;
  return result;
}

}  // namespace pixmill::test
