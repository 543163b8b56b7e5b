// Holds the host's own Huffman decoders, baseline and progressive, to libjpeg's.
#include "server/codec/jpeg_huffman.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "server/codec/formats.h"
#include "server/codec/jpeg_progressive.h"
#include "tests/support/jpeg_mutations.h"
#include "tests/support/jpeg_reference.h"
#include "tests/support/sample_images.h"

namespace pixmill::samples {
namespace {

using codec::JpegHuffmanDecoder;

StatusOr<File> Pixels(const File& file) {
  ASSIGN_OR_RETURN(const codec::ImageInfo info, codec::ReadJpegInfo(file));
  File pixels(info.width * info.height * 3);
  RETURN_IF_ERROR(codec::DecodeJpeg(file, {pixels.data(), info.width, info.height}));
  return pixels;
}

testing::AssertionResult AgreesWithLibjpeg(const File& file) {
  const LibjpegResult want = DecodeWithLibjpeg(file);
  const StatusOr<File> got = Pixels(file);
  if (got.ok()) {
    if (want.refused) return testing::AssertionFailure() << "libjpeg says " << want.message;
    return testing::AssertionResult(*got == want.pixels) << "the pixels differ";
  }
  const std::string message(got.status().message());
  // libjpeg does not mind a file that is filled up with zeros.
  const bool agrees = message.find("cut short") != std::string::npos
                          ? want.refused || file.back() == 0
                          : want.refused && message.ends_with(want.message);
  return testing::AssertionResult(agrees) << message << "; libjpeg says " << want.message;
}

bool DecodesEveryMcu(const File& file) {
  const codec::BaselineJpeg jpeg = codec::ReadBaselineJpeg(file).value();
  const int64_t columns = (jpeg.width - 1) / (8 * jpeg.components[0].across) + 1;
  const int64_t rows = (jpeg.height - 1) / (8 * jpeg.components[0].down) + 1;
  JpegHuffmanDecoder decoder(jpeg, file);
  for (int64_t i = 0; i < columns * rows; ++i) {
    JpegHuffmanDecoder::Block blocks[D_MAX_BLOCKS_IN_MCU] = {};
    std::array<JpegHuffmanDecoder::Block*, D_MAX_BLOCKS_IN_MCU> pointers{};
    for (size_t b = 0; b < pointers.size(); ++b) pointers[b] = &blocks[b];
    if (!decoder.DecodeMcu(pointers.data())) return false;
  }
  return true;
}

File Without(const File& file, int last_bytes) { return {file.begin(), file.end() - last_bytes}; }

File RandomJpeg(std::mt19937& random, int longest_side, int quality) {
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  constexpr std::array<std::array<int, 3>, 5> kSamplings = {
      {{1, 1, 1}, {2, 1, 1}, {2, 2, 1}, {1, 1, 3}, {2, 1, 2}}};
  const auto [across, down, mcu_rows] = kSamplings[below(kSamplings.size())];
  const int width = 1 + below(longest_side);
  const int height = 1 + below(longest_side);
  const int channels = below(4) == 0 ? 1 : 3;
  const int roughness = 255 >> below(9);
  const JpegOptions options{
      .space = channels == 3 && below(8) == 0 ? JpegSpace::kRgb : JpegSpace::kUsual,
      .subsample_x = across,
      .subsample_y = down,
      .restart_interval = below(2) == 0 ? 0 : 1 + below(9),
      .quality = quality,
      .optimize = below(3) == 0,
      .mcu_rows = mcu_rows,
      .long_codes = below(3) == 0};
  return Jpeg(Scene(width, height, channels, roughness, random()), options);
}

void ExpectTaken(const File& file) {
  for (const File& form :
       {file, Without(file, 2), Padded(file), Padded(Without(file, 2)), file + File(99)}) {
    // Zeros at the end do not count as part of the scan, not even the one stuffed after 0xff.
    EXPECT_TRUE(DecodesEveryMcu(form) || (form.size() < file.size() && form.back() == 0));
    EXPECT_TRUE(AgreesWithLibjpeg(form));
  }
}

TEST(JpegHuffman, TakesEveryQualitySamplingAndTable) {
  std::mt19937 random(1);
  for (int quality = 1; quality <= 100; ++quality) {
    SCOPED_TRACE(quality);
    for (const int longest_side : {9, 40, 120})
      ExpectTaken(RandomJpeg(random, longest_side, quality));
  }
}

TEST(JpegHuffman, TakesScansAndRestartIntervalsOfManyChunks) {
  const Image image = Scene(200, 150, 3, 255, 1);
  ExpectTaken(Jpeg(image));
  ExpectTaken(Jpeg(image, {.subsample_x = 2, .subsample_y = 2, .restart_interval = 50}));
  ExpectTaken(Jpeg(image, {.mcu_rows = 3, .long_codes = true}));
}

TEST(JpegHuffman, LeavesWhatIsUnusualToLibjpeg) {
  const File file = Jpeg(Scene(64, 64, 3, 255, 1), {.restart_interval = 4});
  const File marker = {0xff, JPEG_RST0 + 3};
  const auto at = std::search(file.begin(), file.end(), marker.begin(), marker.end());
  const auto with_marker = [&](const File& bytes) {
    return File(file.begin(), at) + bytes + File(at + 2, file.end());
  };
  const std::vector<std::pair<File, bool>> cases = {{with_marker(File{0xff} + marker), true},
                                                    {with_marker(File{1, 2, 3} + marker), true},
                                                    {with_marker({0xff, JPEG_RST0 + 4}), false},
                                                    {with_marker({}), false},
                                                    {Without(file, 3), false},
                                                    {Without(file, 900) + File(2000), false}};
  for (const auto& [odd, decodes] : cases) {
    SCOPED_TRACE(odd.size());
    EXPECT_FALSE(DecodesEveryMcu(odd));
    EXPECT_EQ(Pixels(odd).ok(), decodes);
    EXPECT_TRUE(AgreesWithLibjpeg(odd));
  }
}

TEST(JpegHuffman, GivesLibjpegsPixelsOrErrorForMutatedFiles) {
  std::mt19937 random(2);
  for (int quality = 1; quality <= 100; ++quality) {
    const File file = RandomJpeg(random, 100, quality);
    for (int i = 0; i < 30; ++i) {
      ASSERT_TRUE(AgreesWithLibjpeg(Padded(test::Mutated(file, random)))) << quality << " " << i;
    }
  }
  const File file = Jpeg(Scene(80, 80, 3, 255, 1));
  for (int i = 0; i < 300; ++i) ASSERT_TRUE(AgreesWithLibjpeg(test::Mutated(file, random))) << i;
}

testing::AssertionResult WindowsAgreeWithTheWhole(const File& file, std::mt19937& random) {
  const StatusOr<codec::ImageInfo> info = codec::ReadJpegInfo(file);
  if (!info.ok() || info->width * info->height > 100'000) return testing::AssertionSuccess();
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  const auto color = static_cast<codec::Color>(below(5));
  const DataType dtype = below(4) == 0 ? DataType::kUint16 : DataType::kUint8;
  const int64_t pixel = int64_t{codec::ChannelsOf(color)} * SizeOf(dtype);
  File whole(info->width * info->height * pixel);
  const Status wanted = codec::Decode(file, color, dtype, whole);
  for (int i = 0; i < (wanted.ok() ? 10 : 2); ++i) {
    Rectangle window{below(info->width), below(info->height)};
    window.width = 1 + below(info->width - window.left);
    window.height = 1 + below(info->height - window.top);
    File part(window.width * window.height * pixel);
    const Status got = codec::DecodeJpegWindow(file, window, color, dtype, part);
    if (got != wanted) return testing::AssertionFailure() << got << ", not " << wanted;
    for (int64_t y = 0; got.ok() && y < window.height; ++y) {
      if (std::memcmp(&part[y * window.width * pixel],
                      &whole[((window.top + y) * info->width + window.left) * pixel],
                      window.width * pixel) != 0) {
        return testing::AssertionFailure()
               << "row " << y << " of " << window.width << "x" << window.height << " at "
               << window.left << "," << window.top << " in " << info->width << "x" << info->height;
      }
    }
  }
  return testing::AssertionSuccess();
}

TEST(JpegWindow, HasThePixelsOrTheErrorOfTheWholeImage) {
  std::mt19937 random(3);
  for (int i = 0; i < 400; ++i) {
    const File file = RandomJpeg(random, i % 4 == 0 ? 20 : 100, 1 + i % 100);
    for (const File& form :
         {file, Padded(file), Padded(Without(file, 3 + i % 9) + File{0xff, JPEG_EOI}),
          Padded(test::Mutated(file, random))}) {
      ASSERT_TRUE(WindowsAgreeWithTheWhole(form, random)) << i;
    }
  }
  EXPECT_TRUE(WindowsAgreeWithTheWhole(Jpeg(Noise(4)), random));
}

bool DecodesEveryScan(const File& file) {
  codec::JpegErrors errors;
  std::optional<codec::JpegProgressiveDecoder> decoder;
  jpeg_progress_mgr progress{.progress_monitor = [](j_common_ptr jpeg) {
    auto& own = *static_cast<decltype(decoder)*>(jpeg->client_data);
    if (!own->DecodeScan()) jpeg->err->error_exit(jpeg);
  }};
  jpeg_decompress_struct jpeg{.err = &errors, .client_data = &decoder};
  const bool decoded = codec::CatchJump(errors.landing, [&] {
    jpeg_create_decompress(&jpeg);
    jpeg.progress = &progress;
    jpeg_mem_src(&jpeg, file.data(), file.size());
    jpeg_read_header(&jpeg, TRUE);
    decoder.emplace(jpeg, Rectangle{0, 0, jpeg.image_width / 2 + 1, 1});
    jpeg_start_decompress(&jpeg);
  });
  jpeg_destroy_decompress(&jpeg);
  return decoded;
}

void ExpectProgressiveTaken(const File& file, std::mt19937& random) {
  EXPECT_TRUE(DecodesEveryScan(file));
  EXPECT_TRUE(Pixels(Padded(file)).ok());
  EXPECT_TRUE(AgreesWithLibjpeg(Padded(file)));
  EXPECT_TRUE(WindowsAgreeWithTheWhole(Padded(file), random));
}

TEST(JpegProgressive, TakesAnyScansEvenIfTheLastAreLeftOut) {
  std::mt19937 random(4);
  for (int quality = 1; quality <= 100; ++quality) {
    SCOPED_TRACE(quality);
    const File file = RandomJpeg(random, quality % 4 == 0 ? 20 : 90, quality);
    ExpectProgressiveTaken(WithRandomScans(file, quality % 3 != 0, random), random);
  }
}

TEST(JpegProgressive, TakesAnySamplingAndCmyk) {
  std::mt19937 random(5);
  for (const auto& [across, down] : {std::pair{1, 2}, {4, 1}, {1, 4}, {3, 2}, {4, 2}, {2, 4}}) {
    SCOPED_TRACE(10 * across + down);
    const JpegOptions options{
        .scans = JpegScans::kProgressive, .subsample_x = across, .subsample_y = down};
    ExpectProgressiveTaken(Jpeg(Scene(101, 99, 3, 63, 1), options), random);
  }
  const File cmyk = Jpeg(Scene(50, 40, 4, 63, 1));
  const File progressive = WithRandomScans(cmyk, true, random);
  EXPECT_TRUE(DecodesEveryScan(progressive));
  EXPECT_EQ(Pixels(Padded(progressive)).value(), Pixels(cmyk).value());
  EXPECT_TRUE(WindowsAgreeWithTheWhole(Padded(progressive), random));
}

TEST(JpegProgressive, TakesScansOfManyChunksAndTheLongestRunsOfEmptyBlocks) {
  std::mt19937 random(6);
  ExpectProgressiveTaken(Jpeg(Scene(200, 150, 3, 255, 1), {.scans = JpegScans::kProgressive}),
                         random);
  Image flat{1500, 1500, 1, 8, std::vector(1500 * 1500, 90)};
  flat.values.back() = 255;
  ExpectProgressiveTaken(Jpeg(flat, {.scans = JpegScans::kProgressive}), random);
}

TEST(JpegProgressive, LeavesWhatIsUnusualToLibjpeg) {
  const File file = Jpeg(Scene(64, 64, 1, 255, 1), {.scans = JpegScans::kProgressive});
  const File table = {0xff, 0xc4};
  const auto first = std::search(file.begin(), file.end(), table.begin(), table.end());
  const auto second = std::search(first + 1, file.end(), table.begin(), table.end());
  const File first_scan_again = Without(file, 2) + File(first, second) + File{0xff, JPEG_EOI};
  for (const auto& [odd, decodes] :
       {std::pair{first_scan_again, true}, {Without(file, 9) + File{0xff, JPEG_EOI}, false}}) {
    EXPECT_FALSE(DecodesEveryScan(odd));
    EXPECT_EQ(Pixels(Padded(odd)).ok(), decodes);
    EXPECT_TRUE(AgreesWithLibjpeg(Padded(odd)));
  }
  EXPECT_TRUE(Pixels(Padded(Without(file, 2))).ok());
}

}  // namespace
}  // namespace pixmill::samples
