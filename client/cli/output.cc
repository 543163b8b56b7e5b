#include "client/cli/output.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/npy.h"
#include "google/protobuf/stubs/common.h"
#include "google/protobuf/util/json_util.h"

namespace pixmill::cli {

absl::Status SetFormats(const std::string& format, bool json, std::vector<NamedFile>& outputs) {
  const auto streamed = std::ranges::count(outputs, kStandardStream, &NamedFile::path);
  if (streamed + (json ? 1 : 0) > 1) {
    return absl::InvalidArgumentError("standard output takes one result, or --json");
  }
  if (streamed > 0 && isatty(STDOUT_FILENO) != 0) {
    return absl::InvalidArgumentError("standard output is a terminal; redirect it, or name a file");
  }
  const std::string asked = "." + format;
  for (NamedFile& output : outputs) {
    const std::string own = ExtensionOf(output.path);
    if (!IsInputExtension(own)) {
      output.format = !format.empty() ? asked : output.path == kStandardStream ? kOpenFormat : "";
    } else if (!format.empty() && outputs.size() == 1 && own != asked &&
               (!FormatOfExtension(own) || FormatOfExtension(own) != FormatOfExtension(asked))) {
      return absl::InvalidArgumentError(
          absl::StrCat(output.path, ": its extension and --format ", format, " differ"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> BytesOfFile(const client::TensorClient& client, const NamedFile& file,
                                        const v1::Tensor& tensor, const v1::Encode& options) {
  const std::string& path = file.path;
  const std::string extension =
      file.format == kOpenFormat ? ExtensionFor(tensor) : file.Extension();
  if (extension == ".npy") return FormatNpy(tensor);
  const auto wanted = FormatOfExtension(extension);
  if (const auto format = FormatOfExtension(ExtensionFor(tensor))) {
    if (wanted ? wanted == format : !IsInputExtension(extension)) return tensor.data();
    return absl::InvalidArgumentError(
        absl::StrCat(path, ": the result is a ", v1::Encode::Format_Name(*format), " file"));
  }
  if (!wanted) return absl::InvalidArgumentError(absl::StrCat(path, ": ", kOutputsMustEndIn));
  if (options.keep_profile() || options.keep_copyright()) {
    return absl::InvalidArgumentError(absl::StrCat(
        path, ": --keep-profile and --keep-copyright need the encode step in the same request"));
  }
  v1::RunRequest request;
  (*request.mutable_inputs())["pixels"] = tensor;
  v1::Encode& encode = *request.add_steps()->mutable_encode() = options;
  encode.set_format(*wanted);
  const auto response = client.Run(request);
  if (!response.ok()) {
    return absl::Status(response.status().code(),
                        absl::StrCat(path, ": ", response.status().message()));
  }
  if (response->outputs().empty()) return absl::DataLossError("the response has no output");
  return response->outputs(0).data();
}

absl::Status PrintJson(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(message, &json, options);
  if (!status.ok()) return absl::InternalError(std::string(status.message()));
  absl::PrintF("%s", json);
  return absl::OkStatus();
}

std::string JsonString(std::string_view text) {
  const bool utf8 = google::protobuf::internal::IsStructurallyValidUTF8(
      text.data(), static_cast<int>(text.size()));
  std::string json = "\"";
  for (const unsigned char c : text) {
    if (absl::ascii_iscntrl(c) || (c >= 0x80 && !utf8)) {
      absl::StrAppendFormat(&json, "\\u%04x", c < 0x80 ? c : 0xDC00 + c);
    } else {
      if (c == '"' || c == '\\') json += '\\';
      json += static_cast<char>(c);
    }
  }
  return json + '"';
}

std::string Printable(std::string text) {
  for (char& c : text) {
    if (absl::ascii_iscntrl(c) && c != '\n') c = '?';
  }
  return text;
}

}  // namespace pixmill::cli
