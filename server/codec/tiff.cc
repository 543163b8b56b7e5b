// TIFF, through libtiff.
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <memory>
#include <vector>

#include "server/base/checked.h"
#include "server/codec/formats.h"
#include "server/codec/tiff_costs.h"
#include "server/codec/tiff_directory.h"
#include "server/codec/tiff_samples.h"

namespace pixmill::codec {
namespace {

constexpr uint16_t kCompressions[] = {
    COMPRESSION_NONE,          COMPRESSION_CCITTRLE, COMPRESSION_CCITTRLEW, COMPRESSION_CCITTFAX3,
    COMPRESSION_CCITTFAX4,     COMPRESSION_LZW,      COMPRESSION_OJPEG,     COMPRESSION_JPEG,
    COMPRESSION_ADOBE_DEFLATE, COMPRESSION_DEFLATE,  COMPRESSION_PACKBITS,  COMPRESSION_LZMA,
    COMPRESSION_ZSTD,          COMPRESSION_WEBP};

// libtiff's decoders only warn when they patch over damage, so any other warning is an error.
constexpr const char* kHarmlessWarnings[] = {
    "Old-style LZW",    "not terminated with EOI", "old-style JPEG",  "Subsampling",
    "extraneous bytes", "JPEG strip size exceeds", "progressive mode"};

// libtiff goes on without a tag that it cannot read, but the pixels depend on these.
constexpr const char* kVitalTags[] = {"ColorMap",    "FillOrder", "JPEGTables",
                                      "Photometric", "Predictor", "ReferenceBlackWhite",
                                      "YCbCr"};

// How libtiff words its refusal of a file that is sound.
constexpr const char* kUnsupportedWords[] = {"not supported",
                                             "nsupported",
                                             "Cannot handle",
                                             "not handle",
                                             "not implemented",
                                             "not configured",
                                             "Improper JPEG data precision",
                                             "Floating point \"Predictor\""};

// The most that all strips or tiles may unpack to: room for RGBA at 16 bits or for the stored
// samples, padded fourfold by tiles, and for large tiles around a small image.
int64_t UnpackedBytesAllowed(const Canvas& canvas) {
  const int64_t pixel_bytes = 4 * std::max<int64_t>(canvas.pixel_bytes(), 8);
  return SaturatingAdd(SaturatingMultiply(canvas.width * canvas.height, pixel_bytes),
                       int64_t{64} << 20);
}

// libtiff copies every tag's values, and thousands of tags can point at the same bytes.
bool AreFarTooLarge(const TiffTags& tags, Bytes file) {
  return tags.bytes > 2 * std::ssize(file) + (1 << 20);
}

// Two tables of 8 bytes a block, which grow as they are read; and each tag, read and then kept.
int64_t BytesToRead(const TiffTags& tags, int64_t blocks) { return 32 * blocks + 2 * tags.bytes; }

class Reader {
 public:
  explicit Reader(Bytes file) : file_(file), tags_(file) {}
  ~Reader() {
    if (tiff_ != nullptr) TIFFClose(tiff_);
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  // libtiff may allocate in proportion to the file, and `pixel_bytes` more.
  StatusOr<ImageInfo> ReadHeader(int64_t pixel_bytes) {
    RETURN_IF_ERROR(CheckTiffStartsWithItsPicture(file_));
    RETURN_IF_ERROR(Open(pixel_bytes));
    const auto compression = Field<uint16_t>(TIFFTAG_COMPRESSION);
    if (std::ranges::find(kCompressions, compression) == std::end(kCompressions)) {
      const TIFFCodec* known = TIFFFindCODEC(compression);
      return BadImage("TIFF compression ", known != nullptr ? known->name : StrCat(compression),
                      " is not supported");
    }
    ASSIGN_OR_RETURN(samples_, TiffSamples::Of(tiff_));
    if (Field<uint32_t>(TIFFTAG_IMAGEDEPTH) > 1) {
      return BadImage("a TIFF file that holds a volume is not supported");
    }
    ImageInfo info{Format::kTiff, Field<uint32_t>(TIFFTAG_IMAGEWIDTH),
                   Field<uint32_t>(TIFFTAG_IMAGELENGTH),
                   OrientationIn(file_, TiffDirectory(file_).Values(TIFFTAG_XMLPACKET))};
    samples_.Describe(info);
    if (info.width == 0 || info.height == 0) return BadImage("the TIFF file has no pixels");
    return info;
  }

  // Blocks may be tiny, or all lie in the same long run of bytes, or each be a JPEG of many scans.
  StatusOr<Cost> CostOf(const Canvas& canvas) {
    constexpr int64_t kNanosecondsPerBlock = 5000;
    constexpr int64_t kMostBlocksVisited = 1 << 21;
    RETURN_IF_ERROR(samples_.CheckSuits(canvas));
    const int64_t pixels = canvas.width * canvas.height;
    const bool tiled = TIFFIsTiled(tiff_) != 0;
    const int64_t blocks = tiled ? TIFFNumberOfTiles(tiff_) : TIFFNumberOfStrips(tiff_);
    if (blocks == 0) return Cost{};
    // Or a few bytes could call for long tables. libtiff can do without a short list.
    if (blocks > std::max<int64_t>(tags_.blocks, UINT16_MAX)) {
      return BadImage("the TIFF file lists ", tags_.blocks, " of its ", blocks,
                      tiled ? " tiles" : " strips");
    }
    const int64_t width = tiled ? Field<uint32_t>(TIFFTAG_TILEWIDTH) : canvas.width;
    const auto block_bytes = static_cast<int64_t>(
        std::min<uint64_t>(tiled ? TIFFTileSize64(tiff_) : TIFFStripSize64(tiff_),
                           UnpackedBytesAllowed(canvas) / blocks));
    const TiffBlock shape{Field<uint16_t>(TIFFTAG_COMPRESSION), width,
                          CeilDiv(block_bytes, std::max<int64_t>(samples_.RowBytes(width), 1)),
                          block_bytes};
    // libtiff copies a block to turn its bits around, and Salvage() does too.
    const bool copied = Field<uint16_t>(TIFFTAG_FILLORDER) != FILLORDER_MSB2LSB || canvas.lenient;

    Cost cost{.nanoseconds = blocks * kNanosecondsPerBlock};
    int64_t unread = 2 * std::ssize(file_) + (1 << 20);
    for (int64_t i = 0; i < std::min(blocks, kMostBlocksVisited); ++i) {
      Bytes block = file_.subspan(std::min<uint64_t>(TIFFGetStrileOffset(tiff_, i), file_.size()));
      block = block.first(std::min<uint64_t>(TIFFGetStrileByteCount(tiff_, i), block.size()));
      unread -= std::ssize(block);
      ASSIGN_OR_RETURN(const Cost one, UnpackingCost(shape, block, /*look_inside=*/unread >= 0));
      cost.nanoseconds = SaturatingAdd(cost.nanoseconds, one.nanoseconds);
      cost.bytes = std::max(cost.bytes, one.bytes + (copied ? std::ssize(block) : 0));
    }
    if (blocks > kMostBlocksVisited) {
      ASSIGN_OR_RETURN(const Cost unseen, UnpackingCost(shape, {}, /*look_inside=*/false));
      cost = {SaturatingMultiply(cost.nanoseconds, CeilDiv(blocks, kMostBlocksVisited)),
              std::max(cost.bytes, unseen.bytes + (copied ? std::ssize(file_) : 0))};
    }
    const int64_t header_bytes = (64 << 10) + BytesToRead(tags_, blocks);
    const int64_t pixel_bytes =
        block_bytes * samples_.planes(canvas) + (samples_.is_ycbcr() ? 4 * pixels : 0);
    return cost + Cost{samples_.NanosecondsPerPixel(canvas) * pixels + 40 * canvas.height,
                       header_bytes + pixel_bytes};
  }

  Status ReadPixels(const Canvas& canvas) {
    RETURN_IF_ERROR(samples_.CheckSuits(canvas));
    lenient_ = canvas.lenient;
    message_[0] = '\0';  // A tag that libtiff could do without does not count.
    reading_pixels_ = true;
    const bool tiled = TIFFIsTiled(tiff_) != 0;
    const uint64_t block_bytes = tiled ? TIFFTileSize64(tiff_) : TIFFStripSize64(tiff_);
    const int64_t blocks = tiled ? TIFFNumberOfTiles(tiff_) : TIFFNumberOfStrips(tiff_);
    if (block_bytes == 0 || blocks == 0) return Failure();
    if (block_bytes > static_cast<uint64_t>(UnpackedBytesAllowed(canvas) / blocks)) {
      return BadImage("the TIFF file's ", tiled ? "tiles" : "strips",
                      " are far too large for an image of ", canvas.width, "x", canvas.height);
    }
    return samples_.is_ycbcr() ? ReadYcbcr(canvas)
                               : ReadBlocks(canvas, static_cast<int64_t>(block_bytes));
  }

 private:
  static Reader& Of(void* handle) { return *static_cast<Reader*>(handle); }

  Status Open(int64_t pixel_bytes) {
    if (AreFarTooLarge(tags_, file_)) {
      return BadImage("the TIFF file's tags are far larger than the file");
    }
    const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    if (options == nullptr) return OutOfMemory();
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), OnError, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), OnWarning, this);
    const int64_t header_bytes = 8 * static_cast<int64_t>(file_.size()) + (1 << 20);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), SaturatingAdd(header_bytes, pixel_bytes));
    // "c" and "O" build no table of strips from the stated size.
    tiff_ = TIFFClientOpenExt(
        "image", "rcO", this, Read, [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; }, Seek,
        [](thandle_t) { return 0; }, [](thandle_t self) -> toff_t { return Of(self).file_.size(); },
        Map, [](thandle_t, void*, toff_t) {}, options.get());
    return tiff_ == nullptr || damaged_ ? Failure() : OkStatus();
  }

  static tmsize_t Read(thandle_t handle, void* out, tmsize_t size) {
    Reader& self = Of(handle);
    const Bytes rest = self.file_.subspan(std::min<uint64_t>(self.position_, self.file_.size()));
    const size_t count = std::min<size_t>(size, rest.size());
    std::copy_n(rest.data(), count, static_cast<uint8_t*>(out));
    self.position_ += count;
    return static_cast<tmsize_t>(count);
  }

  static toff_t Seek(thandle_t handle, toff_t offset, int whence) {
    Reader& self = Of(handle);
    if (whence == SEEK_CUR) offset += self.position_;
    if (whence == SEEK_END) offset += self.file_.size();
    self.position_ = offset;
    return offset;
  }

  static int Map(thandle_t handle, void** base, toff_t* size) {
    *base = const_cast<uint8_t*>(Of(handle).file_.data());
    *size = Of(handle).file_.size();
    return 1;
  }

  // Keeps the first error. Returning 1 stops libtiff from printing it.
  static int OnError(TIFF*, void* handle, const char*, const char* format, va_list arguments) {
    Message& message = Of(handle).message_;
    if (message[0] == '\0') std::vsnprintf(message.data(), message.size(), format, arguments);
    return 1;
  }

  static int OnWarning(TIFF*, void* handle, const char*, const char* format, va_list arguments) {
    Reader& self = Of(handle);
    Message text{};
    std::vsnprintf(text.data(), text.size(), format, arguments);
    const auto says = [&](const char* part) { return std::strstr(text.data(), part) != nullptr; };
    const bool damaged = self.reading_pixels_
                             ? !self.lenient_ && std::ranges::none_of(kHarmlessWarnings, says)
                             : says("tag ignored") && std::ranges::any_of(kVitalTags, says);
    if (damaged && !self.damaged_) self.message_ = text;
    self.damaged_ = self.damaged_ || damaged;
    return 1;
  }

  bool failed() const { return message_[0] != '\0'; }
  bool IsUnsupported() const {
    return std::ranges::any_of(kUnsupportedWords, [&](const char* words) {
      return std::strstr(message_.data(), words) != nullptr;
    });
  }
  Status Failure() const {
    Message line = message_;
    std::ranges::replace(line, '\n', ' ');
    if (IsUnsupported()) return BadImage("this kind of TIFF file is not supported: ", line.data());
    return BadImage("the TIFF file is cut short or damaged", failed() ? ": " : "", line.data());
  }

  template <typename T>
  T Field(uint32_t tag) const {
    return TiffField<T>(tiff_, tag);
  }

  // A block is a tile or a strip.
  Status ReadBlocks(const Canvas& canvas, int64_t block_bytes) {
    const bool tiled = TIFFIsTiled(tiff_) != 0;
    const int64_t block_width = tiled ? Field<uint32_t>(TIFFTAG_TILEWIDTH) : canvas.width;
    const int64_t block_height = Field<uint32_t>(tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP);
    const int64_t row_bytes = samples_.RowBytes(block_width);
    if (block_width == 0 || block_height == 0 ||
        block_bytes / std::min(block_height, canvas.height) < row_bytes) {
      return Failure();
    }
    std::vector<uint8_t> planes(block_bytes * samples_.planes(canvas));
    for (int64_t y = 0; y < canvas.height; y += block_height) {
      const int64_t rows = std::min(block_height, canvas.height - y);
      for (int64_t x = 0; x < canvas.width; x += block_width) {
        for (int plane = 0; plane < samples_.planes(canvas); ++plane) {
          const uint32_t block =
              tiled ? TIFFComputeTile(tiff_, x, y, 0, plane) : TIFFComputeStrip(tiff_, y, plane);
          RETURN_IF_ERROR(ReadBlock(block, rows, row_bytes, &planes[plane * block_bytes]));
        }
        for (int64_t row = 0; row < rows; ++row) {
          samples_.PutRow(&planes[row * row_bytes], block_bytes,
                          std::min(block_width, canvas.width - x), canvas, x, y + row);
        }
      }
    }
    return OkStatus();
  }

  // `out` has room for a whole block, of which the first `rows` are needed.
  Status ReadBlock(uint32_t block, int64_t rows, int64_t row_bytes, uint8_t* out) {
    // GDAL leaves out a block that has no data.
    const bool sparse = !failed() && TIFFGetStrileOffset(tiff_, block) == 0 &&
                        TIFFGetStrileByteCount(tiff_, block) == 0 && !failed();
    if (sparse && !lenient_) {
      return BadImage("the TIFF file is sparse; set lenient to get zeros for what it leaves out");
    }
    const auto read = TIFFIsTiled(tiff_) != 0 ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
    const bool whole = !sparse && read(tiff_, block, out, -1) >= rows * row_bytes;
    if (!lenient_ || IsUnsupported()) return whole && !failed() ? OkStatus() : Failure();
    if (!whole) Salvage(block, rows, row_bytes, out);
    message_[0] = '\0';
    return OkStatus();
  }

  // Gives zeros, but for the whole rows that an uncompressed block still has.
  void Salvage(uint32_t block, int64_t rows, int64_t row_bytes, uint8_t* out) {
    std::memset(out, 0, rows * row_bytes);
    const uint64_t offset = TIFFGetStrileOffset(tiff_, block);
    if (Field<uint16_t>(TIFFTAG_COMPRESSION) != COMPRESSION_NONE || offset == 0) return;
    std::vector<uint8_t> rest = CopyOf(Slice(file_, offset, rows * row_bytes));
    const int64_t size = std::ssize(rest) / row_bytes * row_bytes;
    if (size > 0) TIFFReadFromUserBuffer(tiff_, block, rest.data(), size, out, size);
  }

  // libtiff's RGBA reader knows YCbCr's subsampling and ranges, but keeps only 8 bits of any file.
  Status ReadYcbcr(const Canvas& canvas) {
    std::vector<uint32_t> packed(canvas.width * canvas.height);
    // Asking for the file's own orientation leaves the pixels as stored.
    if (TIFFReadRGBAImageOriented(tiff_, canvas.width, canvas.height, packed.data(),
                                  Field<uint16_t>(TIFFTAG_ORIENTATION),
                                  /*stop=*/lenient_ ? 0 : 1) == 0 ||
        (failed() && (!lenient_ || IsUnsupported()))) {
      return Failure();
    }
    if (std::endian::native == std::endian::big) {
      TIFFSwabArrayOfLong(packed.data(), std::ssize(packed));
    }
    canvas.Put(0, 0, reinterpret_cast<const uint8_t*>(packed.data()), 4, std::ssize(packed));
    return OkStatus();
  }

  using Message = std::array<char, 300>;

  Bytes file_;
  TiffTags tags_;
  uint64_t position_ = 0;
  TIFF* tiff_ = nullptr;
  TiffSamples samples_;
  bool reading_pixels_ = false;
  bool lenient_ = false;
  bool damaged_ = false;  // By a warning's account.
  Message message_{};
};

}  // namespace

int64_t TiffHeaderBytes(Bytes file) {
  const TiffTags tags(file);
  return AreFarTooLarge(tags, file) ? 0 : BytesToRead(tags, tags.blocks);
}

StatusOr<ImageInfo> ReadTiffInfo(Bytes file) { return Reader(file).ReadHeader(0); }

StatusOr<Cost> DecodeTiffCost(Bytes file, const Canvas& canvas) {
  Reader reader(file);
  RETURN_IF_ERROR(reader.ReadHeader(0).status());
  return reader.CostOf(canvas);
}

Status DecodeTiff(Bytes file, const Canvas& canvas) {
  Reader reader(file);
  ASSIGN_OR_RETURN(const ImageInfo info, reader.ReadHeader(UnpackedBytesAllowed(canvas)));
  RETURN_IF_ERROR(CheckSize(canvas, info.width, info.height));
  return reader.ReadPixels(canvas);
}

}  // namespace pixmill::codec
