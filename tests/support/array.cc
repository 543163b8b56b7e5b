#include "tests/support/array.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "absl/strings/str_format.h"
#include "server/base/stored_value.h"

namespace pixmill::test {
namespace {

Shape IndexOf(const Shape& shape, int64_t position) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    index[axis] = position % shape[axis];
  }
  return index;
}

int64_t PositionOf(const Shape& index, const Shape& strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
}

bool Same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

}  // namespace

double Array::At(const Shape& index) const {
  int64_t position = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    position = position * desc.shape[axis] + index[axis];
  }
  return values.at(position);
}

double Stored(DataType dtype, double value) {
  std::array<uint8_t, sizeof(double)> bytes{};
  StoreElement(dtype, value, bytes.data());
  return LoadElement(dtype, bytes.data());
}

Array Generate(const TensorDesc& desc, const std::function<double(const Shape&)>& value_at) {
  Array array = Zeros(desc);
  for (int64_t i = 0; i < std::ssize(array.values); ++i) {
    array.values[i] = value_at(IndexOf(desc.shape, i));
  }
  return array;
}

Array Zeros(const TensorDesc& desc) { return {desc, std::vector<double>(desc.elements())}; }

Array ArrayOf(const TensorDesc& desc, std::vector<double> values) {
  for (double& value : values) value = Stored(desc.dtype, value);
  return {desc, std::move(values)};
}

Array RandomArray(std::mt19937& random, const TensorDesc& desc, double lowest, double highest) {
  std::uniform_real_distribution<double> uniform(lowest, highest);
  std::vector<double> values(desc.elements());
  for (double& value : values) value = uniform(random);
  return ArrayOf(desc, std::move(values));
}

Array RandomArray(std::mt19937& random, const TensorDesc& desc) {
  if (IsFloat(desc.dtype)) return RandomArray(random, desc, -100, 100);
  if (desc.dtype == kI64) return RandomArray(random, desc, -0x1p53, 0x1p53);
  if (desc.dtype == kBool) {
    Array bits = RandomArray(random, {kU8, desc.shape}, 0, 1);
    bits.desc = desc;
    return bits;
  }
  return RandomArray(random, desc, static_cast<double>(LowestOf(desc.dtype)) - 0.5,
                     static_cast<double>(HighestOf(desc.dtype)) + 0.5);
}

Array WithGaps(Array array, int axis, int64_t gap) {
  array.strides = DenseStrides(array.desc.shape);
  array.strides[axis] += gap;
  for (; axis > 0; --axis) array.strides[axis - 1] = array.strides[axis] * array.desc.shape[axis];
  return array;
}

Array ViewOf(const Array& memory, const Shape& shape, const Shape& strides) {
  Array view = Generate({memory.desc.dtype, shape}, [&](const Shape& index) {
    return memory.values.at(PositionOf(index, strides));
  });
  view.strides = strides;
  return view;
}

std::vector<uint8_t> ToBytes(const Array& array) {
  constexpr uint8_t kGapByte = 0xFE;
  const int size = SizeOf(array.desc.dtype);
  std::vector<uint8_t> bytes;
  for (int64_t i = 0; i < std::ssize(array.values); ++i) {
    const int64_t position =
        array.strides.empty() ? i : PositionOf(IndexOf(array.desc.shape, i), array.strides);
    bytes.resize(std::max(std::ssize(bytes), (position + 1) * size), kGapByte);
    StoreElement(array.desc.dtype, array.values[i], &bytes[position * size]);
  }
  return bytes;
}

Array FromBytes(const TensorDesc& desc, std::span<const uint8_t> bytes) {
  const size_t size = SizeOf(desc.dtype);
  Array array{desc};
  for (size_t at = 0; at + size <= bytes.size(); at += size) {
    array.values.push_back(LoadElement(desc.dtype, &bytes[at]));
  }
  return array;
}

std::string Mismatch(const Array& actual, const Array& expected) {
  if (actual.desc != expected.desc || actual.values.size() != expected.values.size()) {
    return absl::StrFormat("got %s with %d values, not %s; or its quantization differs",
                           ToString(actual.desc), actual.values.size(), ToString(expected.desc));
  }
  std::string first;
  int64_t wrong = 0;
  double error_sum = 0;
  double error_squares = 0;
  double squares = 0;
  for (int64_t i = 0; i < std::ssize(actual.values); ++i) {
    const double got = actual.values[i];
    const double wanted = expected.values[i];
    if (wanted == kAnyValue) continue;
    if (std::isfinite(wanted)) squares += wanted * wanted;
    if (Same(got, wanted)) continue;
    const double error = got - wanted;
    error_sum += error;
    error_squares += error * error;
    if (expected.relative_l2 > 0 ? std::isfinite(error) : std::abs(error) <= expected.tolerance) {
      continue;
    }
    if (wrong++ > 0) continue;
    first =
        absl::StrFormat("%s is %.10g, not %.10g within %g", ToString(IndexOf(actual.desc.shape, i)),
                        got, wanted, expected.tolerance);
  }
  if (wrong > 0) {
    return absl::StrFormat("%d of %d are wrong: %s", wrong, actual.values.size(), first);
  }
  if (expected.relative_l2 > 0 &&
      std::sqrt(error_squares) > expected.relative_l2 * std::sqrt(squares)) {
    return absl::StrFormat("the relative L2 error is %g, over %g",
                           std::sqrt(error_squares / squares), expected.relative_l2);
  }
  // Truncating, or rounding halves up, shifts the mean by more than this.
  const auto count = static_cast<double>(actual.values.size());
  if (SizeOf(actual.desc.dtype) == 1 && count >= 2000 && std::abs(error_sum) > 0.1 * count) {
    return absl::StrFormat("the values are biased by %g", error_sum / count);
  }
  return "";
}

}  // namespace pixmill::test
