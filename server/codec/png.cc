// PNG, through libpng. It skips an animation's chunks, which leaves the default image.
#include <png.h>

#include <algorithm>
#include <array>
#include <bit>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <string_view>
#include <vector>

#include "server/codec/formats.h"

namespace pixmill::codec {
namespace {

constexpr bool kSwapBytes = std::endian::native == std::endian::little;
// libpng inflates whatever follows the last row, and that can be a thousand times its length.
constexpr size_t kMostSurplusBytes = 256 << 10;
constexpr int64_t kNanosecondsPerRow = 60;
// zlib's and libpng's own state.
constexpr int64_t kInflateBytes = 96 << 10;

// Turns libpng's errors into a jump to `landing`.
struct Errors {
  [[noreturn]] static void OnError(png_structp png, const char* text) {
    auto* self = static_cast<Errors*>(png_get_error_ptr(png));
    std::snprintf(self->message.data(), self->message.size(), "%s", text);
    std::longjmp(self->landing, 1);
  }

  // libpng drops a damaged optional chunk and goes on, but this one holds the pixels' alpha.
  static void OnWarning(png_structp png, const char* text) {
    if (std::string_view(text) == "tRNS: CRC error") OnError(png, text);
  }

  // libpng and zlib have no code for it, only several wordings.
  bool out_of_memory() const { return std::strstr(message.data(), "memory") != nullptr; }

  std::jmp_buf landing{};
  std::array<char, 200> message{};
};

class Reader {
 public:
  Reader(Bytes file, bool lenient) : rest_(file), lenient_(lenient) {}
  ~Reader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  int64_t width() const { return png_get_image_width(png_, info_); }
  int64_t height() const { return png_get_image_height(png_, info_); }

  Status ReadHeader() {
    RETURN_IF_ERROR(Call([&] {
      png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, &errors_, Errors::OnError,
                                    Errors::OnWarning);
      info_ = png_create_info_struct(png_);
      if (info_ == nullptr) return;
      png_set_read_fn(png_, this, Read);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
      // Skips every optional chunk but tRNS, so no text or profile is kept or inflated,
      // and one of any size is harmless.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_chunk_malloc_max(png_, 0);
      if (lenient_) png_set_crc_action(png_, PNG_CRC_DEFAULT, PNG_CRC_QUIET_USE);
      png_read_info(png_, info_);
    }));
    return info_ == nullptr ? OutOfMemory() : OkStatus();
  }

  ImageInfo Info() const {
    const int type = png_get_color_type(png_, info_);
    const int depth = png_get_bit_depth(png_, info_);
    const Model direct = (type & PNG_COLOR_MASK_COLOR) != 0 ? Model::kRgb : Model::kGray;
    return {.format = Format::kPng,
            .width = width(),
            .height = height(),
            .model = type == PNG_COLOR_TYPE_PALETTE ? Model::kPalette : direct,
            .has_alpha = HasAlphaChannel() || png_get_valid(png_, info_, PNG_INFO_tRNS) != 0,
            .depth = depth,
            .stored_channels = png_get_channels(png_, info_),
            .stored_dtype = depth == 16 ? DataType::kUint16 : DataType::kUint8};
  }

  Cost CostOf(const Canvas& canvas) const {
    const int64_t pixels = width() * height();
    const int64_t stored_bytes = height() * static_cast<int64_t>(png_get_rowbytes(png_, info_));
    const int64_t rows_kept = IsInterlaced() ? height() : 1;
    const int64_t rgb_bytes = png_get_bit_depth(png_, info_) == 16 ? 6 : 3;
    // libpng has two rows of up to 8 bytes a pixel.
    return {
        std::max(12 * pixels, 4 * stored_bytes) + kNanosecondsPerRow * StoredRows() +
            10 * std::ssize(rest_),
        kInflateBytes + 16 * width() + (NeedsLuma(canvas) ? rows_kept * width() * rgb_bytes : 0)};
  }

  // The last row verifies the last checksum, so nothing after the pixels is needed.
  Status ReadPixels(const Canvas& canvas) {
    if (lenient_) PrepareForDamage(canvas);
    // libpng's own luma does not round.
    if (NeedsLuma(canvas)) {
      return png_get_bit_depth(png_, info_) == 16 ? ReadThroughRgb<uint16_t>(canvas)
                                                  : ReadThroughRgb<uint8_t>(canvas);
    }
    ASSIGN_OR_RETURN(const int passes, StartRows(canvas));
    const Status status = Call([&] {
      for (int pass = 0; pass < passes; ++pass) {
        for (int64_t y = 0; y < canvas.height; ++y) png_read_row(png_, canvas.At(0, y), nullptr);
      }
    });
    return canvas.Excuses(status) ? OkStatus() : status;
  }

 private:
  static void Read(png_structp png, png_bytep out, size_t size) {
    Reader& self = *static_cast<Reader*>(png_get_io_ptr(png));
    self.ran_out_ = size > self.rest_.size();
    if (self.ran_out_) png_error(png, "end of file");
    if (self.rows_left_ == 0 && (self.surplus_bytes_ += size) > kMostSurplusBytes) {
      png_error(png, "far more pixel data than its size needs");
    }
    std::copy_n(self.rest_.data(), size, out);
    self.rest_ = self.rest_.subspan(size);
    // libpng reads ahead, and would lose the last rows that a cut chunk still holds.
    if (self.lenient_ && (png_get_io_state(png) & PNG_IO_CHUNK_HDR) != 0 &&
        HasTextAt({out, size}, 4, "IDAT")) {
      png_save_uint_32(out, std::min<size_t>(png_get_uint_32(out), self.rest_.size()));
    }
  }

  static void CountRow(png_structp png, png_row_infop /*info*/, png_bytep /*row*/) {
    --static_cast<Reader*>(png_get_io_ptr(png))->rows_left_;
  }

