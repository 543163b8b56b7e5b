// Writes PNG, through libpng.
#include <png.h>
#include <zlib.h>

#include <array>
#include <bit>
#include <cstdio>

#include "server/codec/writers.h"

namespace pixmill::codec {
namespace {

constexpr int64_t kNanosecondsPerWrittenRow = 60;
constexpr int64_t kDeflateBytes = 320 << 10;

// Turns libpng's errors into a jump to `landing`.
struct WriteErrors {
  [[noreturn]] static void OnError(png_structp png, const char* text) {
    auto* self = static_cast<WriteErrors*>(png_get_error_ptr(png));
    std::snprintf(self->message.data(), self->message.size(), "%s", text);
    std::longjmp(self->landing, 1);
  }

  // libpng and zlib have no code for it, only several wordings.
  bool out_of_memory() const { return std::strstr(message.data(), "memory") != nullptr; }

  std::jmp_buf landing{};
  std::array<char, 200> message{};
};

void Append(png_structp png, png_bytep data, size_t size) {
  auto& file = *static_cast<std::vector<uint8_t>*>(png_get_io_ptr(png));
  if (!TryAppend(file, {data, size})) png_error(png, "out of memory");
}

}  // namespace

Cost EncodePngCost(const Picture& picture) {
  // Each row starts with its filter's number, and noise grows by the chunks' framing.
  const int64_t rows = (picture.row_bytes() + 1) * picture.height;
  const int64_t file = SaturatingAdd(rows, rows / 64);
  return Cost{SaturatingMultiply(rows, 20), SaturatingMultiply(file, kGrowth)} +
         Cost{kNanosecondsPerWrittenRow * picture.height, kDeflateBytes + 2 * picture.row_bytes()};
}

StatusOr<std::vector<uint8_t>> EncodePng(const Picture& picture) {
  WriteErrors errors;
  std::vector<uint8_t> file;
  png_structp png = nullptr;
  png_infop info = nullptr;
  const bool written = CatchJump(errors.landing, [&] {
    png = png_create_write_struct(PNG_LIBPNG_VER_STRING, &errors, WriteErrors::OnError,
                                  [](png_structp, const char*) {});
    info = png_create_info_struct(png);
    if (info == nullptr) return;
    png_set_write_fn(png, &file, Append, [](png_structp) {});
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    const int color_type = picture.channels == 1   ? PNG_COLOR_TYPE_GRAY
                           : picture.channels == 3 ? PNG_COLOR_TYPE_RGB
                                                   : PNG_COLOR_TYPE_RGBA;
    png_set_IHDR(png, info, picture.width, picture.height, 8 * SizeOf(picture.dtype), color_type,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    // Speed before size: one filter, and no search for matches.
    png_set_filter(png, PNG_FILTER_TYPE_DEFAULT, PNG_FILTER_SUB);
    png_set_compression_level(png, Z_BEST_SPEED);
    png_set_compression_strategy(png, Z_RLE);
    png_write_info(png, info);
    if (std::endian::native == std::endian::little) png_set_swap(png);
    for (int64_t y = 0; y < picture.height; ++y) {
      png_write_row(png, picture.pixels + y * picture.row_bytes());
    }
    png_write_end(png, nullptr);
  });
  const bool out_of_memory = info == nullptr || errors.out_of_memory();
  png_destroy_write_struct(&png, &info);
  if (out_of_memory) return OutOfMemory();
  if (written) return file;
  return absl::InternalError(StrCat("cannot encode a PNG file: ", errors.message.data()));
}

}  // namespace pixmill::codec
