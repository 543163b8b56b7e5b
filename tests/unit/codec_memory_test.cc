// Holds the memory that the codecs state against what they take from malloc, which this program
// replaces in order to count.
#include <gmock/gmock.h>
#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <random>

#include "server/codec/encode.h"
#include "tests/support/costly_files.h"
#include "tests/support/kept_files.h"

namespace {

// HEIC's decoder has a thread, though its caller mostly waits.
std::atomic<int64_t> bytes_in_use = 0;
std::atomic<int64_t> peak_bytes = 0;

void* Counted(void* memory) {
  bytes_in_use += static_cast<int64_t>(malloc_usable_size(memory));
  peak_bytes = std::max<int64_t>(peak_bytes, bytes_in_use);
  return memory;
}

void* Uncounted(void* memory) {
  bytes_in_use -= static_cast<int64_t>(malloc_usable_size(memory));
  return memory;
}

}  // namespace

// NOLINTBEGIN: the names are glibc's.
extern "C" {
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* memory, size_t size);
void* __libc_memalign(size_t alignment, size_t size);
void __libc_free(void* memory);

void* malloc(size_t size) noexcept { return Counted(__libc_malloc(size)); }
void* calloc(size_t count, size_t size) noexcept { return Counted(__libc_calloc(count, size)); }
void* realloc(void* memory, size_t size) noexcept {
  return Counted(__libc_realloc(Uncounted(memory), size));
}
void* memalign(size_t alignment, size_t size) noexcept {
  return Counted(__libc_memalign(alignment, size));
}
int posix_memalign(void** memory, size_t alignment, size_t size) noexcept {
  *memory = memalign(alignment, size);
  return *memory != nullptr ? 0 : ENOMEM;
}
void free(void* memory) noexcept { __libc_free(Uncounted(memory)); }
}
// NOLINTEND

