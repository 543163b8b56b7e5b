#include "server/serve.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <thread>

#include "server/base/thread_pool.h"
#include "server/gateway/reloader.h"
#include "server/http/probes.h"
#include "server/http/routes.h"
#include "server/pipeline/pipeline_set.h"
#include "server/rpc/server.h"
#include "server/triton/service.h"

namespace pixmill {
namespace {

using std::chrono::seconds;

// After the grace period, for what cannot be cancelled, such as a running kernel.
constexpr seconds kLastChance{5};

sigset_t HeldSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, signal);
  return signals;
}

// What /readyz and gRPC's health service say. Thread-safe.
class Readiness {
 public:
  // `http` may be null.
  void Open(RpcServer* rpc, const http::Server* http) {
    const std::lock_guard lock(mutex_);
    rpc_ = rpc;
    http_ = http;
    Publish();
  }
  void SetHealthy(bool healthy) {
    const std::lock_guard lock(mutex_);
    healthy_ = healthy;
    Publish();
  }
  void Close() {
    const std::lock_guard lock(mutex_);
    healthy_ = false;
    Publish();
    rpc_ = nullptr;
    http_ = nullptr;
  }

  bool ready() const { return ready_; }
  void ReportConnections(Metrics& metrics) {
    const std::lock_guard lock(mutex_);
    metrics.SetConnections(rpc_ == nullptr ? 0 : rpc_->CountConnections());
    metrics.SetHttpConnections(http_ == nullptr ? 0 : http_->CountConnections());
  }

 private:
  void Publish() {
    ready_ = rpc_ != nullptr && healthy_;
    if (rpc_ != nullptr) rpc_->SetServing(ready_);
  }

  std::mutex mutex_;
  RpcServer* rpc_ = nullptr;
  const http::Server* http_ = nullptr;
  bool healthy_ = true;
  std::atomic<bool> ready_ = false;
};

void ExitAfter(Duration wait) {
  std::thread([wait] {
    std::this_thread::sleep_for(wait);
    spdlog::error("work is still running after grace-seconds; exiting without it");
    _exit(1);
  }).detach();
}

// Null without a file.
StatusOr<std::unique_ptr<Tokens>> LoadTokens(const std::filesystem::path& file) {
  if (file.empty()) return std::unique_ptr<Tokens>();
  auto tokens = std::make_unique<Tokens>(file);
  RETURN_IF_ERROR(tokens->Load().status());
  if (tokens->empty()) return absl::InvalidArgumentError("--token-file has no token");
  return tokens;
}

// Null without TLS.
StatusOr<std::unique_ptr<Certificates>> LoadCertificates(const Flags& flags) {
  if (flags.tls_cert.empty() && flags.tls_key.empty() && flags.tls_client_ca.empty()) {
    return std::unique_ptr<Certificates>();
  }
  if (flags.tls_cert.empty() || flags.tls_key.empty()) {
    return absl::InvalidArgumentError("TLS needs both --tls-cert and --tls-key");
  }
  auto certificates =
      std::make_unique<Certificates>(flags.tls_cert, flags.tls_key, flags.tls_client_ca);
  RETURN_IF_ERROR(certificates->Load().status());
  return certificates;
}

// For a daemon that listens beyond loopback.
void WarnIfUnguarded(const Flags& flags) {
  if (flags.token_file.empty() && flags.tls_client_ca.empty()) {
    spdlog::warn(
        "listening beyond loopback with no authentication; set --token-file or --tls-client-ca");
  } else if (flags.tls_cert.empty()) {
    spdlog::warn("tokens cross the network unencrypted; set --tls-cert and --tls-key");
  }
}

std::unique_ptr<Ticker> FollowTokenFile(Tokens& tokens, Gateway& gateway, RpcServer& rpc) {
  return ReloadPeriodically("tokens", [&] {
    StatusOr<bool> changed = tokens.Load();
    if (changed.value_or(false)) {
      rpc.EndWithdrawnStreams();
      gateway.FollowTokens();
    }
    return changed;
  });
}

RpcOptions RpcOptionsFrom(const Flags& flags, const Certificates* certificates, Gateway& gateway,
                          const PipelineSet& pipelines, const Readiness& readiness) {
  const auto make_triton = [&](OpenCalls& calls) {
    return triton::MakeService(gateway, calls, pipelines,
                               [&readiness] { return readiness.ready(); });
  };
  return {.addresses = flags.listen,
          .certificates = certificates,
          .allow_compression = flags.allow_compression,
          .max_connection_seconds = flags.max_connection_seconds,
          .stall_seconds = flags.stall_seconds,
          .services = {{triton::kServiceName, make_triton}}};
}

// Null unless --http-listen asks for it.
StatusOr<std::unique_ptr<http::Server>> StartHttp(const Flags& flags,
                                                  const Certificates* certificates,
                                                  Gateway& gateway, const PipelineSet& pipelines,
                                                  const Readiness& readiness) {
  if (flags.http_listen == "off" || flags.http_listen.empty())
    return std::unique_ptr<http::Server>();
  http::ServerOptions options{.addresses = {flags.http_listen},
                              .listener = {.flag = "--http-listen"},
                              .certificates = certificates,
                              // They also plan the requests.
                              .threads = std::clamp(UsableCores(), 2, 16),
                              .max_connections = flags.limits.max_connections,
                              .stall = seconds(flags.stall_seconds)};
  if (flags.max_connection_seconds > 0) {
    options.max_connection_age = seconds(flags.max_connection_seconds);
  }
  http::SetRoutes(
      gateway, pipelines, [&readiness] { return readiness.ready(); }, options);
  return http::Server::Start(std::move(options));
}

}  // namespace

