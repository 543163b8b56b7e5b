#include "server/codec/color_profile.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>

#include "server/codec/formats.h"
#include "server/codec/lcms.h"

namespace pixmill::codec {
namespace {

using Triple = std::array<double, 3>;
// The XYZ of red, green and blue, under the white of D50.
using Colorants = std::array<Triple, 3>;
// From a level to light, both from 0 to 1.
using LightCurve = std::function<double(double)>;

constexpr Colorants kSrgbColorants = {{{0.4360413, 0.2224845, 0.0139202},
                                       {0.3851129, 0.7169051, 0.0970672},
                                       {0.1430458, 0.0606104, 0.7139126}}};
constexpr std::array<Triple, 3> kSrgbOfXyz = {{{3.1341864, -1.6172090, -0.4906941},
                                               {-0.9787485, 1.9161301, 0.0334334},
                                               {0.0719639, -0.2289939, 1.4057537}}};

// A larger one is left to the decoder's thread, whose memory is counted.
constexpr size_t kLargestMatrixProfile = 256 << 10;

void AppendCurve(const LightCurve& curve, int entries, std::vector<float>& curves) {
  for (int i = 0; i < entries; ++i)
    curves.push_back(static_cast<float>(curve(i / (entries - 1.0))));
}

// Many profiles that call themselves sRGB are a little off it.
bool IsNearlySrgb(const ColorProfile& profile) {
  static const auto kLight = [] {
    std::array<double, 258> light{};
    for (int i = 0; i < std::ssize(light); ++i) light[i] = LightOfSrgb((i - 1) / 255.0);
    return light;
  }();
  const size_t entries = profile.curves.size() / 3;
  for (size_t c = 0; c < 3; ++c) {
    for (size_t j = 0; j < 3; ++j) {
      if (std::abs(profile.matrix[c][j] - (c == j ? 1.0 : 0.0)) > 0.002) return false;
    }
    for (size_t level = 0; level < 256; ++level) {
      const float light = profile.curves[c * entries + (level * (entries - 1) + 127) / 255];
      if (light < kLight[level] || light > kLight[level + 2]) return false;
    }
  }
  return true;
}

// `curves` are those of all three channels, or the one that they share.
std::optional<ColorProfile> MatrixProfile(const Colorants& colorants, std::vector<float> curves,
                                          int entries) {
  while (std::ssize(curves) < 3L * entries) curves.push_back(curves[curves.size() - entries]);
  const auto luminance = [&](int entry) {
    double sum = 0;
    for (int c = 0; c < 3; ++c) sum += colorants[c][1] * curves[c * entries + entry];
    return sum;
  };
  const auto is_sane = [](double light) { return std::abs(light) < 1e6; };
  if (!std::ranges::all_of(curves, is_sane) ||
      !(std::abs(luminance(entries - 1) - luminance(0)) > 0.01)) {
    return std::nullopt;
  }
  // The profile's black becomes sRGB's, if it is no lighter than a middle grey.
  const double black = std::clamp(luminance(0), 0.0, 0.1842);
  ColorProfile profile{ColorProfile::Kind::kMatrix, std::move(curves)};
  for (int row = 0; row < 3; ++row) {
    for (int c = 0; c < 3; ++c) {
      double weight = 0;
      for (int i = 0; i < 3; ++i) weight += kSrgbOfXyz[row][i] * colorants[c][i];
      if (!is_sane(weight)) return std::nullopt;
      profile.matrix[row][c] = static_cast<float>(weight / (1 - black));
    }
    profile.matrix[row][3] = static_cast<float>(-black / (1 - black));
  }
  return IsNearlySrgb(profile) ? ColorProfile() : profile;
}

std::optional<Colorants> ColorantsIn(cmsHPROFILE profile) {
  Colorants colorants{};
  constexpr std::array kTags = {cmsSigRedColorantTag, cmsSigGreenColorantTag,
                                cmsSigBlueColorantTag};
  for (size_t c = 0; c < 3; ++c) {
    const auto* xyz = static_cast<const cmsCIEXYZ*>(cmsReadTag(profile, kTags[c]));
    if (xyz == nullptr) return std::nullopt;
    colorants[c] = {xyz->X, xyz->Y, xyz->Z};
  }
  return colorants;
}

std::optional<ColorProfile> ProfileOfIcc(Bytes icc, const ImageInfo& info, int entries) {
  if (!IsProfileFor(icc, info.model)) return std::nullopt;
  const ColorProfile tables{ColorProfile::Kind::kTables};
  if (info.model == Model::kCmyk) {
    // lcms2 takes whole bytes, and skips up to seven other channels.
    const bool usual = info.stored_channels <= 11 && (info.depth == 8 || info.depth == 16);
    return usual ? std::optional(tables) : std::nullopt;
  }
  if (icc.size() > kLargestMatrixProfile) return tables;
  const Lcms lcms(0);
  const Lcms::Profile profile = lcms.Open(icc);
  if (profile == nullptr) return std::nullopt;
  if (cmsIsTag(profile.get(), cmsSigAToB0Tag) != 0 || cmsGetPCS(profile.get()) != cmsSigXYZData) {
    return tables;
  }
  const bool grey = cmsGetColorSpace(profile.get()) == cmsSigGrayData;
  const std::optional<Colorants> colorants = grey ? kSrgbColorants : ColorantsIn(profile.get());
  if (!colorants) return std::nullopt;
  std::vector<const cmsToneCurve*> own;
  for (const cmsTagSignature tag : {cmsSigRedTRCTag, cmsSigGreenTRCTag, cmsSigBlueTRCTag}) {
    own.push_back(
        static_cast<cmsToneCurve*>(cmsReadTag(profile.get(), grey ? cmsSigGrayTRCTag : tag)));
    if (own.back() == nullptr) return std::nullopt;
  }
  if (std::ranges::count(own, own[0]) == 3) own.resize(1);
  std::vector<float> curves;
  for (const cmsToneCurve* curve : own) {
    AppendCurve([curve](double x) { return cmsEvalToneCurveFloat(curve, static_cast<float>(x)); },
                entries, curves);
  }
  return MatrixProfile(*colorants, std::move(curves), entries);
}

// Without chromaticities they are sRGB's.
std::optional<ColorProfile> ProfileOfSpace(const std::optional<Chromaticities>& xy,
                                           const LightCurve& curve, int entries) {
  std::optional<Colorants> colorants = kSrgbColorants;
  if (xy) {
    const auto point = [&](int i) { return cmsCIExyY{(*xy)[2 * i], (*xy)[2 * i + 1], 1}; };
    const cmsCIExyY white = point(0);
    const cmsCIExyYTRIPLE primaries = {point(1), point(2), point(3)};
    const Lcms lcms(0);
    const Lcms::Profile profile(cmsCreateRGBProfileTHR(lcms.context(), &white, &primaries, nullptr),
                                cmsCloseProfile);
    colorants = profile != nullptr ? ColorantsIn(profile.get()) : std::nullopt;
  }
  if (!colorants) return std::nullopt;
  std::vector<float> curves;
  AppendCurve(curve, entries, curves);
  return MatrixProfile(*colorants, std::move(curves), entries);
}

LightCurve PowerCurve(double exponent) {
  return [exponent](double level) { return std::pow(level, exponent); };
}

// Light up to half of HDR's reference white stays as it is. The rest is squeezed under white.
double LightOfNits(double nits) {
  const double light = nits / 203;
  return light <= 0.5 ? light : 1 - 0.25 / light;
}

// These two are ITU-R BT.2100's; the second is for a display of 1000 nits.
double LightOfPq(double level) {
  const double root = std::pow(level, 1 / 78.84375);
  const double ratio = std::max(root - 0.8359375, 0.0) / (18.8515625 - 18.6875 * root);
  return LightOfNits(10000 * std::pow(ratio, 1 / 0.1593017578125));
}

double LightOfHlg(double level) {
  const double scene = level <= 0.5
                           ? level * level / 3
                           : (std::exp((level - 0.55991073) / 0.17883277) + 0.28466892) / 12;
  return LightOfNits(1000 * std::pow(scene, 1.2));
}

// By ITU-T H.273's numbers. Empty for a curve that browsers do not know.
LightCurve CurveOfTransfer(int transfer) {
  switch (transfer) {
    // Browsers show video's curves as sRGB's.
    case 1:
    case 2:
    case 6:
    case 7:
    case 11:
    case 13:
    case 14:
    case 15:
      return LightOfSrgb;
    case 4:
      return PowerCurve(2.2);
    case 5:
      return PowerCurve(2.8);
    case 8:
      return PowerCurve(1);
    case 16:
      return LightOfPq;
    case 17:
      return PowerCurve(2.6);
    case 18:
      return LightOfHlg;
    default:
      return nullptr;
  }
}

std::optional<ColorProfile> ProfileOfNclx(const Nclx& nclx, int entries) {
  constexpr std::pair<int, Chromaticities> kPrimaries[] = {
      {4, {0.310, 0.316, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08}},
      {5, {0.3127, 0.329, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06}},
      {6, {0.3127, 0.329, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07}},
      {7, {0.3127, 0.329, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07}},
      {8, {0.310, 0.316, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049}},
      {9, {0.3127, 0.329, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046}},
      {11, {0.314, 0.351, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06}},
      {12, {0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06}},
      {22, {0.3127, 0.329, 0.63, 0.34, 0.295, 0.605, 0.155, 0.077}}};
  std::optional<Chromaticities> xy;
  for (const auto& [number, known] : kPrimaries) {
    if (number == nclx.primaries) xy = known;
  }
  const LightCurve curve = CurveOfTransfer(nclx.transfer);
  if (!curve || (!xy && nclx.primaries != 1 && nclx.primaries != 2)) return std::nullopt;
  return ProfileOfSpace(xy, curve, entries);
}

// Writers give a gamma of 1 / 2.2 when they mean sRGB. Browsers ignore primaries without a gamma.
std::optional<ColorProfile> ProfileOfGamma(const PngGamma& png, int entries) {
  if (png.gamma < 0.1 || png.gamma > 10) return std::nullopt;
  if (std::abs(png.gamma * 2.2 - 1) < 0.02) {
    auto usual = ProfileOfSpace(png.chromaticities, LightOfSrgb, entries);
    if (!usual || usual->kind == ColorProfile::Kind::kSrgb) return usual;
  }
  return ProfileOfSpace(png.chromaticities, PowerCurve(1 / png.gamma), entries);
}

}  // namespace

double SrgbLevelOf(double light) {
  return light <= 0.0031308 ? 12.92 * light : 1.055 * std::pow(light, 1 / 2.4) - 0.055;
}

double LightOfSrgb(double level) {
  return level <= 0.04045 ? level / 12.92 : std::pow((level + 0.055) / 1.055, 2.4);
}

StatusOr<ColorProfile> ReadColorProfile(Bytes file, const ImageInfo& info, int entries) try {
  ASSIGN_OR_RETURN(const Metadata metadata, ReadMetadata(file));
  std::optional<ColorProfile> profile;
  const bool png = info.format == Format::kPng;
  if (metadata.nclx && png) profile = ProfileOfNclx(*metadata.nclx, entries);
  if (!profile) profile = ProfileOfIcc(metadata.profile, info, entries);
  if (!profile && metadata.nclx && !png) profile = ProfileOfNclx(*metadata.nclx, entries);
  if (!profile && png) profile = ProfileOfGamma(ReadPngGamma(file), entries);
  return std::move(profile).value_or(ColorProfile());
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

}  // namespace pixmill::codec
