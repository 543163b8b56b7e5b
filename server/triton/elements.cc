#include "server/triton/elements.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <string_view>

#include "server/rpc/raw_message.h"

namespace pixmill::triton {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;
using inference::Contents;
using Config = inference::ModelConfigResponse;

struct TypeFacts {
  const char* name;
  Config::DataType config;
  // The field of Contents that holds it, or 0.
  int field;
};

const TypeFacts& FactsOf(DataType dtype) {
  // In the order of DataType.
  static constexpr TypeFacts kFacts[] = {
      {"UINT8", Config::TYPE_UINT8, Contents::kUintContentsFieldNumber},
      {"INT8", Config::TYPE_INT8, Contents::kIntContentsFieldNumber},
      {"UINT16", Config::TYPE_UINT16, Contents::kUintContentsFieldNumber},
      {"INT16", Config::TYPE_INT16, Contents::kIntContentsFieldNumber},
      {"INT32", Config::TYPE_INT32, Contents::kIntContentsFieldNumber},
      {"FP16", Config::TYPE_FP16, 0},
      {"FP32", Config::TYPE_FP32, Contents::kFp32ContentsFieldNumber},
      {"FP64", Config::TYPE_FP64, Contents::kFp64ContentsFieldNumber},
      {"BF16", Config::TYPE_BF16, 0},
      {"INT64", Config::TYPE_INT64, Contents::kInt64ContentsFieldNumber},
      {"BOOL", Config::TYPE_BOOL, Contents::kBoolContentsFieldNumber},
  };
  return kFacts[static_cast<int>(dtype) - 1];
}

Status Malformed() { return BadRequest("contents is not a valid message"); }

Status WrongField(int field, const char* type) {
  return BadRequest("contents: the elements of ", type, " belong in ",
                    Contents::descriptor()->FindFieldByNumber(field)->name());
}

Status WrongCount(const char* comparison, int64_t count) {
  return BadRequest("the data has ", comparison, " elements than the shape's ", count);
}

StatusOr<int> ReadLength(CodedInputStream& in) {
  int length = 0;
  if (!in.ReadVarintSizeAsInt(&length) || length > in.BytesUntilLimit()) return Malformed();
  return length;
}

// As protobuf reads a varint of the type's field.
int64_t IntegerOf(uint64_t bits, DataType dtype) {
  if (dtype == DataType::kInt64) return static_cast<int64_t>(bits);
  if (dtype == DataType::kBool) return bits != 0 ? 1 : 0;
  if (LowestOf(dtype) < 0) return static_cast<int32_t>(bits);
  return static_cast<uint32_t>(bits);
}

Status ReadElement(CodedInputStream& in, DataType dtype, uint8_t* element) {
  if (IsFloat(dtype)) return in.ReadRaw(element, SizeOf(dtype)) ? OkStatus() : Malformed();
  uint64_t bits = 0;
  if (!in.ReadVarint64(&bits)) return Malformed();
  const int64_t value = IntegerOf(bits, dtype);
  if (value < LowestOf(dtype) || value > HighestOf(dtype)) {
    return BadRequest("contents: ", value, " does not fit ", TypeName(dtype));
  }
  std::memcpy(element, &value, SizeOf(dtype));
  return OkStatus();
}

}  // namespace

const char* TypeName(DataType dtype) { return FactsOf(dtype).name; }
Config::DataType ConfigType(DataType dtype) { return FactsOf(dtype).config; }

StatusOr<HostBytes> UnpackContents(const HostBytes& contents, const TensorDesc& desc,
                                   const HostAllocator& allocate) {
  const int field = FactsOf(desc.dtype).field;
  if (field == 0) {
    return BadRequest("contents cannot hold ", TypeName(desc.dtype), "; use raw_input_contents");
  }
  const int size = SizeOf(desc.dtype);
  // So that a short message cannot ask for a long tensor.
  if (desc.elements() > contents.size() / (IsFloat(desc.dtype) ? size : 1)) {
    return WrongCount("fewer", desc.elements());
  }
  ASSIGN_OR_RETURN(HostBytes tensor, allocate(desc.bytes()));
  const auto lone_type = !IsFloat(desc.dtype) ? WireFormatLite::WIRETYPE_VARINT
                         : size == 4          ? WireFormatLite::WIRETYPE_FIXED32
                                              : WireFormatLite::WIRETYPE_FIXED64;
  CodedInputStream in(contents.data(), static_cast<int>(contents.size()));
  int64_t filled = 0;
  const auto read_one = [&]() -> Status {
    if (filled == tensor.size()) return WrongCount("more", desc.elements());
    filled += size;
    return ReadElement(in, desc.dtype, tensor.data() + filled - size);
  };
  while (in.BytesUntilLimit() > 0) {
    const uint32_t tag = in.ReadTag();
    if (tag == WireFormatLite::MakeTag(field, lone_type)) {
      RETURN_IF_ERROR(read_one());
      continue;
    }
    if (tag != BytesTag(field)) return WrongField(field, TypeName(desc.dtype));
    ASSIGN_OR_RETURN(const int length, ReadLength(in));
    const CodedInputStream::Limit outer = in.PushLimit(length);
    while (in.BytesUntilLimit() > 0) RETURN_IF_ERROR(read_one());
    in.PopLimit(outer);
  }
  if (filled < tensor.size()) return WrongCount("fewer", desc.elements());
  return tensor;
}

StatusOr<std::vector<HostBytes>> StringsOfContents(const HostBytes& contents, int64_t count) {
  constexpr int kField = Contents::kBytesContentsFieldNumber;
  std::vector<HostBytes> strings;
  CodedInputStream in(contents.data(), static_cast<int>(contents.size()));
  while (in.BytesUntilLimit() > 0) {
    if (in.ReadTag() != BytesTag(kField)) return WrongField(kField, kBytesType);
    if (std::ssize(strings) == count) return WrongCount("more", count);
    ASSIGN_OR_RETURN(const int length, ReadLength(in));
    strings.push_back(contents.Slice(in.CurrentPosition(), length));
    in.Skip(length);
  }
  if (std::ssize(strings) < count) return WrongCount("fewer", count);
  return strings;
}

StatusOr<std::vector<HostBytes>> StringsOfRaw(const HostBytes& raw, int64_t count) {
  std::vector<HostBytes> strings;
  for (int64_t offset = 0; offset < raw.size();) {
    if (std::ssize(strings) == count) return WrongCount("more", count);
    uint32_t length = 0;
    const int64_t start = offset + int64_t{sizeof length};
    if (start <= raw.size()) std::memcpy(&length, raw.data() + offset, sizeof length);
    offset = start + length;
    if (offset > raw.size()) {
      return BadRequest("element ", strings.size(), " runs past the data; each element of BYTES ",
                        "follows its length in 4 bytes, little-endian");
    }
    strings.push_back(raw.Slice(start, length));
  }
  if (std::ssize(strings) < count) return WrongCount("fewer", count);
  return strings;
}

HostBytes LengthPrefix(const HostBytes& element) {
  return HostBytes::Adopt(std::vector{static_cast<uint32_t>(element.size())});
}

HostBytes WithoutPadding(const HostBytes& row) {
  // A whole JPEG or PNG never ends in 0, and a cut JPEG would take the zeros for pixels. WebP and
  // TIFF may end in 0, and state their own lengths.
  const std::string_view file(reinterpret_cast<const char*>(row.data()), row.size());
  if (!file.starts_with("\xff\xd8") && !file.starts_with("\x89PNG")) return row;
  return row.Slice(0, static_cast<int64_t>(file.find_last_not_of('\0') + 1));
}

}  // namespace pixmill::triton
