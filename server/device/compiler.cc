#include "server/device/compiler.h"

#include <spdlog/spdlog.h>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "server/device/kernel_source.h"

namespace pixmill {
namespace {

constexpr Duration kIdleTime = std::chrono::seconds(30);
// A driver may keep some memory of each.
constexpr int kMostKernelsPerChild = 64;

// What kernels/lib/wgmma.h puts before the instructions that NVIDIA's OpenCL refuses in source.
constexpr char kHidden[] = "//HOPPER ";

// NVIDIA's binaries are PTX text, which the driver takes with any instruction of the target.
std::string Uncovered(const std::string& binary) {
  return absl::StrReplaceAll(binary, {{kHidden, ""}, {".target sm_90", ".target sm_90a"}});
}

}  // namespace

StatusOr<cl::Program> Compile(const cl::Context& context, const cl::Device& device,
                              const std::string& kernel, const std::string& options) {
  ASSIGN_OR_RETURN(const std::string source, KernelSource(kernel));
  cl_int error = CL_SUCCESS;
  cl::Program program(context, source, /*build=*/false, &error);
  if (error == CL_SUCCESS) error = program.build({device}, options.c_str());
  if (error == CL_SUCCESS && absl::StrContains(source, kHidden)) {
    const std::string binary = Uncovered(BinaryOf(program));
    program = cl::Program(context, {device}, {{binary.begin(), binary.end()}}, nullptr, &error);
    if (error == CL_SUCCESS) error = program.build({device}, options.c_str());
  }
  if (error == CL_SUCCESS) return program;
  spdlog::error("kernel {} did not build with {}:\n{}", kernel, options,
                program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device));
  return Within(kernel, Check(error, "building the kernel"));
}

std::string BinaryOf(const cl::Program& program) {
  const cl::Program::Binaries binaries = program.getInfo<CL_PROGRAM_BINARIES>();
  return binaries.size() == 1 ? std::string(binaries[0].begin(), binaries[0].end()) : "";
}

ChildCompilers::ChildCompilers(std::filesystem::path program, int device_index)
    : program_(std::move(program)),
      device_index_(device_index),
      timer_([this](const std::stop_token& stop) { EndIdleChildren(stop); }) {}

StatusOr<std::string> ChildCompilers::Compile(const std::string& kernel,
                                              const std::string& options) {
  std::list<Child> taken;
  std::unique_lock lock(mutex_);
  idle_.remove_if([](const Child& child) { return child.HasEnded(); });
  if (!idle_.empty()) taken.splice(taken.end(), idle_, std::prev(idle_.end()));
  lock.unlock();
  if (taken.empty()) {
    taken.emplace_back(program_, std::vector<std::string>{"pixmill-compiler", kCompileArgument,
                                                          StrCat(device_index_)});
  }
  Child& child = taken.front();
  StatusOr<std::string> binary = child.Ask(StrCat(kernel, "\n", options));
  if (absl::IsNotFound(binary.status())) return "";
  RETURN_IF_ERROR(Within(StrCat("compiling ", kernel), binary.status()));
  if (!binary->empty() && ++child.kernels < kMostKernelsPerChild) {
    lock.lock();
    child.idle_until = Clock::now() + kIdleTime;
    idle_.splice(idle_.end(), taken);
    changed_.notify_one();
  }
  return binary;
}

void ChildCompilers::EndIdleChildren(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested() && changed_.wait(lock, stop, [&] { return !idle_.empty(); })) {
    const Time due = idle_.front().idle_until;
    changed_.wait_until(lock, stop, due, [] { return false; });
    idle_.remove_if([&](const Child& child) { return child.idle_until <= due; });
  }
}

void CompileForParent(std::span<char*> arguments) {
  spdlog::set_level(spdlog::level::off);  // After a failure the parent compiles, and logs.
  const auto devices = SelectDevices(arguments.empty() ? "" : arguments[0]);
  if (!devices.ok()) _exit(1);
  const cl::Device& device = devices->front().handle;
  const cl::Context context(device);
  ServeParent([&](const std::string& question) {
    const auto [kernel, options] =
        std::pair<std::string, std::string>(absl::StrSplit(question, '\n'));
    const StatusOr<cl::Program> program = Compile(context, device, kernel, options);
    return program.ok() ? BinaryOf(*program) : "";
  });
}

}  // namespace pixmill
