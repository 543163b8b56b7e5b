#include "server/rpc/raw_message.h"

#include <google/protobuf/wire_format_lite.h>

#include "server/engine/request.h"

namespace pixmill {
namespace {

using google::protobuf::internal::WireFormatLite;

constexpr size_t kLongestId = 1024;

void AppendVarint(uint64_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

grpc::Slice Share(HostBytes bytes) {
  auto* owner = new HostBytes(std::move(bytes));
  return {owner->data(), static_cast<size_t>(owner->size()),
          [](void* pointer) { delete static_cast<HostBytes*>(pointer); }, owner};
}

}  // namespace

Status CheckId(const std::string& id) {
  if (id.size() <= kLongestId) return OkStatus();
  return OverLimit("id is over ", kLongestId, " bytes, a fixed limit");
}

void AppendHeader(int field, uint64_t length, std::string& out) {
  AppendVarint(BytesTag(field), out);
  AppendVarint(length, out);
}

StatusOr<int> FieldReader::ReadLength() {
  int length = 0;
  if (!in_.ReadVarintSizeAsInt(&length) || length > in_.BytesUntilLimit()) return Malformed();
  return length;
}

Status FieldReader::Spend(int64_t bytes) {
  description_bytes_ += bytes;
  if (description_bytes_ <= kMaxDescriptionBytes) return OkStatus();
  return OverLimit("the request's steps and descriptions are over ", kMaxDescriptionBytes,
                   " bytes, a fixed limit; send large arrays as inputs");
}

StatusOr<std::string> FieldReader::ReadMapEntry(const std::function<Status()>& on_value) {
  constexpr int kKey = 1;
  constexpr int kValue = 2;
  std::string key_fields;
  RETURN_IF_ERROR(ReadMessage([&](uint32_t tag) {
    return tag == BytesTag(kValue) ? on_value() : CopyField(tag, key_fields);
  }));
  v1::DownloadRequest key;  // Any message whose field 1 is a string reads a map's key.
  static_assert(v1::DownloadRequest::kHandleFieldNumber == kKey);
  if (!key.ParseFromString(key_fields)) return Malformed();
  return key.handle();
}

StatusOr<HostBytes> FieldReader::ReadBytes(const HostAllocator& allocate) {
  ASSIGN_OR_RETURN(const int size, ReadLength());
  ASSIGN_OR_RETURN(HostBytes bytes, allocate(size));
  if (!in_.ReadRaw(bytes.data(), size)) return Malformed();
  return bytes;
}

StatusOr<Extent> FieldReader::SkipBytes() {
  ASSIGN_OR_RETURN(const int size, ReadLength());
  const Extent extent{in_.CurrentPosition(), size};
  if (!in_.Skip(size)) return Malformed();
  return extent;
}

Status FieldReader::CopyField(uint32_t tag, std::string& out) {
  AppendVarint(tag, out);
  int length = 0;
  switch (WireFormatLite::GetTagWireType(tag)) {
    case WireFormatLite::WIRETYPE_VARINT: {
      uint64_t value = 0;
      if (!in_.ReadVarint64(&value)) return Malformed();
      AppendVarint(value, out);
      return OkStatus();
    }
    case WireFormatLite::WIRETYPE_FIXED32:
      length = 4;
      break;
    case WireFormatLite::WIRETYPE_FIXED64:
      length = 8;
      break;
    case WireFormatLite::WIRETYPE_LENGTH_DELIMITED: {
      ASSIGN_OR_RETURN(length, ReadLength());
      AppendVarint(length, out);
      break;
    }
    default:  // proto3 has no groups.
      return Malformed();
  }
  RETURN_IF_ERROR(Spend(length));
  const size_t start = out.size();
  out.resize(start + length);
  return in_.ReadRaw(out.data() + start, length) ? OkStatus() : Malformed();
}

void BufferWriter::Flush() {
  if (pending_.empty()) return;
  const auto both = std::make_shared<std::pair<std::string, std::shared_ptr<void>>>(
      std::exchange(pending_, {}), kept_);
  auto* text = reinterpret_cast<uint8_t*>(both->first.data());
  slices_.push_back(Share({std::shared_ptr<uint8_t>(both, text), std::ssize(both->first)}));
}

void BufferWriter::Append(HostBytes bytes) {
  if (bytes.size() <= kLargestCopiedOutput) {
    // As chars, or it is copied byte by byte.
    pending_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return;
  }
  Flush();
  slices_.push_back(Share(std::move(bytes)));
}

grpc::ByteBuffer BufferWriter::Finish() {
  Flush();
  return {slices_.data(), slices_.size()};
}

}  // namespace pixmill
