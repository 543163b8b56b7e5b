#include "tests/support/extreme_steps.h"

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "tests/support/op_registry.h"
#include "tests/support/op_request.h"

namespace pixmill::test {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr int kMostTriesPerCandidate = 400;

class Mutator {
 public:
  Mutator(v1::Step::OpCase op_case, const Operator& op, std::mt19937& random)
      : field_(v1::Step::descriptor()->FindFieldByNumber(op_case)), op_(&op), random_(&random) {}

  Candidate Fresh() {
    // Sizes often have to agree, so they come from a few.
    sizes_ = {1, 3, Size(), Size()};
    Candidate candidate{.choice = static_cast<uint32_t>((*random_)())};
    Fill(Fields(candidate));
    const int optional = std::min(op_->max_inputs - op_->min_inputs, 5);
    candidate.inputs.resize(op_->min_inputs + (OneIn(2) ? 0 : Below(optional + 1)));
    const DataType dtype = Type();
    const int rank = Rank();
    for (Candidate::Input& input : candidate.inputs) {
      input.desc = {OneIn(4) ? Type() : dtype, Shape(OneIn(4) ? Rank() : rank)};
      for (int64_t& size : input.desc.shape) size = Pick(sizes_);
      if (OneIn(4)) input = candidate.inputs[0];
    }
    return candidate;
  }

  Candidate Changed(Candidate candidate) {
    sizes_ = {1, Size(), Size()};
    for (const Candidate::Input& input : candidate.inputs) {
      sizes_.insert(sizes_.end(), input.desc.shape.begin(), input.desc.shape.end());
    }
    candidate.choice = (*random_)();
    do {
      ChangeOnce(candidate);
    } while (OneIn(2));
    return candidate;
  }

 private:
  int Below(int64_t end) { return static_cast<int>((*random_)() % end); }
  bool OneIn(int count) { return Below(count) == 0; }
  template <typename List>
  typename List::value_type Pick(const List& list) {
    return list[Below(std::ssize(list))];
  }

  int Rank() { return OneIn(8) ? 1 + Below(kMaxRank) : 2 + Below(3); }
  DataType Type() {
    if (!OneIn(4)) return Pick(std::array{kU8, kF16, kF32});
    return static_cast<DataType>(1 + Below(v1::Tensor::DataType_MAX));
  }

  // Tiny, or just past a power of two, where a tile is nearly empty, or of any magnitude.
  int64_t Size() {
    if (OneIn(3)) return 1 + Below(5);
    const int64_t power = int64_t{1} << Below(OneIn(2) ? 10 : 17);
    return power + (OneIn(2) ? Below(2) : Below(power));
  }

  double Real() {
    if (OneIn(3)) return Below(2);
    return std::ldexp(Below(2001) / 1000.0 - 1, Below(16) - 4);
  }

  Message& Fields(Candidate& candidate) const {
    return *v1::Step::GetReflection()->MutableMessage(&candidate.step, field_);
  }

  void Fill(Message& message) {
    for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
      if (OneIn(3)) Set(message, message.GetDescriptor()->field(i));
    }
  }

  void Set(Message& message, const FieldDescriptor* field) {
    message.GetReflection()->ClearField(&message, field);
    if (!field->is_repeated()) return Add(message, field, Integer());
    const int64_t count = OneIn(2) ? 1 + Below(9) : std::min<int64_t>(Pick(sizes_), 1 << 14);
    // Axes in some order, or sizes.
    const bool axes = OneIn(3);
    std::vector<int64_t> integers(count);
    for (int i = 0; i < count; ++i) integers[i] = axes ? i : Integer();
    std::ranges::shuffle(integers, *random_);
    for (const int64_t integer : integers) Add(message, field, integer);
  }

  int64_t Integer() { return OneIn(8) ? Below(3) - 1 : Pick(sizes_); }

