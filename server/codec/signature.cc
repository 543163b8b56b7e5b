// Tells a file's format by its first bytes.
#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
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
    {0, "\xff\x0a", "JPEG XL"},
    {4, "JXL ", "JPEG XL"},
    {4, "jP  ", "JPEG 2000"},
    {0, "\xff\x4f\xff\x51", "JPEG 2000"},
    {0, "II\xbc", "JPEG XR"},
    {4, "ftypcrx ", "camera raw (CR3)"},
    {6, "HEAPCCDR", "camera raw (CRW)"},
    {0, "FUJIFILM", "camera raw (RAF)"},
    {0, "IIRO", "camera raw (ORF)"},
    {0, "IIRS", "camera raw (ORF)"},
    {0, "MMOR", "camera raw (ORF)"},
    {0, "IIU\0"sv, "camera raw (RW2)"},
    {0, "\0MRM"sv, "camera raw (MRW)"},
    {0, "FOVb", "camera raw (X3F)"},
    {4, "ftyp", "MP4 or QuickTime video"},
    {0, "\x1a\x45\xdf\xa3", "WebM or Matroska video"},
    {8, "AVI ", "AVI video"},
    {0, "%PDF", "PDF"},
    {0, "%!PS", "PostScript"},
    {0, "\xc5\xd0\xd3\xc6", "PostScript"},
    {0, "8BPS", "Photoshop PSD"},
    {0, "gimp xcf", "GIMP XCF"},
    {0, "v/1\x01", "OpenEXR"},
    {0, "#?RADIANCE", "Radiance HDR"},
    {0, "qoif", "QOI"},
    {0, "DDS ", "DDS"},
    {0, "icns", "ICNS"},
    {0, "\x0a\x05\x01", "PCX"},
    {0, "SIMPLE  =", "FITS"},
    {0, "\x93NUMPY", "NumPy NPY"},
    {0, "PK\x03\x04", "ZIP"},
    {0, "\x1f\x8b", "gzip"},
    {257, "ustar", "a tar archive"},
    {0, "\0\5\x16\7"sv, "macOS's notes on another file (AppleDouble)"},
    {0, "version https://git-lfs", "a Git LFS pointer"},
    {0, "data:", "a data URL"},
    {0, "http://", "a URL"},
    {0, "https://", "a URL"},
    {0, "/9j/", "base64 text"},
    {0, "iVBORw0K", "base64 text"},
    {0, "R0lGOD", "base64 text"},
    {0, "UklGR", "base64 text"},
    {128, "DICM", "DICOM"},
    {0, "\0\0\1\0"sv, "ICO"},
};

bool Has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Null if it is of no known kind.
const char* NameOfText(Bytes file) {
  std::string head(TextOf(Slice(file, HasTextAt(file, 0, "\xef\xbb\xbf") ? 3 : 0, 4096)));
  if (head.size() >= 3 && head[0] == 'P' && Has("1234567fF", head.substr(1, 1)) &&
      absl::ascii_isspace(head[2])) {
    return "PNM";
  }
  absl::StripAsciiWhitespace(&head);
  absl::AsciiStrToLower(&head);
  if (head.starts_with("--") && Has(head, "content-disposition:")) return "a multipart form";
  if (Has(head, "<html") || Has(head, "<!doctype html")) return "HTML";
  if (Has(head, "<svg")) return "SVG";
  if (head.starts_with("<?xml")) return "XML";
  return head.starts_with('{') && Has(head, "\":") ? "JSON" : nullptr;
}

const char* NameOfUnsupported(Bytes file) {
  for (const Signature& signature : kUnsupported) {
    if (HasTextAt(file, signature.offset, signature.text)) return signature.name;
  }
  if (TextOf(file).ends_with("TRUEVISION-XFILE.\0"sv)) return "TGA";
  return NameOfText(file);
}

bool HasBrand(Bytes file, std::initializer_list<std::string_view> brands) {
  if (!HasTextAt(file, 4, "ftyp")) return false;
  const Bytes box = Slice(file, 0, std::min<uint64_t>(BigEndianAt(file, 0, 4), 256));
  for (size_t at = 8; at < box.size(); at += 4) {
    if (std::ranges::count(brands, TextOf(Slice(box, at, 4))) > 0) return true;
  }
  return false;
}

// Text can start with "BM" too.
bool IsBmp(Bytes file) {
  constexpr uint64_t kHeaderSizes[] = {12, 16, 40, 52, 56, 64, 108, 124};
  return HasTextAt(file, 0, "BM") &&
         (file.size() < 18 || std::ranges::count(kHeaderSizes, LittleEndianAt(file, 14, 4)) > 0);
}

}  // namespace

StatusOr<Format> DetectFormat(Bytes file) {
  if (HasTextAt(file, 0, "\xff\xd8")) return Format::kJpeg;
  if (HasTextAt(file, 0, "\x89PNG")) return Format::kPng;
  if (HasTextAt(file, 0, "RIFF") && HasTextAt(file, 8, "WEBP")) return Format::kWebp;
  for (const std::string_view tiff : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (HasTextAt(file, 0, tiff)) return Format::kTiff;
  }
  if (HasTextAt(file, 0, "GIF8")) return Format::kGif;
  if (IsBmp(file)) return Format::kBmp;
  if (HasBrand(file, {"avif", "avis"})) return Format::kAvif;
  if (HasBrand(file, {"heic", "heix", "heim", "heis", "hevc", "hevx", "mif1", "msf1"})) {
    return Format::kHeic;
  }
  if (file.empty()) return BadImage("the file is empty; ", kSupportedFormats);
  if (const char* name = NameOfUnsupported(file)) {
    return BadImage("the file is ", name, "; ", kSupportedFormats);
  }
  return BadImage("the file is not an image of a known format; ", kSupportedFormats);
}

}  // namespace pixmill::codec
