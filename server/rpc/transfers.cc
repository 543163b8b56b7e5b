#include "server/rpc/transfers.h"

#include <algorithm>
#include <cstring>

#include "server/plan/memory.h"
#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

constexpr int64_t kDownloadPiece = 2 << 20;

HostBytes Borrow(std::string& text) {
  return {
      std::shared_ptr<uint8_t>(std::shared_ptr<void>(), reinterpret_cast<uint8_t*>(text.data())),
      std::ssize(text)};
}

// Held tensors are dense, and putting a strided one in order is a job for the kernels.
StatusOr<std::string> ReceiveStrided(Engine& engine, const Caller& caller,
                                     v1::UploadRequest& message,
                                     grpc::ServerReader<v1::UploadRequest>& reader) {
  Request request{.caller = caller};
  std::shared_ptr<Admission::Ticket> ticket = engine.IssueTicket(caller);
  v1::Tensor& input = (*request.message.mutable_inputs())["tensor"] = message.tensor();
  input.clear_data();
  std::vector<uint8_t> data;
  do {
    // Twice, since the vector grows by doubling.
    RETURN_IF_ERROR(ticket->Resize(2 * (std::ssize(data) + std::ssize(message.tensor().data()))));
    data.insert(data.end(), message.tensor().data().begin(), message.tensor().data().end());
    if (std::ssize(data) > engine.limits().max_request_bytes) {
      return OverLimit("a tensor with strides is limited to max-request-bytes (",
                       engine.limits().max_request_bytes, "); upload it dense");
    }
  } while (reader.Read(&message));
  ticket.reset();
  request.data["tensor"] = HostBytes::Adopt(std::move(data));
  *request.message.add_steps()->mutable_reshape()->mutable_shape() = input.shape();
  request.message.add_outputs()->set_keep(true);
  ASSIGN_OR_RETURN(const Reply reply, engine.RunAndWait(std::move(request)));
  return reply.message.outputs(0).handle();
}

}  // namespace

StatusOr<std::string> ReceiveTensor(Engine& engine, const Caller& caller,
                                    grpc::ServerReader<v1::UploadRequest>& reader) {
  v1::UploadRequest message;
  if (!reader.Read(&message)) return BadRequest("the upload has no message");
  if (message.tensor().has_handle() || message.tensor().has_shared()) {
    return BadRequest("tensor: an upload carries data, not a handle or a shared span");
  }
  const StatusOr<TensorDesc> desc = ParseDesc(message.tensor(), engine.limits());
  RETURN_IF_ERROR(Within("tensor", desc.status()));
  if (!message.tensor().strides().empty()) return ReceiveStrided(engine, caller, message, reader);

  // What is held counts as load, or an idle daemon would put everything on its first device.
  ASSIGN_OR_RETURN(const auto station, engine.fleet().LeastLoaded([](const Station& candidate) {
    return candidate.device->memory().usage().held_bytes;
  }));
  ASSIGN_OR_RETURN(auto block, station->Allocate(PaddedSize(desc->bytes())));
  int64_t received = 0;
  do {
    const HostBytes piece = Borrow(*message.mutable_tensor()->mutable_data());
    if (piece.size() > desc->bytes() - received) {
      return BadRequest("tensor: data has more than the ", desc->bytes(), " bytes of ",
                        ToString(*desc));
    }
    RETURN_IF_ERROR(station->Write(*block, received, piece));
    received += piece.size();
    engine.metrics().BytesMoved(Metrics::Flow::kReceived, piece.size());
    engine.metrics().BytesMoved(Metrics::Flow::kUploaded, piece.size());
  } while (reader.Read(&message));
  if (received < desc->bytes()) {
    return BadRequest("tensor: data has ", received, " bytes, but ", ToString(*desc), " needs ",
                      desc->bytes());
  }
  return engine.handles().Add(caller.owner, *desc, std::move(block));
}

Status SendTensor(Engine& engine, const Caller& caller, const std::string& handle,
                  grpc::ServerWriter<v1::DownloadResponse>& writer) {
  ASSIGN_OR_RETURN(const auto held, engine.handles().Find(caller.owner, handle));
  const Tensor tensor = held->Anywhere().value_or(Tensor{});
  const auto station = tensor.held != nullptr ? engine.fleet().StationOf(*tensor.held) : nullptr;
  if (station == nullptr) return absl::UnavailableError("the device was lost");
  const int64_t bytes = tensor.desc.bytes();
  for (int64_t sent = 0; sent == 0 || sent < bytes; sent += kDownloadPiece) {
    v1::DownloadResponse message;
    if (sent == 0) Describe(tensor.desc, *message.mutable_tensor());
    std::string& piece = *message.mutable_tensor()->mutable_data();
    piece.resize(std::min(kDownloadPiece, bytes - sent));
    RETURN_IF_ERROR(station->Read(*tensor.held, sent, Borrow(piece)));
    engine.metrics().BytesMoved(Metrics::Flow::kDownloaded, std::ssize(piece));
    engine.metrics().BytesMoved(Metrics::Flow::kSent, std::ssize(piece));
    if (!writer.Write(message)) return absl::CancelledError("the client went away");
  }
  return OkStatus();
}

}  // namespace pixmill
