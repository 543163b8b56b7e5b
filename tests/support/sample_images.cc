#include "tests/support/sample_images.h"

#include <sys/mman.h>
#include <tiffio.h>
#include <unistd.h>
#include <webp/encode.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>

// After <cstdio>, which it needs.
#include <jpeglib.h>

namespace pixmill::samples {
namespace {

constexpr int kWidth = 37;
constexpr int kHeight = 43;

File Number(size_t value, int bytes, bool big_endian) {
  File out;
  for (int i = 0; i < bytes; ++i) out.push_back(value >> 8 * (big_endian ? bytes - 1 - i : i));
  return out;
}
File Big(size_t value, int bytes) { return Number(value, bytes, true); }
File Little(size_t value, int bytes) { return Number(value, bytes, false); }

// High bits first, padded to a whole byte.
File Pack(const std::vector<int>& values, int bits) {
  if (bits == 8) return {values.begin(), values.end()};
  File out((values.size() * bits + 7) / 8);
  size_t at = 0;
  for (const int value : values) {
    for (int bit = bits - 1; bit >= 0; --bit, ++at) {
      out[at / 8] |= (value >> bit & 1) << (7 - at % 8);
    }
  }
  return out;
}

// 0 outside the image.
int ValueAt(const Image& image, int x, int y, int channel) {
  if (x >= image.width || y >= image.height) return 0;
  return image.values[(y * image.width + x) * image.channels + channel];
}

File RiffChunk(std::string_view type, const File& data) {
  return Text(type) + Little(data.size(), 4) + data + File(data.size() % 2);
}

File WebpPixelChunk(const Image& image) {
  const File pixels = Pack(image.values, 8);
  const auto encode = image.channels == 4 ? WebPEncodeLosslessRGBA : WebPEncodeLosslessRGB;
  uint8_t* data = nullptr;
  const size_t size =
      encode(pixels.data(), image.width, image.height, image.width * image.channels, &data);
  File chunk(data + 12, data + size);
  WebPFree(data);
  return chunk;
}

File ExtendedWebp(uint32_t flags, int width, int height, const File& chunks) {
  const File header = Little(flags, 4) + Little(width - 1, 3) + Little(height - 1, 3);
  return RiffChunk("RIFF", Text("WEBP") + RiffChunk("VP8X", header) + chunks);
}

void SetTiffTags(TIFF* tiff, const Image& image, const TiffOptions& options) {
  TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, image.width);
  TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, image.height);
  TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, image.channels);
  TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, image.bits);
  TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, options.sample_format);
  TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, options.photometric);
  TIFFSetField(tiff, TIFFTAG_COMPRESSION, options.compression);
  TIFFSetField(tiff, TIFFTAG_ORIENTATION, options.orientation);
  TIFFSetField(tiff, TIFFTAG_PLANARCONFIG,
               options.planar ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG);
  if (!options.extra_samples.empty()) {
    TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, static_cast<int>(options.extra_samples.size()),
                 options.extra_samples.data());
  }
  if (const size_t colors = options.palette.size() / 3; colors > 0) {
    const uint16_t* red = options.palette.data();
    TIFFSetField(tiff, TIFFTAG_COLORMAP, red, red + colors, red + 2 * colors);
  }
  if (options.compression == COMPRESSION_JPEG) {
    TIFFSetField(tiff, TIFFTAG_JPEGQUALITY, 100);
    TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
  } else if (options.photometric == PHOTOMETRIC_YCBCR) {
    TIFFSetField(tiff, TIFFTAG_YCBCRSUBSAMPLING, 1, 1);
  }
}

// One row of a strip or tile, with every channel if `plane` is negative.
File TiffRow(const Image& image, int left, int width, int y, int plane) {
  std::vector<int> values;
  for (int x = left; x < left + width; ++x) {
    for (int c = 0; c < image.channels; ++c) {
      if (plane < 0 || plane == c) values.push_back(ValueAt(image, x, y, c));
    }
  }
  if (image.bits != 16) return Pack(values, image.bits);
  const std::vector<uint16_t> native(values.begin(), values.end());
  File row(2 * native.size());
  std::memcpy(row.data(), native.data(), row.size());
  return row;
}

void WriteTiffPixels(TIFF* tiff, const Image& image, const TiffOptions& options) {
  const bool tiled = options.tile_size > 0;
  const int width = tiled ? options.tile_size : image.width;
  const int height = tiled ? options.tile_size : options.strip_rows;
  if (tiled) TIFFSetField(tiff, TIFFTAG_TILEWIDTH, width);
  TIFFSetField(tiff, tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, height);
  const auto write = tiled ? TIFFWriteEncodedTile : TIFFWriteEncodedStrip;
  uint32_t index = 0;
  for (int plane = 0; plane < (options.planar ? image.channels : 1); ++plane) {
    for (int top = 0; top < image.height; top += height) {
      for (int left = 0; left < image.width; left += width) {
        File block;
        for (int y = top; y < top + height && (tiled || y < image.height); ++y) {
          block = std::move(block) + TiffRow(image, left, width, y, options.planar ? plane : -1);
        }
        write(tiff, index++, block.data(), std::ssize(block));
      }
    }
  }
}

}  // namespace