void HoldSignals() {
  const sigset_t signals = HeldSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

bool StopIsPending() {
  sigset_t pending;
  sigpending(&pending);
  return sigismember(&pending, SIGINT) == 1 || sigismember(&pending, SIGTERM) == 1;
}

void StopWhenStdinCloses() {
  std::thread([] {
    std::array<char, 256> ignored{};
    for (ssize_t got = 1; got > 0 || (got < 0 && errno == EINTR);) {
      got = read(STDIN_FILENO, ignored.data(), ignored.size());
    }
    // An orderly stop removes the sockets, but nobody is left to wait for its answers.
    kill(getpid(), SIGTERM);
    std::this_thread::sleep_for(seconds(2));
    _exit(0);
  }).detach();
}

Status Check(const Flags& flags, Engine& engine) {
  PipelineSet pipelines(flags.pipelines, engine);
  RETURN_IF_ERROR(pipelines.Reload({}));
  RETURN_IF_ERROR(pipelines.CheckAllLoaded());
  RETURN_IF_ERROR(LoadTokens(flags.token_file).status());
  RETURN_IF_ERROR(LoadCertificates(flags).status());
  spdlog::info("the check found no fault");
  return OkStatus();
}

Status Serve(const Flags& flags, Engine& engine) {
  Readiness readiness;
  const auto metrics_page = [&] {
    engine.ReportState();
    readiness.ReportConnections(engine.metrics());
    return engine.metrics().Page();
  };
  std::unique_ptr<http::Server> probes;
  if (flags.metrics_listen != "off") {
    ASSIGN_OR_RETURN(probes, http::StartMetricsServer(flags.metrics_listen, metrics_page,
                                                      [&] { return readiness.ready(); }));
  }
  PipelineSet pipelines(flags.pipelines, engine);
  const StopCondition until_stopped{.cancelled = StopIsPending};
  if (const Status status = pipelines.Reload(until_stopped); !status.ok()) {
    return absl::IsCancelled(status) ? OkStatus() : status;
  }
  if (flags.strict_pipelines) RETURN_IF_ERROR(pipelines.CheckAllLoaded());
  ASSIGN_OR_RETURN(const std::unique_ptr<Tokens> tokens, LoadTokens(flags.token_file));
  ASSIGN_OR_RETURN(const std::unique_ptr<Certificates> certificates, LoadCertificates(flags));
  Gateway gateway(
      engine, tokens.get(), pipelines,
      {.slow = std::chrono::milliseconds(flags.log_slow_ms), .lines_per_second = flags.log_rate});
  ASSIGN_OR_RETURN(const std::unique_ptr<http::Server> http,
                   StartHttp(flags, certificates.get(), gateway, pipelines, readiness));
  ASSIGN_OR_RETURN(
      const std::unique_ptr<RpcServer> rpc,
      RpcServer::Start(RpcOptionsFrom(flags, certificates.get(), gateway, pipelines, readiness),
                       gateway));
  const auto token_reloader = tokens ? FollowTokenFile(*tokens, gateway, *rpc) : nullptr;
  const auto certificate_reloader =
      certificates ? ReloadPeriodically("certificates", [&] { return certificates->Load(); })
                   : nullptr;
  if (rpc->beyond_loopback() || (http && http->beyond_loopback())) WarnIfUnguarded(flags);
  Status failure;
  engine.fleet().Observe({.health = [&](bool healthy) { readiness.SetHealthy(healthy); },
                          .failure =
                              [&](const Status& cause) {
                                failure = cause;
                                kill(getpid(), SIGTERM);
                              }});
  readiness.Open(rpc.get(), http.get());
  spdlog::info("pixmilld {} is ready: gRPC on {}, metrics on {}{}", PIXMILL_VERSION,
               fmt::join(flags.listen, ", "), flags.metrics_listen,
               http ? ", HTTP on " + flags.http_listen : "");

  const sigset_t signals = HeldSignals();
  for (int signal = 0; sigwait(&signals, &signal) == 0 && signal == SIGHUP;) {
    if (token_reloader != nullptr) token_reloader->RunNow();
    if (certificate_reloader != nullptr) certificate_reloader->RunNow();
    if (const Status status = pipelines.Reload(until_stopped);
        !status.ok() && !absl::IsCancelled(status)) {
      spdlog::error("keeping the former pipelines: {}", std::string(status.message()));
    }
  }

  engine.fleet().Observe({});
  readiness.Close();
  const seconds drain(failure.ok() ? flags.drain_seconds : 0);
  const seconds grace(flags.grace_seconds);
  ExitAfter(drain + grace + kLastChance);
  spdlog::info("finishing accepted requests, then stopping");
  if (http) http->EndKeepAlive();
  std::this_thread::sleep_for(drain);
  engine.StopDelaying();
  const Time deadline = Clock::now() + grace;
  if (http) http->StopAccepting();
  rpc->Shutdown(grace);
  if (http) http->AwaitIdle(deadline);
  if (failure.ok()) return OkStatus();
  // A driver that has hung would hang again in the handlers that run at exit.
  spdlog::error("{}", std::string(failure.message()));
  _exit(1);
}

}  // namespace pixmill
