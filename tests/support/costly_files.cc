#include "tests/support/costly_files.h"

#include <tiffio.h>
#include <webp/encode.h>

#include <algorithm>
#include <functional>

#include "server/base/status.h"

namespace pixmill::samples {
namespace {

File LossyWebp(const Image& image) {
  const File pixels(image.values.begin(), image.values.end());
  uint8_t* data = nullptr;
  const size_t size = (image.channels == 4 ? WebPEncodeRGBA : WebPEncodeRGB)(
      pixels.data(), image.width, image.height, image.width * image.channels, 90, &data);
  File file(data, data + size);
  WebPFree(data);
  return file;
}

Image WithBits(Image image, int bits) {
  for (int& value : image.values) value = bits > 8 ? value * 257 : value >> (8 - bits);
  image.bits = bits;
  return image;
}

struct Kind {
  std::string name;
  int channels;
  int longest_side;
  std::function<File(const Image&)> write;
};

Kind JpegKind(const std::string& name, int channels, const JpegOptions& options) {
  return {name + " JPEG", channels, 65500,
          [=](const Image& image) { return Jpeg(image, options); }};
}

Kind PngKind(const std::string& name, int channels, int bits, const PngOptions& options) {
  return {name + " PNG", channels, INT32_MAX,
          [=](const Image& image) { return Png(WithBits(image, bits), options); }};
}

// In one strip, unless it has tiles.
Kind TiffKind(const std::string& name, int channels, int bits, TiffOptions options) {
  const bool short_sides = options.compression == COMPRESSION_JPEG ||
                           options.compression == COMPRESSION_WEBP || options.tile_size > 0;
  return {name + " TIFF", channels, short_sides ? 4096 : INT32_MAX,
          [=](const Image& image) mutable {
            options.strip_rows = image.height;
            return Tiff({WithBits(image, bits)}, options);
          }};
}

std::vector<Kind> Kinds() {
  constexpr int kGrey = PHOTOMETRIC_MINISBLACK;
  constexpr auto kProgressive = JpegScans::kProgressive;
  return {
      JpegKind("baseline", 3, {.subsample_x = 2, .subsample_y = 2}),
      JpegKind("progressive", 3, {.scans = kProgressive, .subsample_x = 2, .subsample_y = 2}),
      JpegKind("progressive CMYK", 4, {.scans = kProgressive, .quality = 5}),
      JpegKind("tall-MCU", 3, {.subsample_y = 4, .quality = 5}),
      JpegKind("three-scan", 3, {.scans = JpegScans::kOnePerChannel, .quality = 5}),
      JpegKind("arithmetic", 1, {.scans = kProgressive, .arithmetic = true}),
      PngKind("1-bit", 1, 1, {}),
      PngKind("interlaced", 3, 8, {.interlaced = true}),
      PngKind("interlaced 16-bit", 4, 16, {.interlaced = true}),
      {"lossy WebP", 3, 16383, LossyWebp},
      {"lossy WebP with alpha", 4, 16383, LossyWebp},
      {"lossless WebP", 3, 16383, [](const Image& image) { return LosslessWebp(image); }},
      {"few-colour WebP", 3, 16383,
       [](const Image& image) { return AnimatedWebp({WithBits(image, 1)}, 2); }},
      TiffKind("plain", 3, 8, {}),
      {"many-strip TIFF", 1, INT32_MAX,
       [](const Image& image) { return Tiff({image}, {.photometric = kGrey, .strip_rows = 2}); }},
      TiffKind("tiled", 1, 8, {.photometric = kGrey, .tile_size = 128}),
      TiffKind("planar LZW", 3, 16, {.compression = COMPRESSION_LZW, .planar = true}),
      TiffKind("YCbCr", 3, 8, {PHOTOMETRIC_YCBCR, COMPRESSION_ADOBE_DEFLATE}),
      TiffKind("fax", 1, 1, {kGrey, COMPRESSION_CCITTFAX4}),
      TiffKind("PackBits", 1, 1, {kGrey, COMPRESSION_PACKBITS}),
      TiffKind("LZMA", 1, 8, {kGrey, COMPRESSION_LZMA}),
      TiffKind("Zstandard", 1, 8, {kGrey, COMPRESSION_ZSTD}),
      TiffKind("JPEG", 3, 8, {PHOTOMETRIC_YCBCR, COMPRESSION_JPEG}),
      TiffKind("WebP", 3, 8, {.compression = COMPRESSION_WEBP}),
  };
}

class BitWriter {
 public:
  void Put(int value, int bits) {
    for (int i = 0; i < bits; ++i, ++count_) {
      if (count_ % 8 == 0) bytes_.push_back(0);
      bytes_.back() |= (value >> i & 1) << count_ % 8;
    }
  }
  // A prefix code of the one symbol 0, which takes no bits.
  void PutEmptyCode() { Put(1, 4); }
  // One in which each of the first 256 symbols is its own 8 bits.
  void PutByteCode() {
    Put(0, 1);
    Put(12 - 4, 4);  // The twelfth length that may occur is 8, and it alone does.
    for (int i = 0; i < 12; ++i) Put(i == 11 ? 1 : 0, 3);
    Put(1, 1);
    Put(3, 3);  // 8 bits give the number of symbols.
    Put(256 - 2, 8);
  }
  void PutByteSymbol(int symbol) {
    for (int bit = 7; bit >= 0; --bit) Put(symbol >> bit, 1);
  }
  const File& bytes() const { return bytes_; }

