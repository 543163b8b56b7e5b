// One subcommand for each operator, whose flags are the fields of its message in ops.proto.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pixmill/v1/ops.pb.h"

namespace pixmill::cli {

struct OperatorFlag {
  std::string name;   // Without its dashes.
  std::string value;  // What it takes, for the help. Empty for a switch.
  std::string help;
  std::string field;  // What it sets, such as "sampling.border". Empty if it is no field.
  int length = 0;     // A shorter list is repeated up to this length.
};

struct OperatorCommand {
  std::string name;  // Its field in Step, with dashes.
  std::string purpose;
  std::string details;
  std::string files;       // For the help, as "IN OUT".
  int inputs = 1;          // At least, if `files` has "...".
  std::string input_flag;  // The flag that names its optional input, if it has one.
  std::string example;
  std::vector<OperatorFlag> flags;
};

// A name from ops.proto as the command line spells it.
std::string Dashed(const std::string& name);

// Generated from ops.proto.
std::vector<OperatorCommand> DeclaredCommands();
// Whether an image file for that input of the step is to be decoded with its alpha. Generated too.
bool KeepsAlpha(const v1::Step& step, int input);

// By name. A switch's value is empty.
using FlagValues = std::map<std::string, std::string>;

inline constexpr char kDrawForms[] =
    "uniform:LOW,HIGH, log-uniform:LOW,HIGH, normal:MEAN,STDDEV, choice:A,B,... or "
    "per-item:A,B,...";

// The command's step, with each field that has a flag among `values`.
absl::StatusOr<v1::Step> StepOf(const OperatorCommand& command, const FlagValues& values);

// Finite numbers with commas or spaces between them.
absl::StatusOr<std::vector<double>> ParseNumbers(const std::string& flag, const std::string& text);

absl::StatusOr<uint64_t> ParseSeed(const std::string& text);

}  // namespace pixmill::cli
