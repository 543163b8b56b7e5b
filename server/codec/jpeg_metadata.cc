// What a JPEG file says in the segments that libjpeg skips.
#include <algorithm>
#include <array>
#include <cstring>

#include "server/codec/formats.h"
#include "server/codec/like_pillow.h"
#include "server/codec/tiff_directory.h"

namespace pixmill::codec {
namespace {

using namespace std::string_view_literals;

constexpr int kApp1 = 0xe1;
constexpr int kApp2 = 0xe2;
constexpr int kApp14 = 0xee;
constexpr int kStartOfScan = 0xda;
constexpr int kEndOfImage = 0xd9;

// Calls `visit(code, body)` for each whole segment before the marker `last`. Gives the offset of a
// segment that is cut short, or else the file's size.
template <typename Visit>
size_t ForEachSegment(Bytes file, int last, const Visit& visit) {
  const std::string_view text = TextOf(file);
  for (size_t at = 0; (at = text.find('\xff', at)) < file.size() - 1;) {
    const int code = file[at + 1];
    if (code == last || code == kEndOfImage) break;
    if (JpegMarkerHasNoLength(code)) {
      ++at;
      continue;
    }
    const size_t length = std::max<size_t>(BigEndianAt(file, at + 2, 2), 2);
    if (at + 2 + length > file.size()) return at;
    visit(code, file.subspan(at + 4, length - 2));
    at += 2 + length;
  }
  return file.size();
}

// Calls `visit` with what follows `name` in each segment of the header that starts with it.
template <typename Visit>
void ForEachNamed(Bytes file, int wanted, std::string_view name, const Visit& visit) {
  ForEachSegment(file, kStartOfScan, [&](int code, Bytes body) {
    if (code == wanted && HasTextAt(body, 0, name)) visit(body.subspan(name.size()));
  });
}

Bytes ExifOf(Bytes file) {
  Bytes first;
  ForEachNamed(file, kApp1, "Exif", [&](Bytes rest) {
    if (first.empty()) first = Slice(rest, 2);
  });
  return first;
}

Bytes XmpOf(Bytes file) {
  Bytes last;
  ForEachNamed(file, kApp1, "http://ns.adobe.com/xap/1.0/\0"sv, [&](Bytes xmp) { last = xmp; });
  return last;
}

// Each part starts with its number and how many there are.
std::vector<uint8_t> ProfileOf(Bytes file) {
  std::array<Bytes, 256> parts{};
  ForEachNamed(file, kApp2, "ICC_PROFILE\0"sv, [&](Bytes part) {
    if (part.size() > 2) parts[part[0]] = part;
  });
  const auto count = std::ranges::count_if(parts, [](Bytes part) { return !part.empty(); });
  std::vector<uint8_t> profile;
  for (const Bytes part : parts) {
    if (part.empty()) continue;
    if (part[1] != count) return {};
    profile.insert(profile.end(), part.begin() + 2, part.end());
  }
  return profile;
}

}  // namespace

bool HasAdobeMarker(Bytes jpeg) {
  bool found = false;
  ForEachNamed(jpeg, kApp14, "Adobe", [&](Bytes /*rest*/) { found = true; });
  return found;
}

int JpegOrientation(Bytes file) { return OrientationIn(ExifOf(file), XmpOf(file)); }

Bytes WithoutCutJpegSegment(Bytes file) {
  return file.first(ForEachSegment(file, kEndOfImage, [](int, Bytes) {}));
}

StatusOr<Metadata> ReadJpegMetadata(Bytes file) {
  Metadata metadata{.profile = ProfileOf(file),
                    .exif = CopyOf(BareExif(ExifOf(file))),
                    .xmp = CopyOf(XmpOf(file))};
  Bytes index;
  ForEachNamed(file, kApp2, "MPF\0"sv, [&](Bytes body) { index = body; });
  // An Ultra HDR photo's second picture is only its gain map.
  if (TextOf(metadata.xmp).find("hdrgm:Version") == std::string_view::npos) {
    constexpr int kNumberOfImages = 0xb001;
    metadata.frames = FrameCount(TiffDirectory(index).Number(kNumberOfImages).value_or(1));
  }
  return metadata;
}

}  // namespace pixmill::codec