  // Sets a field, or adds to a repeated one.
  void Add(Message& message, const FieldDescriptor* field, int64_t integer) {
    using Reflection = google::protobuf::Reflection;
    const Reflection& reflection = *message.GetReflection();
    const auto put = [&](auto set, auto add, auto value) {
      (reflection.*(field->is_repeated() ? add : set))(&message, field, value);
    };
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32:
        return put(&Reflection::SetInt32, &Reflection::AddInt32, static_cast<int32_t>(integer));
      case FieldDescriptor::CPPTYPE_UINT32:
        return put(&Reflection::SetUInt32, &Reflection::AddUInt32, static_cast<uint32_t>(integer));
      case FieldDescriptor::CPPTYPE_INT64:
        return put(&Reflection::SetInt64, &Reflection::AddInt64, integer);
      case FieldDescriptor::CPPTYPE_UINT64:
        return put(&Reflection::SetUInt64, &Reflection::AddUInt64, static_cast<uint64_t>(integer));
      case FieldDescriptor::CPPTYPE_FLOAT:
        return put(&Reflection::SetFloat, &Reflection::AddFloat, static_cast<float>(Real()));
      case FieldDescriptor::CPPTYPE_DOUBLE:
        return put(&Reflection::SetDouble, &Reflection::AddDouble, Real());
      case FieldDescriptor::CPPTYPE_BOOL:
        return put(&Reflection::SetBool, &Reflection::AddBool, OneIn(2));
      case FieldDescriptor::CPPTYPE_ENUM:
        return put(&Reflection::SetEnum, &Reflection::AddEnum,
                   field->enum_type()->value(Below(field->enum_type()->value_count())));
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return Fill(field->is_repeated() ? *reflection.AddMessage(&message, field)
                                         : *reflection.MutableMessage(&message, field));
      case FieldDescriptor::CPPTYPE_STRING:
        return;
    }
  }

  // Wherever it occurs, so that sizes that agreed still do.
  void Replace(Candidate& candidate, int64_t from, int64_t to) {
    for (Candidate::Input& input : candidate.inputs)
      std::ranges::replace(input.desc.shape, from, to);
    Message& message = Fields(candidate);
    const google::protobuf::Reflection& reflection = *message.GetReflection();
    for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
      const FieldDescriptor* field = message.GetDescriptor()->field(i);
      if (field->is_repeated() && reflection.FieldSize(message, field) == from) {
        reflection.ClearField(&message, field);
        for (int64_t added = 0; added < std::min<int64_t>(to, 1 << 14); ++added) {
          Add(message, field, Integer());
        }
      } else if (!field->is_repeated() && field->cpp_type() == FieldDescriptor::CPPTYPE_INT32 &&
                 reflection.GetInt32(message, field) == from) {
        Add(message, field, to);
      }
    }
  }

  // An axis of each input and the plain numbers, so that a size that another divides still does.
  void Multiply(Candidate& candidate, int64_t factor) {
    constexpr int64_t kLargest = 1 << 24;
    for (Candidate::Input& input : candidate.inputs) {
      if (input.desc.rank() == 0) continue;
      int64_t& size = input.desc.shape[Below(input.desc.rank())];
      size = std::min(size * factor, kLargest);
    }
    Message& message = Fields(candidate);
    for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
      const FieldDescriptor* field = message.GetDescriptor()->field(i);
      if (field->is_repeated() || field->cpp_type() != FieldDescriptor::CPPTYPE_INT32) continue;
      const int64_t value = std::max(message.GetReflection()->GetInt32(message, field), 1);
      Add(message, field, std::min(value * factor, kLargest));
    }
  }

  void ChangeOnce(Candidate& candidate) {
    Candidate::Input& input = candidate.inputs[Below(std::ssize(candidate.inputs))];
    if (input.desc.rank() == 0) input.desc.shape = {1};
    const int axis = Below(input.desc.rank());
    Message& message = Fields(candidate);
    const int fields = message.GetDescriptor()->field_count();
    const int kind = Below(24);
    if (kind < 2) {
      Multiply(candidate, 2 + Below(7));
    } else if (kind < 7) {
      input.desc.shape[axis] = OneIn(2) ? Size() : Pick(sizes_);
    } else if (kind < 11) {
      Replace(candidate, input.desc.shape[axis], Size());
    } else if (kind < 17 && fields > 0) {
      const FieldDescriptor* field = message.GetDescriptor()->field(Below(fields));
      Set(message, field);
      if (OneIn(4)) message.GetReflection()->ClearField(&message, field);
    } else if (kind == 17) {
      const DataType dtype = Type();
      for (Candidate::Input& each : candidate.inputs) each.desc.dtype = dtype;
    } else if (kind == 18) {
      input.reversed = OneIn(3);
    } else if (kind < 22) {  // Small squares often have kernels of their own.
      std::fill(input.desc.shape.end() - std::min(input.desc.rank(), 2), input.desc.shape.end(),
                OneIn(2) ? 3 : 1 + Below(7));
    } else if (kind == 22) {
      message.Clear();
      Fill(message);
    } else if (candidate.inputs.size() == 1) {
      candidate.repeats = OneIn(4) ? 40 : 1;
    }
  }

  const FieldDescriptor* field_;
  const Operator* op_;
  std::mt19937* random_;
  std::vector<int64_t> sizes_;
};

