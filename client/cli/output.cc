#include "client/cli/output.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/files.h"
#include "common/npy.h"
#include "google/protobuf/stubs/common.h"
#include "google/protobuf/util/json_util.h"

namespace pixmill::cli {

std::optional<v1::Encode::Format> FormatOfExtension(const std::string& extension) {
  if (extension == ".png") return v1::Encode::PNG;
  if (extension == ".jpg" || extension == ".jpeg") return v1::Encode::JPEG;
  if (extension == ".webp") return v1::Encode::WEBP;
  return std::nullopt;
}

std::string ExtensionFor(const v1::Tensor& tensor) {
  const std::string& bytes = tensor.data();
  if (tensor.dtype() != v1::Tensor::UINT8 || tensor.shape_size() != 1) return ".npy";
  if (bytes.starts_with("\xFF\xD8\xFF") && bytes.ends_with("\xFF\xD9")) return ".jpg";
  if (bytes.starts_with("\x89PNG\r\n\x1A\n")) return ".png";
  if (bytes.starts_with("RIFF") && bytes.find("WEBP", 8) == 8) return ".webp";
  return ".npy";
}

absl::StatusOr<std::string> BytesOfFile(const client::TensorClient& client, const std::string& path,
                                        const v1::Tensor& tensor, int quality) {
  const std::string extension = ExtensionOf(path);
  if (extension == ".npy") return FormatNpy(tensor);
  const auto wanted = FormatOfExtension(extension);
  if (const auto format = FormatOfExtension(ExtensionFor(tensor))) {
    if (!wanted || wanted == format) return tensor.data();
    return absl::InvalidArgumentError(
        absl::StrCat(path, ": the result is a ", v1::Encode::Format_Name(*format), " file"));
  }
  if (!wanted) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, ": an output must end in .npy, .png, .jpg, .jpeg or .webp"));
  }
  v1::RunRequest request;
  (*request.mutable_inputs())["pixels"] = tensor;
  v1::Encode& encode = *request.add_steps()->mutable_encode();
  encode.set_format(*wanted);
  encode.set_quality(quality);
  const auto response = client.Run(request);
  if (!response.ok()) {
    return absl::Status(response.status().code(),
                        absl::StrCat(path, ": ", response.status().message()));
  }
  if (response->outputs().empty()) return absl::DataLossError("the response has no output");
  return response->outputs(0).data();
}

absl::Status WriteTensor(const client::TensorClient& client, const std::string& path,
                         const v1::Tensor& tensor, int quality) {
  const auto bytes = BytesOfFile(client, path, tensor, quality);
  return bytes.ok() ? WriteFile(path, *bytes) : bytes.status();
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
