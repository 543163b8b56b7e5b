// What takes a file's colours to sRGB: its ICC profile, or else what it says of its colour space.
// Conversions are lcms2's with the perceptual intent. As in browsers, a profile that is damaged or
// made for other channels counts as absent, and a file without one as sRGB.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "server/codec/bytes.h"
#include "server/codec/codec.h"

namespace pixmill::codec {

struct ColorProfile {
  enum class Kind {
    kSrgb,
    kMatrix,
    kTables,  // Only DecodeThroughTables() can apply it.
  };

  Kind kind = Kind::kSrgb;
  // The rest is for kMatrix. The light of red, then green, then blue, at evenly spaced levels.
  std::vector<float> curves;
  // From that light to sRGB's: rows of three weights and an offset.
  std::array<std::array<float, 4>, 3> matrix{};
};

// By the space that an ICC profile's header names.
inline bool IsRgbProfile(Bytes icc) { return HasTextAt(icc, 16, "RGB "); }
inline bool IsGreyProfile(Bytes icc) { return HasTextAt(icc, 16, "GRAY"); }

// The curves get `entries` each, which is at least 256.
StatusOr<ColorProfile> ReadColorProfile(Bytes file, const ImageInfo& info, int entries);

// As DecodeCost() and Decode() to kRgba, for a file whose profile is of kTables.
StatusOr<Cost> CostThroughTables(Bytes file, const ImageInfo& info, DataType dtype, Damage damage);
Status DecodeThroughTables(Bytes file, DataType dtype, std::span<uint8_t> pixels, Damage damage);

// x and y of white, red, green and blue.
using Chromaticities = std::array<double, 8>;

// A PNG file's gAMA and cHRM chunks, unless an sRGB chunk overrules them.
struct PngGamma {
  double gamma = 0;
  std::optional<Chromaticities> chromaticities;
};
PngGamma ReadPngGamma(Bytes file);

// Between light and sRGB's levels, both from 0 to 1.
double SrgbLevelOf(double light);
double LightOfSrgb(double level);

}  // namespace pixmill::codec
