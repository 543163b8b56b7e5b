// What the command puts out: results in files, and text for a terminal or a program.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "client/cli/file_kinds.h"
#include "client/cli/files.h"
#include "pixmill/client/tensor_client.h"

namespace pixmill::cli {

// Gives --format, which has no dot and may be empty, to the outputs that lack an extension. Refuses
// what standard output cannot take.
absl::Status SetFormats(const std::string& format, bool json, std::vector<NamedFile>& outputs);

// In the file's format. Pixels for an image file go to the daemon to be encoded, with `options`.
absl::StatusOr<std::string> BytesOfFile(const client::TensorClient& client, const NamedFile& file,
                                        const v1::Tensor& tensor, const v1::Encode& options);

absl::Status PrintJson(const google::protobuf::Message& message);

// With its quotes. Bytes of a text that is not UTF-8 become \udcXX, as in Python's file names.
std::string JsonString(std::string_view text);

// File names and the daemon's words must not steer the terminal.
std::string Printable(std::string text);

}  // namespace pixmill::cli
