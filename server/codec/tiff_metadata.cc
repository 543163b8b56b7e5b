// What a TIFF file's directories say beside the first image's pixels.
#include <tiff.h>

#include <algorithm>
#include <unordered_set>

#include "server/codec/encode.h"
#include "server/codec/formats.h"
#include "server/codec/tiff_directory.h"

namespace pixmill::codec {
namespace {

bool HoldsSensorData(const TiffDirectory& directory) {
  constexpr uint64_t kLinearRaw = 34892;
  // Sony's, Epson's, Samsung's two, Nikon's, Kodak's and Pentax's.
  constexpr uint64_t kRawCompressions[] = {32767, 32769, 32770, 32772, 34713, 65000, 65535};
  const uint64_t photometric = directory.Number(TIFFTAG_PHOTOMETRIC).value_or(0);
  return photometric == PHOTOMETRIC_CFA || photometric == kLinearRaw ||
         std::ranges::count(kRawCompressions, directory.Number(TIFFTAG_COMPRESSION).value_or(0)) >
             0;
}

bool IsReduced(const TiffDirectory& directory) {
  return (directory.Number(TIFFTAG_SUBFILETYPE).value_or(0) & FILETYPE_REDUCEDIMAGE) != 0;
}

uint64_t WidthOf(const TiffDirectory& directory) {
  return directory.Number(TIFFTAG_IMAGEWIDTH).value_or(0);
}

// A camera keeps its photo in one of the first few directories, or just below one.
template <typename Test>
bool AnyNearTheStart(TiffDirectory page, const Test& test) {
  constexpr int kFew = 6;
  for (int i = 0; i < kFew && page.size() > 0; ++i, page = page.Next()) {
    if (test(page)) return true;
    for (int j = 0; j < kFew; ++j) {
      if (test(page.At(page.Number(TIFFTAG_SUBIFD, j).value_or(0)))) return true;
    }
  }
  return false;
}

}  // namespace

std::vector<uint8_t> ExifOfCredits(Bytes exif_or_tiff) {
  const TiffDirectory first(exif_or_tiff);
  std::vector<std::pair<int, Bytes>> texts;
  for (const int tag : {TIFFTAG_ARTIST, TIFFTAG_COPYRIGHT}) {
    const Bytes text = Slice(first.Values(tag), 0, 16 << 10);
    if (!text.empty()) texts.emplace_back(tag, text);
  }
  if (texts.empty()) return {};
  std::vector<uint8_t> exif = {'M', 'M', 0, TIFF_VERSION_CLASSIC, 0, 0, 0, 8};
  AppendBigEndian(texts.size(), 2, exif);
  std::vector<uint8_t> values;
  const size_t values_start = exif.size() + 12 * texts.size() + 4;
  for (const auto& [tag, text] : texts) {
    AppendBigEndian(tag, 2, exif);
    AppendBigEndian(TIFF_ASCII, 2, exif);
    AppendBigEndian(text.size(), 4, exif);
    const bool fits = text.size() <= 4;
    AppendBigEndian(fits ? BigEndianAt(text, 0, text.size()) << 8 * (4 - text.size())
                         : values_start + values.size(),
                    4, exif);
    if (!fits) values.insert(values.end(), text.begin(), text.end());
    values.resize(RoundUp(std::ssize(values), 2));
  }
  AppendBigEndian(0, 4, exif);
  exif.insert(exif.end(), values.begin(), values.end());
  return exif;
}

Status CheckTiffStartsWithItsPicture(Bytes file) {
  const TiffDirectory first(file);
  const bool is_preview = (IsReduced(first) || WidthOf(first) == 0) &&
                          AnyNearTheStart(first, [&](const TiffDirectory& other) {
                            return !IsReduced(other) && WidthOf(other) > WidthOf(first);
                          });
  if (HasTextAt(file, 8, "CR\x02") || HasTextAt(file, 8, "IIII") ||
      first.Find(TIFFTAG_DNGVERSION) || AnyNearTheStart(first, HoldsSensorData) ||
      (is_preview && first.Find(TIFFTAG_MAKE))) {
    return BadImage("the file is camera raw, such as DNG, CR2, NEF or ARW; ", kSupportedFormats);
  }
  if (!is_preview) return OkStatus();
  return BadImage("a TIFF file whose first image is only a preview is not supported");
}

StatusOr<Metadata> ReadTiffMetadata(Bytes file) {
  const TiffDirectory first(file);
  // A damaged chain may lead back to a page.
  std::unordered_set<uint64_t> pages;
  for (TiffDirectory page = first; page.size() > 0 && pages.size() < kMostFrames;) {
    if (!pages.insert(page.offset()).second) break;
    page = page.Next();
  }
  return Metadata{.profile = CopyOf(first.Values(TIFFTAG_ICCPROFILE)),
                  .exif = ExifOfCredits(file),
                  .xmp = CopyOf(first.Values(TIFFTAG_XMLPACKET)),
                  .frames = FrameCount(pages.size())};
}

}  // namespace pixmill::codec
