#include "server/rpc/batch_wire.h"

#include <grpcpp/support/proto_buffer_reader.h>

#include "server/rpc/errors.h"
#include "server/rpc/raw_message.h"

namespace pixmill {
namespace {

// Reads a Tensor or a Files, whose field `data` goes to `data`.
template <typename Message>
Status ReadWithData(FieldReader& reader, const HostAllocator& allocate, Message& message,
                    HostBytes& data) {
  std::string fields;
  RETURN_IF_ERROR(reader.ReadMessage([&](uint32_t tag) -> Status {
    if (tag != BytesTag(Message::kDataFieldNumber)) return reader.CopyField(tag, fields);
    ASSIGN_OR_RETURN(data, reader.ReadBytes(allocate));
    // An empty stand-in keeps the rule that the last member of a oneof wins.
    AppendHeader(Message::kDataFieldNumber, 0, fields);
    return OkStatus();
  }));
  if (!message.MergeFromString(fields)) return reader.Malformed();
  if (!message.has_data()) data = {};
  return OkStatus();
}

Status ReadCommonInput(FieldReader& reader, const HostAllocator& allocate, Request& request) {
  v1::Tensor tensor;
  HostBytes data;
  ASSIGN_OR_RETURN(const std::string name, reader.ReadMapEntry([&] {
    return ReadWithData(reader, allocate, tensor, data);
  }));
  (*request.message.mutable_inputs())[name] = std::move(tensor);
  request.data[name] = std::move(data);
  return OkStatus();
}

Status ReadItemInput(FieldReader& reader, const HostAllocator& allocate, ItemInput& input) {
  v1::ItemInput& message = input.message;
  std::string fields;
  HostBytes joined;
  RETURN_IF_ERROR(reader.ReadMessage([&](uint32_t tag) -> Status {
    switch (tag) {
      case BytesTag(v1::ItemInput::kTensorsFieldNumber):
        if (message.tensors_size() == kMostItems) {
          return OverLimit("the items are over the fixed limit of ", kMostItems);
        }
        // Parsed, even an empty one takes room.
        RETURN_IF_ERROR(reader.Spend(4));
        return ReadWithData(reader, allocate, *message.add_tensors(), input.data.emplace_back());
      case BytesTag(v1::ItemInput::kStackedFieldNumber):
        return ReadWithData(reader, allocate, *message.mutable_stacked(), joined);
      case BytesTag(v1::ItemInput::kFilesFieldNumber):
        return ReadWithData(reader, allocate, *message.mutable_files(), joined);
      default:
        return reader.CopyField(tag, fields);
    }
  }));
  if (input.data.empty()) input.data.push_back(std::move(joined));
  return message.MergeFromString(fields) ? OkStatus() : reader.Malformed();
}

}  // namespace

StatusOr<BatchRequest> ParseBatchRequest(grpc::ByteBuffer& buffer, const HostAllocator& allocate) {
  grpc::ProtoBufferReader stream(&buffer);
  if (!stream.status().ok()) return BadRequest("the message is not a valid BatchRequest");
  FieldReader reader(stream, "BatchRequest");
  BatchRequest request;
  std::string own_fields;
  std::string other_fields;
  RETURN_IF_ERROR(reader.ReadFields(static_cast<int>(buffer.Length()), [&](uint32_t tag) {
    switch (tag) {
      case BytesTag(v1::BatchRequest::kInputsFieldNumber):
        return ReadCommonInput(reader, allocate, request.common);
      case BytesTag(v1::BatchRequest::kItemInputsFieldNumber):
        RETURN_IF_ERROR(reader.Spend(sizeof(ItemInput)));
        return ReadItemInput(reader, allocate, request.item_inputs.emplace_back());
      default:
        const bool is_own = tag >> 3 == v1::BatchRequest::kLargestFieldNumber;
        return reader.CopyField(tag, is_own ? own_fields : other_fields);
    }
  }));
  v1::BatchRequest own;
  if (!own.ParseFromString(own_fields)) return reader.Malformed();
  request.largest.assign(own.largest().begin(), own.largest().end());
  // The contract gives these fields the numbers that they have in a RunRequest.
  if (!request.common.message.MergeFromString(other_fields)) return reader.Malformed();
  RETURN_IF_ERROR(CheckId(request.common.message.id()));
  return request;
}

grpc::ByteBuffer SerializeReply(BatchReply reply) {
  for (const auto& [item, status] : reply.errors) {
    v1::ItemError& error = *reply.message.add_errors();
    error.set_item(item);
    *error.mutable_error() = ToError(status);
  }
  // Fields may come in any order: first all but the outputs, then each output with its data last.
  google::protobuf::RepeatedPtrField<v1::BatchOutput> outputs;
  outputs.Swap(reply.message.mutable_outputs());
  BufferWriter writer(std::move(reply.charge));
  writer.Append(reply.message.SerializeAsString());
  for (int i = 0; i < outputs.size(); ++i) {
    uint64_t bytes = 0;
    for (const HostBytes& piece : reply.data[i]) bytes += piece.size();
    std::string tensor = outputs[i].tensor().SerializeAsString();
    if (!outputs[i].tensor().has_shared())
      AppendHeader(v1::Tensor::kDataFieldNumber, bytes, tensor);
    outputs[i].clear_tensor();
    std::string output = outputs[i].SerializeAsString();
    AppendHeader(v1::BatchOutput::kTensorFieldNumber, tensor.size() + bytes, output);
    std::string header;
    AppendHeader(v1::BatchResponse::kOutputsFieldNumber, output.size() + tensor.size() + bytes,
                 header);
    writer.Append(StrCat(header, output, tensor));
    for (HostBytes& piece : reply.data[i]) writer.Append(std::move(piece));
  }
  return writer.Finish();
}

}  // namespace pixmill
