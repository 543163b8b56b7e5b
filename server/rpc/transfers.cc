#include "server/rpc/transfers.h"

#include <grpcpp/support/proto_buffer_reader.h>

#include <algorithm>

#include "server/plan/memory.h"
#include "server/plan/wire_tensor.h"
#include "server/rpc/raw_message.h"

namespace pixmill {
namespace {

constexpr int64_t kDownloadPiece = 2 << 20;

// The messages of one upload.
class Pieces {
 public:
  Pieces(Engine& engine, const RawService::Call& call, HostAllocator allocate)
      : engine_(engine),
        call_(call),
        allocate_(std::move(allocate)),
        ticket_(engine.IssueTicket(call.caller)) {}

  // False after the last. The caller still has `kept` bytes of earlier ones.
  StatusOr<bool> Next(int64_t kept = 0) {
    data_ = {};
    ticket_->ForceResize(kept);
    grpc::ByteBuffer buffer;
    ASSIGN_OR_RETURN(const bool has_message, call_.Read(buffer));
    if (!has_message) return false;
    const auto length = static_cast<int64_t>(buffer.Length());
    engine_.metrics().BytesMoved(Metrics::Direction::kReceived, length);
    RETURN_IF_ERROR(ticket_->Resize(kept + length));
    ASSIGN_OR_RETURN(data_, ParseUpload(buffer, allocate_, description_));
    return true;
  }

  const v1::Tensor& description() const { return description_; }
  const HostBytes& data() const { return data_; }

