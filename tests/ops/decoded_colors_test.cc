// Decode's to_srgb, background and keep_alpha. tests/python/test_profiles.py has more profiles.
#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/jpeg_cases.h"
#include "tests/support/op_tester.h"
#include "tests/support/sample_profiles.h"

namespace pixmill::test {
namespace {

using DecodedColorsTest = OpTest;

Array SrgbPixels(const samples::File& profile, const samples::Image& image, DataType dtype = kU8) {
  Array pixels{{dtype, {image.height, image.width, 3}}, samples::InSrgb(profile, image)};
  for (double& level : pixels.values) level = std::round(level * (dtype == kU8 ? 255 : 65535));
  // The steep start of sRGB's curve magnifies the rounding of a profile's numbers.
  pixels.tolerance = dtype == kU8 ? 1 : 64;
  return pixels;
}

TEST_F(DecodedColorsTest, UnlikeProfilesShareALaunchAfterEitherDecoderAndWithinAWindow) {
  const samples::File plain =
      samples::Jpeg(samples::Scene(61, 45, 3, 255, Seed()),
                    {.subsample_x = 2, .subsample_y = 2, .exif = samples::Exif(6, false)});
  for (const Way way : {Way::kHost, Way::kDevice}) {
    for (const double gamma : {1.0, 1.8, 2.4}) {
      const samples::File profile = samples::WideProfile(gamma);
      Array upright = Upright(SrgbPixels(profile, samples::ReadJpeg(plain)), 6);
      Array window = Generate({kU8, {7, 9, 3}}, [&](const Shape& index) {
        return upright.At({index[0] + 20, index[1] + 3, index[2]});
      });
      upright.tolerance = window.tolerance = 1;
      const Array file = FileOf(samples::JpegWithProfile(plain, profile));
      Add({"decode { to_srgb: true }"}, {file}, upright);
      Add({"decode { to_srgb: true }", "crop { x: 3 y: 20 width: 9 height: 7 }"}, {file}, window);
    }
    const Report report = Check({.way = way});
    const Outcome& whole = report.outcomes[0];
    EXPECT_EQ(whole.decoded_on_device, way == Way::kDevice ? 1 : 0);
    EXPECT_THAT(whole.KernelNames(), testing::HasSubstr("decoded_colors"));
    EXPECT_LE(report.batched_launches, whole.launches + report.outcomes[1].launches);
    EXPECT_LT(report.outcomes[1].device_bytes, whole.device_bytes);
  }
}

TEST_F(DecodedColorsTest, LaunchesNothingForSrgbOrForAProfileThatCannotBeUsed) {
  const samples::File plain = samples::Jpeg(samples::Noise(3));
  samples::File cut = samples::WideProfile(2);
  cut.resize(200);
  for (const samples::File& profile : {samples::SrgbProfile(), samples::File(), cut,
                                       samples::GreyProfile(1), samples::TableProfile(4)}) {
    Add({"decode { to_srgb: true background: [1, 2, 3] }"},
        {FileOf(samples::JpegWithProfile(plain, profile))}, DecodeCase(plain).expected);
  }
  for (const Outcome& outcome : Check().outcomes) EXPECT_EQ(outcome.launches, 0);
}

TEST_F(DecodedColorsTest, AppliesAProfileToAllSixteenBits) {
  const samples::Image deep = samples::Noise(3, 16);
  const samples::File linear = samples::WideProfile(1);
  const Array file = FileOf(samples::PngWithProfile(deep, linear));
  Add({"decode { to_srgb: true }"}, {file}, SrgbPixels(linear, deep));
  Add({"decode { to_srgb: true dtype: UINT16 }"}, {file}, SrgbPixels(linear, deep, kU16));
  Check();
}

TEST_F(DecodedColorsTest, FlattensAfterTheProfileAndBeforeTheOrderOfChannels) {
  const samples::Image rgba = samples::Noise(4);
  const samples::File profile = samples::WideProfile(1.5);
  const Array file = FileOf(samples::PngWithProfile(rgba, profile));
  const Array srgb = SrgbPixels(profile, rgba);
  const auto alpha = [&](const Shape& at) {
    return rgba.values[(at[0] * rgba.width + at[1]) * 4 + 3];
  };
  Array flat = Generate(srgb.desc, [&](const Shape& at) {
    const int64_t c = 2 - at[2];
    return std::round(std::lerp(100.0 * c, srgb.At({at[0], at[1], c}), alpha(at) / 255.0));
  });
  Array kept = Generate({kU8, {rgba.height, rgba.width, 4}},
                        [&](const Shape& at) { return at[2] == 3 ? alpha(at) : srgb.At(at); });
  flat.tolerance = kept.tolerance = 1;
  Add({"decode { color: BGR to_srgb: true background: [0, 100, 200] }"}, {file}, flat);
  Add({"decode { to_srgb: true keep_alpha: true }"}, {file}, kept);
  const samples::File opaque = samples::Png(samples::Noise(3));
  Add({"decode { keep_alpha: true }"}, {FileOf(opaque)}, DecodeCase(opaque).expected);
  Check();
}

TEST(DecodedColorsRefusalTest, NamesTheField) {
  const Array file = FileOf(samples::Png(samples::Noise(3)));
  for (const char* fields :
       {"background: [1, 2]", "background: [1, 2, 256]", "background: [-1, 0, 0]",
        "background: [1, 2, 3] keep_alpha: true", "background: [1, 2, 3] stored: true"}) {
    ExpectRefused({{StrCat("decode { ", fields, " }")}, {file}}, "background");
  }
  ExpectRefused({{"decode { to_srgb: true stored: true }"}, {file}}, "to_srgb");
}

}  // namespace
}  // namespace pixmill::test
