#include "server/rpc/server.h"

#include <grpc/support/log.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/client_unary_call.h>
#include <grpcpp/server_posix.h>
#include <spdlog/spdlog.h>

#include "server/gateway/listener.h"
#include "server/gateway/logging.h"
#include "server/rpc/descriptor_server.h"
#include "server/rpc/message_size.h"
#include "server/rpc/reflection.h"
#include "server/rpc/service.h"
#include "server/rpc/tls.h"

namespace pixmill {
namespace {

// For the calls that hold one each, such as Upload. Run and RunStream hold none.
constexpr int kMostThreads = 256;
// Long, since a client may only be stopped in a debugger.
constexpr int kPingTimeoutMs = 300'000;
constexpr int kPingAfterHandshakeMs = 5'000;
// A client that keeps pinging faster than this is dropped. gRPC's own five minutes drop those that
// keep a connection alive through a proxy.
constexpr int kShortestPingIntervalMs = 500;
constexpr int kIdleConnectionMs = 3'600'000;

void SetLimits(const Limits& limits, const RpcOptions& options, grpc::ServerBuilder& builder) {
  // gRPC holds a whole message before the daemon sees it. Past this much it cancels calls.
  const int64_t buffer_bytes =
      std::max({limits.max_queued_bytes / 2, 2 * limits.max_request_bytes, int64_t{64} << 20});
  // See message_size.h for max-request-bytes.
  builder.SetMaxReceiveMessageSize(static_cast<int>(std::min<int64_t>(buffer_bytes, INT32_MAX)));
  BoundHealthMessages(builder);
  builder.SetMaxSendMessageSize(-1);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, static_cast<int>(limits.max_streams));
  grpc::ResourceQuota quota;
  quota.Resize(buffer_bytes);
  quota.SetMaxThreads(kMostThreads);
  builder.SetResourceQuota(quota);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, options.allow_compression);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, options.allow_compression);
  const int stall_ms = options.stall_seconds * 1000;
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, stall_ms);
  // A frozen client answers no ping, and its unsent answers then give their room back.
  // Not at the handshake's timeout: a ping that starts as gRPC closes the connection keeps its
  // socket open.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, stall_ms + kPingAfterHandshakeMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kShortestPingIntervalMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, kIdleConnectionMs);
  if (options.max_connection_seconds > 0) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                               options.max_connection_seconds * 1000);
  }
}

// gRPC 1.51's callback threads each nap for 100 ms after a second without work, and a call that
// comes while they all do must wait. A health check from within keeps one of them awake.
std::unique_ptr<Ticker> KeepAwake(grpc::Server& server) {
  return std::make_unique<Ticker>(
      std::chrono::milliseconds(800), [channel = server.InProcessChannel({})] {
        grpc::ClientContext context;
        context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(1));
        const grpc::Slice nothing;
        grpc::ByteBuffer answer;
        const grpc::internal::RpcMethod check("/grpc.health.v1.Health/Check",
                                              grpc::internal::RpcMethod::NORMAL_RPC);
        grpc::internal::BlockingUnaryCall(channel.get(), check, &context,
                                          grpc::ByteBuffer(&nothing, 1), &answer);
      });
}

void LogGrpcMessages() {
  gpr_set_log_function([](gpr_log_func_args* entry) {
    const bool grave = entry->severity == GPR_LOG_SEVERITY_ERROR;
    LogLibrary("gRPC", grave ? spdlog::level::warn : spdlog::level::info, entry->message);
  });
}

}  // namespace

// In the order that they start; they end in the reverse.
struct RpcServer::Parts {
  std::shared_ptr<ReloadableTls> tls;
  // Only with shared memory.
  std::unique_ptr<DescriptorServer> descriptors;
  std::unique_ptr<OpenCalls> calls;
  std::vector<std::shared_ptr<grpc::Service>> services;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> tcp;
  std::unique_ptr<grpc::Server> server;
  std::unique_ptr<Listener> listener;
  std::unique_ptr<Ticker> waker;
  std::unique_ptr<Ticker> stall_watch;

