// Writes image files of the kinds that the codec reads but does not write.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace pixmill::samples {

using File = std::vector<uint8_t>;

// Interleaved samples, row by row.
struct Image {
  int width = 0;
  int height = 0;
  int channels = 0;
  int bits = 8;
  std::vector<int> values;
};

// The same each time, of a size that fills no byte, block, strip or tile exactly.
Image Noise(int channels, int bits = 8);
// A gradient with `roughness` (0 to 255) of noise on it.
Image Scene(int width, int height, int channels, int roughness, uint32_t seed);
Image Flat(const std::vector<int>& pixel);

File operator+(File first, const File& second);
File Text(std::string_view text);
File Exif(int orientation, bool big_endian);

enum class JpegSpace { kUsual, kRgb, kYcck };
enum class JpegScans { kOne, kProgressive, kOnePerChannel };
struct JpegOptions {
  JpegSpace space = JpegSpace::kUsual;
  JpegScans scans = JpegScans::kOne;
  int subsample_x = 1;
  int subsample_y = 1;
  int restart_interval = 0;
  bool arithmetic = false;
  bool omit_adobe_marker = false;
  File exif;
  int quality = 100;
  bool optimize = false;
  // Multiplies every component's vertical sampling factor.
  int mcu_rows = 1;
  // Gives the commonest symbols the longest codes.
  bool long_codes = false;
};
File Jpeg(const Image& image, const JpegOptions& options = {});
// By libjpeg with its defaults.
Image ReadJpeg(const File& file);

struct PngOptions {
  bool interlaced = false;
  File palette;
  // Whole chunks.
  File before_pixels;
  File after_pixels;
};
File Png(const Image& image, const PngOptions& options = {});
File PngChunk(std::string_view type, const File& data);

// Of RGB or RGBA.
File LosslessWebp(const Image& image, const File& exif = {});
// Frames lie at the bottom right of a canvas that is an even `margin` larger.
File AnimatedWebp(const std::vector<Image>& frames, int margin);

struct TiffOptions {
  int photometric = 2;  // RGB
  int compression = 1;  // None
  int sample_format = 1;
  int orientation = 1;
  // 0 for strips.
  int tile_size = 0;
  bool planar = false;
  // libtiff's: "b" adds big-endian, and "8" BigTIFF.
  const char* mode = "w";
  std::vector<uint16_t> extra_samples;
  // All the reds, then the greens, then the blues.
  std::vector<uint16_t> palette;
  int strip_rows = 16;
};
File Tiff(const std::vector<Image>& pages, const TiffOptions& options = {});
// Overwrites a one-number tag of a little-endian file's first page.
File WithTiffTag(File file, int tag, uint32_t value);

}  // namespace pixmill::samples
