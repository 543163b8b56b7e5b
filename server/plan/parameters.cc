#include "server/plan/parameters.h"

#include <Random123/philox.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

namespace pixmill {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Parameter = v1::Parameter;

bool HoldsParameters(const Descriptor* type, std::set<const Descriptor*>& seen) {
  if (type == Parameter::descriptor()) return true;
  if (type == nullptr || !seen.insert(type).second) return false;
  for (int i = 0; i < type->field_count(); ++i) {
    if (HoldsParameters(type->field(i)->message_type(), seen)) return true;
  }
  return false;
}

// Spares most steps a walk through their fields.
bool MayHaveParameters(const v1::Step& step) {
  static const std::set<int> kOperators = [] {
    std::set<int> numbers;
    for (int i = 0; i < v1::Step::descriptor()->field_count(); ++i) {
      const FieldDescriptor* field = v1::Step::descriptor()->field(i);
      std::set<const Descriptor*> seen;
      if (HoldsParameters(field->message_type(), seen)) numbers.insert(field->number());
    }
    return numbers;
  }();
  return kOperators.contains(step.op_case());
}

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

Status Check(const Parameter& parameter) {
  switch (parameter.source_case()) {
    case Parameter::kValue:
      return std::isfinite(parameter.value()) ? OkStatus() : BadRequest("must be finite");
    case Parameter::kPerItem:
      return CheckNumbers(parameter.per_item());
    case Parameter::kChoice:
      return CheckNumbers(parameter.choice());
    case Parameter::kUniform:
      return CheckRange(parameter.uniform());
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
    case Parameter::SOURCE_NOT_SET:
      break;
  }
  return BadRequest("has no value, or a kind of value that this daemon does not know");
}

// From 0 up to 1.
double Fraction(uint64_t bits) { return std::ldexp(static_cast<double>(bits >> 11), -53); }

StatusOr<double> ValueOf(const Parameter& parameter, const DrawKey& key, uint64_t step,
                         uint64_t field) {
  // Users' stored seeds depend on this choice of generator, counter and key.
  const auto bits = r123::Philox4x64()({{key.position, key.epoch, step, field}}, {{key.seed, 0}});
  const double fraction = Fraction(bits[0]);
  switch (parameter.source_case()) {
    case Parameter::kPerItem: {
      const auto& values = parameter.per_item().values();
      if (std::cmp_less(key.position, values.size())) return values[static_cast<int>(key.position)];
      return BadRequest("per_item has ", values.size(), " values, so none for position ",
                        key.position);
    }
    case Parameter::kChoice: {
      const auto& values = parameter.choice().values();
      return values[static_cast<int>(bits[0] % values.size())];
    }
    case Parameter::kUniform:
      return std::lerp(parameter.uniform().low(), parameter.uniform().high(), fraction);
    case Parameter::kLogUniform: {
      const Parameter::Range& range = parameter.log_uniform();
      return std::clamp(
          std::exp(std::lerp(std::log(range.low()), std::log(range.high()), fraction)), range.low(),
          range.high());
    }
    case Parameter::kNormal:  // By Box and Muller's transform.
      return parameter.normal().mean() + parameter.normal().stddev() *
                                             std::sqrt(-2 * std::log(1 - fraction)) *
                                             std::cos(2 * std::numbers::pi * Fraction(bits[1]));
    case Parameter::kValue:
    case Parameter::SOURCE_NOT_SET:
      break;
  }
  return parameter.value();
}

}  // namespace

Status CheckDraws(const v1::Draws& draws, int items) {
  if (draws.positions().empty() || draws.positions_size() == items) return OkStatus();
  return BadRequest("draws: there are ", draws.positions_size(), " positions for ", items,
                    items == 1 ? " item" : " items");
}

DrawKey DrawKeyOf(const v1::Draws& draws, int item) {
  return {draws.seed(), draws.epoch(), draws.positions().empty() ? item : draws.positions(item)};
}

StatusOr<std::shared_ptr<const VaryingStep>> VaryingStep::Find(const v1::Step& step, int index) {
  if (!MayHaveParameters(step)) return nullptr;
  auto found = std::make_shared<VaryingStep>();
  Path path;
  RETURN_IF_ERROR(found->Collect(step, path));
  if (found->sources_.empty()) return nullptr;
  found->index_ = index;
  found->bare_ = step;
  for (const Source& source : found->sources_) At(found->bare_, source.path).Clear();
  return found;
}

Status VaryingStep::Collect(const Message& message, Path& path) {
  if (message.GetDescriptor() == Parameter::descriptor()) {
    const auto& parameter = dynamic_cast<const Parameter&>(message);
    if (const Status status = Check(parameter); !status.ok()) return Within(NameOf(path), status);
    if (!parameter.has_value()) sources_.push_back({path, &parameter});
    return OkStatus();
  }
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    const bool repeated = field->is_repeated();
    for (int i = 0; i < (repeated ? reflection.FieldSize(message, field) : 1); ++i) {
      path.push_back({field, repeated ? i : -1});
      RETURN_IF_ERROR(Collect(repeated ? reflection.GetRepeatedMessage(message, field, i)
                                       : reflection.GetMessage(message, field),
                              path));
      path.pop_back();
    }
  }
  return OkStatus();
}

v1::Parameter& VaryingStep::At(v1::Step& step, const Path& path) {
  Message* message = &step;
  for (const auto& [field, index] : path) {
    const google::protobuf::Reflection& reflection = *message->GetReflection();
    message = index < 0 ? reflection.MutableMessage(message, field)
                        : reflection.MutableRepeatedMessage(message, field, index);
  }
  return dynamic_cast<Parameter&>(*message);
}

// Without the operator, which errors name already.
std::string VaryingStep::NameOf(const Path& path) {
  std::string name;
  for (size_t i = 1; i < path.size(); ++i) {
    absl::StrAppend(&name, i > 1 ? "." : "", path[i].field->name());
    if (path[i].index >= 0) absl::StrAppend(&name, "[", path[i].index, "]");
  }
  return name;
}

StatusOr<v1::Step> VaryingStep::For(const DrawKey& key) const {
  constexpr uint64_t kPrime = 1'000'003;
  v1::Step step = bare_;
  for (const auto& [path, parameter] : sources_) {
    uint64_t field = 0;
    for (const Hop& hop : path) field = (field * kPrime + hop.field->number()) * kPrime + hop.index;
    const StatusOr<double> value = ValueOf(*parameter, key, index_, field);
    if (!value.ok()) return Within(NameOf(path), value.status());
    At(step, path).set_value(*value);
  }
  return step;
}

}  // namespace pixmill