Image Noise(int channels, int bits) {
  Image image{kWidth, kHeight, channels, bits};
  std::mt19937 random(channels * 100 + bits);
  for (int i = 0; i < kWidth * kHeight * channels; ++i) {
    image.values.push_back(static_cast<int>(random() >> (32 - bits)));
  }
  return image;
}

Image Scene(int width, int height, int channels, int roughness, uint32_t seed) {
  Image image{width, height, channels};
  std::mt19937 random(seed);
  for (int i = 0; i < width * height * channels; ++i) {
    const int channel = i % channels;
    const int slope = (i / channels % width) * (5 - 2 * channel) + i / channels / width * 3;
    const int noise = static_cast<int>(random() % (2 * roughness + 1)) - roughness;
    image.values.push_back(
        std::clamp(std::abs((slope + 170 * channel) % 510 - 255) + noise, 0, 255));
  }
  return image;
}

Image Flat(const std::vector<int>& pixel) {
  Image image{kWidth, kHeight, static_cast<int>(pixel.size())};
  for (int i = 0; i < kWidth * kHeight; ++i) {
    image.values.insert(image.values.end(), pixel.begin(), pixel.end());
  }
  return image;
}

File operator+(File first, const File& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

File Text(std::string_view text) { return {text.begin(), text.end()}; }

File Exif(int orientation, bool big_endian) {
  const auto number = [&](size_t value, int bytes) { return Number(value, bytes, big_endian); };
  const auto entry = [&](int tag, int value) {
    return number(tag, 2) + number(TIFF_SHORT, 2) + number(1, 4) + number(value, 2) + File(2);
  };
  return Text(big_endian ? "MM" : "II") + number(42, 2) + number(8, 4) + number(2, 2) +
         entry(TIFFTAG_IMAGEWIDTH, 7) + entry(TIFFTAG_ORIENTATION, orientation) + File(4);
}

File Jpeg(const Image& image, const JpegOptions& options) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct jpeg{.err = jpeg_std_error(&errors)};
  errors.emit_message = [](j_common_ptr, int) {};  // It remarks on 16-bit quantization steps.
  jpeg_create_compress(&jpeg);
  uint8_t* data = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &data, &size);
  jpeg.image_width = image.width;
  jpeg.image_height = image.height;
  jpeg.input_components = image.channels;
  jpeg.in_color_space =
      std::array{JCS_GRAYSCALE, JCS_UNKNOWN, JCS_RGB, JCS_CMYK}[image.channels - 1];
  jpeg_set_defaults(&jpeg);
  if (options.space != JpegSpace::kUsual) {
    jpeg_set_colorspace(&jpeg, options.space == JpegSpace::kRgb ? JCS_RGB : JCS_YCCK);
  }
  jpeg_set_quality(&jpeg, options.quality, FALSE);
  jpeg.optimize_coding = options.optimize ? TRUE : FALSE;
  if (options.long_codes) {
    for (JHUFF_TBL* table : {jpeg.dc_huff_tbl_ptrs[0], jpeg.dc_huff_tbl_ptrs[1],
                             jpeg.ac_huff_tbl_ptrs[0], jpeg.ac_huff_tbl_ptrs[1]}) {
      std::reverse(table->huffval,
                   table->huffval + std::accumulate(table->bits + 1, std::end(table->bits), 0));
    }
  }
  jpeg.comp_info[0].h_samp_factor = options.subsample_x;
  jpeg.comp_info[0].v_samp_factor = options.subsample_y;
  for (int c = 0; c < image.channels; ++c) jpeg.comp_info[c].v_samp_factor *= options.mcu_rows;
  jpeg.restart_interval = options.restart_interval;
  jpeg.arith_code = options.arithmetic ? TRUE : FALSE;
  if (options.omit_adobe_marker) jpeg.write_Adobe_marker = FALSE;
  if (options.scans == JpegScans::kProgressive) jpeg_simple_progression(&jpeg);
  const std::array<jpeg_scan_info, 3> scans{{{1, {0}, 0, 63}, {1, {1}, 0, 63}, {1, {2}, 0, 63}}};
  if (options.scans == JpegScans::kOnePerChannel) {
    jpeg.scan_info = scans.data();
    jpeg.num_scans = image.channels;
  }
  jpeg_start_compress(&jpeg, TRUE);
  if (!options.exif.empty()) {
    // XMP shares EXIF's marker.
    for (const File& segment : {Text("XMP"), Text("Exif") + File(2) + options.exif, Text("XMP")}) {
      jpeg_write_marker(&jpeg, JPEG_APP0 + 1, segment.data(), segment.size());
    }
  }
  File pixels = Pack(image.values, 8);
  for (size_t at = 0; at < pixels.size(); at += pixels.size() / image.height) {
    uint8_t* row = &pixels[at];
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  File file(data, data + size);
  std::free(data);
  return file;
}

