#include "server/device/compiler.h"

#include <spdlog/spdlog.h>

#include "server/device/child.h"
#include "server/device/kernel_source.h"

namespace pixmill {
namespace {

StatusOr<std::string> BinaryFor(std::span<char*> arguments) {
  if (arguments.size() != 3)
    return absl::InvalidArgumentError("give a device, a kernel and options");
  ASSIGN_OR_RETURN(const std::vector<DeviceInfo> devices, SelectDevices(arguments[0]));
  const cl::Device& device = devices.front().handle;
  ASSIGN_OR_RETURN(const cl::Program program,
                   Compile(cl::Context(device), device, arguments[1], arguments[2]));
  return BinaryOf(program);
}

}  // namespace

StatusOr<cl::Program> Compile(const cl::Context& context, const cl::Device& device,
                              const std::string& kernel, const std::string& options) {
  ASSIGN_OR_RETURN(const std::string source, KernelSource(kernel));
  cl_int error = CL_SUCCESS;
  const cl::Program program(context, source, /*build=*/false, &error);
  if (error == CL_SUCCESS) error = program.build({device}, options.c_str());
  if (error == CL_SUCCESS) return program;
  spdlog::error("kernel {} did not build with {}:\n{}", kernel, options,
                program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device));
  return Within(kernel, Check(error, "building the kernel"));
}

std::string BinaryOf(const cl::Program& program) {
  const cl::Program::Binaries binaries = program.getInfo<CL_PROGRAM_BINARIES>();
  return binaries.size() == 1 ? std::string(binaries[0].begin(), binaries[0].end()) : "";
}

StatusOr<std::string> CompileInChild(const std::filesystem::path& program, const DeviceInfo& device,
                                     const std::string& kernel, const std::string& options) {
  StatusOr<std::string> binary = AskChild(
      program, {"pixmill-compiler", kCompileArgument, StrCat(device.index), kernel, options});
  if (absl::IsNotFound(binary.status()) || absl::IsFailedPrecondition(binary.status())) return "";
  RETURN_IF_ERROR(Within(StrCat("compiling ", kernel), binary.status()));
  return binary;
}

void CompileForParent(std::span<char*> arguments) {
  spdlog::set_level(spdlog::level::off);  // After a failure the parent compiles, and logs.
  AnswerParent([&] { return BinaryFor(arguments); });
}

}  // namespace pixmill
