#include "server/ops/blurs.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "server/plan/element_work.h"

namespace pixmill {
namespace {

constexpr double kFixedPointOne = 256;

// From the outermost tap to the middle one.
std::vector<double> HalfBell(double sigma, int size) {
  std::vector<double> bell;
  if (sigma == 0 && size <= 9) {
    const std::vector<double> tables[] = {
        {1}, {1, 2}, {1, 4, 6}, {2, 7, 14, 18}, {4, 13, 30, 51, 60}};
    bell = tables[size / 2];
  } else {
    if (sigma == 0) sigma = 0.15 * size + 0.35;
    for (int offset = size / 2; offset >= 0; --offset) {
      const double distance = offset / sigma;
      bell.push_back(std::exp(-distance * distance / 2));
    }
  }
  const double total = 2 * std::accumulate(bell.begin(), bell.end(), 0.0) - bell.back();
  for (double& weight : bell) weight = WithoutSubnormal(weight / total);
  return bell;
}

// Each weight passes its rounding error inwards, and the middle one makes the total 1.
void RoundToFixedPoint(std::vector<double>& bell) {
  double error = 0;
  bell.back() = 1;
  for (size_t i = 0; i + 1 < bell.size(); ++i) {
    const double wanted = bell[i] * kFixedPointOne + error;
    const double whole = std::nearbyint(wanted);
    error = wanted - whole;
    bell[i] = whole / kFixedPointOne;
    bell.back() -= 2 * bell[i];
  }
  // A small sigma leaves most of a large window with nothing to add.
  bell.erase(bell.begin(), std::ranges::find_if(bell, [](double weight) { return weight > 0; }));
}

}  // namespace

Stencil GaussianStencil(double sigma, int width, int height, bool fixed_point) {
  Stencil stencil{.separable = true, .rounds_half_up = fixed_point};
  const auto add_weights = [&](int size) {
    std::vector<double> bell = HalfBell(sigma, size);
    if (fixed_point) RoundToFixedPoint(bell);
    const int taps = 2 * static_cast<int>(bell.size()) - 1;
    for (int i = 0; i < taps; ++i) {
      stencil.weights.push_back(static_cast<float>(bell[std::min(i, taps - 1 - i)]));
    }
    return taps;
  };
  stencil.width = add_weights(width);
  stencil.height = add_weights(height);
  return stencil;
}

Stencil BoxStencil(int width, int height) {
  return {.width = width,
          .height = height,
          .separable = true,
          .weights = std::vector<float>(width + height, 1),
          .scale = 1.0 / width / height};
}

}  // namespace pixmill
