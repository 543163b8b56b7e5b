// What the references of filters share. Their images may have any rank.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "tests/support/reference_image.h"

namespace pixmill::test {

inline constexpr const char* kEveryBorder[] = {"CONSTANT", "REPLICATE", "REFLECT", "REFLECT_101",
                                               "PERIODIC"};

inline v1::Sampling::Border OrReflected(v1::Sampling::Border border) {
  return border != 0 ? border : v1::Sampling::REFLECT_101;
}

inline Quantization QuantizationOf(const Array& array) {
  return array.desc.quantization.value_or(Quantization{});
}

// Each element becomes `fold` of the stored values in its window, which come row by row.
inline Array FoldedWindows(const Array& input, int width, int height, v1::Sampling::Border border,
                           const std::function<double(std::vector<double>& taps)>& fold) {
  const Array image = AsImages(input);
  const Shape& shape = image.desc.shape;
  std::vector<double> taps;
  const auto folded = [&](const Shape& at) {
    taps.clear();
    for (int j = 0; j < height; ++j) {
      const int64_t y = Bordered(at[1] + j - height / 2, shape[1], border);
      const int64_t row = (at[0] * shape[1] + y) * shape[2] * shape[3] + at[3];
      for (int64_t i = 0, first = at[2] - width / 2, step = shape[3]; i < width; ++i) {
        const int64_t x = Bordered(first + i, Width(image), border);
        taps.push_back(x < 0 || y < 0 ? QuantizationOf(image).zero_point
                                      : image.values[row + x * step]);
      }
    }
    return fold(taps);
  };
  return WithRank(Generate(image.desc, folded), input.desc.rank());
}

// The unrounded real values of a correlation with `row` times `column`.
inline Array Correlated(const Array& input, const std::vector<double>& row,
                        const std::vector<double>& column, v1::Sampling::Border border) {
  Array image = AsImages(input);
  const Quantization quantization = QuantizationOf(input);
  for (double& value : image.values) value = (value - quantization.zero_point) * quantization.scale;
  for (const int axis : {2, 1}) {
    const std::vector<double>& weights = axis == 2 ? row : column;
    std::vector<Taps> taps(image.desc.shape[axis]);
    for (int64_t at = 0; at < std::ssize(taps); ++at) {
      for (int64_t i = 0; i < std::ssize(weights); ++i) {
        taps[at].emplace_back(
            Bordered(at + i - std::ssize(weights) / 2, std::ssize(taps), OrReflected(border)),
            weights[i]);
      }
    }
    image = FilteredAlong(image, axis, taps);
  }
  return WithRank(std::move(image), input.desc.rank());
}

// Real values in the units that `dtype` stores, unrounded. It keeps a quantization if it is the
// input's type.
inline Array InStoredUnits(Array reals, DataType dtype) {
  if (dtype != reals.desc.dtype) reals.desc = {dtype, reals.desc.shape};
  const Quantization quantization = QuantizationOf(reals);
  for (double& value : reals.values) value = value / quantization.scale + quantization.zero_point;
  return reals;
}

inline Array Blurred(const Array& input, const std::vector<double>& row,
                     const std::vector<double>& column, v1::Sampling::Border border) {
  return InStoredUnits(Correlated(input, row, column, border), input.desc.dtype);
}

inline std::vector<double> EvenWeights(int size) { return std::vector<double>(size, 1.0 / size); }

// OpenCV's getGaussianKernel.
inline std::vector<double> BellWeights(double sigma, int size) {
  if (sigma == 0 && size == 3) return {0.25, 0.5, 0.25};
  if (sigma == 0 && size == 5) return {0.0625, 0.25, 0.375, 0.25, 0.0625};
  if (sigma == 0 && size == 7)
    return {0.03125, 0.109375, 0.21875, 0.28125, 0.21875, 0.109375, 0.03125};
  std::vector<double> weights = {4, 13, 30, 51, 60, 51, 30, 13, 4};
  if (sigma != 0 || size != 9) {
    if (sigma == 0) sigma = 0.3 * ((size - 1) * 0.5 - 1) + 0.8;
    weights.clear();
    for (int x = -size / 2; x <= size / 2; ++x) {
      weights.push_back(std::exp(-std::pow(x / sigma, 2) / 2));
    }
  }
  double total = 0;
  for (const double weight : weights) total += weight;
  for (double& weight : weights) weight /= total;
  return weights;
}

// Whether a filtered value is so near a half that an integer type may round it either way.
inline bool RoundsEitherWay(DataType dtype, double value) {
  return !IsFloat(dtype) &&
         std::abs(value - std::floor(value) - 0.5) < 1e-4 + 1e-6 * std::abs(value);
}

}  // namespace pixmill::test
