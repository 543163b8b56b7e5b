// Finds out at start which devices give right results, and how fast they are.
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <vector>

#include "server/device/device.h"
#include "server/plan/operator.h"

namespace pixmill {

// A program that is given this as its first argument hands the next kSelfTestArguments to
// SelfTestForParent(). The rest are SelfTestOptions::flags.
inline constexpr char kSelfTestArgument[] = "--test-device";
inline constexpr int kSelfTestArguments = 2;

struct SelfTestOptions {
  // For its kernels, and a record of each device that has passed. Empty means none.
  std::filesystem::path folder;
  // It knows kSelfTestArgument and kCompileArgument.
  std::filesystem::path program;
  // From which that program makes these same options and tuning.
  std::vector<std::string> flags;
  // For opening the device. A step that may compile gets ten times as long.
  int64_t hang_seconds = 0;
};

// Tests the devices side by side, each in a process of its own. Gives those that pass, with their
// speeds, and logs why any other fails. A device that has passed with the same driver, kernels and
// tuning is not tested again. Blocks, and calls `while_waiting` often.
std::vector<DeviceInfo> SelfTest(const std::vector<DeviceInfo>& devices, const TuningTable& tuning,
                                 const Operators& operators, const SelfTestOptions& options,
                                 const std::function<void()>& while_waiting);

[[noreturn]] void SelfTestForParent(std::span<char*> arguments, const TuningTable& tuning,
                                    const Operators& operators, const SelfTestOptions& options);

}  // namespace pixmill