  // As in Pillow, the samples that are missing are 0.
  void PrepareForDamage(const Canvas& canvas) {
    png_set_crc_action(png_, PNG_CRC_QUIET_USE, PNG_CRC_QUIET_USE);
    png_set_option(png_, PNG_IGNORE_ADLER32, PNG_OPTION_ON);
    png_colorp colors = nullptr;
    int count = 0;
    if (Info().model != Model::kPalette || png_get_PLTE(png_, info_, &colors, &count) == 0) {
      canvas.FillBlack(/*clear=*/HasAlphaChannel());
      return;
    }
    png_bytep alphas = nullptr;
    const bool has_alphas = png_get_tRNS(png_, info_, &alphas, &count, nullptr) != 0 && count > 0;
    canvas.Fill(
        0, {{{colors->red, colors->green, colors->blue, has_alphas ? *alphas : uint8_t{255}}}});
  }

  bool HasAlphaChannel() const {
    return (png_get_color_type(png_, info_) & PNG_COLOR_MASK_ALPHA) != 0;
  }
  bool IsInterlaced() const { return png_get_interlace_type(png_, info_) != PNG_INTERLACE_NONE; }
  bool NeedsLuma(const Canvas& canvas) const {
    return canvas.color == Color::kGray &&
           (png_get_color_type(png_, info_) & PNG_COLOR_MASK_COLOR) != 0;
  }

  int64_t StoredRows() const {
    if (!IsInterlaced()) return height();
    int64_t rows = 0;
    for (int pass = 0; pass < PNG_INTERLACE_ADAM7_PASSES; ++pass) {
      if (PNG_PASS_COLS(width(), pass) > 0) rows += PNG_PASS_ROWS(height(), pass);
    }
    return rows;
  }

  template <typename Calls>
  Status Call(const Calls& calls) {
    if (CatchJump(errors_.landing, calls)) return OkStatus();
    if (ran_out_) return BadImage("the PNG file is cut short");
    if (errors_.out_of_memory()) return OutOfMemory();
    return BadImage("cannot decode the PNG file: ", errors_.message.data());
  }

  void ConvertTo(const Canvas& layout) {
    png_set_expand(png_);
    if (layout.color != Color::kGray) png_set_gray_to_rgb(png_);
    if (layout.blue_first()) png_set_bgr(png_);
    if (layout.has_alpha()) {
      png_set_add_alpha(png_, 0xffff, PNG_FILLER_AFTER);
    } else {
      png_set_strip_alpha(png_);
    }
    (layout.dtype == DataType::kUint8 ? png_set_scale_16 : png_set_expand_16)(png_);
  }

  // Has libpng give rows like those of `layout`. Returns how many passes over them it takes.
  StatusOr<int> StartRows(const Canvas& layout) {
    int passes = 0;
    RETURN_IF_ERROR(Call([&] {
      if (layout.stored()) {
        png_set_packing(png_);
      } else {
        ConvertTo(layout);
      }
      if (kSwapBytes && layout.dtype == DataType::kUint16) png_set_swap(png_);
      rows_left_ = StoredRows();
      png_set_read_user_transform_fn(png_, CountRow);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    }));
    if (static_cast<int64_t>(png_get_rowbytes(png_, info_)) != layout.row_bytes()) {
      return absl::InternalError("libpng gives rows of an unexpected size");
    }
    return passes;
  }

  template <typename Sample>
  Status ReadThroughRgb(const Canvas& canvas) {
    const DataType dtype = sizeof(Sample) == 1 ? DataType::kUint8 : DataType::kUint16;
    ASSIGN_OR_RETURN(const int passes,
                     StartRows({.width = canvas.width, .color = Color::kRgb, .dtype = dtype}));
    // Each pass of an interlaced file adds to the rows of the one before.
    const int64_t rows_kept = passes > 1 ? canvas.height : 1;
    std::vector<Sample> rows(rows_kept * canvas.width * 3);
    Status status = Call([&] {
      for (int pass = 0; pass < passes; ++pass) {
        for (int64_t y = 0; y < canvas.height; ++y) {
          Sample* row = &rows[y % rows_kept * canvas.width * 3];
          png_read_row(png_, reinterpret_cast<png_bytep>(row), nullptr);
          if (pass == passes - 1) canvas.Put(0, y, row, 3, canvas.width);
        }
      }
    });
    if (!canvas.Excuses(status)) return status;
    if (passes > 1) canvas.Put(0, 0, rows.data(), 3, canvas.width * canvas.height);
    return OkStatus();
  }

  Bytes rest_;
  bool lenient_;
  bool ran_out_ = false;
  int64_t rows_left_ = -1;
  size_t surplus_bytes_ = 0;
  Errors errors_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
};

}  // namespace

StatusOr<ImageInfo> ReadPngInfo(Bytes file) {
  Reader reader(file, /*lenient=*/true);
  RETURN_IF_ERROR(reader.ReadHeader());
  ImageInfo info = reader.Info();
  info.orientation = PngOrientation(file);
  return info;
}

StatusOr<Cost> DecodePngCost(Bytes file, const Canvas& canvas) {
  Reader reader(file, canvas.lenient);
  RETURN_IF_ERROR(reader.ReadHeader());
  RETURN_IF_ERROR(CheckSize(canvas, reader.width(), reader.height()));
  return reader.CostOf(canvas);
}

Status DecodePng(Bytes file, const Canvas& canvas) {
  Reader reader(file, canvas.lenient);
  RETURN_IF_ERROR(reader.ReadHeader());
  RETURN_IF_ERROR(CheckSize(canvas, reader.width(), reader.height()));
  return reader.ReadPixels(canvas);
}

}  // namespace pixmill::codec