namespace pixmill::samples {
namespace {

using codec::Color;
using codec::Format;

template <typename Call>
int64_t PeakOf(const Call& call) {
  const int64_t before = peak_bytes = bytes_in_use.load();
  call();
  return peak_bytes - before;
}

// An estimate far too high would refuse requests that fit.
void ExpectClose(int64_t stated, int64_t peak, int64_t most_spare) {
  EXPECT_GE(stated, peak);
  EXPECT_LE(stated, 3 * peak + most_spare);
}

TEST(CodecMemory, DecodersTakeNoMoreThanTheyState) {
  constexpr int kSide = 384;
  std::vector<NamedFile> files = CostlyFiles(kSide);
  for (const char* extension : {".gif", ".bmp", ".avif", ".heic"}) {
    for (const auto& [name, file] : KeptFiles(extension)) files.push_back({name, Text(file)});
  }
  for (const auto& [name, file] : files) {
    for (const auto& [color, dtype] :
         {std::pair(Color::kRgb, DataType::kUint8), std::pair(Color::kGray, DataType::kUint8),
          std::pair(Color::kRgba, DataType::kUint16)}) {
      SCOPED_TRACE(StrCat(name, " to ", ChannelsOf(color), " of ", NameOf(dtype)));
      const StatusOr<codec::ImageInfo> info = codec::ReadInfo(file);
      ASSERT_EQ(info.status(), OkStatus());
      File pixels(info->width * info->height * ChannelsOf(color) * SizeOf(dtype));
      const int64_t peak = PeakOf([&, &file = file, color = color, dtype = dtype] {
        EXPECT_EQ(codec::Decode(file, color, dtype, pixels), OkStatus());
      });
      const bool is_video = info->format == Format::kAvif || info->format == Format::kHeic;
      ExpectClose(codec::DecodeCost(file, *info, color, dtype).value().bytes, peak,
                  (is_video ? 4 << 20 : 512 << 10) + 160 * info->width);
    }
  }
}

// As its last tag, in a copy of the directory.
File WithLongTag(File tiff, uint32_t bytes) {
  const auto word = [](size_t value) {
    return File{static_cast<uint8_t>(value), static_cast<uint8_t>(value >> 8),
                static_cast<uint8_t>(value >> 16), static_cast<uint8_t>(value >> 24)};
  };
  const auto start = tiff.begin() + (tiff[4] | tiff[5] << 8 | tiff[6] << 16);
  File directory(start, start + 2 + 12 * *start);
  ++directory[0];
  tiff.resize(bytes);
  std::ranges::copy(word(bytes), tiff.begin() + 4);
  return tiff + directory + File{0, 0xd0, 1, 0} + word(bytes) + word(0) + word(0);
}

TEST(CodecMemory, HeadersTakeNoMoreThanTheyState) {
  constexpr int64_t kFixedBytes = 2 << 20;
  const auto peak_of = [](const File& file) {
    return PeakOf([&] {
      const codec::ImageInfo info = codec::ReadInfo(file).value();
      EXPECT_EQ(codec::DecodeCost(file, info, Color::kRgb, DataType::kUint8).status(), OkStatus());
    });
  };
  for (const auto& [name, file] : CostlyFiles(384)) {
    EXPECT_LE(peak_of(file), codec::HeaderBytes(file) + kFixedBytes) << name;
  }
  for (const File& file :
       {WebpOfManyChunks(200'000), WithLongTag(Tiff({Noise(3)}), 4 << 20),
        Tiff({Scene(1, 300'000, 1, 0, 1)}, {.photometric = 1, .strip_rows = 1})}) {
    const int64_t peak = peak_of(file);
    EXPECT_GT(peak, kFixedBytes);
    EXPECT_LE(peak, codec::HeaderBytes(file) + kFixedBytes);
  }
}

TEST(CodecMemory, ATiffThatListsFewOfItsStripsIsRefusedBeforeTheirTablesAreMade) {
  constexpr int kImageLength = 257;
  File file = Tiff({Scene(1, 4, 1, 0, 1)}, {.photometric = 1, .strip_rows = 1});
  file = WithTiffTag(std::move(file), kImageLength, 1'000'000);
  file.resize(1 << 20);
  const codec::ImageInfo info = codec::ReadInfo(file).value();
  Status status;
  EXPECT_LT(PeakOf([&] {
              status = codec::DecodeCost(file, info, Color::kGray, DataType::kUint8).status();
            }),
            1 << 20);
  EXPECT_THAT(std::string(status.message()), testing::HasSubstr("lists 4 of its 1000000 strips"));
}

// Noise takes the most; that of two levels has the largest coefficients.
int64_t PeakOfEncoding(const codec::Encoding& encoding, const TensorDesc& image) {
  std::mt19937 random(1);
  int64_t peak = 0;
  for (const int levels : {2, 256}) {
    File pixels(image.bytes());
    for (uint8_t& value : pixels) value = random() % levels * 255 / (levels - 1);
    peak = std::max(peak, PeakOf([&] {
                      EXPECT_EQ(codec::Encode(encoding, image, pixels).status(), OkStatus());
                    }));
  }
  return peak;
}

TEST(CodecMemory, EncodersTakeNoMoreThanTheyState) {
  std::vector<codec::Encoding> encodings = {
      {.effort = 1},
      {},
      {.effort = 9},
      {.format = Format::kJpeg, .subsampling = codec::Subsampling::k444, .optimize = true},
      {.format = Format::kJpeg, .subsampling = codec::Subsampling::k422, .progressive = true},
      {.format = Format::kWebp, .lossless = true},
      {.format = Format::kAvif, .effort = 1},
      {.format = Format::kAvif, .effort = 1, .lossless = true}};
  for (const Format format : {Format::kJpeg, Format::kWebp}) {
    for (const int quality : {75, 90, 100}) encodings.push_back({format, quality});
  }
  for (const codec::Encoding& encoding : encodings) {
    for (const Shape& shape :
         {Shape{400, 400, 1}, {400, 400, 3}, {400, 400, 4}, {1, 16000, 3}, {16000, 1, 4}}) {
      const bool deep = encoding.format == Format::kPng && encoding.effort < 9;
      const TensorDesc image{deep ? DataType::kUint16 : DataType::kUint8, shape};
      SCOPED_TRACE(StrCat("encoding ", &encoding - encodings.data(), " of ", ToString(image)));
      const int64_t stated = codec::EncodeCost(encoding, image).bytes;
      // Noise is not what takes lossless WebP the most.
      const bool loose = std::min(shape[0], shape[1]) < 16 ||
                         (encoding.format == Format::kWebp && encoding.lossless);
      ExpectClose(stated, PeakOfEncoding(encoding, image), loose ? stated : 512 << 10);
    }
  }
}

TEST(CodecMemory, TiffTagsThatShareTheirBytesAreRefusedBeforeTheyAreCopied) {
  constexpr int kTags = 2000;
  File file = Text("II*") + File{0, 8, 0, 0, 0, kTags % 256, kTags / 256};
  for (int tag = 0; tag < kTags; ++tag) {
    // A private tag of the file's first 65,536 bytes.
    file = std::move(file) + File{static_cast<uint8_t>(tag),
                                  static_cast<uint8_t>(0xd0 + tag / 256),
                                  1,
                                  0,
                                  0,
                                  0,
                                  1,
                                  0,
                                  0,
                                  0,
                                  0,
                                  0};
  }
  file.resize(1 << 17);
  Status status;
  EXPECT_LT(PeakOf([&] { status = codec::ReadInfo(file).status(); }), std::ssize(file));
  EXPECT_THAT(std::string(status.message()), testing::HasSubstr("tags are far larger"));
}

}  // namespace
}  // namespace pixmill::samples
