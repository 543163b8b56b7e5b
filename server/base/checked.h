// Size arithmetic that cannot wrap.
#pragma once

#include <cstdint>
#include <limits>

namespace pixmill {

// What an overflow gives. It is over every limit, so one comparison at the end checks a whole sum.
inline constexpr int64_t kTooLarge = std::numeric_limits<int64_t>::max();

// For sizes, which are never negative.
constexpr int64_t SaturatingAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? kTooLarge : sum;
}

constexpr int64_t SaturatingMultiply(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? kTooLarge : product;
}

constexpr int64_t CeilDiv(int64_t size, int64_t unit) {
  return size / unit + (size % unit != 0 ? 1 : 0);
}

constexpr int64_t RoundUp(int64_t size, int64_t unit) {
  return SaturatingMultiply(CeilDiv(size, unit), unit);
}

}  // namespace pixmill
