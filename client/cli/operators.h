// Runs one operator on files, with the defaults that a command line wants.
#pragma once

#include <string>
#include <vector>

#include "client/cli/connect.h"
#include "client/cli/operator_flags.h"

namespace pixmill::cli {

// The declared commands, with the flags and the defaults that RunOperator() adds.
std::vector<OperatorCommand> OperatorCommands();

// The last of `files` is the output.
absl::Status RunOperator(const CommonFlags& common, const OperatorCommand& command,
                         const FlagValues& values, const std::vector<std::string>& files);

}  // namespace pixmill::cli
