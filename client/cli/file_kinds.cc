#include "client/cli/file_kinds.h"

#include <array>

#include "absl/algorithm/container.h"
#include "common/npy.h"

namespace pixmill::cli {

std::vector<std::string> WrittenExtensions() { return {".npy", ".png", ".jpg", ".webp", ".avif"}; }

bool IsInputExtension(const std::string& extension) {
  constexpr std::array kOnlyRead = {".tif", ".tiff", ".gif", ".bmp", ".heic", ".heif"};
  return extension == ".npy" || FormatOfExtension(extension) ||
         absl::c_linear_search(kOnlyRead, extension);
}

std::optional<v1::Encode::Format> FormatOfExtension(const std::string& extension) {
  if (extension == ".png") return v1::Encode::PNG;
  if (extension == ".jpg" || extension == ".jpeg") return v1::Encode::JPEG;
  if (extension == ".webp") return v1::Encode::WEBP;
  if (extension == ".avif") return v1::Encode::AVIF;
  return std::nullopt;
}

std::string ExtensionOfContents(std::string_view bytes) {
  using namespace std::string_view_literals;
  const std::string_view head = bytes.substr(0, kSignatureBytes);
  const auto has = [head](size_t at, std::string_view text) { return head.find(text, at) == at; };
  if (HasNpyMagic(head)) return ".npy";
  if (has(0, "\xFF\xD8\xFF")) return ".jpg";
  if (has(0, "\x89PNG\r\n\x1A\n")) return ".png";
  if (has(0, "RIFF") && has(8, "WEBP")) return ".webp";
  if (has(0, "GIF87a") || has(0, "GIF89a")) return ".gif";
  // The length of its second header is under 256.
  if (has(0, "BM") && has(15, "\0\0\0"sv)) return ".bmp";
  if (has(0, "II*\0"sv) || has(0, "MM\0*"sv) || has(0, "II+\0"sv) || has(0, "MM\0+"sv)) {
    return ".tif";
  }
  // Videos have the same box, with other brands.
  for (size_t brand = 8; has(4, "ftyp") && brand < head.size(); brand += 4) {
    if (has(brand, "avif") || has(brand, "avis")) return ".avif";
    if (has(brand, "heic") || has(brand, "heix")) return ".heic";
  }
  return "";
}

std::string ExtensionFor(const v1::Tensor& tensor) {
  if (tensor.dtype() != v1::Tensor::UINT8 || tensor.shape_size() != 1) return ".npy";
  const std::string extension = ExtensionOfContents(tensor.data());
  // Three bytes could be chance.
  if (extension == ".jpg" && !tensor.data().ends_with("\xFF\xD9")) return ".npy";
  return FormatOfExtension(extension) ? extension : ".npy";
}

}  // namespace pixmill::cli
