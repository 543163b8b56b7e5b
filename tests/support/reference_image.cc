#include "tests/support/reference_image.h"

#include <algorithm>
#include <cmath>

namespace pixmill::test {

using v1::Sampling;

Array AsImages(Array input) {
  Shape& shape = input.desc.shape;
  if (shape.size() == 2) shape.push_back(1);
  if (shape.size() == 3) shape.insert(shape.begin(), 1);
  return input;
}

Array WithRank(Array images, int rank) {
  Shape& shape = images.desc.shape;
  if (rank < 4) shape.erase(shape.begin());
  if (rank < 3) shape.pop_back();
  return images;
}

int64_t Height(const Array& image) { return image.desc.shape[1]; }

int64_t Width(const Array& image) { return image.desc.shape[2]; }

int64_t Round(double value) { return std::llrint(value); }

int64_t Floor(double value) { return Round(std::floor(value)); }

TensorDesc Sized(const Array& image, int64_t width, int64_t height) {
  TensorDesc desc = image.desc;
  desc.shape[1] = height;
  desc.shape[2] = width;
  return desc;
}

double FillOf(const google::protobuf::RepeatedField<double>& fill, const Array& image,
              int64_t channel) {
  if (fill.empty()) return image.desc.quantization.value_or(Quantization{}).zero_point;
  return Stored(image.desc.dtype, fill[fill.size() == 1 ? 0 : static_cast<int>(channel)]);
}

Array Inexact(Array output, const Array& input) {
  const DataType dtype = output.desc.dtype;
  double lowest = 0;
  double highest = 0;
  for (const Array* array : {&input, &std::as_const(output)}) {
    for (const double value : array->values) {
      if (!std::isfinite(value) || value == kAnyValue) continue;
      lowest = std::min(lowest, value);
      highest = std::max(highest, value);
    }
  }
  output.tolerance = (highest - lowest) * (dtype == kF16 ? 1e-3 : dtype == kBf16 ? 4e-3 : 1e-4);
  if (IsFloat(dtype)) return output;
  output.tolerance = SizeOf(dtype) == 1 ? 1 : std::max(output.tolerance, 1.0);
  for (double& value : output.values) {
    if (value == kAnyValue) continue;
    value = std::clamp<double>(value, LowestOf(dtype), HighestOf(dtype));
  }
  return output;
}

int64_t Bordered(int64_t i, int64_t size, Sampling::Border border) {
  const auto modulo = [&](int64_t period) { return (i % period + period) % period; };
  if (i >= 0 && i < size) return i;
  switch (border) {
    case Sampling::REPLICATE:
      return i < 0 ? 0 : size - 1;
    case Sampling::REFLECT:
      return std::min(modulo(2 * size), 2 * size - 1 - modulo(2 * size));
    case Sampling::REFLECT_101:
      return size == 1 ? 0 : std::min(modulo(2 * size - 2), 2 * size - 2 - modulo(2 * size - 2));
    case Sampling::PERIODIC:
      return modulo(size);
    default:
      return -1;
  }
}

Array Window(const Array& image, int64_t x, int64_t y, int64_t width, int64_t height,
             const google::protobuf::RepeatedField<double>& fill) {
  return Generate(Sized(image, width, height), [&](Shape index) {
    index[1] = Bordered(index[1] + y, Height(image), Sampling::CONSTANT);
    index[2] = Bordered(index[2] + x, Width(image), Sampling::CONSTANT);
    return index[1] < 0 || index[2] < 0 ? FillOf(fill, image, index[3]) : image.At(index);
  });
}

double Tent(double x) { return std::max(1 - std::abs(x), 0.0); }

double Keys(double x, double a) {
  x = std::abs(x);
  if (x <= 1) return (a + 2) * x * x * x - (a + 3) * x * x + 1;
  return x < 2 ? a * x * x * x - 5 * a * x * x + 8 * a * x - 4 * a : 0;
}

Taps TapsAround(double at, Sampling::Interpolation interpolation, int64_t size,
                Sampling::Border border) {
  if (interpolation == Sampling::NEAREST) return {{Bordered(Floor(at + 0.5), size, border), 1}};
  const double a = interpolation == Sampling::CUBIC_PILLOW ? -1 : -0.75;
  const int radius =
      interpolation == Sampling::CUBIC || interpolation == Sampling::CUBIC_PILLOW ? 2 : 1;
  Taps taps;
  for (int64_t i = Floor(at) + 1 - radius; i <= Floor(at) + radius; ++i) {
    const double distance = at - static_cast<double>(i);
    taps.emplace_back(Bordered(i, size, border), radius == 2 ? Keys(distance, a) : Tent(distance));
  }
  return taps;
}

double Weighted(const Array& image, int64_t n, const Taps& rows, const Taps& columns,
                int64_t channel, double outside) {
  const int64_t channels = image.desc.shape[3];
  double sum = 0;
  for (const auto& [y, row_weight] : rows) {
    for (const auto& [x, column_weight] : columns) {
      const int64_t position = ((n * Height(image) + y) * Width(image) + x) * channels + channel;
      sum += row_weight * column_weight * (x < 0 || y < 0 ? outside : image.values.at(position));
    }
  }
  return sum;
}

Array FilteredAlong(const Array& image, int axis, const std::vector<Taps>& taps) {
  TensorDesc desc = image.desc;
  desc.shape[axis] = std::ssize(taps);
  return Generate(desc, [&](Shape index) {
    double sum = 0;
    for (const auto& [from, weight] : taps[index[axis]]) {
      index[axis] = from;
      if (from >= 0) sum += image.At(index) * weight;
    }
    return sum;
  });
}

Taps PillowTaps(v1::Resize::Filter filter, double centre, double step, int64_t size) {
  const auto sinc = [](double x) { return x == 0 ? 1 : std::sin(M_PI * x) / (M_PI * x); };
  const double stretch = std::max(step, 1.0);
  const double radius = filter == v1::Resize::BOX ? 0.5 : 3;
  const int64_t end = std::min(Floor(centre + radius * stretch + 0.5), size);
  Taps taps;
  double sum = 0;
  for (int64_t i = std::max<int64_t>(Floor(centre - radius * stretch + 0.5), 0); i < end; ++i) {
    const double x = (static_cast<double>(i) - centre + 0.5) * (1 / stretch);
    double weight = x > -0.5 && x <= 0.5 ? 1 : 0;
    if (filter == v1::Resize::LINEAR_ANTIALIAS) weight = Tent(x);
    if (filter == v1::Resize::CUBIC_ANTIALIAS) weight = Keys(x, -0.5);
    if (filter == v1::Resize::LANCZOS_ANTIALIAS) weight = sinc(x) * sinc(x / 3);
    if (filter == v1::Resize::HAMMING) {
      weight = std::abs(x) < 1 ? sinc(x) * (0.54F + 0.46F * std::cos(M_PI * x)) : 0;
    }
    if (weight != 0) taps.emplace_back(i, weight);
    sum += weight;
  }
  for (auto& tap : taps) tap.second /= sum;
  return taps;
}

Array PillowPass(const Array& image, int axis, std::vector<Taps> taps) {
  for (Taps& each : taps) {
    for (auto& [from, weight] : each) weight = std::round(weight * 0x1p22) * 0x1p-22;
  }
  Array output = FilteredAlong(image, axis, taps);
  for (double& value : output.values) value = std::clamp(std::floor(value + 0.5), 0.0, 255.0);
  return output;
}

std::array<int, 2> PassAxes(v1::Resize::PassOrder order, const Array& image, int64_t width,
                            int64_t height) {
  const int64_t w = Width(image);
  const int64_t h = Height(image);
  if (order == v1::Resize::PILLOW_12 && h > 100 * w && height < h) return {1, 2};
  if (order == v1::Resize::PILLOW_13 && h - height > std::max<int64_t>(0, 2 * (w - width))) {
    return {1, 2};
  }
  return {2, 1};
}

}  // namespace pixmill::test
