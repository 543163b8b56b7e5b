#include "server/triton/infer_wire.h"

namespace pixmill::triton {
namespace {

using inference::InferTensor;
using inference::ModelInferRequest;
using inference::ModelInferResponse;
using inference::ModelStreamInferResponse;

// An empty tensor is two bytes on the wire, but a message and an allocation once parsed.
constexpr int64_t kCostOfTensor = 256;

Status ReadInput(FieldReader& reader, const HostAllocator& allocate, InferRequest& request) {
  RETURN_IF_ERROR(reader.Spend(kCostOfTensor));
  std::string fields;
  std::optional<HostBytes>& contents = request.contents.emplace_back();
  RETURN_IF_ERROR(reader.ReadMessage([&](uint32_t tag) -> Status {
    if (tag != BytesTag(InferTensor::kContentsFieldNumber)) return reader.CopyField(tag, fields);
    if (contents) return BadRequest("an input has contents twice");
    ASSIGN_OR_RETURN(contents, reader.ReadBytes(allocate));
    return OkStatus();
  }));
  // Some clients always set the field, also beside raw bytes.
  if (contents && contents->size() == 0) contents.reset();
  return request.message.add_inputs()->ParseFromString(fields) ? OkStatus() : reader.Malformed();
}

grpc::ByteBuffer Serialize(InferResponse response, bool in_stream) {
  const std::string fields = response.message.SerializeAsString();
  std::vector<std::string> headers;
  size_t length = fields.size();
  for (const std::vector<HostBytes>& pieces : response.raw) {
    size_t size = 0;
    for (const HostBytes& piece : pieces) size += piece.size();
    AppendHeader(ModelInferResponse::kRawOutputContentsFieldNumber, size, headers.emplace_back());
    length += headers.back().size() + size;
  }
  std::string wrapper;
  if (in_stream) AppendHeader(ModelStreamInferResponse::kInferResponseFieldNumber, length, wrapper);

  BufferWriter writer;
  writer.Append(wrapper + fields);
  for (size_t i = 0; i < headers.size(); ++i) {
    writer.Append(headers[i]);
    for (HostBytes& piece : response.raw[i]) writer.Append(std::move(piece));
  }
  return writer.Finish();
}

// Clients written for models with many responses to a request wait for this.
void MarkFinal(ModelInferResponse& response) {
  (*response.mutable_parameters())["triton_final_response"].set_bool_param(true);
}

}  // namespace

StatusOr<InferRequest> ParseInferRequest(google::protobuf::io::ZeroCopyInputStream& stream,
                                         int length, const HostAllocator& allocate) {
  FieldReader reader(stream, "ModelInferRequest");
  InferRequest request;
  std::string fields;
  RETURN_IF_ERROR(reader.ReadFields(length, [&](uint32_t tag) -> Status {
    if (tag == BytesTag(ModelInferRequest::kInputsFieldNumber)) {
      return ReadInput(reader, allocate, request);
    }
    if (tag != BytesTag(ModelInferRequest::kRawInputContentsFieldNumber)) {
      return reader.CopyField(tag, fields);
    }
    RETURN_IF_ERROR(reader.Spend(kCostOfTensor));
    ASSIGN_OR_RETURN(request.raw.emplace_back(), reader.ReadBytes(allocate));
    return OkStatus();
  }));
  if (!request.message.MergeFromString(fields)) return reader.Malformed();
  return request;
}

grpc::ByteBuffer SerializeResponse(InferResponse response) {
  return Serialize(std::move(response), false);
}

grpc::ByteBuffer SerializeStreamResponse(InferResponse response) {
  MarkFinal(response.message);
  return Serialize(std::move(response), true);
}

grpc::ByteBuffer SerializeStreamError(const std::string& id, const Status& status) {
  ModelStreamInferResponse response;
  response.set_error_message(std::string(status.message()));
  response.mutable_infer_response()->set_id(id);
  MarkFinal(*response.mutable_infer_response());
  BufferWriter writer;
  writer.Append(response.SerializeAsString());
  return writer.Finish();
}

}  // namespace pixmill::triton