Image ReadJpeg(const File& file) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct jpeg{.err = jpeg_std_error(&errors)};
  jpeg_create_decompress(&jpeg);
  jpeg_mem_src(&jpeg, file.data(), file.size());
  jpeg_read_header(&jpeg, TRUE);
  jpeg_start_decompress(&jpeg);
  Image image{static_cast<int>(jpeg.output_width), static_cast<int>(jpeg.output_height),
              jpeg.output_components};
  File row(static_cast<size_t>(image.width) * image.channels);
  for (int y = 0; y < image.height; ++y) {
    uint8_t* start = row.data();
    jpeg_read_scanlines(&jpeg, &start, 1);
    image.values.insert(image.values.end(), row.begin(), row.end());
  }
  jpeg_destroy_decompress(&jpeg);
  return image;
}

File PngChunk(std::string_view type, const File& data) {
  const File body = Text(type) + data;
  return Big(data.size(), 4) + body + Big(crc32_z(0, body.data(), body.size()), 4);
}

File Png(const Image& image, const PngOptions& options) {
  using Pass = std::array<int, 4>;  // Left, top, and the steps across and down.
  std::vector<Pass> passes = {{0, 0, 1, 1}};
  if (options.interlaced) {
    passes = {{0, 0, 8, 8}, {4, 0, 8, 8}, {0, 4, 4, 8}, {2, 0, 4, 4},
              {0, 2, 2, 4}, {1, 0, 2, 2}, {0, 1, 1, 2}};
  }
  File rows;
  for (const auto& [left, top, across, down] : passes) {
    for (int y = top; y < image.height && left < image.width; y += down) {
      std::vector<int> values;
      for (int x = left; x < image.width; x += across) {
        for (int c = 0; c < image.channels; ++c) values.push_back(ValueAt(image, x, y, c));
      }
      rows = std::move(rows) + File{0} + Pack(values, image.bits);
    }
  }
  uLongf size = compressBound(rows.size());
  File deflated(size);
  compress(deflated.data(), &size, rows.data(), rows.size());
  deflated.resize(size);
  const bool indexed = !options.palette.empty();
  const int color_type = indexed ? 3 : std::array{0, 4, 2, 6}[image.channels - 1];
  const File header = Big(image.width, 4) + Big(image.height, 4) + Big(image.bits, 1) +
                      Big(color_type, 1) + Big(options.interlaced ? 1 : 0, 3);
  return Text("\x89PNG\r\n\x1a\n") + PngChunk("IHDR", header) +
         (indexed ? PngChunk("PLTE", options.palette) : File()) + options.before_pixels +
         PngChunk("IDAT", deflated) + options.after_pixels + PngChunk("IEND", {});
}

File LosslessWebp(const Image& image, const File& exif) {
  if (exif.empty()) return RiffChunk("RIFF", Text("WEBP") + WebpPixelChunk(image));
  constexpr uint32_t kHasExif = 0x08;
  return ExtendedWebp(kHasExif, image.width, image.height,
                      WebpPixelChunk(image) + RiffChunk("EXIF", exif));
}

File AnimatedWebp(const std::vector<Image>& frames, int margin) {
  constexpr uint32_t kAnimatedWithAlpha = 0x12;
  File chunks = RiffChunk("ANIM", File(6, 0xff));
  for (const Image& frame : frames) {
    const File header = Little(margin / 2, 3) + Little(margin / 2, 3) + Little(frame.width - 1, 3) +
                        Little(frame.height - 1, 3) + Little(100, 4);
    chunks = chunks + RiffChunk("ANMF", header + WebpPixelChunk(frame));
  }
  return ExtendedWebp(kAnimatedWithAlpha, frames[0].width + margin, frames[0].height + margin,
                      chunks);
}

File Tiff(const std::vector<Image>& pages, const TiffOptions& options) {
  const int memory = memfd_create("tiff", 0);
  TIFF* tiff = TIFFFdOpen(dup(memory), "sample", options.mode);
  for (const Image& page : pages) {
    SetTiffTags(tiff, page, options);
    WriteTiffPixels(tiff, page, options);
    TIFFWriteDirectory(tiff);
  }
  TIFFClose(tiff);
  File file(lseek(memory, 0, SEEK_END));
  file.resize(pread(memory, file.data(), file.size(), 0));
  close(memory);
  return file;
}

File WithTiffTag(File file, int tag, uint32_t value) {
  size_t entry = (file[4] | file[5] << 8 | file[6] << 16) + 2;
  while ((file.at(entry) | file.at(entry + 1) << 8) != tag) entry += 12;
  std::ranges::copy(Little(TIFF_LONG, 2) + Little(1, 4) + Little(value, 4), &file[entry + 2]);
  return file;
}

}  // namespace pixmill::samples
