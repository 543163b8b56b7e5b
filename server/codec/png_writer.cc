// Writes PNG, through libdeflate. libpng can only use zlib, which takes far longer for a size.
#include <libdeflate.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <memory>

#include "server/codec/writers.h"

namespace pixmill::codec {
namespace {

struct Effort {
  // libdeflate's. A long search for matches is slow in a photo and gains little, but can halve a
  // drawing or a page of text.
  int photo_level;
  int drawing_level;
  // For each byte of the most awkward pixels.
  int64_t nanoseconds;
  int64_t compressor_bytes;
};

constexpr std::array<Effort, 9> kEfforts = {{{1, 1, 20, 256 << 10},
                                             {2, 2, 20, 704 << 10},
                                             {2, 4, 25, 704 << 10},
                                             {3, 5, 25, 704 << 10},
                                             {4, 6, 40, 704 << 10},
                                             {5, 7, 60, 704 << 10},
                                             {7, 8, 200, 704 << 10},
                                             {9, 9, 400, 704 << 10},
                                             {10, 10, 500, 9 << 20}}};

// Numbered as in the file.
enum Filter : uint8_t { kNone = 0, kSub = 1, kUp = 2, kPaeth = 4 };

template <Filter kFilter>
uint8_t Predict(uint8_t left, uint8_t above, uint8_t corner) {
  if (kFilter != kPaeth) return kFilter == kSub ? left : kFilter == kUp ? above : 0;
  // In 16 bits and without branches, so that the compiler makes vector code of it.
  const auto size = [](int16_t value) { return std::max(value, static_cast<int16_t>(-value)); };
  const auto down = static_cast<int16_t>(above - corner);
  const auto across = static_cast<int16_t>(left - corner);
  const int16_t to_corner = size(static_cast<int16_t>(down + across));
  const uint8_t other = size(across) <= to_corner ? above : corner;
  return size(down) <= std::min(size(across), to_corner) ? left : other;
}

// Filters each row in the way that leaves the smallest differences.
class RowFilter {
 public:
  explicit RowFilter(const Picture& picture)
      : bytes_(picture.row_bytes()),
        pixel_bytes_(bytes_ / picture.width),
        swaps_(picture.dtype == DataType::kUint16 && std::endian::native == std::endian::little),
        row_(pixel_bytes_ + bytes_),
        above_(row_.size()),
        trial_(bytes_) {}

  // `line` gets the filter's number, and then the row.
  void Next(const uint8_t* pixels, uint8_t* line) {
    row_.swap(above_);
    uint8_t* row = row_.data() + pixel_bytes_;
    std::copy_n(pixels, bytes_, row);
    for (int64_t i = 0; swaps_ && i < bytes_; i += 2) std::swap(row[i], row[i + 1]);
    int64_t least = kTooLarge;
    Try<kNone>(least, line);
    Try<kUp>(least, line);
    Try<kSub>(least, line);
    Try<kPaeth>(least, line);
  }

 private:
  template <Filter kFilter>
  void Try(int64_t& least, uint8_t* line) {
    constexpr int64_t kRun = 1 << 16;  // Its sum fits in 32 bits.
    const uint8_t* left = row_.data();
    const uint8_t* corner = above_.data();
    const uint8_t* row = left + pixel_bytes_;
    const uint8_t* above = corner + pixel_bytes_;
    uint8_t* trial = trial_.data();
    int64_t total = 0;
    for (int64_t first = 0; first < bytes_ && total < least; first += kRun) {
      const int64_t end = std::min(first + kRun, bytes_);
      int sum = 0;
      for (int64_t i = first; i < end; ++i) {
        const uint8_t difference = row[i] - Predict<kFilter>(left[i], above[i], corner[i]);
        trial[i] = difference;
        sum += std::min(difference, static_cast<uint8_t>(-difference));
      }
      total += sum;
    }
    if (total >= least) return;
    least = total;
    line[0] = kFilter;
    std::ranges::copy(trial_, line + 1);
  }

