// Gives a step's formulas their values once its inputs' shapes are known, so that operators see
// only constants.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "server/plan/field_path.h"
#include "server/plan/operator.h"

namespace pixmill {

class Formulas {
 public:
  // Checks every formula of the step, which must outlive it and has this many inputs.
  static StatusOr<std::shared_ptr<const Formulas>> Make(const v1::Step& step, int64_t inputs);

  // The step without its formulas.
  StatusOr<v1::Step> For(std::span<const Argument> inputs) const;

 private:
  std::vector<std::pair<FieldPath, const v1::Formula*>> formulas_;
  v1::Step bare_;
};

}  // namespace pixmill
