#include "server/base/stored_value.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace pixmill {
namespace {

constexpr uint16_t kHalfSign = 0x8000;
constexpr uint16_t kHalfInfinity = 0x7c00;
constexpr uint16_t kHalfNan = 0x7e00;

double FromHalf(uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int mantissa = bits & 1023;
  double magnitude =
      std::ldexp(exponent == 0 ? mantissa : mantissa + 1024, std::max(exponent, 1) - 25);
  if (exponent == 31) magnitude = mantissa == 0 ? INFINITY : NAN;
  return (bits & kHalfSign) != 0 ? -magnitude : magnitude;
}

uint16_t ToHalf(double value) {
  if (std::isnan(value)) return kHalfNan;
  const int sign = std::signbit(value) ? kHalfSign : 0;
  const double magnitude = std::abs(value);
  if (magnitude >= 65520) return sign | kHalfInfinity;
  const int exponent = magnitude == 0 ? -14 : std::max(std::ilogb(magnitude), -14);
  // The mantissa's leading 1, and a carry out of it, add to the exponent field.
  const int mantissa = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return sign | (((exponent + 14) << 10) + mantissa);
}

// By way of FLOAT32, as kernels and PyTorch round.
uint16_t ToBfloat(float value) {
  constexpr uint32_t kQuiet = 0x400000;
  const auto bits = std::bit_cast<uint32_t>(value);
  return (std::isnan(value) ? bits | kQuiet : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

template <typename T>
T Load(const uint8_t* at) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return value;
}

template <typename T>
void Store(T value, uint8_t* at) {
  std::memcpy(at, &value, sizeof(T));
}

}  // namespace

double LoadElement(DataType dtype, const uint8_t* at) {
  switch (dtype) {
    case DataType::kUint8:
      return *at;
    case DataType::kInt8:
      return Load<int8_t>(at);
    case DataType::kUint16:
      return Load<uint16_t>(at);
    case DataType::kInt16:
      return Load<int16_t>(at);
    case DataType::kInt32:
      return Load<int32_t>(at);
    case DataType::kFloat16:
      return FromHalf(Load<uint16_t>(at));
    case DataType::kFloat32:
      return Load<float>(at);
    case DataType::kBfloat16:
      return std::bit_cast<float>(uint32_t{Load<uint16_t>(at)} << 16);
    case DataType::kInt64:
      return static_cast<double>(Load<int64_t>(at));
    case DataType::kBool:
      return *at != 0 ? 1 : 0;
    case DataType::kFloat64:
      break;
  }
  return Load<double>(at);
}

void StoreElement(DataType dtype, double value, uint8_t* at) {
  if (dtype == DataType::kFloat16) return Store(ToHalf(value), at);
  if (dtype == DataType::kFloat32) return Store(static_cast<float>(value), at);
  if (dtype == DataType::kFloat64) return Store(value, at);
  if (dtype == DataType::kBfloat16) return Store(ToBfloat(static_cast<float>(value)), at);
  if (dtype == DataType::kBool) return Store(value != 0, at);
  // No double holds INT64's highest value.
  if (dtype == DataType::kInt64 && value >= 0x1p63) return Store(INT64_MAX, at);
  const auto integer = static_cast<int64_t>(std::clamp<double>(
      std::isnan(value) ? 0 : std::nearbyint(value), LowestOf(dtype), HighestOf(dtype)));
  std::memcpy(at, &integer, SizeOf(dtype));  // Little-endian, as tensors are.
}

}  // namespace pixmill
