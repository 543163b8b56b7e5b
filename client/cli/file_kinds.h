// The kinds of file that the command reads and writes. An extension is lower case, with its dot.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pixmill/v1/ops.pb.h"
#include "pixmill/v1/tensor.pb.h"

namespace pixmill::cli {

inline constexpr char kOutputsMustEndIn[] =
    "an output must end in .npy, .png, .jpg, .jpeg, .webp or .avif";

// One for each kind that can be written, ".npy" first.
std::vector<std::string> WrittenExtensions();
bool IsInputExtension(const std::string& extension);
std::optional<v1::Encode::Format> FormatOfExtension(const std::string& extension);

inline constexpr int kSignatureBytes = 32;
// By a file's first bytes. Empty if it is no image or array.
std::string ExtensionOfContents(std::string_view bytes);

// That of the image file which the tensor holds, or else ".npy".
std::string ExtensionFor(const v1::Tensor& tensor);

}  // namespace pixmill::cli
