#include "server/plan/formulas.h"

#include <algorithm>

namespace pixmill {
namespace {

using Formula = v1::Formula;

constexpr int kMostFormulas = 16;
constexpr int kMostTerms = 1024;

Status CheckFormula(const Formula& formula, int64_t inputs) {
  if (formula.terms_size() > kMostTerms) {
    return OverLimit(formula.terms_size(), " terms are over the fixed limit of ", kMostTerms);
  }
  int values = 0;
  for (const Formula::Term& term : formula.terms()) {
    if (term.has_size() && (term.size().input() < 0 || term.size().input() >= inputs)) {
      return BadRequest("the step has no input ", term.size().input());
    }
    if (term.has_number() || term.has_size()) {
      ++values;
    } else if (term.operation() == Formula::OPERATION_UNSPECIFIED ||
               !Formula::Operation_IsValid(term.operation())) {
      return BadRequest("a term is empty, or of a kind that this daemon does not know");
    } else if (--values < 1) {
      return BadRequest("an operation needs two values before it");
    }
  }
  return values == 1 ? OkStatus() : BadRequest("the terms leave ", values, " values, not one");
}

StatusOr<int64_t> Operate(Formula::Operation operation, int64_t a, int64_t b) {
  if (operation == Formula::MINIMUM) return std::min(a, b);
  if (operation == Formula::MAXIMUM) return std::max(a, b);
  int64_t result = 0;
  bool overflows = false;
  if (operation == Formula::ADD) {
    overflows = __builtin_add_overflow(a, b, &result);
  } else if (operation == Formula::MULTIPLY || b == -1) {
    overflows = __builtin_mul_overflow(a, b, &result);
  } else if (b == 0) {
    return BadRequest("the formula divides by 0");
  } else {
    result = a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
  }
  if (overflows) return BadRequest("the formula overflows");
  return result;
}

StatusOr<int64_t> Evaluate(const Formula& formula, std::span<const Argument> inputs) {
  std::vector<int64_t> values;
  for (const Formula::Term& term : formula.terms()) {
    if (term.has_number()) {
      values.push_back(term.number());
    } else if (term.has_size()) {
      const Shape& shape = inputs[term.size().input()].desc.shape;
      const int axis = term.size().axis();
      if (axis < 0 || axis >= std::ssize(shape)) {
        return BadRequest(axis, " is not an axis of ", ToString(shape));
      }
      values.push_back(shape[axis]);
    } else {
      const int64_t last = values.back();
      values.pop_back();
      ASSIGN_OR_RETURN(values.back(), Operate(term.operation(), values.back(), last));
    }
  }
  return values[0];
}

}  // namespace

StatusOr<std::shared_ptr<const Formulas>> Formulas::Make(const v1::Step& step, int64_t inputs) {
  if (step.formulas_size() > kMostFormulas) {
    return OverLimit("formulas: ", step.formulas_size(), " are over the fixed limit of ",
                     kMostFormulas);
  }
  auto made = std::make_shared<Formulas>();
  for (const Formula& formula : step.formulas()) {
    ASSIGN_OR_RETURN(FieldPath path, FindField(step, "formulas", formula.field()));
    RETURN_IF_ERROR(Within(formula.field(), CheckFormula(formula, inputs)));
    made->formulas_.emplace_back(std::move(path), &formula);
  }
  made->bare_ = step;
  made->bare_.clear_formulas();
  made->bare_.clear_measured_inputs();
  return made;
}

StatusOr<v1::Step> Formulas::For(std::span<const Argument> inputs) const {
  v1::Step step = bare_;
  for (const auto& [path, formula] : formulas_) {
    const StatusOr<int64_t> value = Evaluate(*formula, inputs);
    RETURN_IF_ERROR(Within(formula->field(), value.ok()
                                                 ? SetField(step, path, static_cast<double>(*value))
                                                 : value.status()));
  }
  return step;
}

}  // namespace pixmill
