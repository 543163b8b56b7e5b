// Random numbers that depend only on the item and the step, so that they need no state.
#pragma once

#include <array>
#include <cstdint>

#include "pixmill/v1/service.pb.h"
#include "server/base/status.h"

namespace pixmill {

// All that an item's draws depend on, beside the steps.
struct DrawKey {
  uint64_t seed = 0;
  uint64_t epoch = 0;
  uint64_t position = 0;
};

// Whether `draws` suits a call with this many items.
Status CheckDraws(const v1::Draws& draws, int items);
DrawKey DrawKeyOf(const v1::Draws& draws, int item);

// Users keep their seeds, so neither these numbers nor the order in which an operator takes them
// may change. Make each throw a statement of its own: compilers differ in the order of arguments.
class Dice {
 public:
  // A step's streams. Each of its parameters has a further one.
  static constexpr uint64_t kWhetherItRuns = 1;
  static constexpr uint64_t kOwnChoices = 2;

  Dice(const DrawKey& key, uint64_t step, uint64_t stream)
      : key_(key), step_(step), stream_(stream) {}

  uint64_t Bits();
  // From 0 up to, but not including, `count`.
  int64_t Below(int64_t count) { return static_cast<int64_t>(Bits() % count); }
  // Likewise up to 1.
  double Fraction();
  bool Chance(double probability) { return Fraction() < probability; }
  double Uniform(double low, double high);
  // Both ends are above 0.
  double LogUniform(double low, double high);
  // With a mean of 0 and a deviation of 1, and never beyond 9.
  double Normal();

 private:
  DrawKey key_;
  uint64_t step_;
  uint64_t stream_;
  uint64_t thrown_ = 0;
  std::array<uint64_t, 4> block_{};
};

}  // namespace pixmill
