// What the command puts out: results in files, and text for a terminal or a program.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pixmill/client/tensor_client.h"

namespace pixmill::cli {

// By a lower-case extension with its dot.
std::optional<v1::Encode::Format> FormatOfExtension(const std::string& extension);

// ".jpg", ".png" or ".webp" for the bytes of such a file, else ".npy".
std::string ExtensionFor(const v1::Tensor& tensor);

// In the format that the extension names. Pixels for an image file go to the daemon to be encoded.
absl::StatusOr<std::string> BytesOfFile(const client::TensorClient& client, const std::string& path,
                                        const v1::Tensor& tensor, int quality = 0);

// Writes those bytes.
absl::Status WriteTensor(const client::TensorClient& client, const std::string& path,
                         const v1::Tensor& tensor, int quality = 0);

absl::Status PrintJson(const google::protobuf::Message& message);

// With its quotes. Bytes of a text that is not UTF-8 become \udcXX, as in Python's file names.
std::string JsonString(std::string_view text);

// File names and the daemon's words must not steer the terminal.
std::string Printable(std::string text);

}  // namespace pixmill::cli