// The operator's examples that begin with it, for a start that chance might never find.
std::vector<Candidate> KnownCandidates(v1::Step::OpCase op_case) {
  std::vector<Candidate> known;
  for (const Case& example : RegisteredOps().at(op_case).examples()) {
    Candidate candidate{RequestOf(example).value().steps(0)};
    if (candidate.step.op_case() != op_case) continue;
    candidate.step.clear_name();
    candidate.step.clear_inputs();
    for (const Array& input : example.inputs) candidate.inputs.push_back({input.desc});
    known.push_back(std::move(candidate));
  }
  return known;
}

}  // namespace

std::string Summary(const Candidate& candidate) {
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  printer.SetUseShortRepeatedPrimitives(true);
  std::string text;
  printer.PrintToString(candidate.step, &text);
  // A long list gives way to its length.
  for (size_t at = text.find('['); at != std::string::npos; at = text.find('[', at + 1)) {
    const std::string list = text.substr(at + 1, text.find(']', at) - at - 1);
    const int64_t count = std::ranges::count(list, ',') + 1;
    if (count > 9) text.replace(at + 1, list.size(), StrCat(count, " values"));
  }
  if (candidate.repeats > 1) absl::StrAppend(&text, candidate.repeats, " times ");
  text += "on";
  for (const Candidate::Input& input : candidate.inputs) {
    absl::StrAppend(&text, " ", ToString(input.desc), input.reversed ? " reversed" : "");
  }
  return text;
}

void ExploreCandidates(v1::Step::OpCase op_case, const Operator& op, int count,
                       std::mt19937& random, const Classifier& classify) {
  Mutator mutator(op_case, op, random);
  std::map<std::string, std::vector<Candidate>> classes;
  for (const Candidate& known : KnownCandidates(op_case)) {
    if (const std::optional<std::string> name = classify(known)) classes[*name].push_back(known);
  }
  for (int tries = count * kMostTriesPerCandidate; count > 0 && tries > 0; --tries) {
    Candidate candidate;
    if (classes.empty() || random() % 4 == 0) {
      candidate = mutator.Fresh();
    } else {
      // One of the latest, so that changes add up.
      const auto& known =
          std::next(classes.begin(), static_cast<int>(random() % classes.size()))->second;
      candidate =
          mutator.Changed(known[known.size() - 1 - random() % std::min<size_t>(known.size(), 3)]);
    }
    const std::optional<std::string> name = classify(candidate);
    if (!name) continue;
    classes[*name].push_back(std::move(candidate));
    --count;
  }
}

}  // namespace pixmill::test
