#include "server/rpc/raw_service.h"

#include <grpcpp/impl/codegen/server_callback_handlers.h>
#include <grpcpp/support/method_handler.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include "server/rpc/call_context.h"
#include "server/rpc/errors.h"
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

bool RawService::Call::Read(ByteBuffer& message) const {
  return watched.AwaitClient([&] { return stream.Read(&message); });
}

bool RawService::Call::Write(const ByteBuffer& message) const {
  return watched.AwaitClient([&] { return stream.Write(message); });
}

Status RawService::Call::ReadOnly(google::protobuf::Message& request) const {
  ByteBuffer buffer;
  return Read(buffer) ? ParseSmall(buffer, request) : BadRequest("the call has no message");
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
  const auto handle = [this, serve = std::move(serve)](RawService*, grpc::ServerContext* context,
                                                       Stream* stream) {
    try {
      const StatusOr<Caller> caller = Identify(gateway_, *context);
      if (!caller.ok()) return Answer(caller.status(), *context);
      CallWatch::Watched watched(calls_.blocking(), *context, caller->client);
      if (!watched.admitted().ok()) return Answer(watched.admitted(), *context);
      return Answer(serve({*caller, *context, *stream, watched}), *context);
    } catch (const std::bad_alloc&) {
      return Answer(NoHostMemory(), *context);
    }
  };
  Add(method, RpcMethod::BIDI_STREAMING,
      new grpc::internal::BidiStreamingHandler<RawService, ByteBuffer, ByteBuffer>(handle, this));
}

void RawService::AddQuickRaw(const char* method, Access access,
                             std::function<Status(const Caller&, ByteBuffer&, ByteBuffer&)> serve) {
  AddUnaryCallback(method, [this, access, serve = std::move(serve)](
                               CallbackServerContext& context, ByteBuffer& in, ByteBuffer& out) {
    const StatusOr<Caller> caller =
        access == Access::kOpen ? Caller() : Identify(gateway_, context);
    grpc::ServerUnaryReactor* reactor = context.DefaultReactor();
    reactor->Finish(Answer(caller.ok() ? serve(*caller, in, out) : caller.status(), context));
    return reactor;
  });
}

void RawService::AddUnaryCallback(const char* method, UnaryCallback serve) {
  const auto handle = [serve = std::move(serve)](CallbackServerContext* context,
                                                 const ByteBuffer* request, ByteBuffer* response) {
    // Left as it is, gRPC's copy of the inputs would live until the answer is sent.
    return serve(*context, *const_cast<ByteBuffer*>(request), *response);
  };
  MarkMethodRawCallback(Add(method, RpcMethod::NORMAL_RPC, nullptr),
                        new grpc::internal::CallbackUnaryHandler<ByteBuffer, ByteBuffer>(handle));
}

void RawService::AddStreamCallback(const char* method, StreamCallback serve) {
  const auto handle = [serve = std::move(serve)](CallbackServerContext* context) {
    return serve(*context);
  };
  MarkMethodRawCallback(Add(method, RpcMethod::BIDI_STREAMING, nullptr),
                        new grpc::internal::CallbackBidiHandler<ByteBuffer, ByteBuffer>(handle));
}

}  // namespace pixmill
