#include "server/ops/taps.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "server/base/checked.h"

namespace pixmill {
namespace {

using Filter = v1::Resize;

double Triangle(double x) { return std::max(0.0, 1 - std::abs(x)); }

double Cubic(double x, double a) {
  x = std::abs(x);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

double Sinc(double x) {
  const double angle = x * std::numbers::pi;
  return x == 0 ? 1 : std::sin(angle) / angle;
}

// Pillow has the window's two constants as floats.
double Hamming(double x) {
  if (x == 0) return 1;
  return std::abs(x) < 1 ? Sinc(x) * (0.54F + 0.46F * std::cos(x * std::numbers::pi)) : 0;
}

double StepOf(const AxisScale& scale) {
  return static_cast<double>(scale.source) / static_cast<double>(scale.scaled);
}

// The filter is stretched over the pixels that an output covers, cut at the edges and normalised.
// Equal bytes need the very operations that Pillow does, in its order.
TapSpan Antialiased(Filter::Filter filter, const AxisScale& scale, int64_t index, double* weights) {
  const double stretch = std::max(StepOf(scale), 1.0);
  const double reach = DiameterOf(filter) / 2.0 * stretch;
  const double centre = (static_cast<double>(index) + 0.5) * StepOf(scale);
  const double shrink = 1 / stretch;
  const auto edge = [&](double at) {
    return static_cast<int>(std::clamp<double>(std::trunc(at + 0.5), 0, scale.source));
  };
  const TapSpan span{edge(centre - reach), edge(centre + reach) - edge(centre - reach)};
  double sum = 0;
  for (int i = 0; i < span.count; ++i) {
    const double x = (span.first + i - centre + 0.5) * shrink;
    if (filter == Filter::LINEAR_ANTIALIAS) weights[i] = Triangle(x);
    if (filter == Filter::CUBIC_ANTIALIAS) weights[i] = Cubic(x, -0.5);
    if (filter == Filter::LANCZOS_ANTIALIAS)
      weights[i] = -3 <= x && x < 3 ? Sinc(x) * Sinc(x / 3) : 0;
    if (filter == Filter::BOX) weights[i] = -0.5 < x && x <= 0.5 ? 1 : 0;
    if (filter == Filter::HAMMING) weights[i] = Hamming(x);
    sum += weights[i];
  }
  for (int i = 0; i < span.count && sum != 0; ++i) weights[i] /= sum;
  return span;
}

// Taps past an edge add their weight to the edge pixel.
TapSpan Interpolated(int radius, double at, int64_t size, double* weights) {
  const auto below = static_cast<int64_t>(std::floor(at));
  const auto inside = [&](int64_t i) {
    return static_cast<int>(std::clamp<int64_t>(i, 0, size - 1));
  };
  const int first = inside(below + 1 - radius);
  for (int64_t i = below + 1 - radius; i <= below + radius; ++i) {
    const double distance = at - static_cast<double>(i);
    weights[inside(i) - first] += radius == 1 ? Triangle(distance) : Cubic(distance, -0.75);
  }
  return {first, inside(below + radius) - first + 1};
}

// Each pixel counts by how much of it the output covers. Lengths are in 1 / scaled of a pixel.
TapSpan Averaged(const AxisScale& scale, int64_t index, double* weights) {
  const int64_t start = index * scale.source;
  const int64_t end = start + scale.source;
  const int64_t first = start / scale.scaled;
  const int64_t count = CeilDiv(end, scale.scaled) - first;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t covered =
        std::min(end, (first + i + 1) * scale.scaled) - std::max(start, (first + i) * scale.scaled);
    weights[i] = static_cast<double>(covered) / static_cast<double>(scale.source);
  }
  return {static_cast<int>(first), static_cast<int>(count)};
}

// The output's first pixel, blended with the next by the share of the output that lies beyond it.
TapSpan AreaEnlarged(const AxisScale& scale, int64_t index, double* weights) {
  const int64_t first = index * scale.source / scale.scaled;
  const int64_t beyond =
      std::max<int64_t>((index + 1) * scale.source - (first + 1) * scale.scaled, 0);
  const double share =
      static_cast<double>(beyond % scale.source) / static_cast<double>(scale.source);
  return Interpolated(1, static_cast<double>(first) + share, scale.source, weights);
}

// What adding `step` to `sum` that many times gives, with every rounding. Between two powers of two
// all additions but the first gain the same, so they are made at once.
double AddRepeatedly(double sum, double step, int64_t count) {
  while (count > 0) {
    const int exponent = std::ilogb(sum);
    sum += step;
    if (--count == 0 || std::ilogb(sum) != exponent) continue;
    const double gain = (sum + step) - sum;
    const auto room = static_cast<int64_t>((std::ldexp(2.0, exponent) - sum) / gain);
    const int64_t jumps = std::clamp<int64_t>(room - 1, 0, count);
    sum += static_cast<double>(jumps) * gain;
    count -= jumps;
  }
  return sum;
}

// The one pixel that each output copies. Each library's rounding errors decide the ties.
class NearestPixels {
 public:
  NearestPixels(Filter::Filter filter, const AxisScale& scale) : filter_(filter), scale_(scale) {}

