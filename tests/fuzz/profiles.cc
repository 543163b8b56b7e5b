// Colour profiles: ICC, and the chunks of a PNG file that stand for one.
#include <algorithm>
#include <cmath>

#include "server/codec/color_profile.h"
#include "tests/fuzz/targets.h"
#include "tests/support/sample_profiles.h"

namespace pixmill::fuzz {
namespace {

using ProfileKind = codec::ColorProfile::Kind;

bool IsSoundProfile(const codec::ColorProfile& profile, size_t entries) {
  const auto finite = [](float number) { return std::isfinite(number); };
  return profile.curves.size() == (profile.kind == ProfileKind::kMatrix ? 3 * entries : 0) &&
         std::ranges::all_of(profile.curves, finite) &&
         std::ranges::all_of(profile.matrix,
                             [&](auto row) { return std::ranges::all_of(row, finite); });
}

bool RunProfile(std::string_view bytes) {
  // A header names its colour space here.
  const int channels = bytes.find("CMYK") == 16 ? 4 : bytes.find("GRAY") == 16 ? 1 : 3;
  const samples::File file = samples::JpegWithProfile(
      samples::Jpeg(samples::Scene(2, 2, channels, 255, 1)), samples::Text(bytes.substr(0, 65000)));
  const codec::ImageInfo info = codec::ReadInfo(file).value();
  const codec::ColorProfile profile = codec::ReadColorProfile(file, info, 256).value();
  Require(IsSoundProfile(profile, 256), "the kernel gets whole curves of finite numbers");
  // Preparing tables takes a thousand times as long as the rest.
  if (profile.kind == ProfileKind::kTables && std::hash<std::string_view>()(bytes) % 32 == 0) {
    std::vector<uint8_t> pixels(16);
    Require(codec::DecodeThroughTables(file, DataType::kUint8, pixels, codec::Damage::kRefuse).ok(),
            "no profile keeps a file from being decoded");
  }
  return profile.kind != ProfileKind::kSrgb;
}

std::vector<std::string> ProfileSeeds() {
  std::vector<std::string> seeds;
  for (const samples::File& file : {samples::WideProfile(2.2), samples::GreyProfile(1),
                                    samples::TableProfile(3), samples::TableProfile(4)}) {
    seeds.emplace_back(file.begin(), file.end());
  }
  return seeds;
}

// The bytes are those of gAMA, then cHRM, then cICP.
bool RunColorChunks(std::string_view bytes) {
  if (bytes.size() < 36) return false;
  const auto chunk = [bytes](const char* type, size_t at, size_t size) {
    return samples::PngChunk(type, samples::Text(bytes.substr(at, size)));
  };
  using samples::operator+;
  const samples::File file = samples::Png(
      samples::Scene(1, 1, 3, 0, 1),
      {.before_pixels = chunk("gAMA", 0, 4) + chunk("cHRM", 4, 32) + chunk("cICP", 36, 4)});
  const auto profile = codec::ReadColorProfile(file, codec::ReadInfo(file).value(), 300).value();
  Require(IsSoundProfile(profile, 300), "the kernel gets whole curves of finite numbers");
  return profile.kind == ProfileKind::kMatrix;
}

std::vector<std::string> ColorChunkSeeds() {
  std::vector<uint8_t> numbers;
  for (const int number : {55556, 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000}) {
    codec::AppendBigEndian(number, 4, numbers);
  }
  const std::string gamma(numbers.begin(), numbers.end());
  return {gamma, gamma + "\x09\x10\x01\x01"};
}

}  // namespace

Targets ProfileTargets() {
  return {{"profile", {RunProfile, ProfileSeeds}},
          {"color_chunks", {RunColorChunks, ColorChunkSeeds}}};
}

}  // namespace pixmill::fuzz
