#include "server/rpc/wire.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpcpp/support/proto_buffer_reader.h>

namespace pixmill {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

constexpr int kMapKey = 1;
constexpr int kMapValue = 2;
// A slice of its own costs more than copying this much.
constexpr int64_t kLargestCopied = 4 << 10;

constexpr uint32_t BytesTag(int field) {
  return field << 3 | WireFormatLite::WIRETYPE_LENGTH_DELIMITED;
}

void AppendVarint(uint64_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

void AppendHeader(int field, uint64_t length, std::string& out) {
  AppendVarint(BytesTag(field), out);
  AppendVarint(length, out);
}

Status Malformed() { return BadRequest("the message is not a valid RunRequest"); }

// Where in the message an input's `data` is.
struct Extent {
  int offset = 0;
  int size = 0;
};
using Extents = std::map<std::string, Extent>;

// Walks a RunRequest, finds the inputs' `data`, and leaves every other field to protobuf.
class RequestReader {
 public:
  RequestReader(CodedInputStream& in, Extents& extents) : in_(in), extents_(extents) {}

  StatusOr<Request> Read(int length);

 private:
  // Calls `on_field(tag)` for each field of the next `length` bytes.
  template <typename OnField>
  Status ReadFields(int length, OnField on_field);
  StatusOr<int> ReadLength();
  Status CopyField(uint32_t tag, std::string& out);
  Status Spend(int64_t bytes);
  Status ReadInput(Request& request);

  CodedInputStream& in_;
  Extents& extents_;
  int64_t description_bytes_ = 0;
};

template <typename OnField>
Status RequestReader::ReadFields(int length, OnField on_field) {
  const CodedInputStream::Limit outer = in_.PushLimit(length);
  while (in_.BytesUntilLimit() > 0) {
    const uint32_t tag = in_.ReadTag();
    if (tag == 0) return Malformed();
    RETURN_IF_ERROR(Spend(2));
    RETURN_IF_ERROR(on_field(tag));
  }
  in_.PopLimit(outer);
  return OkStatus();
}

StatusOr<int> RequestReader::ReadLength() {
  int length = 0;
  if (!in_.ReadVarintSizeAsInt(&length) || length > in_.BytesUntilLimit()) return Malformed();
  return length;
}

Status RequestReader::Spend(int64_t bytes) {
  description_bytes_ += bytes;
  if (description_bytes_ <= kMaxDescriptionBytes) return OkStatus();
  return OverLimit("the request's steps and descriptions are over ", kMaxDescriptionBytes,
                   " bytes, a fixed limit; send large arrays as inputs");
}

Status RequestReader::CopyField(uint32_t tag, std::string& out) {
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

// One entry of the map `inputs`.
Status RequestReader::ReadInput(Request& request) {
  std::string key_fields;
  std::string tensor_fields;
  Extent data;
  const auto on_tensor_field = [&](uint32_t tag) -> Status {
    if (tag != BytesTag(v1::Tensor::kDataFieldNumber)) return CopyField(tag, tensor_fields);
    ASSIGN_OR_RETURN(data.size, ReadLength());
    data.offset = in_.CurrentPosition();
    // An empty stand-in keeps the rule that the last member of a oneof wins.
    AppendHeader(v1::Tensor::kDataFieldNumber, 0, tensor_fields);
    return in_.Skip(data.size) ? OkStatus() : Malformed();
  };
  ASSIGN_OR_RETURN(const int length, ReadLength());
  RETURN_IF_ERROR(ReadFields(length, [&](uint32_t tag) -> Status {
    if (tag != BytesTag(kMapValue)) return CopyField(tag, key_fields);
    ASSIGN_OR_RETURN(const int tensor_length, ReadLength());
    return ReadFields(tensor_length, on_tensor_field);
  }));

  v1::DownloadRequest key;  // Any message whose field 1 is a string reads a map's key.
  static_assert(v1::DownloadRequest::kHandleFieldNumber == kMapKey);
  if (!key.ParseFromString(key_fields) ||
      !(*request.message.mutable_inputs())[key.handle()].ParseFromString(tensor_fields)) {
    return Malformed();
  }
  extents_[key.handle()] = data;
  return OkStatus();
}

StatusOr<Request> RequestReader::Read(int length) {
  Request request;
  std::string other_fields;
  RETURN_IF_ERROR(ReadFields(length, [&](uint32_t tag) {
    return tag == BytesTag(v1::RunRequest::kInputsFieldNumber) ? ReadInput(request)
                                                               : CopyField(tag, other_fields);
  }));
  if (!request.message.MergeFromString(other_fields)) return Malformed();
  return request;
}

Status CopyInputs(grpc::ByteBuffer& buffer, const Extents& extents, const HostAllocator& allocate,
                  InputData& data) {
  std::map<int, const Extents::value_type*> in_order;
  for (const auto& extent : extents) {
    if (extent.second.size > 0) in_order[extent.second.offset] = &extent;
  }
  grpc::ProtoBufferReader stream(&buffer);
  CodedInputStream in(&stream);
  for (const auto& [offset, extent] : in_order) {
    const int size = extent->second.size;
    ASSIGN_OR_RETURN(const HostBytes bytes, allocate(size));
    if (!in.Skip(offset - in.CurrentPosition()) || !in.ReadRaw(bytes.data(), size)) {
      return Malformed();
    }
    data[extent->first] = bytes;
  }
  return OkStatus();
}

grpc::Slice Share(HostBytes bytes) {
  auto* owner = new HostBytes(std::move(bytes));
  return {owner->data(), static_cast<size_t>(owner->size()),
          [](void* pointer) { delete static_cast<HostBytes*>(pointer); }, owner};
}

}  // namespace

StatusOr<Request> ParseRequest(grpc::ByteBuffer& buffer) {
  grpc::ProtoBufferReader stream(&buffer);
  if (!stream.status().ok()) return Malformed();
  CodedInputStream in(&stream);
  Extents extents;
  ASSIGN_OR_RETURN(Request request,
                   RequestReader(in, extents).Read(static_cast<int>(buffer.Length())));
  for (const auto& [name, extent] : extents) request.unread_bytes += extent.size;
  request.read_data = [&buffer, extents = std::move(extents)](const HostAllocator& allocate,
                                                              InputData& data) {
    return CopyInputs(buffer, extents, allocate, data);
  };
  return request;
}

grpc::ByteBuffer SerializeReply(Reply reply) {
  // Fields may come in any order: first all but the outputs, then each output with its data last.
  google::protobuf::RepeatedPtrField<v1::Tensor> outputs;
  outputs.Swap(reply.message.mutable_outputs());
  std::vector<grpc::Slice> slices;
  std::string pending = reply.message.SerializeAsString();
  for (int i = 0; i < outputs.size(); ++i) {
    HostBytes& data = reply.data[i];
    std::string head = outputs[i].SerializeAsString();
    if (outputs[i].content_case() == v1::Tensor::CONTENT_NOT_SET) {
      AppendHeader(v1::Tensor::kDataFieldNumber, data.size(), head);
    }
    AppendHeader(v1::RunResponse::kOutputsFieldNumber, head.size() + data.size(), pending);
    pending += head;
    if (data.size() <= kLargestCopied) {
      pending.append(data.data(), data.data() + data.size());
    } else {
      slices.emplace_back(std::exchange(pending, {}));
      slices.push_back(Share(std::move(data)));
    }
  }
  if (!pending.empty()) slices.emplace_back(pending);
  return {slices.data(), slices.size()};
}

}  // namespace pixmill
