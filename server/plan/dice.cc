#include "server/plan/dice.h"

#include <Random123/philox.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace pixmill {

Status CheckDraws(const v1::Draws& draws, int items) {
  if (draws.positions().empty() || draws.positions_size() == items) return OkStatus();
  return BadRequest("draws: there are ", draws.positions_size(), " positions for ", items,
                    items == 1 ? " item" : " items");
}

DrawKey DrawKeyOf(const v1::Draws& draws, int item) {
  return {draws.seed(), draws.epoch(), draws.positions().empty() ? item : draws.positions(item)};
}

uint64_t Dice::Bits() {
  if (thrown_ % block_.size() == 0) {
    const auto words = r123::Philox4x64()({{key_.position, key_.epoch, step_, stream_}},
                                          {{key_.seed, thrown_ / block_.size()}});
    std::copy(words.begin(), words.end(), block_.begin());
  }
  return block_[thrown_++ % block_.size()];
}

double Dice::Fraction() { return std::ldexp(static_cast<double>(Bits() >> 11), -53); }

double Dice::Uniform(double low, double high) { return std::lerp(low, high, Fraction()); }

double Dice::LogUniform(double low, double high) {
  return std::clamp(std::exp(Uniform(std::log(low), std::log(high))), low, high);
}

// By Box and Muller's transform.
double Dice::Normal() {
  const double radius = std::sqrt(-2 * std::log(1 - Fraction()));
  return radius * std::cos(2 * std::numbers::pi * Fraction());
}

}  // namespace pixmill
