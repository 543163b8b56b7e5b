#pragma once

#include <google/protobuf/message.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/support/server_callback.h>
#include <grpcpp/support/sync_stream.h>

#include <deque>
#include <functional>
#include <string>

#include "server/gateway/gateway.h"
#include "server/rpc/open_calls.h"
#include "server/rpc/ordered_stream.h"

namespace pixmill {

// Refuses a message over kMaxDescriptionBytes.
Status ParseSmall(grpc::ByteBuffer& buffer, google::protobuf::Message& message);
grpc::ByteBuffer SerializeSmall(const google::protobuf::Message& message);

// A service whose methods take raw buffers. A generated one would parse whatever comes, at many
// times its size in memory, before anything could look at its token or its length.
class RawService : public grpc::Service {
 public:
  using Stream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;
  struct Call {
    const Caller& caller;
    grpc::ServerContext& context;
    Stream& stream;
    CallWatch::Watched& watched;
    std::function<Status(grpc::ByteBuffer&)> refuse_if_oversized;

    // False when there is no more, or the call has been cancelled.
    StatusOr<bool> Read(grpc::ByteBuffer& message) const;
    bool Write(const grpc::ByteBuffer& message) const;
    // The one message, each way, of a call that has no stream.
    Status ReadOnly(google::protobuf::Message& request) const;
    void WriteOnly(const google::protobuf::Message& response) const;
  };
  enum class Access { kWithToken, kOpen };
  // It sees to it that `call` is ended.
  using UnaryCallback = std::function<void(UnaryCall* call, RequestRecord record,
                                           grpc::ByteBuffer& request, grpc::ByteBuffer& response)>;

  // `name` is the service's full one. Add the methods before the server starts.
  RawService(Gateway& gateway, OpenCalls& calls, std::string name)
      : gateway_(gateway), calls_(calls), name_(std::move(name)) {}

  // These hold a thread each, and run only for a caller who is let in.
  void AddBlocking(const char* method, std::function<Status(const Call&)> serve);
  template <typename In, typename Out>
  void AddBlocking(const char* method, std::function<Status(const Call&, const In&, Out&)> serve) {
    AddBlocking(method, [serve = std::move(serve)](const Call& call) {
      In request;
      Out response;
      RETURN_IF_ERROR(call.ReadOnly(request));
      RETURN_IF_ERROR(serve(call, request, response));
      call.WriteOnly(response);
      return OkStatus();
    });
  }

  // For work that never blocks.
  template <typename In, typename Out>
  void AddQuick(const char* method, std::function<Status(const Caller&, const In&, Out&)> serve,
                Access access = Access::kWithToken) {
    AddQuickRaw(method, access,
                [serve = std::move(serve)](const Caller& caller, grpc::ByteBuffer& in,
                                           grpc::ByteBuffer& out) {
                  In request;
                  Out response;
                  RETURN_IF_ERROR(ParseSmall(in, request));
                  RETURN_IF_ERROR(serve(caller, request, response));
                  out = SerializeSmall(response);
                  return OkStatus();
                });
  }

  // These must not block, and may empty the request. The first must refuse a caller that is not
  // let in.
  void AddUnaryCallback(const char* method, UnaryCallback serve);
  void AddStream(const char* method, OrderedStream::Handler handler);

 private:
  void AddQuickRaw(
      const char* method, Access access,
      std::function<Status(const Caller&, grpc::ByteBuffer&, grpc::ByteBuffer&)> serve);
  int Add(const char* method, grpc::internal::RpcMethod::RpcType type,
          grpc::internal::MethodHandler* handler);

  Gateway& gateway_;
  OpenCalls& calls_;
  const std::string name_;
  // gRPC keeps pointers to them.
  std::deque<std::string> paths_;
};

}  // namespace pixmill
