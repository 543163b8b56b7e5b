// What a tensor is, apart from its bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/container/inlined_vector.h"

namespace pixmill {

// Numbered as pixmill.v1.Tensor.DataType.
enum class DataType {
  kUint8 = 1,
  kInt8 = 2,
  kUint16 = 3,
  kInt16 = 4,
  kInt32 = 5,
  kFloat16 = 6,
  kFloat32 = 7,
  kFloat64 = 8,
  kBfloat16 = 9,
  kInt64 = 10,
  kBool = 11,
};

int SizeOf(DataType dtype);
// As the contract spells it.
const char* NameOf(DataType dtype);
bool IsFloat(DataType dtype);
// The range of an integer type.
int64_t LowestOf(DataType dtype);
int64_t HighestOf(DataType dtype);

// real = (stored - zero_point) * scale
struct Quantization {
  float scale = 1;
  int32_t zero_point = 0;
  bool operator==(const Quantization&) const = default;
};

inline constexpr int kMaxRank = 8;
using Shape = absl::InlinedVector<int64_t, kMaxRank>;

// kTooLarge on overflow.
int64_t ElementCount(const Shape& shape);
// Row-major, in elements.
Shape DenseStrides(const Shape& shape);
// "[2,3]"
std::string ToString(const Shape& shape);

// In pixels.
struct Rectangle {
  int64_t left = 0;
  int64_t top = 0;
  int64_t width = 0;
  int64_t height = 0;
};

struct TensorDesc {
  DataType dtype = DataType::kUint8;
  Shape shape;
  std::optional<Quantization> quantization;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t elements() const { return ElementCount(shape); }
  // When dense; kTooLarge on overflow.
  int64_t bytes() const;
  bool operator==(const TensorDesc&) const = default;
};

// "UINT8 [2,3]"
std::string ToString(const TensorDesc& desc);

}  // namespace pixmill