 private:
  Engine& engine_;
  const RawService::Call& call_;
  const HostAllocator allocate_;
  const std::shared_ptr<Admission::Ticket> ticket_;
  v1::Tensor description_;
  HostBytes data_;
};

// Held tensors are dense, and putting a strided one in order is a job for the kernels.
StatusOr<std::string> ReceiveStrided(Engine& engine, const Caller& caller, Pieces& pieces) {
  Request request{.caller = caller};
  const v1::Tensor& input = (*request.message.mutable_inputs())["tensor"] = pieces.description();
  std::vector<uint8_t> data;
  for (bool more = true; more;) {
    if (std::ssize(data) + pieces.data().size() > engine.limits().max_request_bytes) {
      return OverLimit("a tensor with strides is limited to max-request-bytes (",
                       engine.limits().max_request_bytes, "); upload it dense");
    }
    data.insert(data.end(), pieces.data().data(), pieces.data().data() + pieces.data().size());
    ASSIGN_OR_RETURN(more, pieces.Next(std::ssize(data)));
  }
  request.data["tensor"] = HostBytes::Adopt(std::move(data));
  *request.message.add_steps()->mutable_reshape()->mutable_shape() = input.shape();
  request.message.add_outputs()->set_keep(true);
  ASSIGN_OR_RETURN(const Reply reply, engine.RunAndWait(std::move(request)));
  return reply.message.outputs(0).handle();
}

StatusOr<std::string> Receive(Engine& engine, const RawService::Call& call) {
  // What is held counts as load, or an idle daemon would put everything on its first device.
  ASSIGN_OR_RETURN(const auto worker, engine.fleet().LeastLoaded([](const DeviceWorker& candidate) {
    return candidate.device->memory().usage().held_bytes;
  }));
  Pieces pieces(engine, call, worker->device->host_allocator());
  ASSIGN_OR_RETURN(bool more, pieces.Next());
  if (!more) return BadRequest("the upload has no message");
  const v1::Tensor& first = pieces.description();
  if (first.has_handle() || first.has_shared()) {
    return BadRequest("tensor: an upload carries data, not a handle or a shared span");
  }
  const StatusOr<TensorDesc> desc = ParseDesc(first, engine.limits());
  RETURN_IF_ERROR(Within("tensor", desc.status()));
  if (!first.strides().empty()) return ReceiveStrided(engine, call.caller, pieces);

  ASSIGN_OR_RETURN(auto block, worker->Allocate(PaddedSize(desc->bytes())));
  int64_t received = 0;
  while (more) {
    const int64_t size = pieces.data().size();
    if (size > desc->bytes() - received) {
      return BadRequest("tensor: data has more than the ", desc->bytes(), " bytes of ",
                        ToString(*desc));
    }
    RETURN_IF_ERROR(worker->Write(block, received, pieces.data()));
    received += size;
    engine.metrics().BytesMoved(Metrics::Direction::kUploaded, size);
    ASSIGN_OR_RETURN(more, pieces.Next());
  }
  if (received < desc->bytes()) {
    return BadRequest("tensor: data has ", received, " bytes, but ", ToString(*desc), " needs ",
                      desc->bytes());
  }
  return engine.handles().Add(call.caller.owner, *desc, std::move(block));
}

grpc::ByteBuffer DownloadMessage(const v1::Tensor& description, HostBytes data) {
  std::string fields = description.SerializeAsString();
  AppendHeader(v1::Tensor::kDataFieldNumber, data.size(), fields);
  std::string head;
  AppendHeader(v1::DownloadResponse::kTensorFieldNumber, fields.size() + data.size(), head);
  BufferWriter writer;
  writer.Append(head + fields);
  writer.Append(std::move(data));
  return writer.Finish();
}

}  // namespace

StatusOr<HostBytes> ParseUpload(grpc::ByteBuffer& buffer, const HostAllocator& allocate,
                                v1::Tensor& description) {
  grpc::ProtoBufferReader stream(&buffer);
  if (!stream.status().ok()) return BadRequest("the message is not a valid UploadRequest");
  FieldReader reader(stream, "UploadRequest");
  std::string fields;
  std::string unknown;
  HostBytes data;
  const auto on_tensor_field = [&](uint32_t tag) -> Status {
    if (tag != BytesTag(v1::Tensor::kDataFieldNumber)) return reader.CopyField(tag, fields);
    ASSIGN_OR_RETURN(data, reader.ReadBytes(allocate));
    AppendHeader(v1::Tensor::kDataFieldNumber, 0, fields);
    return OkStatus();
  };
  RETURN_IF_ERROR(reader.ReadFields(static_cast<int>(buffer.Length()), [&](uint32_t tag) {
    return tag == BytesTag(v1::UploadRequest::kTensorFieldNumber)
               ? reader.ReadMessage(on_tensor_field)
               : reader.CopyField(tag, unknown);
  }));
  if (!description.ParseFromString(fields)) return reader.Malformed();
  return description.has_data() ? data : HostBytes();
}

Status ServeUpload(Engine& engine, const RawService::Call& call) {
  v1::UploadResponse response;
  ASSIGN_OR_RETURN(*response.mutable_handle(), Receive(engine, call));
  if (call.context.IsCancelled()) engine.handles().Release(call.caller.owner, response.handle());
  call.WriteOnly(response);
  return OkStatus();
}

Status ServeDownload(Engine& engine, const RawService::Call& call) {
  v1::DownloadRequest request;
  RETURN_IF_ERROR(call.ReadOnly(request));
  ASSIGN_OR_RETURN(const auto held, engine.handles().Find(call.caller.owner, request.handle()));
  const std::optional<Tensor> found = held->Anywhere();
  if (!found) return DeviceLost();
  const Tensor& tensor = *found;
  const auto worker = tensor.held != nullptr ? engine.fleet().WorkerOf(*tensor.held) : nullptr;
  if (worker == nullptr) return DeviceLost();
  const int64_t bytes = tensor.desc.bytes();
  for (int64_t sent = 0; sent == 0 || sent < bytes; sent += kDownloadPiece) {
    v1::Tensor description;
    if (sent == 0) Describe(tensor.desc, description);
    ASSIGN_OR_RETURN(const HostBytes piece,
                     worker->device->pinned().Allocate(std::min(kDownloadPiece, bytes - sent)));
    RETURN_IF_ERROR(worker->Read(tensor.held, sent, piece));
    engine.metrics().BytesMoved(Metrics::Direction::kDownloaded, piece.size());
    engine.metrics().BytesMoved(Metrics::Direction::kSent, piece.size());
    if (!call.Write(DownloadMessage(description, piece))) {
      return absl::CancelledError("the client went away");
    }
  }
  return OkStatus();
}

}  // namespace pixmill
