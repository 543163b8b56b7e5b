#include "common/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace pixmill {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;
constexpr size_t kGrowthDigits = 21;  // NumPy leaves room for the first axis to grow in place.
constexpr int kMaxRank = 8;

struct NpyType {
  const char* code;
  v1::Tensor::DataType dtype;
};
// NumPy has no bfloat16 of its own, and saves that of ml_dtypes as two raw bytes.
constexpr std::array<NpyType, 11> kTypes = {{{"u1", v1::Tensor::UINT8},
                                             {"i1", v1::Tensor::INT8},
                                             {"u2", v1::Tensor::UINT16},
                                             {"i2", v1::Tensor::INT16},
                                             {"i4", v1::Tensor::INT32},
                                             {"f2", v1::Tensor::FLOAT16},
                                             {"f4", v1::Tensor::FLOAT32},
                                             {"f8", v1::Tensor::FLOAT64},
                                             {"V2", v1::Tensor::BFLOAT16},
                                             {"i8", v1::Tensor::INT64},
                                             {"b1", v1::Tensor::BOOL}}};

const NpyType* FindType(v1::Tensor::DataType dtype) {
  const auto* type = std::find_if(kTypes.begin(), kTypes.end(),
                                  [&](const NpyType& known) { return known.dtype == dtype; });
  return type == kTypes.end() ? nullptr : type;
}

// A type's code ends with its size.
size_t ElementBytes(const v1::Tensor& tensor) { return FindType(tensor.dtype())->code[1] - '0'; }

absl::Status CheckDense(const v1::Tensor& tensor) {
  if (FindType(tensor.dtype()) == nullptr) {
    return absl::InvalidArgumentError(absl::StrCat("dtype ", tensor.dtype(), " is not a type"));
  }
  if (tensor.has_handle() || tensor.has_shared() || !tensor.strides().empty()) {
    return absl::InvalidArgumentError("the tensor has strides, or its bytes are elsewhere");
  }
  const std::string shape = absl::StrCat("[", absl::StrJoin(tensor.shape(), ","), "]");
  auto bytes = static_cast<int64_t>(ElementBytes(tensor));
  for (const int64_t size : tensor.shape()) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) {
      return absl::InvalidArgumentError(absl::StrCat("shape ", shape, " is negative or too large"));
    }
  }
  if (static_cast<size_t>(bytes) == tensor.data().size()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(v1::Tensor::DataType_Name(tensor.dtype()), " ", shape, " takes ", bytes,
                   " bytes of data, but there are ", tensor.data().size()));
}

struct Header {
  std::string descr;
  bool fortran_order = false;
  std::vector<int64_t> shape;
};

// Reads the Python dictionary that describes an array.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  std::optional<Header> Parse() {
    std::optional<std::string> descr;
    std::optional<bool> fortran_order;
    std::optional<std::vector<int64_t>> shape;
    const bool whole = Take("{") && ItemsUntil("}", [&] {
                         const auto key = String();
                         if (!Take(":")) return false;
                         if (key == "descr") return (descr = String()).has_value();
                         if (key == "shape") return (shape = Shape()).has_value();
                         return key == "fortran_order" && (fortran_order = Boolean()).has_value();
                       });
    SkipSpace();
    if (!whole || !rest_.empty() || !descr || !fortran_order || !shape) return std::nullopt;
    return Header{*descr, *fortran_order, *shape};
  }

 private:
  void SkipSpace() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \n"), rest_.size())); }

  bool Take(std::string_view token) {
    SkipSpace();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  template <typename Function>
  bool ItemsUntil(std::string_view end, const Function& read_item) {
    while (!Take(end)) {
      if (!read_item()) return false;
      if (!Take(",")) return Take(end);
    }
    return true;
  }

  std::optional<std::string> String() {
    for (const std::string_view quote : {"'", "\""}) {
      if (!Take(quote)) continue;
      const std::string text(rest_.substr(0, rest_.find(quote)));
      rest_.remove_prefix(text.size());
      if (Take(quote)) return text;
    }
    return std::nullopt;
  }

  std::optional<bool> Boolean() {
    if (Take("True")) return true;
    if (Take("False")) return false;
    return std::nullopt;
  }

  std::optional<std::vector<int64_t>> Shape() {
    std::vector<int64_t> shape;
    const auto read_size = [&] {
      const auto [end, error] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), shape.emplace_back());
      rest_.remove_prefix(end - rest_.data());
      return error == std::errc();
    };
    if (!Take("(") || !ItemsUntil(")", read_size)) return std::nullopt;
    return shape;
  }

  std::string_view rest_;
};

