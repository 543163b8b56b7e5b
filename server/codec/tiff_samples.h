#pragma once

#include <tiffio.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "server/base/status.h"
#include "server/codec/canvas.h"

namespace pixmill::codec {

// A tag's value, else its default, else 0. T must be the type that libtiff gives it in.
template <typename T>
T TiffField(TIFF* tiff, uint32_t tag) {
  T value = 0;
  TIFFGetFieldDefaulted(tiff, tag, &value);
  return value;
}

// How a TIFF image's samples are packed and what they mean.
class TiffSamples {
 public:
  // Refuses by name what it cannot read, and has libtiff's JPEG decoder give RGB.
  static StatusOr<TiffSamples> Of(TIFF* tiff);

  // Fills in what follows the orientation.
  void Describe(ImageInfo& info) const;
  // Refuses by name the samples that only a stored canvas can take.
  Status CheckSuits(const Canvas& canvas) const;

  // PutRow cannot convert these.
  bool is_ycbcr() const { return photometric_ == PHOTOMETRIC_YCBCR; }
  // How many of the file's first planes PutRow reads.
  int planes(const Canvas& canvas) const {
    return !planar_ ? 1 : (canvas.stored() ? samples_per_pixel_ : used_samples());
  }
  // In one plane.
  int64_t RowBytes(int64_t width) const;

  int64_t NanosecondsPerPixel(const Canvas& canvas) const {
    return IsPlain() ? 2 : (canvas.stored() ? 8 * samples_per_pixel_ : 20);
  }

  // Converts `count` pixels onto the canvas at (x, y). Planes lie `plane_bytes` apart.
  void PutRow(const uint8_t* row, int64_t plane_bytes, int64_t count, const Canvas& canvas,
              int64_t x, int64_t y) const;

 private:
  enum class Alpha { kNone, kStraight, kPremultiplied };
  using Rgba = std::array<uint16_t, 4>;

  int used_samples() const { return color_samples_ + (alpha_ == Alpha::kNone ? 0 : 1); }
  // Whether a canvas takes the samples as they are.
  bool IsPlain() const;
  Status ReadColorModel(TIFF* tiff);
  Status ReadPalette(TIFF* tiff);
  uint32_t SampleAt(const uint8_t* row, int64_t index) const;
  Rgba ToRgba(std::array<uint32_t, 5> samples, DataType dtype) const;
  void CopyRow(const uint8_t* row, int64_t plane_bytes, int64_t count, uint8_t* out) const;

  int photometric_ = PHOTOMETRIC_MINISBLACK;
  int format_ = SAMPLEFORMAT_UINT;
  int bits_ = 8;
  DataType stored_dtype_ = DataType::kUint8;
  int samples_per_pixel_ = 1;
  int color_samples_ = 1;
  Alpha alpha_ = Alpha::kNone;
  bool planar_ = false;
  // Whose extra channels are masks.
  bool by_photoshop_ = false;
  std::vector<Rgba> palette_;
  // Of colours that it cannot convert; else empty.
  std::string foreign_colors_;
};

}  // namespace pixmill::codec