  Status Build(const RpcOptions& options, Gateway& gateway);
};

Status RpcServer::Parts::Build(const RpcOptions& options, Gateway& gateway) {
  calls = std::make_unique<OpenCalls>(gateway.engine());
  std::vector<std::string> names = {"grpc.health.v1.Health", kServiceName};
  services.push_back(
      MakeService(gateway, *calls,
                  descriptors != nullptr ? descriptors->addresses() : std::vector<std::string>()));
  for (const auto& [name, make] : options.services) {
    names.push_back(name);
    services.push_back(make(*calls));
  }
  for (const auto& service : MakeReflectionServices(gateway, *calls, names))
    services.push_back(service);

  grpc::EnableDefaultHealthCheckService(true);
  grpc::ServerBuilder builder;
  tcp = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
      tls != nullptr ? tls : grpc::InsecureServerCredentials());
  SetLimits(gateway.engine().limits(), options, builder);
  for (const auto& service : services) builder.RegisterService(service.get());
  server = builder.BuildAndStart();
  if (server == nullptr) return absl::UnavailableError("the gRPC server did not start");
  for (const std::string& name : std::span(names).subspan(1)) {
    server->GetHealthCheckService()->SetServingStatus(name, true);
  }
  return OkStatus();
}

RpcServer::RpcServer() : parts_(std::make_unique<Parts>()) {}
RpcServer::~RpcServer() = default;

StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const RpcOptions& options, Gateway& gateway) {
  LogGrpcMessages();
  Engine& engine = gateway.engine();
  auto rpc = std::make_unique<RpcServer>();
  Parts& parts = *rpc->parts_;
  if (options.certificates) parts.tls = std::make_shared<ReloadableTls>(*options.certificates);
  ASSIGN_OR_RETURN(
      parts.listener,
      Listener::Bind(options.addresses, {.max_connections = engine.limits().max_connections}));
  if (engine.regions().allowed()) {
    ASSIGN_OR_RETURN(parts.descriptors, DescriptorServer::Start(options.addresses, engine));
  }
  RETURN_IF_ERROR(parts.Build(options, gateway));
  parts.waker = KeepAwake(*parts.server);
  const Duration stall = std::chrono::seconds(options.stall_seconds);
  parts.stall_watch = std::make_unique<Ticker>(
      stall / 4, [&parts, stall] { parts.calls->CancelStalled(Clock::now() - stall); });
  parts.listener->Start([&parts](int socket, bool is_unix) {
    if (is_unix) return grpc::AddInsecureChannelFromFd(parts.server.get(), socket);
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
    connection.fd = socket;
    parts.tcp->HandleNewConnection(&connection);
  });
  return rpc;
}

void RpcServer::SetServing(bool serving) {
  parts_->server->GetHealthCheckService()->SetServingStatus(serving);
}

void RpcServer::EndWithdrawnStreams() { parts_->calls->EndWithdrawnStreams(); }

int64_t RpcServer::CountConnections() { return parts_->listener->CountConnections(); }

bool RpcServer::beyond_loopback() const { return parts_->listener->beyond_loopback(); }

void RpcServer::Shutdown(Duration grace) {
  parts_->server->GetHealthCheckService()->Shutdown();
  parts_->waker.reset();
  parts_->listener->Stop();
  parts_->calls->EndStreams();
  // gRPC would also wait for calls that never end by themselves, such as a health Watch.
  const Ticker closer(std::chrono::milliseconds(100), [this, quiet_ticks = 0]() mutable {
    quiet_ticks = parts_->calls->idle() ? quiet_ticks + 1 : 0;
    if (quiet_ticks == 10) grpc_server_cancel_all_calls(parts_->server->c_server());
  });
  parts_->server->Shutdown(std::chrono::system_clock::now() + grace);
}

}  // namespace pixmill
