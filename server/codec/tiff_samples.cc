#include "server/codec/tiff_samples.h"

#include <algorithm>
#include <cstring>

#include "server/base/checked.h"

namespace pixmill::codec {
namespace {

constexpr uint32_t kFull = 65535;

constexpr char kUseStored[] = "; set stored to get its samples";

std::string KindOfSamples(int format, int bits) {
  const char* kind = "complex";
  if (format == SAMPLEFORMAT_UINT) kind = "unsigned integer";
  if (format == SAMPLEFORMAT_INT) kind = "signed integer";
  if (format == SAMPLEFORMAT_IEEEFP) kind = "floating-point";
  return StrCat("a TIFF file of ", bits, "-bit ", kind, " samples");
}

StatusOr<DataType> TypeThatHolds(int format, int bits) {
  if (format == SAMPLEFORMAT_UINT && bits >= 1 && bits <= 16) {
    return bits <= 8 ? DataType::kUint8 : DataType::kUint16;
  }
  if (format == SAMPLEFORMAT_UINT && bits == 32) return DataType::kInt64;
  using enum DataType;
  for (const DataType dtype : {kInt8, kInt16, kInt32, kInt64, kFloat16, kFloat32, kFloat64}) {
    const int own_format = IsFloat(dtype) ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_INT;
    if (format == own_format && bits == 8 * SizeOf(dtype)) return dtype;
  }
  return BadImage(KindOfSamples(format, bits), " is not supported");
}

template <typename To, typename From>
void Store(From value, uint8_t* out) {
  const auto converted = static_cast<To>(value);
  std::memcpy(out, &converted, sizeof(To));
}

}  // namespace

StatusOr<TiffSamples> TiffSamples::Of(TIFF* tiff) {
  TiffSamples result;
  result.bits_ = TiffField<uint16_t>(tiff, TIFFTAG_BITSPERSAMPLE);
  result.samples_per_pixel_ = TiffField<uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL);
  result.planar_ = result.samples_per_pixel_ > 1 &&
                   TiffField<uint16_t>(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const int format = TiffField<uint16_t>(tiff, TIFFTAG_SAMPLEFORMAT);
  if (format != SAMPLEFORMAT_VOID) result.format_ = format;
  ASSIGN_OR_RETURN(result.stored_dtype_, TypeThatHolds(result.format_, result.bits_));
  RETURN_IF_ERROR(result.ReadColorModel(tiff));
  uint32_t resource_bytes = 0;
  const void* resources = nullptr;
  result.by_photoshop_ = TIFFGetField(tiff, TIFFTAG_PHOTOSHOP, &resource_bytes, &resources) != 0;
  if (result.samples_per_pixel_ < result.color_samples_) {
    return BadImage("the TIFF file has too few samples per pixel for its colours");
  }
  if (result.samples_per_pixel_ > result.color_samples_ && result.foreign_colors_.empty()) {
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

void TiffSamples::Describe(ImageInfo& info) const {
  info.model =
      color_samples_ == 1 ? Model::kGray : (color_samples_ == 3 ? Model::kRgb : Model::kCmyk);
  if (photometric_ == PHOTOMETRIC_PALETTE) info.model = Model::kPalette;
  if (!foreign_colors_.empty()) info.model = Model::kOther;
  info.has_alpha = alpha_ != Alpha::kNone;
  info.depth = bits_;
  info.stored_channels = is_ycbcr() ? 3 : samples_per_pixel_;
  info.stored_dtype = stored_dtype_;
}

Status TiffSamples::CheckSuits(const Canvas& canvas) const {
  if (canvas.stored()) return OkStatus();
  if (format_ != SAMPLEFORMAT_UINT || bits_ > 16) {
    return BadImage(KindOfSamples(format_, bits_), " has no fixed range of colours", kUseStored);
  }
  if (!foreign_colors_.empty()) {
    return BadImage("a TIFF file in ", foreign_colors_, " cannot be converted", kUseStored);
  }
  // Pillow opens two bands as the first.
  const bool is_grey = color_samples_ == 1 && photometric_ != PHOTOMETRIC_PALETTE;
  if (is_grey && !by_photoshop_ && samples_per_pixel_ > (canvas.lenient ? 2 : used_samples())) {
    return BadImage("the TIFF file has ", samples_per_pixel_,
                    " bands, and does not say that they are colours", kUseStored);
  }
  return OkStatus();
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
      return bits_ <= 16 ? ReadPalette(tiff) : OkStatus();
    case PHOTOMETRIC_YCBCR:
      if (bits_ != 8 || stored_dtype_ != DataType::kUint8) {
        return BadImage(KindOfSamples(format_, bits_), " in YCbCr is not supported");
      }
      if (!planar_ && TiffField<uint16_t>(tiff, TIFFTAG_COMPRESSION) == COMPRESSION_JPEG) {
        TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
        photometric_ = PHOTOMETRIC_RGB;
      }
      [[fallthrough]];
    case PHOTOMETRIC_RGB:
      color_samples_ = 3;
      return OkStatus();
    case PHOTOMETRIC_SEPARATED:
      if (TiffField<uint16_t>(tiff, TIFFTAG_INKSET) == INKSET_CMYK) {
        color_samples_ = 4;
      } else {
        foreign_colors_ = "spot colours";
      }
      return OkStatus();
    case PHOTOMETRIC_CIELAB:
    case PHOTOMETRIC_ICCLAB:
    case PHOTOMETRIC_ITULAB:
      foreign_colors_ = "Lab colours";
      return OkStatus();
    default:
      foreign_colors_ = StrCat("photometric interpretation ", photometric);
      return OkStatus();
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

TiffSamples::Rgba TiffSamples::ToRgba(std::array<uint32_t, 5> samples, DataType dtype) const {
  const uint32_t highest = (1U << bits_) - 1;
  const auto widen = [&](uint32_t value) {
    return static_cast<uint16_t>((value * kFull + highest / 2) / highest);
  };
  const uint32_t alpha = alpha_ == Alpha::kNone ? highest : samples[color_samples_];
  Rgba pixel{0, 0, 0, widen(alpha)};
  if (photometric_ == PHOTOMETRIC_PALETTE) {
    for (int c = 0; c < 3; ++c) {
      const uint16_t value = palette_[samples[0]][c];
      pixel[c] =
          dtype == DataType::kUint8 ? (value >> 8) * 257 : value;  // Pillow's is the high byte.
    }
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
  return bits_ == 8 && format_ == SAMPLEFORMAT_UINT && !planar_ &&
         samples_per_pixel_ == used_samples() && alpha_ != Alpha::kPremultiplied &&
         (photometric_ == PHOTOMETRIC_MINISBLACK || photometric_ == PHOTOMETRIC_RGB);
}

void TiffSamples::CopyRow(const uint8_t* row, int64_t plane_bytes, int64_t count,
                          uint8_t* out) const {
  const int64_t size = SizeOf(stored_dtype_);
  const bool same_size = bits_ == 8 * size;
  if (same_size && !planar_) {
    std::memcpy(out, row, count * samples_per_pixel_ * size);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    for (int s = 0; s < samples_per_pixel_; ++s, out += size) {
      const uint8_t* samples = planar_ ? row + s * plane_bytes : row;
      const int64_t index = planar_ ? i : i * samples_per_pixel_ + s;
      if (same_size) {
        std::memcpy(out, samples + index * size, size);
      } else if (bits_ == 32) {
        uint32_t value = 0;
        std::memcpy(&value, samples + index * sizeof(value), sizeof(value));
        Store<int64_t>(value, out);
      } else {
        (size == 1 ? Store<uint8_t, uint32_t> : Store<uint16_t, uint32_t>)(SampleAt(samples, index),
                                                                           out);
      }
    }
  }
}

void TiffSamples::PutRow(const uint8_t* row, int64_t plane_bytes, int64_t count,
                         const Canvas& canvas, int64_t x, int64_t y) const {
  if (canvas.stored()) {
    CopyRow(row, plane_bytes, count, canvas.At(x, y));
    return;
  }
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
      std::ranges::copy(ToRgba(samples, canvas.dtype), &run[4 * i]);
    }
    canvas.Put(x + first, y, run.data(), 4, length);
  }
}

}  // namespace pixmill::codec