 private:
  File bytes_;
  size_t count_ = 0;
};

File Chunk(std::string_view type, const File& data) {
  BitWriter length;
  length.Put(static_cast<int>(data.size()), 32);
  return Text(type) + length.bytes() + data + File(data.size() % 2);
}

}  // namespace

std::vector<NamedFile> CostlyFiles(int side) {
  std::vector<NamedFile> files = {
      {"WebP of many codes", WebpOfManyCodes(2000)},
      // A byte a pixel is lost among libwebp's tables in a smaller one.
      {"large WebP with alpha", LossyWebp(Scene(2 * side, 2 * side, 4, 2, 1))}};
  for (const Kind& kind : Kinds()) {
    const int longest = std::min(kind.longest_side, side * side);
    const int shortest = side * side / longest;
    for (const auto& [width, height] :
         {std::pair(side, side), std::pair(longest, shortest), std::pair(shortest, longest)}) {
      files.push_back({StrCat(kind.name, " of ", width, "x", height),
                       kind.write(Scene(width, height, kind.channels, 40, 1))});
    }
  }
  return files;
}

File WebpOfManyCodes(int groups) {
  BitWriter out;
  out.Put('/', 8);
  out.Put(4 * groups - 1, 14);  // A block of 4x4 pixels for each group.
  out.Put(4 - 1, 14);
  out.Put(0, 4 + 1 + 1);  // No alpha, transform or colour cache.
  out.Put(1, 1);          // An image of the blocks' groups follows.
  out.Put(0, 3 + 1);
  out.PutByteCode();
  out.PutByteCode();
  for (int code = 0; code < 3; ++code) out.PutEmptyCode();
  for (int group = 0; group < groups; ++group) {
    out.PutByteSymbol(group % 256);
    out.PutByteSymbol(group / 256);
  }
  for (int code = 0; code < 5 * groups; ++code) out.PutEmptyCode();
  return Chunk("RIFF", Text("WEBP") + Chunk("VP8L", out.bytes()));
}

File WebpOfManyChunks(int chunks) {
  File file = LosslessWebp(Noise(3), Exif(1, false)) + Text("RIFF") + File{12, 0, 0, 0} +
              Text("WEBPJUNK") + File{0, 0, 0, 0x7f};
  const File empty = Text("JUNK") + File(4);
  for (int i = 0; i < chunks; ++i) file.insert(file.end(), empty.begin(), empty.end());
  for (int i = 0; i < 4; ++i) file[4 + i] = static_cast<uint8_t>((file.size() - 8) >> 8 * i);
  return file;
}

}  // namespace pixmill::samples
