// The subcommands that run one operator.
#pragma once

#include <string>
#include <vector>

#include "client/cli/commands.h"
#include "client/cli/pictures.h"

namespace pixmill::cli {

// The declared ones, with the flags that are no field.
std::vector<OperatorCommand> OperatorCommands();

// `files` are the inputs, then the output. The first and the last may be folders.
absl::Status RunOperator(const CommonFlags& common, const OperatorCommand& command,
                         const FlagValues& values, const std::vector<std::string>& files,
                         const MapFlags& folder_flags);

// A subcommand's flags, once they are read.
struct OperatorCall {
  FlagValues values;
  v1::Step step;
  // What image files are decoded to.
  v1::ConvertColor::Color color = v1::ConvertColor::RGB;
  v1::Tensor::DataType depth = v1::Tensor::UINT8;
  PictureOptions pictures;
  uint64_t seed = 0;
  // Each result has its input's format, whichever that is.
  bool follows_inputs_format = false;
};

absl::StatusOr<OperatorCall> OperatorCallOf(const OperatorCommand& command, FlagValues values);

struct OperatorResult {
  std::string bytes;         // Of the output file.
  v1::RunResponse response;  // Without its data.
};

// Sets `no_picture` if it fails only because the output's image format cannot hold the result.
absl::StatusOr<OperatorResult> ComputeOperator(const client::TensorClient& client,
                                               const OperatorCall& call,
                                               const std::vector<NamedFile>& inputs,
                                               const NamedFile& output, size_t position,
                                               bool& no_picture);

}  // namespace pixmill::cli
