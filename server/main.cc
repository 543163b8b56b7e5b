// pixmilld: wiring and start-up.
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <csignal>

#include "absl/synchronization/mutex.h"
#include "server/flags.h"
#include "server/ops/operators.h"
#include "server/rpc/logging.h"
#include "server/serve.h"
#include "server/tune/tuner.h"

namespace pixmill {
namespace {

EngineOptions OptionsFrom(const Flags& flags) {
  EngineOptions options;
  options.device.queues = flags.queues;
  options.device.limits = flags.limits;
  if (!flags.cache_dir.empty()) options.device.programs.folder = flags.cache_dir / "programs";
  options.batching.max_batch_size = flags.max_batch_size;
  options.batching.delay = std::chrono::microseconds(flags.batch_delay_us);
  options.poll = std::chrono::microseconds(flags.poll_us);
  options.hang = std::chrono::seconds(flags.hang_seconds);
  options.allow_shared_memory = flags.allow_shared_memory;
  if (flags.jpeg_decoder == "host") options.jpeg_decoder = DecoderSetting::kHost;
  if (flags.jpeg_decoder == "device") options.jpeg_decoder = DecoderSetting::kDevice;
  return options;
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

// Each connection and region takes a descriptor, and the usual soft limit is 1,024.
void RaiseFileLimit() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = std::max<rlim_t>(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 1 << 20));
  setrlimit(RLIMIT_NOFILE, &files);
}

Status Main(const Flags& flags) {
  if (!flags.tune) HoldSignals();
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // A cache file past the size limit is only a failed write.
  RaiseFileLimit();
  PrepareDrivers();
  if (flags.exit_on_stdin_close) StopWhenStdinCloses();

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
  if (flags.tune) return TuneAndSave(flags, devices, tuning);

  Metrics metrics;
  ASSIGN_OR_RETURN(const std::unique_ptr<Engine> engine,
                   Engine::Start(devices, tuning, OptionsFrom(flags), AllOperators(), metrics));
  return Serve(flags, *engine);
}

}  // namespace
}  // namespace pixmill

int main(int argc, char** argv) try {
  // Debian's Abseil looks for deadlocks, under one global lock, whenever gRPC takes a mutex.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  const auto parsed = pixmill::ParseFlags(argc, argv);
  if (const int* status = std::get_if<int>(&parsed)) return *status;
  const auto& flags = std::get<pixmill::Flags>(parsed);
  pixmill::StartLogging(flags.log_format, flags.log_level);

  const pixmill::Status status = pixmill::Main(flags);
  if (!status.ok()) spdlog::error("{}", std::string(status.message()));
  return status.ok() ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "pixmilld: %s\n", error.what());
  return 1;
}
