#include "tests/support/sample_profiles.h"

#include <lcms2.h>
#include <zlib.h>

#include <algorithm>
#include <array>

namespace pixmill::samples {
namespace {

File SavedProfile(cmsHPROFILE profile) {
  cmsUInt32Number size = 0;
  cmsSaveProfileToMem(profile, nullptr, &size);
  File file(size);
  cmsSaveProfileToMem(profile, file.data(), &size);
  cmsCloseProfile(profile);
  std::fill_n(file.begin() + 24, 12, 1);  // Its date.
  return file;
}

}  // namespace

File SrgbProfile() { return SavedProfile(cmsCreate_sRGBProfile()); }

File WideProfile(double gamma) {
  const cmsCIExyY white = {0.3127, 0.329, 1};
  const cmsCIExyYTRIPLE primaries = {{0.68, 0.32, 1}, {0.265, 0.69, 1}, {0.15, 0.06, 1}};
  std::array<cmsToneCurve*, 3> curves{};
  curves.fill(cmsBuildGamma(nullptr, gamma));
  const File file = SavedProfile(cmsCreateRGBProfile(&white, &primaries, curves.data()));
  cmsFreeToneCurve(curves[0]);
  return file;
}

File GreyProfile(double gamma) {
  cmsToneCurve* curve = cmsBuildGamma(nullptr, gamma);
  const File file = SavedProfile(cmsCreateGrayProfile(cmsD50_xyY(), curve));
  cmsFreeToneCurve(curve);
  return file;
}

File TableProfile(int channels) {
  std::vector<cmsUInt16Number> lab;
  for (int corner = 0; corner < 1 << channels; ++corner) {
    const int lightness = 0xff00 * corner / ((1 << channels) - 1);
    lab.insert(lab.end(),
               {static_cast<cmsUInt16Number>(channels == 4 ? 0xff00 - lightness : lightness),
                static_cast<cmsUInt16Number>(0x7800 + corner % 3 * 0x800), 0x8800});
  }
  cmsPipeline* table = cmsPipelineAlloc(nullptr, channels, 3);
  cmsPipelineInsertStage(table, cmsAT_END, cmsStageAllocToneCurves(nullptr, channels, nullptr));
  cmsPipelineInsertStage(table, cmsAT_END,
                         cmsStageAllocCLut16bit(nullptr, 2, channels, 3, lab.data()));
  cmsPipelineInsertStage(table, cmsAT_END, cmsStageAllocToneCurves(nullptr, 3, nullptr));
  cmsHPROFILE profile = cmsCreateProfilePlaceholder(nullptr);
  cmsSetProfileVersion(profile, 2.1);
  cmsSetDeviceClass(profile, cmsSigInputClass);
  cmsSetColorSpace(profile, channels == 4 ? cmsSigCmykData : cmsSigRgbData);
  cmsSetPCS(profile, cmsSigLabData);
  cmsWriteTag(profile, cmsSigAToB0Tag, table);
  cmsPipelineFree(table);
  return SavedProfile(profile);
}

File JpegWithProfile(const File& jpeg, const File& profile) {
  const size_t length = profile.size() + 16;
  return File{0xff,
              0xd8,
              0xff,
              0xe2,
              static_cast<uint8_t>(length >> 8),
              static_cast<uint8_t>(length)} +
         Text("ICC_PROFILE") + File{0, 1, 1} + profile + File(jpeg.begin() + 2, jpeg.end());
}

File PngWithProfile(const Image& image, const File& profile) {
  File packed(compressBound(profile.size()));
  uLongf size = packed.size();
  compress(packed.data(), &size, profile.data(), profile.size());
  packed.resize(size);
  return Png(image, {.before_pixels = PngChunk("iCCP", File{'p', 0, 0} + packed)});
}

std::vector<double> InSrgb(const File& profile, const Image& image) {
  std::vector<double> rgb;
  for (size_t i = 0; i < image.values.size(); ++i) {
    if (i % image.channels < 3) rgb.push_back(image.values[i] / ((1 << image.bits) - 1.0));
  }
  cmsHPROFILE own = cmsOpenProfileFromMem(profile.data(), profile.size());
  cmsHPROFILE srgb = cmsCreate_sRGBProfile();
  cmsHTRANSFORM transform = cmsCreateTransform(own, TYPE_RGB_DBL, srgb, TYPE_RGB_DBL,
                                               INTENT_PERCEPTUAL, cmsFLAGS_NOOPTIMIZE);
  cmsDoTransform(transform, rgb.data(), rgb.data(), rgb.size() / 3);
  cmsDeleteTransform(transform);
  cmsCloseProfile(own);
  cmsCloseProfile(srgb);
  for (double& level : rgb) level = std::clamp(level, 0.0, 1.0);
  return rgb;
}

}  // namespace pixmill::samples
