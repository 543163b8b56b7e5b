// pixmilld: wiring and start-up.
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <csignal>

#include "absl/synchronization/mutex.h"
#include "server/device/compiler.h"
#include "server/flags.h"
#include "server/gateway/logging.h"
#include "server/ops/operators.h"
#include "server/serve.h"
#include "server/tune/self_test.h"
#include "server/tune/tuner.h"

namespace pixmill {
namespace {

constexpr char kThisProgram[] = "/proc/self/exe";

WaySetting WaySettingOf(const std::string& flag) {
  if (flag == "auto") return WaySetting::kAuto;
  return flag == "host" ? WaySetting::kHost : WaySetting::kDevice;
}

EngineOptions OptionsFrom(const Flags& flags) {
  EngineOptions options;
  options.device.queues = flags.queues;
  options.device.limits = flags.limits;
  if (!flags.cache_dir.empty()) options.device.programs.folder = flags.cache_dir / "programs";
  options.device.programs.compiler = kThisProgram;
  options.batching.max_batch_size = flags.max_batch_size;
  options.batching.delay = std::chrono::microseconds(flags.batch_delay_us);
  options.poll = std::chrono::microseconds(flags.poll_us);
  options.hang = std::chrono::seconds(flags.hang_seconds);
  options.allow_shared_memory = flags.allow_shared_memory;
  options.ways = {{v1::Step::kDecode, WaySettingOf(flags.jpeg_decoder)},
                  {v1::Step::kEncode, WaySettingOf(flags.jpeg_encoder)}};
  return options;
}

Status TuneAndSave(const Flags& flags, const std::vector<DeviceInfo>& devices, TuningTable& table) {
  if (flags.tuning_file.empty()) {
    return absl::InvalidArgumentError("--tune needs --tuning-file or --cache-dir to save to");
  }
  DeviceOptions options = OptionsFrom(flags).device;
  options.programs.folder.clear();  // Most of these variants will never run again.
  Status outcome = absl::FailedPreconditionError("no device is left to tune");
  for (const DeviceInfo& info : devices) {
    const StatusOr<std::unique_ptr<Device>> device = Device::Open(info, table, options);
    if (!device.ok()) {
      spdlog::warn("device {} ({}) is left out: {}", info.index, info.name,
                   std::string(device.status().message()));
      continue;
    }
    ASSIGN_OR_RETURN(const Tuning best, Tune(**device, table, AllOperators(), AllProbes()));
    RETURN_IF_ERROR(table.Save(info.name, best));
    spdlog::info("saved the values for {} in {}", info.name, flags.tuning_file.string());
    outcome = OkStatus();
  }
  return outcome;
}

void LogDevices(const std::vector<DeviceInfo>& devices) {
  for (const DeviceInfo& device : devices) {
    spdlog::info("device {}: {} ({}, {} MiB; {}, {})", device.index, device.name,
                 device.gpu ? "GPU" : "CPU", device.memory_bytes >> 20, device.platform,
                 device.driver);
  }
}

// On those of the devices that work.
StatusOr<std::unique_ptr<Engine>> StartEngine(const Flags& flags, const SelfTestOptions& self_test,
                                              const std::vector<DeviceInfo>& devices,
                                              const TuningTable& tuning, Metrics& metrics) {
  const std::vector<DeviceInfo> passed = SelfTest(devices, tuning, AllOperators(), self_test, [] {
    if (StopIsPending()) _exit(0);
  });
  return Engine::Start(passed, tuning, OptionsFrom(flags), AllOperators(), metrics);
}

// Each connection and region takes a descriptor, and the usual soft limit is 1,024.
void RaiseFileLimit() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = std::max<rlim_t>(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 1 << 20));
  setrlimit(RLIMIT_NOFILE, &files);
}

// `words` are the flags as they were given. Only a self-test's process has `test_arguments`.
Status Main(const Flags& flags, std::span<char*> words, std::span<char*> test_arguments) {
  const SelfTestOptions self_test{
      .folder = flags.cache_dir.empty() ? "" : flags.cache_dir / "self-test",
      .program = kThisProgram,
      .flags = {words.begin(), words.end()},
      .hang_seconds = flags.hang_seconds};
  if (!test_arguments.empty()) {
    ASSIGN_OR_RETURN(const TuningTable tuning, TuningTable::Load(flags.tuning_file));
    SelfTestForParent(test_arguments, tuning, AllOperators(), self_test);
  }
  if (!flags.tune && !flags.check) HoldSignals();
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // A cache file past the size limit is only a failed write.
  std::signal(SIGCHLD, SIG_DFL);  // If a parent has it ignored, children's statuses are lost.
  RaiseFileLimit();
  PrepareDrivers();
  if (flags.exit_on_stdin_close) StopWhenStdinCloses();

  ASSIGN_OR_RETURN(const std::vector<DeviceInfo> devices, SelectDevices(flags.device));
  LogDevices(devices);
  if (flags.device == "auto" && !devices.front().gpu) {
    spdlog::warn("no GPU found, so kernels run on the CPU; --device gpu says what a GPU needs");
  }
  ASSIGN_OR_RETURN(TuningTable tuning, TuningTable::Load(flags.tuning_file));
  if (flags.tune) return TuneAndSave(flags, devices, tuning);

  Metrics metrics;
  StatusOr<std::unique_ptr<Engine>> engine =
      StartEngine(flags, self_test, devices, tuning, metrics);
  if (!engine.ok() && flags.device == "auto" && devices.front().gpu) {
    if (const StatusOr<std::vector<DeviceInfo>> cpus = SelectDevices("cpu"); cpus.ok()) {
      spdlog::warn("no GPU works, so kernels run on the CPU");
      LogDevices(*cpus);
      engine = StartEngine(flags, self_test, *cpus, tuning, metrics);
    }
  }
  RETURN_IF_ERROR(engine.status());
  return flags.check ? Check(flags, **engine) : Serve(flags, **engine);
}

}  // namespace
}  // namespace pixmill

int main(int argc, char** argv) try {
  if (argc > 1 && std::string_view(argv[1]) == pixmill::kCompileArgument) {
    pixmill::CompileForParent({argv + 2, argv + argc});
  }
  std::span<char*> test_arguments;
  if (argc > 1 + pixmill::kSelfTestArguments &&
      std::string_view(argv[1]) == pixmill::kSelfTestArgument) {
    test_arguments = {argv + 2, pixmill::kSelfTestArguments};
    argc -= 1 + pixmill::kSelfTestArguments;
    argv += 1 + pixmill::kSelfTestArguments;
  }
  // Debian's Abseil looks for deadlocks, under one global lock, whenever gRPC takes a mutex.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  const auto parsed = pixmill::ParseFlags(argc, argv);
  if (const int* status = std::get_if<int>(&parsed)) return *status;
  const auto& flags = std::get<pixmill::Flags>(parsed);
  pixmill::StartLogging(flags.log_format, flags.log_level);

  const pixmill::Status status = pixmill::Main(flags, {argv + 1, argv + argc}, test_arguments);
  if (!status.ok()) spdlog::error("{}", std::string(status.message()));
  return status.ok() ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "pixmilld: %s\n", error.what());
  return 1;
}
