// The host's encoders.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "server/codec/encode.h"
#include "tests/support/codec_checks.h"
#include "tests/support/sample_images.h"

namespace pixmill::samples {
namespace {

using codec::Format;
using codec::ReadInfo;
using testing::HasSubstr;

File Encoded(Format format, const Image& image, int quality = 90) {
  const File narrow(image.values.begin(), image.values.end());
  const std::vector<uint16_t> wide(image.values.begin(), image.values.end());
  const TensorDesc desc{image.bits == 16 ? DataType::kUint16 : DataType::kUint8,
                        {image.height, image.width, image.channels}};
  const auto* data =
      image.bits == 16 ? reinterpret_cast<const uint8_t*>(wide.data()) : narrow.data();
  File file =
      codec::Encode({format, quality}, desc, {data, static_cast<size_t>(desc.bytes())}).value();
  EXPECT_EQ(ReadInfo(file).value().format, format);
  return file;
}

TEST(Encode, PngIsLossless) {
  for (const int bits : {8, 16}) {
    for (const int channels : {1, 3, 4}) {
      EXPECT_TRUE(DecodesTo(Encoded(Format::kPng, Noise(channels, bits)), Noise(channels, bits)));
    }
  }
}

TEST(Encode, LossyFormatsStayCloseAndOnlyJpegDropsAlpha) {
  const Image rgb = Flat({200, 100, 50});
  const Image rgba = Flat({200, 100, 50, 77});
  for (const Format format : {Format::kJpeg, Format::kWebp}) {
    EXPECT_TRUE(DecodesTo(Encoded(format, Flat({90})), Flat({90}), 2));
    EXPECT_TRUE(DecodesTo(Encoded(format, rgb), rgb, 3));
    EXPECT_TRUE(DecodesTo(Encoded(format, rgba), format == Format::kJpeg ? rgb : rgba, 3));
    EXPECT_LT(Encoded(format, Noise(3), 10).size(), Encoded(format, Noise(3), 100).size() / 2);
  }
}

TEST(Encode, ALargeJpegIsWhole) {
  Image tall = Noise(1);
  const std::vector<int> part = tall.values;
  for (int i = 1; i < 20; ++i) tall.values.insert(tall.values.end(), part.begin(), part.end());
  tall.height *= 20;
  EXPECT_TRUE(DecodesTo(Encoded(Format::kJpeg, tall, 100), tall, 2));
}

TEST(Encode, RefusesWhatTheFormatCannotHold) {
  const auto refusal = [](Format format, const Shape& shape, DataType dtype = DataType::kUint8) {
    const Status status = codec::CheckEncodable({format}, {dtype, shape});
    EXPECT_EQ(ReasonOf(status), Reason::kBadRequest);
    return std::string(status.message());
  };
  EXPECT_THAT(refusal(Format::kPng, {2, 2}), HasSubstr("[H,W,C]"));
  EXPECT_THAT(refusal(Format::kPng, {2, 2, 2}), HasSubstr("1, 3 or 4 channels"));
  EXPECT_THAT(refusal(Format::kPng, {0, 2, 3}), HasSubstr("not 2x0"));
  EXPECT_THAT(refusal(Format::kPng, {2, 2, 3}, DataType::kFloat32), HasSubstr("not FLOAT32"));
  EXPECT_THAT(refusal(Format::kJpeg, {2, 2, 3}, DataType::kUint16), HasSubstr("not UINT16"));
  EXPECT_THAT(refusal(Format::kTiff, {2, 2, 3}), HasSubstr("format must be"));
  for (const auto& [format, longest] : {std::pair{Format::kJpeg, 65500}, {Format::kWebp, 16383}}) {
    EXPECT_THAT(refusal(format, {1, longest + 1, 1}), HasSubstr(std::to_string(longest)));
    const Image line{longest, 1, 1, 8, std::vector<int>(longest)};
    EXPECT_EQ(ReadInfo(Encoded(format, line)).value().width, longest);
  }
}

}  // namespace
}  // namespace pixmill::samples
