// Turns a kernel's source into a program, in this process or in another.
#pragma once

#include <condition_variable>
#include <filesystem>
#include <list>
#include <mutex>
#include <span>
#include <string>
#include <thread>

#include "server/base/clock.h"
#include "server/device/child.h"
#include "server/device/discovery.h"

namespace pixmill {

// A program that is given this as its first argument hands the others to CompileForParent().
inline constexpr char kCompileArgument[] = "--compile-kernel";

// Logs the compiler's complaints. Blocks.
StatusOr<cl::Program> Compile(const cl::Context& context, const cl::Device& device,
                              const std::string& kernel, const std::string& options);
// Empty if the driver gives none.
std::string BinaryOf(const cl::Program& program);

// Compiles in child processes. PoCL takes most of a second to read its library before a process's
// first kernel, so a child stays a while for the next. Thread-safe.
class ChildCompilers {
 public:
  // `program` knows kCompileArgument.
  ChildCompilers(std::filesystem::path program, int device_index);

  // Gives the binary: empty if no child started or it did not compile the kernel, and an error if
  // it was killed. Blocks.
  StatusOr<std::string> Compile(const std::string& kernel, const std::string& options);

 private:
  struct Child : ServingChild {
    using ServingChild::ServingChild;
    int kernels = 0;
    Time idle_until;
  };

  void EndIdleChildren(const std::stop_token& stop);

  const std::filesystem::path program_;
  const int device_index_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  // The one that has waited longest is first.
  std::list<Child> idle_;
  std::jthread timer_;  // Last, so that it stops first.
};

[[noreturn]] void CompileForParent(std::span<char*> arguments);

}  // namespace pixmill
