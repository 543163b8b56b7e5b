#include "server/rpc/wire.h"

#include <grpcpp/support/proto_buffer_reader.h>

namespace pixmill {
namespace {

// Of each input's `data`.
using Extents = std::map<std::string, Extent>;

Status Unreadable() { return BadRequest("the message is not a valid RunRequest"); }

// One entry of the map `inputs`.
Status ReadInput(FieldReader& reader, Request& request, Extents& extents) {
  std::string tensor_fields;
  Extent data;
  const auto on_tensor_field = [&](uint32_t tag) -> Status {
    if (tag != BytesTag(v1::Tensor::kDataFieldNumber)) return reader.CopyField(tag, tensor_fields);
    ASSIGN_OR_RETURN(data, reader.SkipBytes());
    // An empty stand-in keeps the rule that the last member of a oneof wins.
    AppendHeader(v1::Tensor::kDataFieldNumber, 0, tensor_fields);
    return OkStatus();
  };
  ASSIGN_OR_RETURN(const std::string name,
                   reader.ReadMapEntry([&] { return reader.ReadMessage(on_tensor_field); }));
  if (!(*request.message.mutable_inputs())[name].ParseFromString(tensor_fields)) {
    return reader.Malformed();
  }
  extents[name] = data;
  return OkStatus();
}

Status CopyInputs(grpc::ByteBuffer& buffer, const Extents& extents, const HostAllocator& allocate,
                  InputData& data) {
  std::map<int, const Extents::value_type*> in_order;
  for (const auto& extent : extents) {
    if (extent.second.size > 0) in_order[extent.second.offset] = &extent;
  }
  grpc::ProtoBufferReader stream(&buffer);
  google::protobuf::io::CodedInputStream in(&stream);
  for (const auto& [offset, extent] : in_order) {
    const int size = extent->second.size;
    ASSIGN_OR_RETURN(const HostBytes bytes, allocate(size));
    if (!in.Skip(offset - in.CurrentPosition()) || !in.ReadRaw(bytes.data(), size)) {
      return Unreadable();
    }
    data[extent->first] = bytes;
  }
  return OkStatus();
}

}  // namespace

StatusOr<Request> ParseRequest(grpc::ByteBuffer& buffer) {
  grpc::ProtoBufferReader stream(&buffer);
  if (!stream.status().ok()) return Unreadable();
  FieldReader reader(stream, "RunRequest");
  Request request;
  Extents extents;
  std::string other_fields;
  RETURN_IF_ERROR(reader.ReadFields(static_cast<int>(buffer.Length()), [&](uint32_t tag) {
    return tag == BytesTag(v1::RunRequest::kInputsFieldNumber)
               ? ReadInput(reader, request, extents)
               : reader.CopyField(tag, other_fields);
  }));
  if (!request.message.MergeFromString(other_fields)) return reader.Malformed();
  RETURN_IF_ERROR(CheckId(request.message.id()));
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
  BufferWriter writer(std::move(reply.charge));
  writer.Append(reply.message.SerializeAsString());
  for (int i = 0; i < outputs.size(); ++i) {
    HostBytes& data = reply.data[i];
    std::string head = outputs[i].SerializeAsString();
    if (outputs[i].content_case() == v1::Tensor::CONTENT_NOT_SET) {
      AppendHeader(v1::Tensor::kDataFieldNumber, data.size(), head);
    }
    std::string header;
    AppendHeader(v1::RunResponse::kOutputsFieldNumber, head.size() + data.size(), header);
    writer.Append(header + head);
    writer.Append(std::move(data));
  }
  return writer.Finish();
}

}  // namespace pixmill