  int64_t bytes_;
  int64_t pixel_bytes_;
  bool swaps_;
  // Both start with a pixel of zeros.
  std::vector<uint8_t> row_;
  std::vector<uint8_t> above_;
  std::vector<uint8_t> trial_;
};

std::unique_ptr<uint8_t[]> FilteredRows(const Picture& picture) {
  const int64_t line_bytes = picture.row_bytes() + 1;
  auto lines = std::make_unique_for_overwrite<uint8_t[]>(line_bytes * picture.height);
  RowFilter filter(picture);
  for (int64_t y = 0; y < picture.height; ++y) {
    filter.Next(picture.pixels + y * picture.row_bytes(), &lines[y * line_bytes]);
  }
  return lines;
}

// A zlib stream, after the bytes of `prefix`.
class Deflated {
 public:
  Deflated(Bytes bytes, int level, std::string_view prefix = {}) {
    const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> compressor(
        libdeflate_alloc_compressor(level), libdeflate_free_compressor);
    if (compressor == nullptr) throw std::bad_alloc();
    const size_t room = libdeflate_zlib_compress_bound(compressor.get(), bytes.size());
    data_ = std::make_unique_for_overwrite<uint8_t[]>(prefix.size() + room);
    uint8_t* stream = std::ranges::copy(prefix, data_.get()).out;
    size_ = prefix.size() +
            libdeflate_zlib_compress(compressor.get(), bytes.data(), bytes.size(), stream, room);
  }

  Bytes bytes() const { return {data_.get(), size_}; }

 private:
  std::unique_ptr<uint8_t[]> data_;
  size_t size_ = 0;
};

Deflated DeflatedRows(const Picture& picture, const Effort& effort) {
  const std::unique_ptr<uint8_t[]> filtered = FilteredRows(picture);
  const Bytes lines(filtered.get(), (picture.row_bytes() + 1) * picture.height);
  const bool is_drawing = std::ranges::count(lines, 0) > std::ssize(lines) / 5 * 3;
  return {lines, is_drawing ? effort.drawing_level : effort.photo_level};
}

void AppendChunk(std::string_view type, Bytes data, std::vector<uint8_t>& file) {
  AppendBigEndian(data.size(), 4, file);
  const size_t start = file.size();
  file.insert(file.end(), type.begin(), type.end());
  file.insert(file.end(), data.begin(), data.end());
  AppendBigEndian(libdeflate_crc32(0, &file[start], file.size() - start), 4, file);
}

std::vector<uint8_t> HeaderOf(const Picture& picture) {
  std::vector<uint8_t> header;
  AppendBigEndian(picture.width, 4, header);
  AppendBigEndian(picture.height, 4, header);
  const uint8_t depth = 8 * SizeOf(picture.dtype);
  const uint8_t color_type = picture.channels == 1 ? 0 : picture.channels == 3 ? 2 : 6;
  header.insert(header.end(), {depth, color_type, 0, 0, 0});
  return header;
}

}  // namespace

Cost EncodePngCost(const Picture& picture, const Encoding& encoding) {
  constexpr int64_t kNanosecondsPerRow = 100;
  const Effort& effort = kEfforts[encoding.effort - 1];
  const int64_t lines = (picture.row_bytes() + 1) * picture.height;
  // The stream's room lives first beside the filtered rows, and then beside the file.
  return Cost{SaturatingMultiply(lines, effort.nanoseconds),
              SaturatingMultiply(SaturatingAdd(lines, lines / 256), 2)} +
         Cost{kNanosecondsPerRow * picture.height,
              effort.compressor_bytes + 2 * picture.row_bytes()};
}

StatusOr<std::vector<uint8_t>> EncodePng(const Picture& picture, const Encoding& encoding) {
  using namespace std::string_view_literals;
  constexpr size_t kLongestChunk = 1 << 20;
  constexpr size_t kFramingBytes = 12;
  const Effort& effort = kEfforts[encoding.effort - 1];
  std::vector<uint8_t> file = {0x89, 'P', 'N', 'G', '\r', '\n', 0x1a, '\n'};
  AppendChunk("IHDR", HeaderOf(picture), file);
  if (!picture.profile.empty()) {
    const Deflated profile(picture.profile, effort.photo_level, "ICC profile\0\0"sv);
    AppendChunk("iCCP", profile.bytes(), file);
  }
  if (!encoding.exif.empty()) AppendChunk("eXIf", encoding.exif, file);

  const Deflated pixels = DeflatedRows(picture, effort);
  const Bytes stream = pixels.bytes();
  file.reserve(file.size() + stream.size() + (stream.size() / kLongestChunk + 2) * kFramingBytes);
  for (size_t at = 0; at < stream.size(); at += kLongestChunk) {
    AppendChunk("IDAT", stream.subspan(at, std::min(kLongestChunk, stream.size() - at)), file);
  }
  AppendChunk("IEND", {}, file);
  return file;
}

}  // namespace pixmill::codec
