// Tensors as doubles, which hold every value exactly but INT64's beyond 2^53.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "server/base/tensor.h"

namespace pixmill::test {

inline constexpr DataType kU8 = DataType::kUint8;
inline constexpr DataType kI8 = DataType::kInt8;
inline constexpr DataType kU16 = DataType::kUint16;
inline constexpr DataType kI16 = DataType::kInt16;
inline constexpr DataType kI32 = DataType::kInt32;
inline constexpr DataType kF16 = DataType::kFloat16;
inline constexpr DataType kF32 = DataType::kFloat32;
inline constexpr DataType kF64 = DataType::kFloat64;
inline constexpr DataType kBf16 = DataType::kBfloat16;
inline constexpr DataType kI64 = DataType::kInt64;
inline constexpr DataType kBool = DataType::kBool;

inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
// In an expected array, where the contract allows more than one answer.
inline constexpr double kAnyValue = std::numeric_limits<double>::max();

struct Array {
  TensorDesc desc;
  // Stored values, row-major.
  std::vector<double> values;
  // Of an input: how it is sent, in elements. Empty means dense.
  Shape strides;
  // Of an expected array: how far each element may be, or if set, the whole in relative L2 norm.
  double tolerance = 0;
  double relative_l2 = 0;

  double At(const Shape& index) const;
};

// As `dtype` would hold it: rounded half to even and saturated.
double Stored(DataType dtype, double value);

// Neither rounds the values.
Array Generate(const TensorDesc& desc, const std::function<double(const Shape& index)>& value_at);
Array Zeros(const TensorDesc& desc);
// Both round them to the type.
Array ArrayOf(const TensorDesc& desc, std::vector<double> values);
Array RandomArray(std::mt19937& random, const TensorDesc& desc, double lowest, double highest);
// Over an integer type's whole range, or from -100 to 100.
Array RandomArray(std::mt19937& random, const TensorDesc& desc);

// Sent with `gap` unused elements between neighbours on `axis`.
Array WithGaps(Array array, int axis, int64_t gap);
// Takes its values from `memory` by `strides`, which may be 0 or overlap, and is sent that way.
Array ViewOf(const Array& memory, const Shape& shape, const Shape& strides);

std::vector<uint8_t> ToBytes(const Array& array);
Array FromBytes(const TensorDesc& desc, std::span<const uint8_t> bytes);

// Empty if `actual` is as expected, which for 8-bit values within a tolerance includes no bias.
std::string Mismatch(const Array& actual, const Array& expected);

}  // namespace pixmill::test
