#include "server/codec/codec.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <tiff.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/codec_checks.h"
#include "tests/support/sample_images.h"

namespace pixmill::samples {
namespace {

using codec::Color;
using codec::Format;
using codec::ReadInfo;
using testing::ElementsAre;
using testing::HasSubstr;

File Head(const File& file, size_t size) { return {file.data(), file.data() + size}; }
File Tail(const File& file, size_t from) { return {file.data() + from, file.data() + file.size()}; }
size_t Find(const File& file, const File& part) {
  return std::search(file.begin(), file.end(), part.begin(), part.end()) - file.begin();
}
File Overwritten(File file, size_t at, const File& bytes) {
  std::ranges::copy(bytes, &file.at(at));
  return file;
}

constexpr int64_t kTenSeconds = 10'000'000'000;

StatusOr<int64_t> TimeOf(const File& file) {
  ASSIGN_OR_RETURN(const codec::ImageInfo info, ReadInfo(file));
  ASSIGN_OR_RETURN(const codec::Cost cost,
                   codec::DecodeCost(file, info, codec::Color::kRgb, DataType::kUint8));
  return cost.nanoseconds;
}

// Gives each pixel the values that `change` makes of its own.
template <typename Change>
Image Mapped(const Image& image, int bits, const Change& change) {
  Image out{image.width, image.height, 0, bits};
  for (size_t i = 0; i < image.values.size(); i += image.channels) {
    const std::vector<int> pixel = change(&image.values[i]);
    out.channels = static_cast<int>(pixel.size());
    out.values.insert(out.values.end(), pixel.begin(), pixel.end());
  }
  return out;
}

std::vector<JpegOptions> JpegKinds() {
  return {{},
          {.space = JpegSpace::kRgb},
          {.subsample_x = 2, .subsample_y = 2},
          {.subsample_x = 4},
          {.subsample_y = 2, .restart_interval = 2},
          {.scans = JpegScans::kProgressive, .subsample_x = 2},
          {.scans = JpegScans::kOnePerChannel}};
}

TEST(Jpeg, PixelsEqualLibjpegsDefaults) {
  std::vector<File> files = {Jpeg(Noise(1)), Jpeg(Noise(3), {.arithmetic = true})};
  for (const JpegOptions& kind : JpegKinds()) files.push_back(Jpeg(Noise(3), kind));
  for (const File& file : files) EXPECT_TRUE(DecodesTo(file, ReadJpeg(file)));
}

TEST(Jpeg, InksAreInvertedOnlyUnderAdobesMarker) {
  const Image rgb = Flat({204, 124, 4});
  const Image inverted = Flat({255, 155, 5, 204});
  EXPECT_TRUE(DecodesTo(Jpeg(inverted), rgb));
  EXPECT_TRUE(DecodesTo(Jpeg(inverted, {.space = JpegSpace::kYcck}), rgb, 1));
  EXPECT_TRUE(DecodesTo(Jpeg(Flat({0, 100, 250, 51}), {.omit_adobe_marker = true}), rgb));
}

TEST(Jpeg, StrayBytesAndAMissingEndMarkerAreHarmless) {
  for (const JpegOptions& kind : JpegKinds()) {
    const File file = Jpeg(Noise(3), kind);
    const File unended = Head(file, file.size() - 2);
    const size_t table = Find(file, {0xff, 0xdb});
    for (const File& untidy : {file + File(999), file + file, unended, unended + File{0xff},
                               unended + File(999), unended + File(99, 7) + File{0xff, 0xd9},
                               Head(file, table) + File(2) + Tail(file, table)}) {
      const auto pixels = Decoded(untidy);
      ASSERT_TRUE(pixels.ok()) << pixels.status();
      EXPECT_EQ(*pixels, ReadJpeg(file).values);
    }
  }
}

TEST(Jpeg, EveryCutIsAnErrorBetweenScansToo) {
  std::vector<JpegOptions> kinds = JpegKinds();
  kinds.push_back({.arithmetic = true});
  Image image = Noise(3);
  image.width = image.height = 9;
  image.values.resize(size_t{9} * 9 * 3);
  for (const JpegOptions& kind : kinds) {
    const File file = Jpeg(image, kind);
    for (size_t size = 2; size < file.size() - 2; ++size) {
      ASSERT_THAT(Decoded(Head(file, size)).status().ToString(), HasSubstr("cut short")) << size;
    }
  }
}

TEST(Jpeg, LostPixelsAreAnErrorThoughTheFileGoesOn) {
  const File file = Jpeg(Noise(3));
  const File half = Head(file, file.size() / 2);
  EXPECT_TRUE(IsRefused(half + File{0xff, 0xd9}, "premature end"));
  EXPECT_TRUE(IsRefused(half + File(4 * file.size()), "cut short"));
  const File restarts = Jpeg(Noise(3), {.restart_interval = 2});
  EXPECT_TRUE(IsRefused(
      Head(restarts, Find(restarts, {0xff, 0xd1})) + Tail(restarts, Find(restarts, {0xff, 0xd2})),
      "RST1"));
}

TEST(Jpeg, ScansAreBounded) {
  const File file = Jpeg(Flat({9}), {.scans = JpegScans::kProgressive});
  // A whole first pass over coefficient 63 may come any number of times.
  const File table = File{0xff, 0xc4, 0, 20, 0x10, 1} + File(15) + File{0};
  const File scan = File{0xff, 0xda, 0, 8, 1, 1, 0, 63, 63, 0} + File(4);
  File many = Head(file, file.size() - 2) + table + scan;
  EXPECT_TRUE(DecodesTo(many, Flat({9})));
  for (int i = 0; i < 256; ++i) many = many + scan;
  EXPECT_TRUE(IsRefused(many, "more than 256 scans"));
  EXPECT_THAT(TimeOf(many).status().ToString(), HasSubstr("more than 256 scans"));
  // What only looks like a scan, in a comment or after the end, does not count.
  const File comment = File{0xff, 0xfe, 0x7f, 0xff} + many + File(0x7ffd - many.size());
  EXPECT_TRUE(TimeOf(Head(file, 2) + comment + Tail(file, 2) + many).ok());
}

TEST(Jpeg, EachScanOfALargeImageCountsAsWork) {
  const auto enlarged = [](const File& file, uint8_t frame) {
    return Overwritten(file, Find(file, {0xff, frame}) + 5, {0x3e, 0x80, 0x3e, 0x80});
  };
  const File usual = enlarged(Jpeg(Noise(3), {.scans = JpegScans::kProgressive}), 0xc2);
  EXPECT_LT(*TimeOf(usual), kTenSeconds);
  File many = Head(usual, usual.size() - 2);
  for (int i = 0; i < 200; ++i) many = many + File{0xff, 0xda, 0, 8, 1, 1, 0, 63, 63, 0, 0};
  EXPECT_GT(*TimeOf(many), kTenSeconds);
  EXPECT_GT(*TimeOf(enlarged(Jpeg(Noise(3), {.arithmetic = true}), 0xc9)), kTenSeconds);
}

TEST(Png, DataAfterTheLastRowIsBounded) {
  for (const bool interlaced : {false, true}) {
    const File whole = Png(Scene(400, 400, 3, 255, 1), {.interlaced = interlaced});
    EXPECT_TRUE(DecodesTo(whole, Scene(400, 400, 3, 255, 1)));
  }
  const auto with_height_1 = [](const File& file) {
    const File header = Overwritten(Tail(Head(file, 29), 16), 4, {0, 0, 0, 1});
    return Head(file, 8) + PngChunk("IHDR", header) + Tail(file, 33);
  };
  EXPECT_TRUE(DecodesTo(with_height_1(Png(Scene(400, 9, 3, 255, 1))), Scene(400, 1, 3, 255, 1)));
  EXPECT_TRUE(IsRefused(with_height_1(Png(Scene(400, 400, 3, 255, 1))), "far more pixel data"));
}

TEST(Tiff, StripsThatShareTheirBytesCountAsWork) {
  constexpr int kStrips = 20'000;
  const auto word = [](uint32_t value) {
    return File{uint8_t(value), uint8_t(value >> 8), uint8_t(value >> 16), uint8_t(value >> 24)};
  };
  const auto entry = [&](int tag, int count, int value) {
    return word(tag | 4 << 16) + word(count) + word(value);
  };
  // One grey pixel a strip, deflated. The offsets and the lengths are the same list.
  const auto with_strips_of = [&](int bytes) {
    File file = Text("II*") + File(1) + word(8) + File{8, 0} + entry(256, 1, 1) +
                entry(257, 1, kStrips) + entry(258, 1, 8) + entry(259, 1, 8) + entry(262, 1, 1) +
                entry(273, kStrips, 200) + entry(278, 1, 1) + entry(279, kStrips, 200);
    file.resize(200);
    const File number = word(bytes);
    for (int i = 0; i < kStrips; ++i) file.insert(file.end(), number.begin(), number.end());
    return file + File(400'000);
  };
  EXPECT_LT(*TimeOf(with_strips_of(9)), kTenSeconds / 10);
  EXPECT_GT(*TimeOf(with_strips_of(200'000)), kTenSeconds);
}

TEST(Jpeg, OtherKindsAreRefusedByName) {
  const File file = Jpeg(Noise(3));
  const size_t frame = Find(file, {0xff, 0xc0});
  const File twelve_bits = Overwritten(Overwritten(file, frame + 1, {0xc1}), frame + 4, {12});
  const File lossless = Overwritten(file, frame + 1, {0xc3});
  EXPECT_TRUE(IsRefused(twelve_bits, "precision 12"));
  EXPECT_TRUE(IsRefused(lossless, "lossless"));
  // Or the device would decode them.
  EXPECT_FALSE(codec::ReadBaselineJpeg(twelve_bits));
  EXPECT_FALSE(codec::ReadBaselineJpeg(lossless));
  EXPECT_TRUE(IsRefused(Jpeg(Noise(2)), "2 channels"));
}

TEST(Png, EveryDepthIsScaledWithRounding) {
  for (const bool interlaced : {false, true}) {
    for (const int bits : {1, 2, 4, 8, 16}) {
      for (int channels = 1; channels <= (bits < 8 ? 1 : 4); ++channels) {
        const Image image = Noise(channels, bits);
        EXPECT_TRUE(DecodesTo(Png(image, {.interlaced = interlaced}), image))
            << channels << "x" << bits << " interlaced " << interlaced;
      }
    }
  }
}

TEST(Png, PalettesAndTransparentColoursGiveAlpha) {
  const File palette = {10, 20, 30, 40, 50, 60, 70, 80, 90, 250, 0, 130};
  const File alphas = {0, 77, 255, 255};
  const Image indices = Noise(1, 2);
  const File file =
      Png(indices, {.palette = palette, .before_pixels = PngChunk("tRNS", Head(alphas, 2))});
  EXPECT_TRUE(DecodesTo(file, Mapped(indices, 8, [&](const int* index) {
                          const uint8_t* rgb = &palette[size_t{3} * *index];
                          return std::vector<int>{rgb[0], rgb[1], rgb[2], alphas[*index]};
                        })));
  EXPECT_TRUE(IsRefused(Overwritten(file, Find(file, Text("tRNS")) + 4, {1}), "CRC"));
  EXPECT_TRUE(DecodesTo(Png(indices, {.before_pixels = PngChunk("tRNS", {0, 2})}),
                        Mapped(indices, 2, [](const int* grey) {
                          return std::vector{*grey, *grey == 2 ? 0 : 3};
                        })));
}

TEST(Png, GammaAndLaterFramesChangeNothing) {
  const File before = PngChunk("gAMA", {0, 0, 10, 0}) + PngChunk("acTL", {0, 0, 0, 2, 0, 0, 0, 0}) +
                      PngChunk("prVt", File(9'000'000));
  const File file =
      Png(Noise(3), {.before_pixels = before, .after_pixels = PngChunk("fdAT", File(30))});
  EXPECT_EQ(Decoded(file).value(), Noise(3).values);
}

TEST(Png, OnlyTheEndChunkMayBeMissing) {
  const File file = Png(Noise(1, 2), {.interlaced = true});
  const size_t end = file.size() - 12;
  EXPECT_TRUE(DecodesTo(Head(file, end), Noise(1, 2)));
  for (size_t size = 4; size < end; ++size) {
    ASSERT_TRUE(IsRefused(Head(file, size), "cut short"));
    ASSERT_FALSE(Decoded(Overwritten(file, size, {static_cast<uint8_t>(file[size] ^ 0x80)})).ok());
  }
}

TEST(Webp, KeepsColourAndAlpha) {
  EXPECT_TRUE(DecodesTo(LosslessWebp(Noise(3)), Noise(3)));
  // The encoder discards the colour under an alpha of 0.
  const Image rgba = Mapped(Noise(4), 8, [](const int* pixel) {
    return std::vector{pixel[0], pixel[1], pixel[2], pixel[3] | 1};
  });
  EXPECT_TRUE(DecodesTo(LosslessWebp(rgba) + File(99), rgba));
}

TEST(Webp, AnAnimationGivesItsFirstFrameOnAClearCanvas) {
  const Image first = Flat({1, 2, 3, 200});
  Image canvas{first.width + 4, first.height + 4, 4};
  for (int i = 0; i < canvas.width * canvas.height; ++i) {
    const bool covered = i % canvas.width >= 4 && i / canvas.width >= 4;
    for (int c = 0; c < 4; ++c) canvas.values.push_back(covered ? first.values[c] : 0);
  }
  EXPECT_TRUE(DecodesTo(AnimatedWebp({first, Noise(4)}, 4), canvas));
}

TEST(Webp, CutsAndDamageAreErrors) {
  const File file = LosslessWebp(Noise(3));
  for (size_t size = 12; size < file.size(); size += 7) {
    ASSERT_TRUE(IsRefused(Head(file, size), "cut short"));
  }
  EXPECT_TRUE(IsRefused(Overwritten(file, 25, File(40, 0xff)), "damaged"));
}

TEST(Tiff, EveryLayoutGivesTheSamePixels) {
  const std::vector<TiffOptions> layouts = {
      {},
      {.compression = COMPRESSION_LZW, .tile_size = 16, .mode = "wb"},
      {.compression = COMPRESSION_ADOBE_DEFLATE, .planar = true, .mode = "w8"},
      {.compression = COMPRESSION_PACKBITS, .tile_size = 32, .planar = true, .mode = "wb8"}};
  for (TiffOptions layout : layouts) {
    for (const auto& [channels, bits] : {std::pair{1, 1},
                                         {1, 4},
                                         {1, 8},
                                         {1, 12},
                                         {2, 8},
                                         {3, 5},
                                         {3, 8},
                                         {3, 16},
                                         {4, 8},
                                         {4, 16}}) {
      layout.photometric = channels < 3 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB;
      layout.extra_samples.assign(1 - channels % 2, EXTRASAMPLE_UNASSALPHA);
      const Image image = Noise(channels, bits);
      EXPECT_TRUE(DecodesTo(Tiff({image}, layout), image))
          << channels << "x" << bits << " " << layout.mode;
    }
  }
}

TEST(Tiff, GivesTheFirstPage) {
  EXPECT_TRUE(DecodesTo(Tiff({Noise(3), Flat({1, 2, 3})}), Noise(3)));
}

TEST(Tiff, ColourModelsBecomeRgb) {
  const File fax = Tiff({Noise(1, 1)}, {PHOTOMETRIC_MINISWHITE, COMPRESSION_CCITTFAX4});
  EXPECT_TRUE(
      DecodesTo(fax, Mapped(Noise(1, 1), 1, [](const int* ink) { return std::vector{1 - *ink}; })));
  EXPECT_TRUE(
      DecodesTo(Tiff({Flat({0, 100, 250, 51})}, {PHOTOMETRIC_SEPARATED}), Flat({204, 124, 4})));
  const Image orange = Flat({200, 100, 50});
  EXPECT_TRUE(DecodesTo(Tiff({Flat({124, 86, 182})}, {PHOTOMETRIC_YCBCR}), orange, 1));
  EXPECT_TRUE(DecodesTo(Tiff({orange}, {PHOTOMETRIC_YCBCR, COMPRESSION_JPEG}), orange, 1));
}

TEST(Tiff, PalettesMayHoldEightBitColoursInEitherByte) {
  const Image rgb = Mapped(Noise(1, 1), 8, [](const int* index) {
    return *index == 0 ? std::vector{255, 200, 0} : std::vector{1, 130, 254};
  });
  for (const int scale : {1, 256, 257}) {
    TiffOptions options{.photometric = PHOTOMETRIC_PALETTE};
    for (const int value : {255, 1, 200, 130, 0, 254}) options.palette.push_back(value * scale);
    EXPECT_TRUE(DecodesTo(Tiff({Noise(1, 1)}, options), rgb)) << scale;
  }
}

TEST(Tiff, ACutPaletteIsAnErrorNotGrey) {
  const File file = Tiff(
      {Noise(1)}, {.photometric = PHOTOMETRIC_PALETTE, .palette = std::vector<uint16_t>(768, 257)});
  EXPECT_TRUE(DecodesTo(file, Flat({1, 1, 1})));
  EXPECT_TRUE(IsRefused(Head(file, file.size() - 1), "ColorMap"));
}

TEST(Tiff, TheFourthSampleMeansWhatTheFileSays) {
  const Image stored = Flat({10, 20, 51, 51});
  EXPECT_TRUE(DecodesTo(Tiff({stored}), stored));
  EXPECT_TRUE(
      DecodesTo(Tiff({stored}, {.extra_samples = {EXTRASAMPLE_UNSPECIFIED}}), Flat({10, 20, 51})));
  const TiffOptions premultiplied{.extra_samples = {EXTRASAMPLE_ASSOCALPHA}};
  EXPECT_TRUE(DecodesTo(Tiff({stored}, premultiplied), Flat({50, 100, 255, 51})));
  EXPECT_TRUE(DecodesTo(Tiff({Flat({9, 9, 9, 0})}, premultiplied), Flat({0, 0, 0, 0})));
}

TEST(Tiff, OtherKindsAreRefusedByName) {
  const Image image = Noise(3, 16);
  EXPECT_TRUE(IsRefused(Tiff({image}, {.sample_format = SAMPLEFORMAT_IEEEFP}), "floating-point"));
  EXPECT_TRUE(IsRefused(Tiff({image}, {.sample_format = SAMPLEFORMAT_INT}), "16-bit signed"));
  EXPECT_TRUE(IsRefused(Tiff({Noise(3, 24)}), "24-bit unsigned"));
  EXPECT_TRUE(IsRefused(Tiff({image}, {PHOTOMETRIC_CIELAB}), "Lab"));
  EXPECT_TRUE(IsRefused(WithTiffTag(Tiff({image}), TIFFTAG_COMPRESSION, COMPRESSION_JBIG), "JBIG"));
  EXPECT_TRUE(IsRefused(Tiff({image}, {PHOTOMETRIC_SEPARATED}), "too few samples"));
}

TEST(Tiff, LostPixelsAreAnError) {
  Image strip = Noise(1, 8);
  strip.height = 16;
  for (const int compression : {COMPRESSION_NONE, COMPRESSION_LZW, COMPRESSION_ADOBE_DEFLATE,
                                COMPRESSION_PACKBITS, COMPRESSION_JPEG, COMPRESSION_CCITTFAX4}) {
    if (compression == COMPRESSION_CCITTFAX4) strip.bits = 1;
    const File file = Tiff({strip}, {PHOTOMETRIC_MINISBLACK, compression});
    ASSERT_TRUE(Decoded(file).ok()) << compression;
    EXPECT_TRUE(IsRefused(Head(file, file.size() / 2), "cut short")) << compression;
    EXPECT_TRUE(IsRefused(WithTiffTag(file, TIFFTAG_STRIPOFFSETS, file.size() - 9), "cut short"));
    if (compression == COMPRESSION_NONE) continue;  // libtiff works out the right count.
    EXPECT_TRUE(IsRefused(WithTiffTag(file, TIFFTAG_STRIPBYTECOUNTS, 50), "damaged"))
        << compression;
  }
}

TEST(Tiff, BlocksOutOfProportionToTheImageAreRefused) {
  const File file = Tiff(
      {Noise(1)},
      {.photometric = PHOTOMETRIC_MINISBLACK, .compression = COMPRESSION_LZW, .tile_size = 64});
  EXPECT_TRUE(IsRefused(WithTiffTag(file, TIFFTAG_TILEWIDTH, 1 << 30), "far too large"));
  const File rgb = WithTiffTag(file, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_RGB);
  EXPECT_TRUE(IsRefused(WithTiffTag(rgb, TIFFTAG_SAMPLESPERPIXEL, 60000), "far too large"));
}

TEST(ReadInfo, GivesTheOrientationInEachFormatAndDecodeIgnoresIt) {
  const Image image = Noise(3);
  for (int orientation = 1; orientation <= 8; ++orientation) {
    const File exif = Exif(orientation, orientation % 2 == 0);
    const File jpeg = Jpeg(image, {.exif = exif});
    const File ycbcr =
        Tiff({image}, {.photometric = PHOTOMETRIC_YCBCR, .orientation = orientation});
    EXPECT_EQ(Decoded(ycbcr).value(), Decoded(Tiff({image}, {PHOTOMETRIC_YCBCR})).value());
    for (const auto& [format, file] :
         {std::pair{Format::kJpeg, jpeg},
          {Format::kPng, Png(image, {.before_pixels = PngChunk("eXIf", exif)})},
          {Format::kPng, Png(image, {.after_pixels = PngChunk("eXIf", exif)})},
          {Format::kWebp, LosslessWebp(image, exif)},
          {Format::kWebp, LosslessWebp(image, Text("Exif") + File(2) + exif)},
          {Format::kTiff, Tiff({image}, {.orientation = orientation})}}) {
      const codec::ImageInfo info = ReadInfo(file).value();
      EXPECT_EQ(info.format, format);
      EXPECT_THAT((std::vector<int64_t>{info.width, info.height, info.orientation}),
                  ElementsAre(image.width, image.height, orientation));
      EXPECT_EQ(Decoded(file).value(), (format == Format::kJpeg ? ReadJpeg(jpeg) : image).values);
    }
  }
}

TEST(ReadInfo, BadExifMeansUpright) {
  const File good = Exif(6, true);
  std::vector<File> blocks = {Exif(0, true), Exif(9, true), Overwritten(good, 4, File(4, 0xff))};
  for (size_t size = 1; size < good.size() - 6; ++size) blocks.push_back(Head(good, size));
  for (const File& exif : blocks) {
    EXPECT_EQ(ReadInfo(Jpeg(Flat({0}), {.exif = exif})).value().orientation, 1);
  }
}

TEST(ReadInfo, GivesASizeThatNoMemoryCouldHold) {
  const File jpeg = Jpeg(Noise(3), {.scans = JpegScans::kProgressive});
  EXPECT_EQ(ReadInfo(Overwritten(jpeg, Find(jpeg, {0xff, 0xc2}) + 5, File(4, 0xf0))).value().width,
            0xf0f0);
  const File header = PngChunk("IHDR", File(8, 0x7f) + File{16, 6, 0, 0, 0});
  EXPECT_EQ(ReadInfo(Overwritten(Png(Noise(3)), 8, header)).value().width, 0x7f7f7f7f);
  EXPECT_EQ(ReadInfo(AnimatedWebp({Noise(3)}, 60000)).value().width, 60000 + Noise(3).width);
  const File tiff = WithTiffTag(Tiff({Noise(3)}), TIFFTAG_IMAGELENGTH, 2'000'000'000);
  EXPECT_EQ(ReadInfo(tiff).value().height, 2'000'000'000);
}

TEST(ReadInfo, NamesTheFormatsThatItRefuses) {
  for (const auto& [start, name] : {std::pair{File(4) + Text("ftypisom"), "is MP4"},
                                    {Text("8BPS"), "is Photoshop"},
                                    {File(4) + Text("jP  "), "is JPEG 2000"},
                                    {File{0xff, 0x0a}, "is JPEG XL"},
                                    {Text("\n<!doctype HTML>"), "is HTML"},
                                    {Text("{\"error\": 404}"), "is JSON"},
                                    {Text("BMW is a maker of cars"), "not an image"},
                                    {Text("%PDF-1.7"), "is PDF"},
                                    {Text("<?xml version='1.0'?><svg>"), "is SVG"},
                                    {Text("P6\n1 1"), "is PNM"},
                                    {Text("hello"), "not an image"},
                                    {File(), "is empty"}}) {
    EXPECT_TRUE(IsRefused(start, name));
    EXPECT_TRUE(IsRefused(start, "JPEG, PNG, WebP, TIFF, GIF, BMP, AVIF and HEIC"));
  }
}

TEST(Decode, RefusesABufferOfTheWrongSizeOrType) {
  const File file = Png({1, 1, 1, 8, {7}});
  File pixels(4);
  EXPECT_EQ(ReasonOf(Decode(file, Color::kRgb, DataType::kUint8, pixels)), Reason::kBadRequest);
  EXPECT_EQ(ReasonOf(Decode(file, Color::kGray, DataType::kInt32, pixels)), Reason::kBadRequest);
}

}  // namespace
}  // namespace pixmill::samples
