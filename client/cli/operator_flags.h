// One subcommand for each operator, whose flags are the fields of its message in ops.proto.
#pragma once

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
};

struct OperatorCommand {
  std::string name;  // Its field in Step, with dashes.
  std::string purpose;
  std::string files;  // For the help, as "IN OUT".
  int inputs = 1;     // At least, if `files` has "...".
  std::string example;
  std::vector<OperatorFlag> flags;
};

// A name from ops.proto as the command line spells it.
std::string Dashed(const std::string& name);

std::vector<OperatorCommand> OperatorCommands();

// By name. A switch's value is empty.
using FlagValues = std::map<std::string, std::string>;

// The command's step, with each field that has a flag among `values`.
absl::StatusOr<v1::Step> StepOf(const OperatorCommand& command, const FlagValues& values);

// Finite numbers with commas or spaces between them.
absl::StatusOr<std::vector<double>> ParseNumbers(const std::string& flag, const std::string& text);

}  // namespace pixmill::cli
