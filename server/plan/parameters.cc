#include "server/plan/parameters.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace pixmill {
namespace {

using Parameter = v1::Parameter;

constexpr int kMostParameters = 256;

Status CheckNumbers(const Parameter::Numbers& numbers) {
  if (numbers.values().empty()) return BadRequest("has no values");
  const auto is_finite = [](double value) { return std::isfinite(value); };
  return std::ranges::all_of(numbers.values(), is_finite)
             ? OkStatus()
             : BadRequest("has a value that is not finite");
}

Status CheckRange(const Parameter::Range& range) {
  if (std::isfinite(range.high() - range.low()) && range.low() <= range.high()) return OkStatus();
  return BadRequest("needs finite ends with low at most high, not ", range.low(), " and ",
                    range.high());
}

std::pair<double, double> BoundsOf(const Parameter& parameter) {
  return {parameter.has_at_least() ? parameter.at_least() : -INFINITY,
          parameter.has_at_most() ? parameter.at_most() : INFINITY};
}

Status Check(const Parameter& parameter, bool whole) {
  if (const auto [low, high] = BoundsOf(parameter);
      low > high || !std::isfinite(parameter.at_least()) || !std::isfinite(parameter.at_most())) {
    return BadRequest("at_least and at_most must be finite, and in that order");
  }
  switch (parameter.source_case()) {
    case Parameter::kPerItem:
      return CheckNumbers(parameter.per_item());
    case Parameter::kChoice:
      return CheckNumbers(parameter.choice());
    case Parameter::kUniform:
      RETURN_IF_ERROR(CheckRange(parameter.uniform()));
      if (!whole || std::ceil(parameter.uniform().low()) <= parameter.uniform().high()) {
        return OkStatus();
      }
      return BadRequest("takes whole numbers, and there is none from ", parameter.uniform().low(),
                        " to ", parameter.uniform().high());
    case Parameter::kLogUniform:
      if (parameter.log_uniform().low() <= 0) return BadRequest("log_uniform needs ends above 0");
      return CheckRange(parameter.log_uniform());
    case Parameter::kNormal: {
      const Parameter::Normal& normal = parameter.normal();
      // No draw lies farther from the mean.
      constexpr double kFarthest = 9;
      if (normal.stddev() >= 0 &&
          std::isfinite(std::abs(normal.mean()) + kFarthest * normal.stddev())) {
        return OkStatus();
      }
      return BadRequest("normal needs a finite mean, and a finite stddev of at least 0");
    }
    default:
      return BadRequest("has no value, or a kind of value that this daemon does not know");
  }
}

StatusOr<double> ValueOf(const Parameter& parameter, bool whole, uint64_t position, Dice dice) {
  switch (parameter.source_case()) {
    case Parameter::kPerItem: {
      const auto& values = parameter.per_item().values();
      if (std::cmp_less(position, values.size())) return values[static_cast<int>(position)];
      return BadRequest("per_item has ", values.size(), " values, so none for position ", position);
    }
    case Parameter::kChoice: {
      const auto& values = parameter.choice().values();
      return values[static_cast<int>(dice.Below(values.size()))];
    }
    case Parameter::kUniform: {
      const Parameter::Range& range = parameter.uniform();
      if (!whole) return dice.Uniform(range.low(), range.high());
      const double last = std::floor(range.high());
      return std::min(std::floor(dice.Uniform(std::ceil(range.low()), last + 1)), last);
    }
    case Parameter::kLogUniform:
      return dice.LogUniform(parameter.log_uniform().low(), parameter.log_uniform().high());
    default:  // Check() lets no other through.
      return parameter.normal().mean() + parameter.normal().stddev() * dice.Normal();
  }
}

}  // namespace

StatusOr<std::shared_ptr<const VaryingStep>> VaryingStep::Make(const v1::Step& step) {
  if (step.parameters_size() > kMostParameters) {
    return OverLimit("parameters: ", step.parameters_size(), " are over the fixed limit of ",
                     kMostParameters);
  }
  auto made = std::make_shared<VaryingStep>();
  std::set<uint64_t> streams;
  for (const Parameter& parameter : step.parameters()) {
    ASSIGN_OR_RETURN(FieldPath path, FindField(step, "parameters", parameter.field()));
    RETURN_IF_ERROR(Within(parameter.field(), Check(parameter, IsWhole(path))));
    constexpr uint64_t kPrime = 1'000'003;
    uint64_t stream = 0;
    for (const FieldHop& hop : path) {
      stream = (stream * kPrime + hop.field->number()) * kPrime + hop.index;
    }
    if (!streams.insert(stream).second) {
      return BadRequest("parameters: there are two for ", Quote(parameter.field()));
    }
    made->sources_.push_back({std::move(path), stream, &parameter});
  }
  made->bare_ = step;
  made->bare_.clear_parameters();
  return made;
}

StatusOr<v1::Step> VaryingStep::For(const DrawKey& key, int index) const {
  v1::Step step = bare_;
  for (const auto& [path, stream, parameter] : sources_) {
    const StatusOr<double> value =
        ValueOf(*parameter, IsWhole(path), key.position, Dice(key, index, stream));
    const auto [low, high] = BoundsOf(*parameter);
    RETURN_IF_ERROR(
        Within(parameter->field(),
               value.ok() ? SetField(step, path, std::clamp(*value, low, high)) : value.status()));
  }
  return step;
}

}  // namespace pixmill
