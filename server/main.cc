// pixmilld: wiring, start-up and shutdown.
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "server/flags.h"
#include "server/metrics/http_server.h"
#include "server/ops/operators.h"
#include "server/rpc/server.h"
#include "server/tune/tuner.h"

namespace pixmill {
namespace {

constexpr std::chrono::seconds kShutdownGrace{30};

EngineOptions OptionsFrom(const Flags& flags) {
  EngineOptions options;
  options.device.queues = flags.queues;
  options.device.limits = flags.limits;
  if (!flags.cache_dir.empty()) options.device.programs.folder = flags.cache_dir / "programs";
  options.batching.max_batch_size = flags.max_batch_size;
  options.batching.delay = std::chrono::microseconds(flags.batch_delay_us);
  options.poll = std::chrono::microseconds(flags.poll_us);
  return options;
}

Status Serve(const Flags& flags, const std::vector<DeviceInfo>& devices, const TuningTable& tuning,
             const sigset_t& stop_signals) {
  Metrics metrics;
  ASSIGN_OR_RETURN(const std::unique_ptr<Engine> engine,
                   Engine::Start(devices, tuning, OptionsFrom(flags), AllOperators(), metrics));
  std::atomic<bool> ready = false;
  const auto metrics_page = [&] {
    engine->ReportState();
    return metrics.Page();
  };
  ASSIGN_OR_RETURN(
      const std::unique_ptr<HttpServer> http,
      HttpServer::Start(flags.metrics_listen, {metrics_page, [&] { return ready.load(); }}));
  ASSIGN_OR_RETURN(const std::unique_ptr<RpcServer> rpc, RpcServer::Start(flags.listen, *engine));
  ready = true;
  spdlog::info("pixmilld {} is ready: gRPC on {}, metrics on {}", PIXMILL_VERSION,
               fmt::join(flags.listen, ", "), flags.metrics_listen);

  int signal = 0;
  sigwait(&stop_signals, &signal);
  spdlog::info("finishing accepted requests, then stopping");
  ready = false;
  alarm(kShutdownGrace.count() + 5);  // A running kernel cannot be cancelled, but SIGALRM ends us.
  engine->StopDelaying();
  rpc->Shutdown(kShutdownGrace);
  return OkStatus();
}

Status TuneAndSave(const Flags& flags, const std::vector<DeviceInfo>& devices, TuningTable& table) {
  if (flags.tuning_file.empty()) {
    return absl::InvalidArgumentError("--tune needs --tuning-file or --cache-dir to save to");
  }
  DeviceOptions options = OptionsFrom(flags).device;
  options.programs.folder.clear();  // Most of these variants will never run again.
  for (const DeviceInfo& info : devices) {
    ASSIGN_OR_RETURN(const std::unique_ptr<Device> device, Device::Open(info, table, options));
    ASSIGN_OR_RETURN(const Tuning best, Tune(*device, table, AllOperators(), AllProbes()));
    RETURN_IF_ERROR(table.Save(info.name, best));
    spdlog::info("saved the values for {} in {}", info.name, flags.tuning_file.string());
  }
  return OkStatus();
}

Status Main(const Flags& flags) {
  // Blocked before any thread starts, so that only sigwait() receives them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  if (!flags.tune) pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  PrepareDrivers();

  ASSIGN_OR_RETURN(const std::vector<DeviceInfo> devices, SelectDevices(flags.device));
  for (const DeviceInfo& device : devices) {
    spdlog::info("device {}: {} ({}, {} MiB; {}, {})", device.index, device.name,
                 device.gpu ? "GPU" : "CPU", device.memory_bytes >> 20, device.platform,
                 device.driver);
  }
  if (flags.device == "auto" && !devices.front().gpu) {
    spdlog::warn("no GPU found, so kernels run on the CPU; --device gpu says what a GPU needs");
  }
  ASSIGN_OR_RETURN(TuningTable tuning, TuningTable::Load(flags.tuning_file));
  return flags.tune ? TuneAndSave(flags, devices, tuning)
                    : Serve(flags, devices, tuning, stop_signals);
}

}  // namespace
}  // namespace pixmill

int main(int argc, char** argv) try {
  const auto parsed = pixmill::ParseFlags(argc, argv);
  if (const int* status = std::get_if<int>(&parsed)) return *status;
  const auto& flags = std::get<pixmill::Flags>(parsed);
  spdlog::set_default_logger(spdlog::stderr_color_mt("pixmilld"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%e%z %^%l%$ %v");
  spdlog::set_level(spdlog::level::from_str(flags.log_level));

  const pixmill::Status status = pixmill::Main(flags);
  if (!status.ok()) spdlog::error("{}", std::string(status.message()));
  return status.ok() ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "pixmilld: %s\n", error.what());
  return 1;
}
