// What a PNG file says in its optional chunks. libpng reaches those that follow the pixels only by
// decoding them.
#include <zlib.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "server/codec/color_profile.h"
#include "server/codec/formats.h"
#include "server/codec/like_pillow.h"

namespace pixmill::codec {
namespace {

// Once inflated. The first is also Pillow's limit.
constexpr size_t kMostTextBytes = 1 << 20;
constexpr size_t kMostProfileBytes = 4 << 20;

class Payload {
 public:
  Payload() = default;
  Payload(Bytes bytes, bool deflated) : bytes_(bytes), deflated_(deflated) {}

  // Empty if it is damaged, or inflates to over `limit`.
  Bytes Unpack(size_t limit) {
    if (!deflated_) return bytes_;
    for (size_t room = 16 << 10; room <= limit; room *= 4) {
      inflated_.clear();
      inflated_.resize(room);
      uLongf size = room;
      const int result = uncompress(inflated_.data(), &size, bytes_.data(), bytes_.size());
      if (result == Z_OK) return {inflated_.data(), size};
      if (result != Z_BUF_ERROR) break;
    }
    return {};
  }

 private:
  Bytes bytes_;
  bool deflated_ = false;
  std::vector<uint8_t> inflated_;
};

// What follows the first `count` of `mark`.
Bytes After(Bytes bytes, char mark, int count = 1) {
  for (; count > 0; --count) {
    const size_t at = TextOf(bytes).find(mark);
    bytes = at == std::string_view::npos ? Bytes() : bytes.subspan(at + 1);
  }
  return bytes;
}

class Chunks {
 public:
  explicit Chunks(Bytes file) {
    constexpr size_t kSignatureBytes = 8;
    constexpr size_t kFramingBytes = 12;  // Length and type, then the data, then a checksum.
    for (size_t at = kSignatureBytes; at + kFramingBytes <= file.size();) {
      const size_t length = BigEndianAt(file, at, 4);
      if (length > file.size() - at - kFramingBytes || HasTextAt(file, at + 4, "IEND")) break;
      Note(TextOf(file.subspan(at + 4, 4)), file.subspan(at + 8, length));
      at += kFramingBytes + length;
    }
  }

  Bytes Exif() {
    if (!exif_.empty()) return BareExif(exif_);
    // ImageMagick writes an empty line, a name, a length, and then lines of hexadecimal.
    const Bytes lines = After(hex_exif_.Unpack(kMostTextBytes), '\n', 3);
    std::string digits(TextOf(Slice(lines, 0, kMostTextBytes)));
    std::erase_if(digits, [](char c) { return !absl::ascii_isxdigit(c); });
    unhexed_ = absl::HexStringToBytes(digits);
    return BareExif({reinterpret_cast<const uint8_t*>(unhexed_.data()), unhexed_.size()});
  }

  Bytes Xmp() { return xmp_.Unpack(kMostTextBytes); }

  PngGamma Gamma() const {
    const auto number = [](Bytes data, size_t i) {
      return static_cast<double>(BigEndianAt(data, 4 * i, 4)) / 100000;
    };
    PngGamma stated{says_srgb_ ? 0 : number(gamma_, 0)};
    if (chromaticities_.size() != 32) return stated;
    Chromaticities& xy = stated.chromaticities.emplace();
    for (size_t i = 0; i < xy.size(); ++i) xy[i] = number(chromaticities_, i);
    return stated;
  }

  // Pillow keeps a sample's low byte, and of a palette's alphas only a single 0 among 255s.
  std::optional<RgbColor> TransparentColor(const ImageInfo& info) const {
    const auto color = [](Bytes bytes, size_t first, size_t step) {
      const auto at = [&](size_t i) {
        return static_cast<uint8_t>(BigEndianAt(bytes, first + i * step, 1));
      };
      return RgbColor{at(0), at(1), at(2)};
    };
    if (info.model == Model::kPalette) {
      const size_t index = TextOf(transparency_).find('\0');
      const bool single = std::ranges::count(transparency_, 255) == std::ssize(transparency_) - 1;
      if (!single || index == std::string_view::npos) return std::nullopt;
      return color(palette_, 3 * index, 1);
    }
    const bool has_alpha_channel = info.stored_channels % 2 == 0;
    if (has_alpha_channel || std::ssize(transparency_) != int64_t{2} * info.stored_channels) {
      return std::nullopt;
    }
    if (info.model != Model::kGray) return color(transparency_, 1, 2);
    // At these depths, it takes the level for one of red.
    if (info.depth == 1 || info.depth == 16) return RgbColor{transparency_[1], 0, 0};
    return color(transparency_, 1, 0);
  }

  Metadata All() {
    return {CopyOf(profile_.Unpack(kMostProfileBytes)), nclx_, CopyOf(Exif()), CopyOf(Xmp()),
            FrameCount(frames_)};
  }

 private:
  void Note(std::string_view type, Bytes data) {
    if (type == "eXIf" && exif_.empty()) exif_ = data;
    if (type == "iCCP") profile_ = {Slice(After(data, '\0'), 1), true};
    if (type == "cICP" && data.size() == 4) nclx_ = {data[0], data[1]};
    if (type == "tEXt" || type == "zTXt" || type == "iTXt") NoteText(type[0], data);
    if (saw_pixels_) return;
    if (type == "PLTE") palette_ = data;
    if (type == "tRNS") transparency_ = data;
    if (type == "gAMA") gamma_ = data;
    if (type == "cHRM") chromaticities_ = data;
    if (type == "sRGB") says_srgb_ = true;
    if (type == "acTL") frames_ = BigEndianAt(data, 0, 4);
    if (type == "fcTL") starts_animated_ = true;
    saw_pixels_ = type == "IDAT";
    // A default image that is no part of the animation counts as one more frame.
    if (saw_pixels_ && !starts_animated_) ++frames_;
  }

  void NoteText(char kind, Bytes data) {
    const std::string_view key = TextOf(data).substr(0, TextOf(data).find('\0'));
    const Bytes rest = After(data, '\0');
    Payload text(Slice(rest, kind == 'z' ? 1 : 0), kind == 'z');
    // A flag and a method of compression, a language and a translated key.
    if (kind == 'i') text = {After(Slice(rest, 2), '\0', 2), BigEndianAt(rest, 0, 1) != 0};
    if (key == "Raw profile type exif") hex_exif_ = text;
    if (key == "XML:com.adobe.xmp") xmp_ = text;
    if (key == "exif" && kind == 't' && exif_.empty()) exif_ = rest;
  }

  Bytes exif_;
  Payload hex_exif_;
  std::string unhexed_;
  Payload xmp_;
  Payload profile_;
  std::optional<Nclx> nclx_;
  Bytes palette_;
  Bytes transparency_;
  Bytes gamma_;
  Bytes chromaticities_;
  bool says_srgb_ = false;
  uint64_t frames_ = 0;
  bool starts_animated_ = false;
  bool saw_pixels_ = false;
};

}  // namespace

int PngOrientation(Bytes file) {
  Chunks chunks(file);
  return OrientationIn(chunks.Exif(), chunks.Xmp());
}

PngGamma ReadPngGamma(Bytes file) { return Chunks(file).Gamma(); }

std::optional<RgbColor> PngTransparentColor(Bytes file, const ImageInfo& info) {
  return Chunks(file).TransparentColor(info);
}

StatusOr<Metadata> ReadPngMetadata(Bytes file) { return Chunks(file).All(); }

}  // namespace pixmill::codec
