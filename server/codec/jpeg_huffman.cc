#include "server/codec/jpeg_huffman.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace pixmill::codec {
namespace {

using Step = JpegCodes::Step;

constexpr uint8_t kFirstRestartMarker = 0xd0;
constexpr size_t kLastCoefficient = 63;

constexpr std::array<uint8_t, 64> kZigzag = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
    41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
    30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};

// After Fill() the whole window is valid, and this much of it may be skipped.
constexpr int kFilledBits = 56;
constexpr int kStepsPerFill = kFilledBits / JpegCodes::kMaxStepBits;
// So a lookup can come before the next Fill(), and need not wait for it.
static_assert(kStepsPerFill * JpegCodes::kMaxStepBits + JpegCodes::kIndexBits <= 64);

class BitReader {
 public:
  BitReader(const uint8_t* bytes, int position) : next_(bytes + position / 8) {
    Fill();
    Skip(position % 8);
  }

  uint64_t window() const { return window_; }
  int PositionIn(const uint8_t* bytes) const {
    return static_cast<int>(8 * (next_ - bytes) - count_);
  }

  void Fill() {
    uint64_t word = 0;
    std::memcpy(&word, next_, sizeof(word));
    if constexpr (std::endian::native == std::endian::little) word = __builtin_bswap64(word);
    window_ |= word >> count_;
    next_ += (63 - count_) / 8;
    count_ |= kFilledBits;
  }

  void Skip(size_t bits) {
    window_ <<= bits;
    count_ -= bits;
  }

 private:
  const uint8_t* next_;
  uint64_t window_ = 0;
  size_t count_ = 0;
};

[[gnu::always_inline]] inline bool DecodeDc(const JpegCodes& codes, BitReader& reader, int& dc) {
  Step step = codes.Lookup(reader.window());
  reader.Fill();
  if (step.bits() == 0) [[unlikely]] {
    step = codes.Search(reader.window());
    if (step.bits() == 0) return false;
  }
  dc += step.LastValue(reader.window());
  reader.Skip(step.bits());
  return dc == static_cast<int16_t>(dc);
}

[[gnu::always_inline]] inline bool DecodeAc(const JpegCodes& codes, BitReader& reader,
                                            int16_t* block) {
  size_t at = 0;
  while (true) {
#pragma GCC unroll kStepsPerFill
    for (int i = 0; i < kStepsPerFill; ++i) {
      const Step& step = codes.Lookup(reader.window());
      const size_t bits = codes.LookupBits(reader.window());
      if (i == 0) reader.Fill();
      // One branch for a long code, a full block, and a pair whose second half is the next block's.
      if (at + step.last_distance > kLastCoefficient) [[unlikely]] {
        if (at == kLastCoefficient) return true;
        reader.Fill();
        const Step single = codes.Search(reader.window());
        at += single.last_distance;
        if (at > kLastCoefficient) return false;
        block[kZigzag[at]] = single.LastValue(reader.window());
        reader.Skip(single.bits());
        if (single.ends_block || at == kLastCoefficient) return true;
        break;
      }
      const size_t first = at + step.first_distance;
      const int16_t last_value = step.LastValue(reader.window());
      at += step.last_distance;
      reader.Skip(bits);
      block[kZigzag[first]] = step.first_value;
      block[kZigzag[at]] = last_value;
      if (step.ends_block) return true;
    }
  }
}

}  // namespace

JpegHuffmanDecoder::JpegHuffmanDecoder(const BaselineJpeg& jpeg, std::span<const uint8_t> file)
    : dc_codes_{{{jpeg.dc_tables[0], false}, {jpeg.dc_tables[1], false}}},
      ac_codes_{{{jpeg.ac_tables[0], true}, {jpeg.ac_tables[1], true}}},
      restart_interval_(jpeg.restart_interval),
      rest_(file.subspan(jpeg.scan_start, jpeg.scan_bytes)) {
  for (int c = 0; c < jpeg.component_count(); ++c) {
    const BaselineJpeg::Component& component = jpeg.components[c];
    for (int i = 0; i < component.across * component.down; ++i) {
      mcu_[block_count_++] = {&dc_codes_[component.dc_table], &ac_codes_[component.ac_table], c};
    }
  }
}

// The marker must be the next in turn, and come straight after the byte that was read last.
bool JpegHuffmanDecoder::Restart() {
  if (8 * chunk_bytes_ - bits_read_ >= 8 || rest_.size() < 2 || rest_[0] != 0xff ||
      rest_[1] != kFirstRestartMarker + next_restart_) {
    return false;
  }
  rest_ = rest_.subspan(2);
  at_marker_ = false;
  chunk_bytes_ = bits_read_ = mcus_since_restart_ = 0;
  next_restart_ = (next_restart_ + 1) % 8;
  last_dc_ = {};
  return true;
}

// Drops the bytes that were read, and fills the chunk as far as the next marker or the file's end.
void JpegHuffmanDecoder::Unstuff() {
  chunk_bytes_ -= bits_read_ / 8;
  std::memmove(chunk_.data(), &chunk_[bits_read_ / 8], chunk_bytes_);
  bits_read_ %= 8;
  while (chunk_bytes_ < kChunkBytes && !at_marker_) {
    const size_t most = std::min<size_t>(rest_.size(), kChunkBytes - chunk_bytes_);
    const auto* found = static_cast<const uint8_t*>(std::memchr(rest_.data(), 0xff, most));
    const size_t plain = found != nullptr ? found - rest_.data() : most;
    std::memcpy(&chunk_[chunk_bytes_], rest_.data(), plain);
    chunk_bytes_ += static_cast<int>(plain);
    rest_ = rest_.subspan(plain);
    if (found != nullptr && rest_.size() >= 2 && rest_[1] == 0) {
      chunk_[chunk_bytes_++] = 0xff;
      rest_ = rest_.subspan(2);
    } else {
      at_marker_ = found != nullptr || rest_.empty();
    }
  }
}

[[gnu::always_inline]] inline bool JpegHuffmanDecoder::DecodeBlocks(Block* const* blocks) {
  BitReader reader(chunk_.data(), bits_read_);
  for (int i = 0; i < block_count_; ++i) {
    int& dc = last_dc_[mcu_[i].component];
    if (!DecodeDc(*mcu_[i].dc, reader, dc)) return false;
    (*blocks[i])[0] = static_cast<int16_t>(dc);
    if (!DecodeAc(*mcu_[i].ac, reader, *blocks[i])) return false;
  }
  bits_read_ = reader.PositionIn(chunk_.data());
  return bits_read_ <= 8 * chunk_bytes_;
}

#ifdef __x86_64__
// BMI2's shifts are cheaper. Not target_clones, whose resolver runs before a sanitizer is ready.
[[gnu::target("bmi2")]] bool JpegHuffmanDecoder::DecodeBlocksWithBmi2(Block* const* blocks) {
  return DecodeBlocks(blocks);
}
#endif

bool JpegHuffmanDecoder::DecodeMcu(Block* const* blocks) {
  if (restart_interval_ != 0) {
    if (mcus_since_restart_ == restart_interval_ && !Restart()) return false;
    ++mcus_since_restart_;
  }
  if (!at_marker_ && chunk_bytes_ - bits_read_ / 8 < kMaxMcuBytes) Unstuff();
#ifdef __x86_64__
  if (__builtin_cpu_supports("bmi2")) return DecodeBlocksWithBmi2(blocks);
#endif
  return DecodeBlocks(blocks);
}

}  // namespace pixmill::codec
