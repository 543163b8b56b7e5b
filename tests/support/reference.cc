#include "tests/support/reference.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "tests/support/op_request.h"

namespace pixmill::test {
namespace {

using Inputs = std::vector<const Array*>;

DataType TypeOr(int dtype, DataType fallback) {
  return dtype == 0 ? fallback : static_cast<DataType>(dtype);
}

template <typename Message>
std::optional<Quantization> QuantizationIn(const Message& message) {
  if (!message.has_quantization()) return std::nullopt;
  return Quantization{message.quantization().scale(), message.quantization().zero_point()};
}

float Real(const TensorDesc& desc, double stored) {
  const Quantization from = desc.quantization.value_or(Quantization{});
  return static_cast<float>(stored - from.zero_point) * from.scale;
}

double StoreReal(const TensorDesc& desc, double real) {
  if (!desc.quantization) return Stored(desc.dtype, real);
  const float steps = std::nearbyint(static_cast<float>(real) / desc.quantization->scale);
  return Stored(desc.dtype, Stored(kI32, steps) + desc.quantization->zero_point);
}

double Converted(const TensorDesc& from, const TensorDesc& to, double stored) {
  if (from.dtype == to.dtype && from.quantization == to.quantization) return stored;
  return StoreReal(to, from.quantization ? Real(from, stored) : stored);
}

Array Reshaped(Array array, Shape shape) {
  if (auto* free = std::ranges::find(shape, -1); free != shape.end()) {
    *free = 1;
    *free = array.desc.elements() / ElementCount(shape);
  }
  array.desc.shape = shape;
  return array;
}

Array Transpose(const v1::Transpose& transpose, const Array& input) {
  Shape perm(transpose.perm().begin(), transpose.perm().end());
  if (perm.empty()) perm = input.desc.rank() == 4 ? Shape{0, 2, 1, 3} : Shape{1, 0, 2};
  perm.resize(input.desc.rank());
  TensorDesc desc = input.desc;
  for (size_t i = 0; i < perm.size(); ++i) desc.shape[i] = input.desc.shape[perm[i]];
  return Generate(desc, [&](const Shape& index) {
    Shape from = index;
    for (size_t i = 0; i < perm.size(); ++i) from[perm[i]] = index[i];
    return input.At(from);
  });
}

Array Flip(const v1::Flip& flip, const Array& image) {
  return Generate(image.desc, [&](Shape index) {
    if (flip.vertical()) index[1] = image.desc.shape[1] - 1 - index[1];
    if (flip.horizontal()) index[2] = image.desc.shape[2] - 1 - index[2];
    return image.At(index);
  });
}

Array Concat(const v1::Concat& concat, const Inputs& inputs) {
  const int rank = inputs[0]->desc.rank() + (concat.stack() ? 1 : 0);
  const int axis = (concat.axis() + rank) % rank;
  std::vector<Array> parts;
  int64_t length = 0;
  for (const Array* input : inputs) {
    Shape& shape = parts.emplace_back(*input).desc.shape;
    if (concat.stack()) shape.insert(shape.begin() + axis, 1);
    length += shape[axis];
  }
  TensorDesc desc = parts[0].desc;
  desc.shape[axis] = length;
  if (concat.has_quantization()) desc.quantization = QuantizationIn(concat);
  return Generate(desc, [&](Shape index) {
    const Array* part = parts.data();
    for (; index[axis] >= part->desc.shape[axis]; ++part) index[axis] -= part->desc.shape[axis];
    return Converted(part->desc, desc, part->At(index));
  });
}

template <typename T>
T Operate(v1::Step::OpCase op, T a, T b) {
  if (op == v1::Step::kAdd) return a + b;
  if (op == v1::Step::kMultiply) return a * b;
  return op == v1::Step::kSubtract ? a - b : std::abs(a - b);
}

Array Arithmetic(v1::Step::OpCase op, const v1::Arithmetic& arithmetic, Array a, Array b) {
  const int rank = std::max(a.desc.rank(), b.desc.rank());
  for (Array* input : {&a, &b}) {
    input->desc.shape.insert(input->desc.shape.begin(), rank - input->desc.rank(), 1);
  }
  TensorDesc desc{TypeOr(arithmetic.dtype(), a.desc.dtype), a.desc.shape,
                  QuantizationIn(arithmetic)};
  for (int axis = 0; axis < rank; ++axis) {
    if (desc.shape[axis] == 1) desc.shape[axis] = b.desc.shape[axis];
  }
  const auto at = [](const Array& input, Shape index) {
    for (size_t axis = 0; axis < index.size(); ++axis) index[axis] %= input.desc.shape[axis];
    return input.At(index);
  };
  const bool in_float =
      IsFloat(a.desc.dtype) || IsFloat(b.desc.dtype) || a.desc.quantization || b.desc.quantization;
  return Generate(desc, [&](const Shape& index) {
    const double x = at(a, index);
    const double y = at(b, index);
    if (in_float) return StoreReal(desc, Operate(op, Real(a.desc, x), Real(b.desc, y)));
    const int64_t exact = Operate(op, static_cast<int64_t>(x), static_cast<int64_t>(y));
    if (arithmetic.overflow() == v1::Arithmetic::WRAP) {
      const int64_t lowest = LowestOf(desc.dtype);
      return static_cast<double>(((exact - lowest) & (HighestOf(desc.dtype) - lowest)) + lowest);
    }
    // Through a double, a large product would be rounded twice.
    return StoreReal(desc,
                     desc.dtype == kF32 ? static_cast<float>(exact) : static_cast<double>(exact));
  });
}

Array Normalize(const v1::Normalize& normalize, const Array& input) {
  const auto pick = [](const auto& values, const Shape& index, double fallback) -> double {
    if (values.empty()) return fallback;
    return values[values.size() == 1 ? 0 : static_cast<int>(index.back())];
  };
  const TensorDesc desc{TypeOr(normalize.dtype(), kF32), input.desc.shape};
  const double scale = normalize.has_scale() ? normalize.scale() : 1;
  double largest = 0;
  Array output = Generate(desc, [&](const Shape& index) {
    const double scaled = Real(input.desc, input.At(index)) * scale;
    const double mean = pick(normalize.mean(), index, 0);
    const double stddev = pick(normalize.stddev(), index, 1);
    const double magnitude = (std::abs(scaled) + std::abs(mean)) / std::abs(stddev);
    if (std::isfinite(magnitude)) largest = std::max(largest, magnitude);
    return (scaled - mean) / stddev;
  });
  // A few roundings in FLOAT32, or one in 16 bits.
  output.tolerance = largest * (desc.dtype == kF16    ? 0x1.1p-11
                                : desc.dtype == kBf16 ? 0x1.1p-8
                                                      : 0x1p-22);
  return output;
}

Array Convert(const v1::Convert& convert, const Array& input) {
  const TensorDesc desc{static_cast<DataType>(convert.dtype()), input.desc.shape,
                        QuantizationIn(convert)};
  return Generate(desc,
                  [&](const Shape& index) { return Converted(input.desc, desc, input.At(index)); });
}

StatusOr<Array> ApplyToImages(const v1::Step& step, const Array& images, const Array* second) {
  if (step.has_flip()) return Flip(step.flip(), images);
  if (step.has_crop()) return ReferenceCrop(step.crop(), images, second);
  if (step.has_resize()) return ReferenceResize(step.resize(), images, second);
  if (step.has_warp()) return ReferenceWarp(step.warp(), images, second);
  if (step.has_remap()) return ReferenceRemap(step.remap(), images, *second);
  if (step.has_filter2d()) return ReferenceFilter2d(step.filter2d(), images);
  if (step.has_convert_color()) return ReferenceConvertColor(step.convert_color(), images);
  return absl::UnimplementedError("the case must say what it expects of this operator");
}

StatusOr<Array> Apply(const v1::Step& step, const Inputs& inputs) {
  const Array& first = *inputs[0];
  const Array* second = inputs.size() > 1 ? inputs[1] : nullptr;
  const v1::Step::OpCase op = step.op_case();
  if (step.has_transpose()) return Transpose(step.transpose(), first);
  if (step.has_concat()) return Concat(step.concat(), inputs);
  if (step.has_add()) return Arithmetic(op, step.add(), first, *second);
  if (step.has_subtract()) return Arithmetic(op, step.subtract(), first, *second);
  if (step.has_multiply()) return Arithmetic(op, step.multiply(), first, *second);
  if (step.has_abs_diff()) return Arithmetic(op, step.abs_diff(), first, *second);
  if (step.has_normalize()) return Normalize(step.normalize(), first);
  if (step.has_convert()) return Convert(step.convert(), first);
  if (step.has_reshape()) {
    return Reshaped(first, {step.reshape().shape().begin(), step.reshape().shape().end()});
  }

  Shape shape = first.desc.shape;
  if (shape.size() == 2) shape.push_back(1);
  if (shape.size() == 3) shape.insert(shape.begin(), 1);
  ASSIGN_OR_RETURN(Array output, ApplyToImages(step, Reshaped(first, shape), second));
  Shape& result = output.desc.shape;
  if (step.has_warp() && second != nullptr && second->desc.rank() == 3) return output;
  if (first.desc.rank() < 4) result.erase(result.begin());
  if (first.desc.rank() == 2 && !step.has_convert_color()) result.pop_back();
  return output;
}

}  // namespace

StatusOr<Array> Reference(const Case& source) {
  ASSIGN_OR_RETURN(const v1::RunRequest request, RequestOf(source));
  std::map<std::string, Array> named;
  for (size_t i = 0; i < source.inputs.size(); ++i) named[InputName(i)] = source.inputs[i];
  Array last;
  for (const v1::Step& step : request.steps()) {
    Inputs inputs;
    for (const std::string& name : step.inputs()) inputs.push_back(&named.at(name));
    if (inputs.empty()) inputs.push_back(&last);
    double carried = 0;
    for (const Array* input : inputs) carried = std::max(carried, input->tolerance);
    const bool moves = step.has_transpose() || step.has_flip() || step.has_crop() ||
                       step.has_reshape() || step.has_concat();
    if (carried > 0 && !moves) {
      return absl::UnimplementedError("the reference cannot compute with inexact values");
    }
    ASSIGN_OR_RETURN(last, Apply(step, inputs));
    last.tolerance = std::max(last.tolerance, carried);
    if (!step.name().empty()) named[step.name()] = last;
  }
  return last;
}

}  // namespace pixmill::test
