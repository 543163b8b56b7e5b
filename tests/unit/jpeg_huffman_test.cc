// Holds the host's own Huffman decoder to libjpeg's.
#include "server/codec/jpeg_huffman.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <random>
#include <string>
#include <vector>

// jpeglib.h needs <cstdio> before it, and jerror.h needs jpeglib.h.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "server/codec/formats.h"
#include "tests/support/jpeg_mutations.h"
#include "tests/support/sample_images.h"

namespace pixmill::samples {
namespace {

using codec::JpegHuffmanDecoder;

// What libjpeg alone makes of a file.
struct Reference : jpeg_error_mgr {
  explicit Reference(const File& file) : jpeg_error_mgr() {
    jpeg_decompress_struct jpeg{.err = jpeg_std_error(this)};
    error_exit = Refuse;
    emit_message = [](j_common_ptr codec, int level) {
      constexpr std::array kHarmless = {JWRN_EXTRANEOUS_DATA, JWRN_JFIF_MAJOR, JWRN_ADOBE_XFORM,
                                        JWRN_NOT_SEQUENTIAL, JWRN_JPEG_EOF};
      if (level < 0 && std::ranges::count(kHarmless, codec->err->msg_code) == 0) Refuse(codec);
    };
    refused = !codec::CatchJump(landing, [&] {
      jpeg_create_decompress(&jpeg);
      jpeg_mem_src(&jpeg, file.data(), file.size());
      jpeg_read_header(&jpeg, TRUE);
      jpeg.out_color_space = JCS_RGB;
      jpeg_start_decompress(&jpeg);
      const size_t row_bytes = size_t{3} * jpeg.output_width;
      pixels.resize(row_bytes * jpeg.output_height);
      for (size_t at = 0; at < pixels.size(); at += row_bytes) {
        uint8_t* row = &pixels[at];
        jpeg_read_scanlines(&jpeg, &row, 1);
      }
    });
    jpeg_destroy_decompress(&jpeg);
  }

  static void Refuse(j_common_ptr codec) {
    auto* self = static_cast<Reference*>(codec->err);
    self->format_message(codec, self->message.data());
    std::longjmp(self->landing, 1);
  }

  std::jmp_buf landing{};
  bool refused = false;
  std::array<char, JMSG_LENGTH_MAX> message{};
  File pixels;
};

StatusOr<File> Pixels(const File& file) {
  ASSIGN_OR_RETURN(const codec::ImageInfo info, codec::ReadJpegInfo(file));
  File pixels(info.width * info.height * 3);
  RETURN_IF_ERROR(codec::DecodeJpeg(file, {pixels.data(), info.width, info.height}));
  return pixels;
}

testing::AssertionResult AgreesWithLibjpeg(const File& file) {
  const Reference want(file);
  const StatusOr<File> got = Pixels(file);
  if (got.ok()) {
    if (want.refused) return testing::AssertionFailure() << "libjpeg says " << want.message.data();
    return testing::AssertionResult(*got == want.pixels) << "the pixels differ";
  }
  const std::string message(got.status().message());
  // libjpeg does not mind a file that is filled up with zeros.
  const bool agrees = message.find("cut short") != std::string::npos
                          ? want.refused || file.back() == 0
                          : want.refused && message.ends_with(want.message.data());
  return testing::AssertionResult(agrees) << message << "; libjpeg says " << want.message.data();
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

// DecodeJpeg() leaves a short scan to libjpeg, but counts the bytes that follow it.
File Padded(const File& file) { return file + File(8192, 'x'); }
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
  EXPECT_TRUE(WindowsAgreeWithTheWhole(Jpeg(Noise(3), {.scans = JpegScans::kProgressive}), random));
}

}  // namespace
}  // namespace pixmill::samples
