// The entropy-coded bits of a JPEG scan, for the host's own decoders.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>

#include "server/codec/jpeg_codes.h"

namespace pixmill::codec {

// Where each coefficient of a scan lies in its block.
inline constexpr std::array<uint8_t, 64> kZigzag = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
    41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
    30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};

// Small enough to stay in registers. It checks no bounds: JpegStream does, between MCUs.
class JpegBitReader {
 public:
  // After Fill() the whole window is valid, and this much of it may be skipped.
  static constexpr int kFilledBits = 56;
  static constexpr int kStepsPerFill = kFilledBits / JpegCodes::kMaxStepBits;
  // So a lookup can come before the next Fill(), and need not wait for it.
  static_assert(kStepsPerFill * JpegCodes::kMaxStepBits + JpegCodes::kIndexBits <= 64);

  JpegBitReader(const uint8_t* bytes, int position) : next_(bytes + position / 8) {
    Fill();
    Skip(position % 8);
  }

  uint64_t window() const { return window_; }
  // At most 8 bytes past the next bit.
  const uint8_t* next() const { return next_; }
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

  // Adds the next difference to `dc`. False if there is no such code, or the sum overflows.
  [[gnu::always_inline]] bool ReadDc(const JpegCodes& codes, int& dc) {
    JpegCodes::Step step = codes.Lookup(window_);
    Fill();
    if (step.bits() == 0) [[unlikely]] {
      step = codes.Search(window_);
      if (step.bits() == 0) return false;
    }
    dc += step.LastValue(window_);
    Skip(step.bits());
    return dc == static_cast<int16_t>(dc);
  }

 private:
  const uint8_t* next_;
  uint64_t window_ = 0;
  size_t count_ = 0;
};

// A scan's bytes without their stuffing, a chunk at a time. It stays in bounds even if the file
// changes as it is read.
class JpegStream {
 public:
  static constexpr int kMaxMcuBlocks = 10;

  // `rest` starts with the scan, and must outlive the stream. `restart_interval` is in MCUs.
  JpegStream(std::span<const uint8_t> rest, int restart_interval)
      : restart_interval_(restart_interval), rest_(rest) {
    Unstuff();
  }
  JpegStream(const JpegStream&) = delete;
  JpegStream& operator=(const JpegStream&) = delete;

  JpegBitReader Reader() const { return {chunk_.data(), bits_read_}; }
  // Takes the reader's position. False if it has read past a marker or the file's end.
  bool Advance(const JpegBitReader& reader) {
    bits_read_ = reader.PositionIn(chunk_.data());
    return bits_read_ <= 8 * chunk_bytes_;
  }

  // Comes before each MCU, and makes it safe to read one. It calls `on_restart` if a restart marker
  // comes first. False at anything unusual.
  template <typename OnRestart>
  [[gnu::always_inline]] bool StartMcu(JpegBitReader& reader, const OnRestart& on_restart) {
    const bool restarts = restart_interval_ != 0 && mcus_since_restart_++ == restart_interval_;
    if (!restarts && reader.next() <= last_safe_start_) [[likely]] {
      return true;
    }
    if (!Advance(reader) || (restarts && !Restart())) return false;
    if (restarts) on_restart();
    Unstuff();
    reader = Reader();
    return true;
  }

  // The part of the file that has not been through the chunk. It never starts past a marker.
  std::span<const uint8_t> rest() const { return rest_; }

 private:
  // A coefficient takes at most 31 bits, and the reader looks up to 16 bytes ahead.
  static constexpr int kMaxMcuBytes = kMaxMcuBlocks * 64 * 4 + 16;
  static constexpr int kChunkBytes = 8192;

  bool Restart();
  void Unstuff();

  int restart_interval_;
  int mcus_since_restart_ = 0;
  int next_restart_ = 0;

  std::span<const uint8_t> rest_;
  bool at_marker_ = false;
  // An MCU that runs past the scan's bytes stays within the array.
  std::array<uint8_t, kChunkBytes + 8 + kMaxMcuBytes> chunk_{};
  int chunk_bytes_ = 0;
  int bits_read_ = 0;
  // For JpegBitReader::next().
  const uint8_t* last_safe_start_ = nullptr;
};

}  // namespace pixmill::codec
