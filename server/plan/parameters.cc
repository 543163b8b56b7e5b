#include "server/plan/parameters.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace pixmill {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Parameter = v1::Parameter;

constexpr int kMostParameters = 256;

bool IsReal(const FieldDescriptor& field) {
  return field.cpp_type() == FieldDescriptor::CPPTYPE_FLOAT ||
         field.cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE;
}

bool IsWhole(const FieldDescriptor& field) {
  return field.cpp_type() == FieldDescriptor::CPPTYPE_INT32 ||
         field.cpp_type() == FieldDescriptor::CPPTYPE_INT64 ||
         field.cpp_type() == FieldDescriptor::CPPTYPE_BOOL;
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
    ASSIGN_OR_RETURN(Path path, Find(step, parameter.field()));
    RETURN_IF_ERROR(Within(parameter.field(), Check(parameter, IsWhole(*path.back().field))));
    constexpr uint64_t kPrime = 1'000'003;
    uint64_t stream = 0;
    for (const Hop& hop : path) {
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

StatusOr<VaryingStep::Path> VaryingStep::Find(const v1::Step& step, const std::string& name) {
  const auto refuse = [&](const char* why) { return BadRequest("parameters: ", Quote(name), why); };
  Path path = {{v1::Step::descriptor()->FindFieldByNumber(step.op_case())}};
  const Message* owner = &step;
  for (absl::string_view part : absl::StrSplit(name, '.')) {
    const FieldDescriptor& outer = *path.back().field;
    if (outer.message_type() == nullptr || outer.is_repeated()) return refuse(" is not a field");
    owner = &owner->GetReflection()->GetMessage(*owner, &outer);
    const size_t bracket = part.find('[');
    Hop hop{outer.message_type()->FindFieldByName(std::string(part.substr(0, bracket)))};
    if (hop.field == nullptr) return refuse(" is not a field");
    if (hop.field->is_repeated() != (bracket != absl::string_view::npos)) {
      return refuse(hop.field->is_repeated() ? " is a list; name one entry, as in [0]"
                                             : " is not a list");
    }
    if (hop.field->is_repeated()) {
      part.remove_prefix(bracket + 1);
      if (!absl::ConsumeSuffix(&part, "]") || !absl::SimpleAtoi(part, &hop.index) ||
          hop.index < 0 || hop.index >= owner->GetReflection()->FieldSize(*owner, hop.field)) {
        return refuse(" is not an entry that the list has");
      }
    }
    path.push_back(hop);
  }
  if (IsReal(*path.back().field) || IsWhole(*path.back().field)) return path;
  return refuse(" is not a number");
}

Status VaryingStep::Set(v1::Step& step, const Path& path, double value) {
  using google::protobuf::Reflection;
  Message* owner = &step;
  for (size_t i = 0; i + 1 < path.size(); ++i) {
    owner = owner->GetReflection()->MutableMessage(owner, path[i].field);
  }
  const Hop& last = path.back();
  const auto put = [&]<typename T>(T /*type*/, auto set, auto set_entry) {
    constexpr bool kIsNumber = !std::is_same_v<T, bool>;
    if (kIsNumber && !(std::abs(value) < static_cast<double>(std::numeric_limits<T>::max()))) {
      return BadRequest(value, " does not fit the field");
    }
    if (last.index < 0) {
      (owner->GetReflection()->*set)(owner, last.field, static_cast<T>(value));
    } else {
      (owner->GetReflection()->*set_entry)(owner, last.field, last.index, static_cast<T>(value));
    }
    return OkStatus();
  };
  if (IsWhole(*last.field)) value = std::nearbyint(value);
  switch (last.field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL:
      return put(bool{}, &Reflection::SetBool, &Reflection::SetRepeatedBool);
    case FieldDescriptor::CPPTYPE_INT32:
      return put(int32_t{}, &Reflection::SetInt32, &Reflection::SetRepeatedInt32);
    case FieldDescriptor::CPPTYPE_INT64:
      return put(int64_t{}, &Reflection::SetInt64, &Reflection::SetRepeatedInt64);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return put(float{}, &Reflection::SetFloat, &Reflection::SetRepeatedFloat);
    default:
      return put(double{}, &Reflection::SetDouble, &Reflection::SetRepeatedDouble);
  }
}

StatusOr<v1::Step> VaryingStep::For(const DrawKey& key, int index) const {
  v1::Step step = bare_;
  for (const auto& [path, stream, parameter] : sources_) {
    const StatusOr<double> value =
        ValueOf(*parameter, IsWhole(*path.back().field), key.position, Dice(key, index, stream));
    const auto [low, high] = BoundsOf(*parameter);
    RETURN_IF_ERROR(Within(parameter->field(), value.ok()
                                                   ? Set(step, path, std::clamp(*value, low, high))
                                                   : value.status()));
  }
  return step;
}

}  // namespace pixmill
