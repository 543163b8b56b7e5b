#include "server/rpc/probe.h"

#include <grpcpp/support/proto_buffer_reader.h>

#include "server/gateway/probe.h"
#include "server/rpc/errors.h"
#include "server/rpc/raw_message.h"

namespace pixmill {
namespace {

// Empties `message`.
StatusOr<v1::ProbeResponse> ProbeMessage(grpc::ByteBuffer& message, Admission::Ticket& ticket) try {
  HostBytes file;
  {
    grpc::ByteBuffer taken;
    taken.Swap(&message);
    grpc::ProtoBufferReader stream(&taken);
    FieldReader reader(stream, "ProbeRequest");
    if (!stream.status().ok()) return reader.Malformed();
    std::string unknown;
    RETURN_IF_ERROR(
        reader.ReadFields(static_cast<int>(taken.Length()), [&](uint32_t tag) -> Status {
          if (tag != BytesTag(v1::ProbeRequest::kFileFieldNumber))
            return reader.CopyField(tag, unknown);
          ASSIGN_OR_RETURN(file, reader.ReadBytes(HostBytes::OnHeap));
          return OkStatus();
        }));
  }
  return ProbeFile(file.span(), ticket);
} catch (const std::bad_alloc&) {
  return NoHostMemory();
}

}  // namespace

void AddProbeMethod(RawService& service, Gateway& gateway) {
  service.AddUnaryCallback(
      "Probe", [&gateway](UnaryCall* call, const RequestRecord& record, grpc::ByteBuffer& message,
                          grpc::ByteBuffer& response) {
        const auto end = [&gateway, call, record](const Status& status) {
          gateway.LogIfFailed(record, status);
          call->End(status);
        };
        const auto start = [&]() -> Status {
          Engine& engine = gateway.engine();
          const auto length = static_cast<int64_t>(message.Length());
          engine.metrics().BytesMoved(Metrics::Direction::kReceived, length);
          ASSIGN_OR_RETURN(const Caller caller, record.caller);
          const auto ticket = engine.IssueTicket(caller);
          RETURN_IF_ERROR(ticket->Resize(length));
          // A header can be as long as its file, so gRPC's thread does not read it.
          engine.host_threads().Post(
              {caller.client, Priority::kNormal}, length, [&message, &response, end, ticket] {
                const StatusOr<v1::ProbeResponse> answer = ProbeMessage(message, *ticket);
                if (answer.ok()) response = SerializeSmall(*answer);
                end(answer.status());
              });
          return OkStatus();
        };
        if (const Status refusal = start(); !refusal.ok()) end(refusal);
      });
}

}  // namespace pixmill
