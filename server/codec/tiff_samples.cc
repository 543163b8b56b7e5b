#include "server/codec/tiff_samples.h"

#include <algorithm>
#include <cstring>

#include "server/base/checked.h"

namespace pixmill::codec {
namespace {

constexpr uint32_t kFull = 65535;

Status CheckSampleKind(int format, int bits) {
  const bool is_unsigned = format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_VOID;
  if (is_unsigned && bits >= 1 && bits <= 16) return OkStatus();
  const char* kind = "complex";
  if (is_unsigned) kind = "unsigned integer";
  if (format == SAMPLEFORMAT_INT) kind = "signed integer";
  if (format == SAMPLEFORMAT_IEEEFP) kind = "floating-point";
  return BadImage("a TIFF file of ", bits, "-bit ", kind,
                  " samples is not supported, only unsigned integers of 1 to 16 bits");
}

Status UnsupportedColors(const std::string& name) {
  return BadImage("a TIFF file in ", name,
                  " is not supported, only grey, palette, RGB, YCbCr and CMYK");
}

}  // namespace

StatusOr<TiffSamples> TiffSamples::Of(TIFF* tiff) {
  TiffSamples result;
  result.bits_ = TiffField<uint16_t>(tiff, TIFFTAG_BITSPERSAMPLE);
  result.samples_per_pixel_ = TiffField<uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL);
  result.planar_ = result.samples_per_pixel_ > 1 &&
                   TiffField<uint16_t>(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  RETURN_IF_ERROR(CheckSampleKind(TiffField<uint16_t>(tiff, TIFFTAG_SAMPLEFORMAT), result.bits_));
  RETURN_IF_ERROR(result.ReadColorModel(tiff));
  if (result.samples_per_pixel_ < result.color_samples_) {
    return BadImage("the TIFF file has too few samples per pixel for its colours");
  }
  if (result.samples_per_pixel_ > result.color_samples_) {
    uint16_t count = 0;
    const uint16_t* kinds = nullptr;
    if (TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) == 0 || count == 0) {
      // OpenCV writes alpha without declaring it.
      if (result.samples_per_pixel_ == result.color_samples_ + 1) result.alpha_ = Alpha::kStraight;
    } else if (kinds[0] != EXTRASAMPLE_UNSPECIFIED) {
      result.alpha_ = kinds[0] == EXTRASAMPLE_ASSOCALPHA ? Alpha::kPremultiplied : Alpha::kStraight;
    }
  }
  return result;
}

Status TiffSamples::ReadColorModel(TIFF* tiff) {
  uint16_t photometric = 0;
  if (TIFFGetField(tiff, TIFFTAG_PHOTOMETRIC, &photometric) == 0) {
    photometric = samples_per_pixel_ >= 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISWHITE;
  }
  photometric_ = photometric;
  switch (photometric) {
    case PHOTOMETRIC_MINISWHITE:
    case PHOTOMETRIC_MINISBLACK:
      return OkStatus();
    case PHOTOMETRIC_PALETTE:
      return ReadPalette(tiff);
    case PHOTOMETRIC_YCBCR:
      if (bits_ != 8) return BadImage("a TIFF file in YCbCr must have 8-bit samples");
      if (!planar_ && TiffField<uint16_t>(tiff, TIFFTAG_COMPRESSION) == COMPRESSION_JPEG) {
        TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
        photometric_ = PHOTOMETRIC_RGB;
      }
      [[fallthrough]];
    case PHOTOMETRIC_RGB:
      color_samples_ = 3;
      return OkStatus();
    case PHOTOMETRIC_SEPARATED:
      color_samples_ = 4;
      if (TiffField<uint16_t>(tiff, TIFFTAG_INKSET) == INKSET_CMYK) return OkStatus();
      return UnsupportedColors("spot colours");
    case PHOTOMETRIC_CIELAB:
    case PHOTOMETRIC_ICCLAB:
    case PHOTOMETRIC_ITULAB:
      return UnsupportedColors("Lab colours");
    default:
      return UnsupportedColors(StrCat("photometric interpretation ", photometric));
  }
}