  // For rising indices.
  int At(int64_t index) { return static_cast<int>(std::min(Unbounded(index), scale_.source - 1)); }

 private:
  int64_t Unbounded(int64_t index) {
    switch (filter_) {
      case Filter::NEAREST_PILLOW:
        centre_ = AddRepeatedly(centre_, StepOf(scale_), index - std::exchange(reached_, index));
        return static_cast<int64_t>(centre_);
      case Filter::NEAREST_TORCH:
        return static_cast<int64_t>(
            static_cast<float>(index) *
            (static_cast<float>(scale_.source) / static_cast<float>(scale_.scaled)));
      case Filter::NEAREST_OPENCV:
        return static_cast<int64_t>(static_cast<double>(index) *
                                    (1 / StepOf({scale_.scaled, scale_.source})));
      default:
        return (2 * index + 1) * scale_.source / (2 * scale_.scaled);
    }
  }

  Filter::Filter filter_;
  AxisScale scale_;
  // Pillow steps from each output's centre to the next.
  int64_t reached_ = 0;
  double centre_ = StepOf(scale_) / 2;
};

Filter::Filter PillowsFormOf(Filter::Filter filter) {
  if (filter == Filter::LINEAR_TORCH) return Filter::LINEAR_ANTIALIAS;
  if (filter == Filter::CUBIC_TORCH) return Filter::CUBIC_ANTIALIAS;
  return filter == Filter::LANCZOS_TORCH ? Filter::LANCZOS_ANTIALIAS : filter;
}

TapSpan TapsAt(Filter::Filter filter, const AxisScale& scale, int64_t index, bool enlarging,
               double* weights) {
  switch (filter) {
    case Filter::LINEAR:
    case Filter::CUBIC:
      return Interpolated(DiameterOf(filter) / 2,
                          (static_cast<double>(index) + 0.5) * StepOf(scale) - 0.5, scale.source,
                          weights);
    case Filter::AREA:
      return enlarging ? AreaEnlarged(scale, index, weights) : Averaged(scale, index, weights);
    default:
      return Antialiased(PillowsFormOf(filter), scale, index, weights);
  }
}

// PyTorch keeps as many bits after the point as let the axis's largest weight fit an INT16.
int TorchWeightBits(Filter::Filter filter, const AxisScale& scale) {
  // A longer axis has no new weights in its middle.
  constexpr int64_t kAtEachEnd = 8192;
  std::vector<double> weights(TapTable::MostTaps(filter, scale));
  double largest = 0;
  for (int64_t i = 0; i < scale.scaled; ++i) {
    if (i == kAtEachEnd) i = std::max(i, scale.scaled - kAtEachEnd);
    const TapSpan span = Antialiased(PillowsFormOf(filter), scale, i, weights.data());
    for (int tap = 0; tap < span.count; ++tap) largest = std::max(largest, weights[tap]);
  }
  int bits = 0;
  while (bits < kWeightBits && std::ldexp(largest, bits + 1) + 0.5 < 0x1p15) ++bits;
  return bits;
}

}  // namespace

int DiameterOf(Filter::Filter filter) {
  filter = PillowsFormOf(filter);
  if (filter == Filter::LANCZOS_ANTIALIAS) return 6;
  if (filter == Filter::CUBIC || filter == Filter::CUBIC_ANTIALIAS) return 4;
  return filter == Filter::AREA || filter == Filter::BOX ? 1 : 2;
}

int64_t TapTable::MostTaps(Filter::Filter filter, const AxisScale& scale) {
  if (IsNearest(filter)) return 1;
  if (filter == Filter::LINEAR || filter == Filter::CUBIC) return DiameterOf(filter);
  const int64_t pixels = DiameterOf(filter);
  return std::min(scale.source,
                  CeilDiv(pixels * std::max(scale.source, scale.scaled), scale.scaled) + 1);
}

TapTable::TapTable(Filter::Filter filter, const AxisScale& scale, int64_t first, int64_t count,
                   bool enlarging)
    : spans_(count), most_taps_(MostTaps(filter, scale)), weights_(count * most_taps_) {
  if (PillowsFormOf(filter) != filter) weight_bits_ = TorchWeightBits(filter, scale);
  NearestPixels nearest(filter, scale);
  const bool copies = IsNearest(filter);
  if (copies) std::ranges::fill(weights_, 1);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = first + i - scale.offset;
    if (index < 0 || index >= scale.scaled) continue;
    spans_[i] = copies ? TapSpan{nearest.At(index), 1}
                       : TapsAt(filter, scale, index, enlarging, &weights_[i * most_taps_]);
  }
}