// Leaves `file` at the first byte of the data.
absl::StatusOr<Header> TakeHeader(std::string_view& file) {
  constexpr size_t kVersionAt = kMagic.size();
  constexpr size_t kLengthAt = kVersionAt + 2;
  if (!HasNpyMagic(file)) return absl::InvalidArgumentError("it is not a .npy file");
  if (file.size() < kLengthAt + 4) return absl::InvalidArgumentError("the header is cut short");
  const int version = static_cast<uint8_t>(file[kVersionAt]);
  if (version < 1 || version > 3) {
    return absl::InvalidArgumentError(absl::StrCat(".npy version ", version, " is not known"));
  }
  const size_t length_bytes = version == 1 ? 2 : 4;
  size_t length = 0;
  for (size_t i = 0; i < length_bytes; ++i) {
    length |= size_t{static_cast<uint8_t>(file[kLengthAt + i])} << (8 * i);
  }
  file.remove_prefix(kLengthAt + length_bytes);
  if (length > file.size()) return absl::InvalidArgumentError("the header is cut short");
  auto header = HeaderParser(file.substr(0, length)).Parse();
  if (!header) return absl::InvalidArgumentError("the header does not describe a plain array");
  file.remove_prefix(length);
  return *std::move(header);
}

absl::StatusOr<v1::Tensor::DataType> TypeOf(const std::string& descr) {
  if (descr.find_first_of("<>|=") == 0) {
    for (const NpyType& type : kTypes) {
      if (descr.substr(1) == type.code) return type.dtype;
    }
  }
  return absl::InvalidArgumentError(
      absl::StrCat("pixmill has no type '", absl::CHexEscape(descr.substr(0, 16)),
                   "'; save the array as bool, uint8, uint16, a signed integer or a float type"));
}

std::string FromFortranOrder(const v1::Tensor& tensor) {
  const size_t element = ElementBytes(tensor);
  const int rank = tensor.shape_size();
  std::vector<int64_t> index(rank);
  std::string dense;
  dense.reserve(tensor.data().size());
  while (dense.size() < tensor.data().size()) {
    size_t source = 0;
    for (int axis = rank - 1; axis >= 0; --axis) source = source * tensor.shape(axis) + index[axis];
    dense.append(tensor.data(), source * element, element);
    for (int axis = rank - 1; axis >= 0 && ++index[axis] == tensor.shape(axis); --axis) {
      index[axis] = 0;
    }
  }
  return dense;
}

void SwapBytes(v1::Tensor& tensor) {
  const size_t element = ElementBytes(tensor);
  std::string& data = *tensor.mutable_data();
  for (size_t at = 0; at < data.size(); at += element) std::reverse(&data[at], &data[at] + element);
}

}  // namespace

bool HasNpyMagic(std::string_view file) { return file.starts_with(kMagic); }

absl::StatusOr<v1::Tensor> ParseNpy(std::string_view file) {
  const auto header = TakeHeader(file);
  if (!header.ok()) return header.status();
  const auto dtype = TypeOf(header->descr);
  if (!dtype.ok()) return dtype.status();
  if (header->shape.size() > kMaxRank) {
    return absl::InvalidArgumentError(
        absl::StrCat("rank ", header->shape.size(), " is over the limit of ", kMaxRank));
  }
  v1::Tensor tensor;
  tensor.set_dtype(*dtype);
  tensor.mutable_shape()->Add(header->shape.begin(), header->shape.end());
  tensor.set_data(file.data(), file.size());
  if (absl::Status status = CheckDense(tensor); !status.ok()) return status;
  if (header->descr.starts_with('>')) SwapBytes(tensor);
  if (header->fortran_order) tensor.set_data(FromFortranOrder(tensor));
  return tensor;
}

std::string NpyHeader(const v1::Tensor& tensor) {
  const NpyType* type = FindType(tensor.dtype());
  std::string header =
      absl::StrCat("{'descr': '", ElementBytes(tensor) == 1 ? "|" : "<", type->code,
                   "', 'fortran_order': False, 'shape': (", absl::StrJoin(tensor.shape(), ", "),
                   tensor.shape_size() == 1 ? "," : "", "), }");
  if (tensor.shape_size() > 0) {
    header.append(kGrowthDigits - absl::StrCat(tensor.shape(0)).size(), ' ');
  }
  const size_t unpadded = kMagic.size() + 4 + header.size() + 1;
  header.append(kHeaderAlignment - unpadded % kHeaderAlignment, ' ').push_back('\n');

  std::string file(kMagic);
  file += {1, 0, static_cast<char>(header.size() & 0xFF), static_cast<char>(header.size() >> 8)};
  return file + header;
}

absl::StatusOr<std::string> FormatNpy(const v1::Tensor& tensor) {
  if (absl::Status status = CheckDense(tensor); !status.ok()) return status;
  if (tensor.shape_size() > kMaxRank) return absl::InvalidArgumentError("the rank is over 8");
  return NpyHeader(tensor) + tensor.data();
}

}  // namespace pixmill
