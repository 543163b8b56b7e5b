#include "server/base/tensor.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/base/checked.h"

namespace pixmill {
namespace {

struct TypeFacts {
  const char* name;
  int size;
  int64_t lowest = 0;
  int64_t highest = 0;
};

const TypeFacts& FactsOf(DataType dtype) {
  static constexpr std::array<TypeFacts, 11> kFacts = {{
      {"UINT8", 1, 0, UINT8_MAX},
      {"INT8", 1, INT8_MIN, INT8_MAX},
      {"UINT16", 2, 0, UINT16_MAX},
      {"INT16", 2, INT16_MIN, INT16_MAX},
      {"INT32", 4, INT32_MIN, INT32_MAX},
      {"FLOAT16", 2},
      {"FLOAT32", 4},
      {"FLOAT64", 8},
      {"BFLOAT16", 2},
      {"INT64", 8, INT64_MIN, INT64_MAX},
      {"BOOL", 1, 0, 1},
  }};
  return kFacts[static_cast<size_t>(dtype) - 1];
}

}  // namespace

int SizeOf(DataType dtype) { return FactsOf(dtype).size; }
const char* NameOf(DataType dtype) { return FactsOf(dtype).name; }
bool IsFloat(DataType dtype) { return FactsOf(dtype).highest == 0; }
int64_t LowestOf(DataType dtype) { return FactsOf(dtype).lowest; }
int64_t HighestOf(DataType dtype) { return FactsOf(dtype).highest; }

int64_t ElementCount(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count = SaturatingMultiply(count, size);
  return count;
}

Shape DenseStrides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (int axis = static_cast<int>(shape.size()) - 1; axis > 0; --axis) {
    strides[axis - 1] = SaturatingMultiply(strides[axis], shape[axis]);
  }
  return strides;
}

std::string ToString(const Shape& shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ","), "]");
}

int64_t TensorDesc::bytes() const { return SaturatingMultiply(elements(), SizeOf(dtype)); }

std::string ToString(const TensorDesc& desc) {
  return absl::StrCat(NameOf(desc.dtype), " ", ToString(desc.shape));
}

}  // namespace pixmill
