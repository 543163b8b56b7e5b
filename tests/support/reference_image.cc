#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "tests/support/reference.h"

namespace pixmill::test {
namespace {

using Color = v1::ConvertColor;
using Resize = v1::Resize;
using Sampling = v1::Sampling;
// Source indices along one axis, with their weights.
using Taps = std::vector<std::pair<int64_t, double>>;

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

// Saturates exact values without rounding them, and gives them the contract's tolerance.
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

// The pixel that index `i` reads, or -1 for the border value.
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

double Tent(double x) { return std::max(1 - std::abs(x), 0.0); }

double Keys(double x, double a) {
  x = std::abs(x);
  if (x <= 1) return (a + 2) * x * x * x - (a + 3) * x * x + 1;
  return x < 2 ? a * x * x * x - 5 * a * x * x + 8 * a * x - 4 * a : 0;
}

double Lanczos(double x) {
  const double angle = std::numbers::pi * x;
  if (std::abs(x) >= 3) return 0;
  return x == 0 ? 1 : 3 * std::sin(angle) * std::sin(angle / 3) / (angle * angle);
}

Taps TapsAround(double at, Sampling::Interpolation interpolation, int64_t size,
                Sampling::Border border) {
  if (interpolation == Sampling::NEAREST) return {{Bordered(Floor(at + 0.5), size, border), 1}};
  const int radius = interpolation == Sampling::CUBIC ? 2 : 1;
  Taps taps;
  for (int64_t i = Floor(at) + 1 - radius; i <= Floor(at) + radius; ++i) {
    const double distance = at - static_cast<double>(i);
    taps.emplace_back(Bordered(i, size, border),
                      radius == 2 ? Keys(distance, -0.75) : Tent(distance));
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

double Sample(const Array& image, const Sampling& sampling, int64_t n, double x, double y,
              int64_t channel) {
  const double outside = FillOf(sampling.border_value(), image, channel);
  if (!std::isfinite(x) || !std::isfinite(y)) return outside;
  // This far out, no arithmetic can tell which copy of a repeating image is meant.
  if (sampling.border() > Sampling::REPLICATE && std::max(std::abs(x), std::abs(y)) > 1e6) {
    return kAnyValue;
  }
  const auto taps = [&](double at, int64_t size) {
    return TapsAround(std::clamp(at, -1e15, 1e15), sampling.interpolation(), size,
                      sampling.border());
  };
  return Weighted(image, n, taps(y, Height(image)), taps(x, Width(image)), channel, outside);
}

Array Sampled(Array output, const Array& image, const Sampling& sampling) {
  return sampling.interpolation() == Sampling::NEAREST ? output : Inexact(std::move(output), image);
}

using Matrix = std::array<double, 9>;

// By Gauss-Jordan elimination. A singular matrix gives values that are not finite.
Matrix Inverted(Matrix m) {
  Matrix inverse = {1, 0, 0, 0, 1, 0, 0, 0, 1};
  for (int column = 0; column < 3; ++column) {
    int pivot = column;
    for (int row = column + 1; row < 3; ++row) {
      if (std::abs(m[3 * row + column]) > std::abs(m[3 * pivot + column])) pivot = row;
    }
    const double divisor = m[3 * pivot + column];
    for (Matrix* side : {&m, &inverse}) {
      for (int i = 0; i < 3; ++i) {
        std::swap((*side)[3 * pivot + i], (*side)[3 * column + i]);
        (*side)[3 * column + i] /= divisor;
      }
    }
    for (int row = 0; row < 3; ++row) {
      if (row == column) continue;
      const double factor = m[3 * row + column];
      for (Matrix* side : {&m, &inverse}) {
        for (int i = 0; i < 3; ++i) (*side)[3 * row + i] -= factor * (*side)[3 * column + i];
      }
    }
  }
  return inverse;
}

// Not on the line between two pixels, but close enough for rounding to put it on either side.
bool NearlyTied(double at) {
  const double distance = std::abs(at - std::floor(at) - 0.5);
  return distance > 0 && distance < 1e-3;
}

Taps ResizeTaps(Resize::Filter filter, int64_t index, int64_t in, int64_t out, bool enlarging) {
  const double ratio = static_cast<double>(in) / static_cast<double>(out);
  const double start = static_cast<double>(index) * ratio;
  const double centre = (static_cast<double>(index) + 0.5) * ratio;
  if (filter == Resize::NEAREST) return {{(2 * index + 1) * in / (2 * out), 1}};
  if (filter == Resize::LINEAR || filter == Resize::CUBIC) {
    return TapsAround(centre - 0.5, filter == Resize::CUBIC ? Sampling::CUBIC : Sampling::LINEAR,
                      in, Sampling::REPLICATE);
  }
  if (filter == Resize::AREA && enlarging) {
    // When either side grows, OpenCV blends two pixels by where the output's far edge falls.
    const int64_t left = index * in / out;
    const double past =
        static_cast<double>((index + 1) * in - (left + 1) * out) / static_cast<double>(in);
    const double share = past <= 0 ? 0 : past - std::floor(past);
    return {{left, 1 - share}, {std::min(left + 1, in - 1), share}};
  }

  const double stretch = std::max(ratio, 1.0);
  Taps taps;
  double sum = 0;
  const int64_t end = std::min(Floor(centre + 3 * stretch) + 2, in);
  for (int64_t i = std::max<int64_t>(Floor(centre - 3 * stretch) - 1, 0); i < end; ++i) {
    const auto left = static_cast<double>(i);
    const double x = (left + 0.5 - centre) / stretch;
    double weight = std::max(std::min(left + 1, start + ratio) - std::max(left, start), 0.0);
    if (filter == Resize::LINEAR_ANTIALIAS) weight = Tent(x);
    if (filter == Resize::CUBIC_ANTIALIAS) weight = Keys(x, -0.5);
    if (filter == Resize::LANCZOS_ANTIALIAS) weight = Lanczos(x);
    if (weight != 0) taps.emplace_back(i, weight);
    sum += weight;
  }
  for (auto& tap : taps) tap.second /= sum;
  return taps;
}

// One axis. For UINT8, Pillow has weights of 22 fractional bits and rounds halves up.
Array ResizeAxis(const Array& image, int axis, Resize::Filter filter, int64_t size, bool enlarging,
                 bool as_pillow) {
  TensorDesc desc = image.desc;
  desc.shape[axis] = size;
  std::vector<Taps> taps;
  for (int64_t i = 0; i < size; ++i) {
    taps.push_back(ResizeTaps(filter, i, image.desc.shape[axis], size, enlarging));
  }
  return Generate(desc, [&](Shape index) {
    double sum = 0;
    for (const auto& [from, weight] : taps[index[axis]]) {
      index[axis] = from;
      sum += image.At(index) * (as_pillow ? std::round(weight * 0x1p22) * 0x1p-22 : weight);
    }
    return as_pillow ? std::clamp(std::floor(sum + 0.5), 0.0, 255.0) : sum;
  });
}

Array Window(const Array& image, int64_t x, int64_t y, int64_t width, int64_t height,
             const google::protobuf::RepeatedField<double>& fill) {
  return Generate(Sized(image, width, height), [&](Shape index) {
    index[1] = Bordered(index[1] + y, Height(image), Sampling::CONSTANT);
    index[2] = Bordered(index[2] + x, Width(image), Sampling::CONSTANT);
    return index[1] < 0 || index[2] < 0 ? FillOf(fill, image, index[3]) : image.At(index);
  });
}

int64_t ScaledSide(int64_t side, int64_t numerator, int64_t denominator) {
  return std::max<int64_t>(
      Round(static_cast<double>(side * numerator) / static_cast<double>(denominator)), 1);
}

std::array<double, 3> YuvToRgb(const Color& color, const Array& frame, const Shape& index) {
  const int64_t width = Width(frame);
  const int64_t pixels = Height(frame) / 3 * 2 * width;
  const double* planes = &frame.values[index[0] * Height(frame) * width];
  const int64_t sample = index[1] / 2 * (width / 2) + index[2] / 2;
  const bool nv12 = color.source() == Color::NV12;
  double y = planes[index[1] * width + index[2]];
  double u = planes[pixels + (nv12 ? 2 * sample : sample)] - 128;
  double v = planes[pixels + (nv12 ? 2 * sample + 1 : pixels / 4 + sample)] - 128;
  if (!color.full_range()) {
    y = std::max(y - 16, 0.0) * 255 / 219;  // As OpenCV, which has nothing blacker than black.
    u *= 255.0 / 224;
    v *= 255.0 / 224;
  }
  if (color.yuv_matrix() == Color::BT709) {
    return {y + 1.5748 * v, y - 0.187324 * u - 0.468124 * v, y + 1.8556 * u};
  }
  return {y + 1.402 * v, y - 0.344136 * u - 0.714136 * v, y + 1.772 * u};
}

}  // namespace

Array ReferenceCrop(const v1::Crop& crop, const Array& image, const Array* window) {
  std::array<int64_t, 4> box = {crop.x(), crop.y(), crop.width(), crop.height()};
  if (window != nullptr) std::ranges::transform(window->values, box.begin(), Round);
  auto [x, y, width, height] = box;
  if (crop.center()) {
    x = Round(static_cast<double>(Width(image) - width) / 2);
    y = Round(static_cast<double>(Height(image) - height) / 2);
  }
  return Window(image, x, y, width, height, crop.fill());
}

Array ReferenceResize(const Resize& resize, const Array& image, const Array* size) {
  const int64_t in_width = Width(image);
  const int64_t in_height = Height(image);
  int64_t width = size != nullptr ? Round(size->values[1]) : resize.width();
  int64_t height = size != nullptr ? Round(size->values[0]) : resize.height();
  if (resize.shorter_side() > 0) {
    width = resize.shorter_side() * in_width / std::min(in_width, in_height);
    height = resize.shorter_side() * in_height / std::min(in_width, in_height);
  }
  if (width == 0) width = ScaledSide(in_width, height, in_height);
  if (height == 0) height = ScaledSide(in_height, width, in_width);

  int64_t scaled_width = width;
  int64_t scaled_height = height;
  if (resize.fit() == Resize::CONTAIN || resize.fit() == Resize::COVER) {
    const bool by_width =
        (width * in_height <= height * in_width) == (resize.fit() == Resize::CONTAIN);
    const int64_t to = by_width ? width : height;
    const int64_t from = by_width ? in_width : in_height;
    scaled_width = ScaledSide(in_width, to, from);
    scaled_height = ScaledSide(in_height, to, from);
  }
  const bool enlarging = scaled_width > in_width || scaled_height > in_height;
  const bool as_pillow = image.desc.dtype == kU8 && resize.filter() >= Resize::LINEAR_ANTIALIAS;
  const Array across = ResizeAxis(image, 2, resize.filter(), scaled_width, enlarging, as_pillow);
  const Array scaled = ResizeAxis(across, 1, resize.filter(), scaled_height, enlarging, as_pillow);
  Array output = Window(scaled, (scaled_width - width) / 2, (scaled_height - height) / 2, width,
                        height, resize.fill());
  return as_pillow || resize.filter() == Resize::NEAREST ? output
                                                         : Inexact(std::move(output), image);
}

Array ReferenceWarp(const v1::Warp& warp, const Array& image, const Array* matrices) {
  const std::vector<double> given =
      matrices != nullptr ? matrices->values
                          : std::vector<double>(warp.matrix().begin(), warp.matrix().end());
  const int64_t each = matrices != nullptr ? 3 * matrices->desc.shape.end()[-2] : std::ssize(given);
  std::vector<Matrix> to_source;
  for (int64_t first = 0; first < std::ssize(given); first += each) {
    Matrix m = {0, 0, 0, 0, 0, 0, 0, 0, 1};
    std::copy_n(&given[first], each, m.begin());
    if (!std::ranges::all_of(m, [](double value) { return std::isfinite(value); })) m.fill(kNan);
    to_source.push_back(warp.inverse() ? m : Inverted(m));
  }
  TensorDesc desc = Sized(image, warp.width() > 0 ? warp.width() : Width(image),
                          warp.height() > 0 ? warp.height() : Height(image));
  if (to_source.size() != 1) desc.shape[0] = std::ssize(to_source);
  const Sampling& sampling = warp.sampling();
  Array output = Generate(desc, [&](const Shape& index) {
    const Matrix& m = to_source[index[0] % std::ssize(to_source)];
    const auto row = [&](int i) {
      return m[i] * static_cast<double>(index[2]) + m[i + 1] * static_cast<double>(index[1]) +
             m[i + 2];
    };
    const double x = row(0) / row(6);
    const double y = row(3) / row(6);
    if (sampling.interpolation() == Sampling::NEAREST && (NearlyTied(x) || NearlyTied(y))) {
      return kAnyValue;
    }
    return Sample(image, sampling, index[0] % image.desc.shape[0], x, y, index[3]);
  });
  return Sampled(std::move(output), image, sampling);
}

Array ReferenceRemap(const v1::Remap& remap, const Array& image, const Array& map) {
  const TensorDesc desc = Sized(image, map.desc.shape[1], map.desc.shape[0]);
  Array output = Generate(desc, [&](const Shape& index) {
    return Sample(image, remap.sampling(), index[0], map.At({index[1], index[2], 0}),
                  map.At({index[1], index[2], 1}), index[3]);
  });
  return Sampled(std::move(output), image, remap.sampling());
}

Array ReferenceFilter2d(const v1::Filter2d& filter, const Array& image) {
  const int width = filter.kernel_width();
  const int height = filter.kernel_size() / width;
  const Sampling::Border border = filter.border() != 0 ? filter.border() : Sampling::REFLECT_101;
  TensorDesc desc = image.desc;
  if (filter.dtype() != 0) desc.dtype = static_cast<DataType>(filter.dtype());
  if (desc.dtype != image.desc.dtype) desc.quantization.reset();
  const Quantization from = image.desc.quantization.value_or(Quantization{});
  const Quantization to = desc.quantization.value_or(Quantization{});
  Array output = Generate(desc, [&](const Shape& index) {
    double real = 0;
    for (int i = 0; i < filter.kernel_size(); ++i) {
      const int64_t y = Bordered(index[1] + i / width - height / 2, Height(image), border);
      const int64_t x = Bordered(index[2] + i % width - width / 2, Width(image), border);
      if (x < 0 || y < 0) continue;
      real +=
          (image.At({index[0], y, x, index[3]}) - from.zero_point) * from.scale * filter.kernel(i);
    }
    return real / to.scale + to.zero_point;
  });
  return Inexact(std::move(output), image);
}

Array ReferenceConvertColor(const Color& color, const Array& image) {
  const auto blue_first = [](Color::Color c) { return c == Color::BGR || c == Color::BGRA; };
  const bool yuv = color.source() == Color::NV12 || color.source() == Color::I420;
  const bool to_grey = color.target() == Color::GRAY;
  const int64_t channels = image.desc.shape[3];
  TensorDesc desc = Sized(image, Width(image), yuv ? Height(image) / 3 * 2 : Height(image));
  desc.shape[3] = color.target() == Color::RGBA || color.target() == Color::BGRA ? 4 : 3;
  if (to_grey) desc.shape[3] = 1;
  Array output = Generate(desc, [&](const Shape& index) -> double {
    const auto channel = [&](int64_t c) { return image.At({index[0], index[1], index[2], c}); };
    if (index[3] == 3) {
      if (channels == 4) return channel(3);
      return IsFloat(desc.dtype) ? 1 : static_cast<double>(HighestOf(desc.dtype));
    }
    if (channels == 1 && (to_grey || !yuv)) return channel(0);
    std::array<double, 3> rgb =
        yuv ? YuvToRgb(color, image, index) : std::array{channel(0), channel(1), channel(2)};
    if (blue_first(color.source())) std::swap(rgb[0], rgb[2]);
    if (to_grey) return 0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2];
    return rgb[blue_first(color.target()) ? 2 - index[3] : index[3]];
  });
  return (to_grey ? channels > 1 : yuv) ? Inexact(std::move(output), image) : output;
}

}  // namespace pixmill::test
