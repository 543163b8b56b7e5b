// Finds the orientation in EXIF and XMP.
#include <tiff.h>

#include <string_view>

#include "server/codec/formats.h"
#include "server/codec/tiff_directory.h"

namespace pixmill::codec {
namespace {

// It is an attribute or an element. As in Pillow, the usual prefix stands for its namespace.
std::optional<uint64_t> XmpOrientation(std::string_view xmp) {
  constexpr std::string_view kName = "tiff:Orientation";
  for (size_t at = 0; (at = xmp.find(kName)) != std::string_view::npos;) {
    xmp.remove_prefix(at + kName.size());
    const size_t digit = xmp.starts_with("=\"") ? 2 : xmp.starts_with('>') ? 1 : xmp.size();
    if (digit < xmp.size() && xmp[digit] >= '0' && xmp[digit] <= '9') return xmp[digit] - '0';
  }
  return std::nullopt;
}

}  // namespace

Bytes BareExif(Bytes exif) {
  constexpr size_t kPrefixBytes = 6;
  while (HasTextAt(exif, 0, "Exif")) exif = Slice(exif, kPrefixBytes);
  return HasTextAt(exif, 0, "II") || HasTextAt(exif, 0, "MM") ? exif : Bytes();
}

bool HasOrientation(Bytes exif) {
  return TiffDirectory(BareExif(exif)).Find(TIFFTAG_ORIENTATION).has_value();
}

int OrientationIn(Bytes exif, Bytes xmp) {
  std::optional<uint64_t> value = TiffDirectory(BareExif(exif)).Number(TIFFTAG_ORIENTATION);
  if (!value) value = XmpOrientation(TextOf(xmp));
  return value && *value >= 1 && *value <= 8 ? static_cast<int>(*value) : 1;
}

}  // namespace pixmill::codec
