// Image files: what they say beside their pixels, their stored samples, and lenient decoding.
#include "server/base/checked.h"
#include "server/codec/bytes.h"
#include "server/codec/codec.h"
#include "tests/fuzz/targets.h"
#include "tests/support/kept_files.h"
#include "tests/support/sample_images.h"

namespace pixmill::fuzz {
namespace {

bool RunImage(std::string_view text) {
  const codec::Bytes file(reinterpret_cast<const uint8_t*>(text.data()), text.size());
  Require(codec::HeaderBytes(file) >= 0, "a cost is never negative");
  const StatusOr<codec::ImageInfo> info = codec::ReadInfo(file);
  if (!info.ok()) return false;
  Require(info->width > 0 && info->height > 0 && info->orientation >= 1 && info->orientation <= 8,
          "a header has a size and an orientation");
  Require(codec::ReadMetadata(file).value_or(codec::Metadata{.frames = 0}).frames > 0,
          "a file with a header has metadata");

  // Damage seldom changes a file's length, so its last byte and a middle one choose too.
  const size_t choice = file.size() + file.back() + file[file.size() / 2];
  const auto color = static_cast<codec::Color>(choice % 6);
  const DataType dtype = choice % 5 == 0 ? DataType::kUint16 : DataType::kUint8;
  const auto damage = choice % 7 < 3 ? codec::Damage::kAccept : codec::Damage::kRefuse;
  const StatusOr<codec::Cost> cost = codec::DecodeCost(file, *info, color, dtype, damage);
  if (!cost.ok()) return false;
  Require(cost->nanoseconds >= 0 && cost->bytes >= 0, "a cost is never negative");
  // As the daemon's limits do, but low enough for many runs a second.
  const int64_t size = codec::DecodedDesc(*info, color, dtype).bytes();
  if (size > 1 << 18 || cost->bytes > 64 << 20) return false;
  std::vector<uint8_t> first(size, 0x00);
  std::vector<uint8_t> second(size, 0xff);
  if (!codec::Decode(file, color, dtype, first, damage).ok()) return false;
  Require(codec::Decode(file, color, dtype, second, codec::Damage::kAccept).ok() && first == second,
          "no pixel comes from what was in memory, and leniency changes no sound file");
  return true;
}

std::vector<std::string> SmallKeptFiles(std::string_view extension) {
  std::vector<std::string> seeds;
  for (const auto& [name, file] : samples::KeptFiles(extension)) {
    if (!name.starts_with("large")) seeds.push_back(file);
  }
  return seeds;
}

std::vector<std::string> MetadataSeeds() {
  using samples::File;
  using samples::PngChunk;
  using samples::Text;
  using samples::operator+;
  const samples::Image image = samples::Scene(9, 7, 3, 99, 1);
  const File exif = samples::Exif(6, false);
  const File xmp = Text("<a tiff:Orientation=\"3\"/>");
  const auto segment = [](uint8_t code, std::string_view name, const File& body) {
    return File{0xff, code, 0, static_cast<uint8_t>(3 + name.size() + body.size())} + Text(name) +
           File(1) + body;
  };
  File jpeg = samples::Jpeg(image, {.scans = samples::JpegScans::kProgressive, .exif = exif});
  const File segments = segment(0xe1, "http://ns.adobe.com/xap/1.0/", xmp) +
                        segment(0xe2, "ICC_PROFILE", {1, 1, 7}) + segment(0xe2, "MPF", exif);
  jpeg.insert(jpeg.begin() + 2, segments.begin(), segments.end());
  const File deflated = {0x78, 0x9c, 0x4b, 0x04, 0x00, 0x00, 0x62, 0x00, 0x62};
  const File chunks =
      PngChunk("iCCP", Text("p") + File(2) + deflated) + PngChunk("acTL", File(8, 1)) +
      PngChunk("tEXt", Text("Raw profile type exif") + File(1) + Text("\nexif\n4\n4d4d002a\n")) +
      PngChunk("iTXt", Text("XML:com.adobe.xmp") + File(5) + xmp);
  std::vector<std::string> seeds;
  for (const File& file :
       {jpeg, samples::Png(image, {.interlaced = true, .before_pixels = chunks}),
        samples::Png(samples::Noise(1, 1), {.palette = File(6, 7)}),
        samples::LosslessWebp(image, exif), samples::Tiff({image, image}, {.planar = true}),
        samples::Tiff({image}, {.photometric = 6, .compression = 5})}) {
    seeds.emplace_back(file.begin(), file.end());
  }
  return seeds;
}

}  // namespace

Targets ImageTargets() {
  return {{"metadata", {RunImage, MetadataSeeds}},
          {"gif", {RunImage, [] { return SmallKeptFiles(".gif"); }}},
          {"bmp", {RunImage, [] { return SmallKeptFiles(".bmp"); }}},
          {"avif", {RunImage, [] { return SmallKeptFiles(".avif"); }}},
          {"heic", {RunImage, [] { return SmallKeptFiles(".heic"); }}}};
}

}  // namespace pixmill::fuzz
