#include "server/rpc/raw_service.h"

#include <grpcpp/impl/codegen/server_callback_handlers.h>
#include <grpcpp/support/method_handler.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include "server/rpc/call_context.h"
#include "server/rpc/errors.h"
#include "server/rpc/message_size.h"
#include "server/rpc/raw_message.h"

namespace pixmill {

using grpc::ByteBuffer;
using grpc::CallbackServerContext;
using grpc::internal::RpcMethod;

Status ParseSmall(ByteBuffer& buffer, google::protobuf::Message& message) {
  if (buffer.Length() > kMaxDescriptionBytes) {
    return OverLimit("the message is over ", kMaxDescriptionBytes, " bytes, a fixed limit");
  }
  grpc::ProtoBufferReader stream(&buffer);
  if (stream.status().ok() && message.ParseFromZeroCopyStream(&stream)) return OkStatus();
  return BadRequest("the message is not a valid ", message.GetDescriptor()->name());
}

ByteBuffer SerializeSmall(const google::protobuf::Message& message) {
  const grpc::Slice slice(message.SerializeAsString());
  return {&slice, 1};
}

StatusOr<bool> RawService::Call::Read(ByteBuffer& message) const {
  if (!watched.AwaitClient([&] { return stream.Read(&message); })) return false;
  RETURN_IF_ERROR(refuse_if_oversized(message));
  return true;
}

bool RawService::Call::Write(const ByteBuffer& message) const {
  return watched.AwaitClient([&] { return stream.Write(message); });
}

Status RawService::Call::ReadOnly(google::protobuf::Message& request) const {
  ByteBuffer buffer;
  ASSIGN_OR_RETURN(const bool has_message, Read(buffer));
  return has_message ? ParseSmall(buffer, request) : BadRequest("the call has no message");
}

void RawService::Call::WriteOnly(const google::protobuf::Message& response) const {
  Write(SerializeSmall(response));
}

int RawService::Add(const char* method, RpcMethod::RpcType type,
                    grpc::internal::MethodHandler* handler) {
  const std::string& path = paths_.emplace_back(StrCat("/", name_, "/", method));
  AddMethod(new grpc::internal::RpcServiceMethod(path.c_str(), type, handler));
  return static_cast<int>(paths_.size()) - 1;
}

// On the wire, every kind of call is a stream each way.
void RawService::AddBlocking(const char* method, std::function<Status(const Call&)> serve) {
  const auto handle = [this, method, serve = std::move(serve)](
                          RawService*, grpc::ServerContext* context, Stream* stream) {
    const RequestRecord record = RecordOf(gateway_, method, *context);
    Status oversized;
    const auto refuse_if_oversized = [&](ByteBuffer& message) {
      return oversized = RefuseIfOversized(gateway_, record, message);
    };
    const Status status = [&]() -> Status {
      try {
        RETURN_IF_ERROR(record.caller.status());
        CallWatch::Watched watched(calls_.blocking(), *context, record.caller->client);
        RETURN_IF_ERROR(watched.admitted());
        return serve({*record.caller, *context, *stream, watched, refuse_if_oversized});
      } catch (const std::bad_alloc&) {
        return NoHostMemory();
      }
    }();
    if (oversized.ok()) gateway_.LogIfFailed(record, status);
    return Answer(status, record.ids.id, *context);
  };
  Add(method, RpcMethod::BIDI_STREAMING,
      new grpc::internal::BidiStreamingHandler<RawService, ByteBuffer, ByteBuffer>(handle, this));
}

void RawService::AddQuickRaw(const char* method, Access access,
                             std::function<Status(const Caller&, ByteBuffer&, ByteBuffer&)> serve) {
  AddUnaryCallback(
      method, [this, access, serve = std::move(serve)](UnaryCall* call, const RequestRecord& record,
                                                       ByteBuffer& in, ByteBuffer& out) {
        const StatusOr<Caller> caller = access == Access::kOpen ? Caller() : record.caller;
        const Status status = caller.ok() ? serve(*caller, in, out) : caller.status();
        gateway_.LogIfFailed(record, status);
        call->End(status);
      });
}

void RawService::AddUnaryCallback(const char* method, UnaryCallback serve) {
  const auto handle = [this, method, serve = std::move(serve)](
                          CallbackServerContext* context, const ByteBuffer* request,
                          ByteBuffer* response) -> grpc::ServerUnaryReactor* {
    RequestRecord record = RecordOf(gateway_, method, *context);
    UnaryCall* call = UnaryCall::Start(calls_.unread_answers(), *context, record.ids.id);
    // Left as it is, gRPC's copy of the inputs would live until the answer is sent.
    ByteBuffer& message = *const_cast<ByteBuffer*>(request);
    if (const Status refusal = RefuseIfOversized(gateway_, record, message); !refusal.ok()) {
      call->End(refusal);
    } else {
      serve(call, std::move(record), message, *response);
    }
    return call;
  };
  MarkMethodRawCallback(Add(method, RpcMethod::NORMAL_RPC, nullptr),
                        new grpc::internal::CallbackUnaryHandler<ByteBuffer, ByteBuffer>(handle));
}

void RawService::AddStream(const char* method, OrderedStream::Handler handler) {
  const auto handle = [this, method, handler = std::move(handler)](CallbackServerContext* context) {
    return OrderedStream::Serve(gateway_, calls_, method, *context, handler);
  };
  MarkMethodRawCallback(Add(method, RpcMethod::BIDI_STREAMING, nullptr),
                        new grpc::internal::CallbackBidiHandler<ByteBuffer, ByteBuffer>(handle));
}

}  // namespace pixmill
