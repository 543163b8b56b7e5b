// BMP. It is read here because stb_image lacks run lengths and accepts a cut file, and the other
// libraries that read it bring a whole toolkit.
#include <algorithm>
#include <array>
#include <bit>

#include "server/codec/formats.h"

namespace pixmill::codec {
namespace {

constexpr size_t kFileHeaderBytes = 14;
// The headers of OS/2's first version and of Windows 3. Later ones extend the second.
constexpr size_t kCoreHeaderBytes = 12;
constexpr size_t kInfoHeaderBytes = 40;
// No run is longer.
constexpr int64_t kRun = 256;

enum Compression { kNone, kRle8, kRle4, kMasks, kJpeg, kPng, kMasksWithAlpha };

// Red, green, blue and alpha.
using Masks = std::array<uint32_t, 4>;

struct Header {
  int64_t width = 0;
  int64_t height = 0;
  bool top_down = false;
  int bits = 0;
  uint64_t compression = kNone;
  Masks masks{};
  Palette palette{};
  // To the end of the file.
  Bytes pixels;
  Bytes profile;

  bool has_palette() const { return bits <= 8; }
  bool has_masks() const { return compression == kMasks || compression == kMasksWithAlpha; }
  bool has_runs() const { return compression == kRle8 || compression == kRle4; }
  // Of the rows in the file's order.
  int64_t CanvasRow(int64_t row) const { return top_down ? row : height - 1 - row; }
};

Status CutShort() { return BadImage("the BMP file is cut short"); }

Status CheckKind(const Header& header) {
  if (header.width <= 0 || header.height == 0) return BadImage("the BMP file has no pixels");
  if (header.compression == kJpeg || header.compression == kPng) {
    return BadImage("a BMP file that wraps a JPEG or PNG file is not supported");
  }
  const int bits = header.bits;
  const bool usual = bits == 24 || (bits <= 32 && std::has_single_bit<unsigned>(bits));
  if (usual && (header.compression == kNone || (header.has_masks() && !header.has_palette()) ||
                (header.has_runs() && bits == (header.compression == kRle8 ? 8 : 4)))) {
    return OkStatus();
  }
  return BadImage("a BMP file of ", bits, " bits a pixel with compression ", header.compression,
                  " is not supported");
}

// As in Pillow, a fourth byte is alpha only if the header has masks.
Masks DefaultMasks(const Header& header) {
  if (header.bits == 16) return {0x7c00, 0x3e0, 0x1f, 0};
  return {0xff0000, 0xff00, 0xff, header.bits == 32 && header.has_masks() ? 0xff000000 : 0};
}

StatusOr<Header> ReadHeader(Bytes file) {
  const Bytes rest = Slice(file, kFileHeaderBytes);
  size_t size = LittleEndianAt(rest, 0, 4);
  if (rest.size() < std::max(size, kCoreHeaderBytes)) return CutShort();
  // 0 for a field that this version of the header lacks.
  const auto field = [&](size_t offset, size_t bytes) {
    return LittleEndianAt(Slice(rest, 0, size), offset, bytes);
  };
  const auto side = [&](size_t index) -> int64_t {
    if (size == kCoreHeaderBytes) return static_cast<uint16_t>(field(4 + 2 * index, 2));
    return static_cast<int32_t>(field(4 + 4 * index, 4));
  };
  Header header{.width = side(0),
                .height = std::abs(side(1)),
                .top_down = side(1) < 0,
                .bits = static_cast<int>(field(size == kCoreHeaderBytes ? 10 : 14, 2)),
                .compression = field(16, 4)};
  RETURN_IF_ERROR(CheckKind(header));
  if (header.has_masks()) {
    // They follow a header that has no room for them.
    size = std::max<size_t>(size, kInfoHeaderBytes + (header.compression == kMasks ? 12 : 16));
    for (size_t c = 0; c < 4; ++c) header.masks[c] = field(kInfoHeaderBytes + 4 * c, 4);
  }
  if (header.masks == Masks{} && !header.has_palette()) header.masks = DefaultMasks(header);
  if (HasTextAt(Slice(rest, 0, size), 56, "DEBM")) {
    header.profile = Slice(rest, field(112, 4), field(116, 4));
  }

  const size_t entry_bytes = size == kCoreHeaderBytes ? 3 : 4;
  const size_t colors = field(32, 4) != 0 ? field(32, 4) : size_t{1} << std::min(header.bits, 8);
  const size_t table_bytes = header.has_palette() ? colors * entry_bytes : 0;
  const Bytes table = Slice(rest, size, table_bytes);
  for (size_t i = 0; i < header.palette.size(); ++i) {
    const Bytes bgr = Slice(table, i * entry_bytes, 3);
    header.palette[i] = {0, 0, 0, 255};
    if (bgr.size() == 3) header.palette[i] = {bgr[2], bgr[1], bgr[0], 255};
  }
  // Some writers leave the palette out of the offset, or give none.
  const size_t stated = LittleEndianAt(file, 10, 4);
  const size_t end = kFileHeaderBytes + size;
  header.pixels = Slice(file, stated > end ? stated : end + table_bytes);
  return header;
}

// The first in a byte has its highest bits.
uint8_t IndexAt(const uint8_t* packed, int64_t index, int bits) {
  return packed[index * bits / 8] >> (8 - bits - index * bits % 8) & ((1 << bits) - 1);
}

void PutIndices(const Header& header, const uint8_t* row, const Canvas& canvas, int64_t y) {
  std::array<uint8_t, kRun> run{};
  for (int64_t x = 0; x < canvas.width; x += kRun) {
    const int64_t count = std::min(kRun, canvas.width - x);
    for (int64_t i = 0; i < count; ++i) run[i] = IndexAt(row, x + i, header.bits);
    canvas.Put(x, y, run.data(), header.palette, count);
  }
}

void PutColors(const Header& header, const uint8_t* row, const Canvas& canvas, int64_t y) {
  const size_t bytes = header.bits / 8;
  std::array<uint8_t, 4 * kRun> run{};
  for (int64_t x = 0; x < canvas.width; x += kRun) {
    const int64_t count = std::min(kRun, canvas.width - x);
    for (int64_t i = 0; i < count; ++i, row += bytes) {
      const uint64_t pixel = LittleEndianAt({row, bytes}, 0, bytes);
      for (int c = 0; c < 4; ++c) {
        const uint32_t mask = header.masks[c];
        const int shift = mask == 0 ? 0 : std::countr_zero(mask);
        const uint64_t value = (pixel & mask) >> shift;
        // Rounds down, as Pillow does.
        run[4 * i + c] = mask >> shift == 255 ? value
                         : mask != 0          ? value * 255 / (mask >> shift)
                                              : (c == 3 ? 255 : 0);
      }
    }
    canvas.Put(x, y, run.data(), 4, count);
  }
}

Status ReadRows(const Header& header, const Canvas& canvas) {
  const size_t row_bytes = CeilDiv(header.width * header.bits, 8);
  const size_t stride = RoundUp(static_cast<int64_t>(row_bytes), 4);
  for (int64_t i = 0; i < header.height; ++i) {
    const Bytes row = Slice(header.pixels, i * stride, row_bytes);
    if (row.size() < row_bytes) return CutShort();
    (header.has_palette() ? PutIndices : PutColors)(header, row.data(), canvas,
                                                    header.CanvasRow(i));
  }
  return OkStatus();
}

// Pixels that the runs pass over keep index 0, and a run stops at the end of its row.
Status ReadRuns(const Header& header, const Canvas& canvas) {
  enum Escape { kEndOfRow, kEndOfImage, kMove };
  std::array<uint8_t, kRun> run{};
  Bytes rest = header.pixels;
  int64_t x = 0;
  for (int64_t row = 0; row < header.height - 1 || (row < header.height && x < header.width);) {
    if (rest.size() < 2) return CutShort();
    const bool repeats = rest[0] != 0;
    const int length = repeats ? rest[0] : rest[1];
    const int escape = repeats ? -1 : rest[1];
    const int64_t operand_bytes = escape < kMove    ? 0
                                  : escape == kMove ? 2
                                                    : CeilDiv(length * header.bits, 8);
    if (std::ssize(rest) < 2 + operand_bytes) return CutShort();
    if (escape == kEndOfImage) break;
    if (escape == kEndOfRow) {
      x = 0;
      ++row;
    } else if (escape == kMove) {
      x += rest[2];
      row += rest[3];
    } else if (x < header.width) {
      const int64_t count = std::min<int64_t>(length, header.width - x);
      for (int64_t i = 0; i < count; ++i) {
        run[i] = repeats ? IndexAt(&rest[1], i % (8 / header.bits), header.bits)
                         : IndexAt(&rest[2], i, header.bits);
      }
      canvas.Put(x, header.CanvasRow(row), run.data(), header.palette, count);
      x += count;
    }
    rest = Slice(rest, 2 + RoundUp(operand_bytes, 2));
  }
  return OkStatus();
}

}  // namespace

StatusOr<ImageInfo> ReadBmpInfo(Bytes file) {
  ASSIGN_OR_RETURN(const Header header, ReadHeader(file));
  const bool has_alpha = header.masks[3] != 0;
  return ImageInfo{.format = Format::kBmp,
                   .width = header.width,
                   .height = header.height,
                   .model = header.has_palette() ? Model::kPalette : Model::kRgb,
                   .has_alpha = has_alpha,
                   .depth = std::min(header.bits, 8),
                   .stored_channels = header.has_palette() ? 1 : (has_alpha ? 4 : 3)};
}

StatusOr<Metadata> ReadBmpMetadata(Bytes file) {
  ASSIGN_OR_RETURN(const Header header, ReadHeader(file));
  return Metadata{.profile = CopyOf(header.profile)};
}

StatusOr<Cost> DecodeBmpCost(Bytes file, const Canvas& canvas) {
  return Cost{(15 * canvas.width + 100) * canvas.height + 10 * std::ssize(file)};
}

Status DecodeBmp(Bytes file, const Canvas& canvas) {
  ASSIGN_OR_RETURN(const Header header, ReadHeader(file));
  RETURN_IF_ERROR(CheckSize(canvas, header.width, header.height));
  if (header.has_runs() || (canvas.lenient && header.has_palette())) {
    canvas.Fill(0, header.palette);
  } else if (canvas.lenient) {
    canvas.FillBlack(/*clear=*/header.masks[3] != 0);
  }
  const Status status = (header.has_runs() ? ReadRuns : ReadRows)(header, canvas);
  return canvas.Excuses(status) ? OkStatus() : status;
}

}  // namespace pixmill::codec