Status TiffSamples::ReadPalette(TIFF* tiff) {
  const uint16_t* red = nullptr;
  const uint16_t* green = nullptr;
  const uint16_t* blue = nullptr;
  if (TIFFGetField(tiff, TIFFTAG_COLORMAP, &red, &green, &blue) == 0) {
    return BadImage("the TIFF file lacks its palette");
  }
  int bits_used = 0;
  for (int i = 0; i < 1 << bits_; ++i) {
    palette_.push_back({red[i], green[i], blue[i], 0});
    bits_used |= red[i] | green[i] | blue[i];
  }
  // Entries have 16 bits, but many writers put an 8-bit colour in one of the two bytes.
  if ((bits_used & 0x00ff) == 0 || (bits_used & 0xff00) == 0) {
    for (Rgba& color : palette_) {
      for (uint16_t& value : color) value = ((value >> 8) | (value & 0xff)) * 257;
    }
  }
  return OkStatus();
}

int64_t TiffSamples::RowBytes(int64_t width) const {
  return CeilDiv(width * (planar_ ? 1 : samples_per_pixel_) * bits_, 8);
}

uint32_t TiffSamples::SampleAt(const uint8_t* row, int64_t index) const {
  if (bits_ == 16) {  // libtiff has put these in the host's byte order.
    uint16_t value = 0;
    std::memcpy(&value, row + 2 * index, sizeof(value));
    return value;
  }
  const int64_t end_bit = (index + 1) * bits_;
  uint32_t window = 0;
  for (int64_t byte = index * bits_ / 8; byte * 8 < end_bit; ++byte) {
    window = window << 8 | row[byte];
  }
  return (window >> (-end_bit & 7)) & ((1U << bits_) - 1);
}

TiffSamples::Rgba TiffSamples::ToRgba(std::array<uint32_t, 5> samples) const {
  const uint32_t highest = (1U << bits_) - 1;
  const auto widen = [&](uint32_t value) {
    return static_cast<uint16_t>((value * kFull + highest / 2) / highest);
  };
  const uint32_t alpha = alpha_ == Alpha::kNone ? highest : samples[color_samples_];
  Rgba pixel{0, 0, 0, widen(alpha)};
  if (photometric_ == PHOTOMETRIC_PALETTE) {
    std::copy_n(palette_[samples[0]].begin(), 3, pixel.begin());
    return pixel;
  }
  for (int c = 0; c < color_samples_; ++c) {
    uint32_t& value = samples[c];
    if (alpha_ == Alpha::kPremultiplied) {  // Rounds down, as Pillow does.
      value = alpha == 0 ? 0 : std::min(value * highest / alpha, highest);
    }
    value = widen(photometric_ == PHOTOMETRIC_MINISWHITE ? highest - value : value);
  }
  for (int c = 0; c < 3; ++c) {
    pixel[c] = color_samples_ == 4 ? LightThrough(samples[c], samples[3], kFull)
                                   : samples[color_samples_ == 3 ? c : 0];
  }
  return pixel;
}

bool TiffSamples::IsPlain() const {
  return bits_ == 8 && !planar_ && samples_per_pixel_ == used_samples() &&
         alpha_ != Alpha::kPremultiplied &&
         (photometric_ == PHOTOMETRIC_MINISBLACK || photometric_ == PHOTOMETRIC_RGB);
}

void TiffSamples::PutRow(const uint8_t* row, int64_t plane_bytes, int64_t count,
                         const Canvas& canvas, int64_t x, int64_t y) const {
  if (IsPlain()) {
    canvas.Put(x, y, row, samples_per_pixel_, count);
    return;
  }
  // Going by way of 16 bits rounds as going straight to 8 would, since 65535 / 255 is odd.
  constexpr int64_t kRun = 256;
  std::array<uint16_t, 4 * kRun> run{};
  for (int64_t first = 0; first < count; first += kRun) {
    const int64_t length = std::min(kRun, count - first);
    for (int64_t i = 0; i < length; ++i) {
      std::array<uint32_t, 5> samples{};
      for (int s = 0; s < used_samples(); ++s) {
        samples[s] = planar_ ? SampleAt(row + s * plane_bytes, first + i)
                             : SampleAt(row, (first + i) * samples_per_pixel_ + s);
      }
      std::ranges::copy(ToRgba(samples), &run[4 * i]);
    }
    canvas.Put(x + first, y, run.data(), 4, length);
  }
}

}  // namespace pixmill::codec
