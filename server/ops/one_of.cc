#include <algorithm>
#include <cmath>
#include <numeric>

#include "server/ops/operators.h"

namespace pixmill {
namespace {

StatusOr<int> Choose(const v1::Step& step, int inputs, Dice& dice) {
  const auto& weights = step.one_of().weights();
  if (weights.empty()) return static_cast<int>(dice.Below(inputs));
  if (weights.size() != inputs) {
    return BadRequest("weights has ", weights.size(), " values for ", inputs, " inputs");
  }
  std::vector<double> ends(inputs);
  std::partial_sum(weights.begin(), weights.end(), ends.begin());
  if (!std::isnormal(ends.back()) || *std::ranges::min_element(weights) < 0) {
    return BadRequest("weights must be finite and at least 0, and not all 0");
  }
  return static_cast<int>(std::ranges::upper_bound(ends, dice.Fraction() * ends.back()) -
                          ends.begin());
}

}  // namespace

Operator OneOfOperator() { return {.choose = Choose}; }

}  // namespace pixmill
