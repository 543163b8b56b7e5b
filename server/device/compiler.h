// Turns a kernel's source into a program, in this process or in another.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "server/device/discovery.h"

namespace pixmill {

// A program that is given this as its first argument hands the others to CompileForParent().
inline constexpr char kCompileArgument[] = "--compile-kernel";

// Logs the compiler's complaints. Blocks.
StatusOr<cl::Program> Compile(const cl::Context& context, const cl::Device& device,
                              const std::string& kernel, const std::string& options);
// Empty if the driver gives none.
std::string BinaryOf(const cl::Program& program);

// Runs `program` to compile the kernel, and gives the binary: empty if it did not start or did not
// compile the kernel, and an error if it was killed. Blocks.
StatusOr<std::string> CompileInChild(const std::filesystem::path& program, const DeviceInfo& device,
                                     const std::string& kernel, const std::string& options);
[[noreturn]] void CompileForParent(std::span<char*> arguments);

}  // namespace pixmill