std::pair<int, int> TapTable::SourceRange() const {
  int first = INT32_MAX;
  int end = 0;
  for (const TapSpan& span : spans_) {
    if (span.count == 0) continue;
    first = std::min(first, span.first);
    end = std::max(end, span.first + span.count);
  }
  first = std::min(first, end);
  return {first, end - first};
}

std::pair<int, int> TapTable::UnfilledRange() const {
  const auto filled = [](const TapSpan& span) { return span.count == 0; };
  const auto first = std::ranges::find_if_not(spans_, filled);
  return {first - spans_.begin(), std::find_if(first, spans_.end(), filled) - spans_.begin()};
}

void TapTable::Rebase(int first) {
  for (TapSpan& span : spans_) span.first = std::max(span.first - first, 0);
}

TapTable TapTable::Identity() const {
  TapTable identity;
  identity.weights_.assign(spans_.size(), 1);
  for (const TapSpan& span : spans_) {
    identity.spans_.push_back({static_cast<int>(identity.spans_.size()), std::min(span.count, 1)});
  }
  return identity;
}

std::vector<int32_t> TapTable::Words(bool fixed_point) const {
  const int64_t count = std::ssize(spans_);
  std::vector<int32_t> words(WEIGHT_AT(count, 0, RoundUp(most_taps_, 4)));
  for (int64_t i = 0; i < count; ++i) {
    words[2 * i] = spans_[i].first;
    words[2 * i + 1] = spans_[i].count;
    for (int tap = 0; tap < spans_[i].count; ++tap) {
      const double weight = weights_[i * most_taps_ + tap];
      words[WEIGHT_AT(count, i, tap)] =
          fixed_point
              ? static_cast<int32_t>(weight * (1 << weight_bits_) + std::copysign(0.5, weight)) *
                    (1 << (kWeightBits - weight_bits_))
              : std::bit_cast<int32_t>(static_cast<float>(weight));
    }
  }
  return words;
}

}  // namespace pixmill
