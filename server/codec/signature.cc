// Tells a file's format by its first bytes.
#include <algorithm>
#include <string_view>

#include "server/codec/formats.h"

namespace pixmill::codec {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view text;
  const char* name;
};

constexpr Signature kUnsupported[] = {
    {0, "GIF8", "GIF"},
    {0, "BM", "BMP"},
    {0, "\xff\x0a", "JPEG XL"},
    {4, "JXL ", "JPEG XL"},
    {4, "jP  ", "JPEG 2000"},
    {0, "\xff\x4f\xff\x51", "JPEG 2000"},
    {0, "II\xbc", "JPEG XR"},
    {0, "%PDF", "PDF"},
    {0, "%!PS", "PostScript"},
    {0, "8BPS", "Photoshop PSD"},
    {0, "v/1\x01", "OpenEXR"},
    {0, "#?RADIANCE", "Radiance HDR"},
    {0, "qoif", "QOI"},
    {0, "DDS ", "DDS"},
    {0, "\x93NUMPY", "NumPy NPY"},
    {0, "PK\x03\x04", "ZIP"},
    {0, "\x1f\x8b", "gzip"},
    {0, "\x1a\x45\xdf\xa3", "WebM or Matroska video"},
    {0, "version https://git-lfs", "a Git LFS pointer"},
    {0, "data:", "a data URL"},
    {0, "/9j/", "base64 text"},
    {0, "iVBORw0K", "base64 text"},
    {128, "DICM", "DICOM"},
    {0, "\0\0\1\0"sv, "ICO"},
};

// Null if the bytes are of no known format.
const char* NameOfUnsupported(Bytes file) {
  const std::string_view head(reinterpret_cast<const char*>(file.data()),
                              std::min<size_t>(file.size(), 1024));
  const auto has = [](std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
  };
  if (HasTextAt(file, 4, "ftyp")) {
    const std::string_view brands = head.substr(8, 32);
    if (has(brands, "avif") || has(brands, "avis")) return "AVIF";
    if (has(brands, "hei") || has(brands, "hev") || has(brands, "mif1")) return "HEIC";
    return has(brands, "crx ") ? "camera raw (CR3)" : "MP4 or QuickTime video";
  }
  for (const Signature& signature : kUnsupported) {
    if (HasTextAt(file, signature.offset, signature.text)) return signature.name;
  }
  if (head.size() >= 3 && head[0] == 'P' && has("1234567fF", head.substr(1, 1)) &&
      has(" \t\r\n", head.substr(2, 1))) {
    return "PNM";
  }
  if (has(head, "<html") || has(head, "<HTML")) return "HTML";
  return has(head, "<svg") ? "SVG" : nullptr;
}

}  // namespace

StatusOr<Format> DetectFormat(Bytes file) {
  if (HasTextAt(file, 0, "\xff\xd8")) return Format::kJpeg;
  if (HasTextAt(file, 0, "\x89PNG")) return Format::kPng;
  if (HasTextAt(file, 0, "RIFF") && HasTextAt(file, 8, "WEBP")) return Format::kWebp;
  for (const std::string_view tiff : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (HasTextAt(file, 0, tiff)) return Format::kTiff;
  }
  if (file.empty()) return BadImage("the file is empty; ", kSupportedFormats);
  if (const char* name = NameOfUnsupported(file)) {
    return BadImage("the file is ", name, "; ", kSupportedFormats);
  }
  return BadImage("the file is not an image of a known format; ", kSupportedFormats);
}

}  // namespace pixmill::codec
