// One Huffman table of a JPEG file, arranged for fast decoding.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "server/codec/baseline_jpeg.h"

namespace pixmill::codec {

// A `window` is the bits to come, the first in the highest place.
class JpegCodes {
 public:
  // A wider index gains little, and two hyperthreads' tables would not fit in their L1 cache.
  static constexpr int kIndexBits = 10;
  static constexpr int kMaxStepBits = 18;

  // One symbol or two, with their values. Only the last one's code and sign need be in the index.
  // A run of sixteen zeros and the end of a block each count as a coefficient of zero.
  // The default stands for none: it has no bits, and leads past the end of any block.
  struct Step {
    // Zero if there is one symbol.
    int16_t first_value = 0;
    // Added to all the step's bits, it gives the last value, modulo 2^16.
    uint16_t bias = 0;
    // From the coefficient before the step, in zigzag order.
    uint8_t first_distance = 1;
    uint8_t last_distance = 64;
    // The window's bits after the step's.
    uint8_t bits_after = 64;
    bool ends_block = false;

    int bits() const { return 64 - bits_after; }
    int16_t LastValue(uint64_t window) const {
      return static_cast<int16_t>(bias + (window >> bits_after));
    }
  };

  struct Options {
    // Whether a step may have two symbols. Other bits follow each of a DC or a refining scan's.
    bool paired = false;
    // In a progressive scan, the end of a block has a value: how many blocks it ends.
    bool ends_many = false;
    // A symbol with a longer value counts as no code.
    int most_value_bits = 15;
  };

  JpegCodes(const BaselineJpeg::Huffman& table, const Options& options);

  // None if the index does not settle the step.
  const Step& Lookup(uint64_t window) const { return steps_[window >> (64 - kIndexBits)]; }
  // Lookup(window).bits(), but sooner: each step waits for this load of the one before.
  size_t LookupBits(uint64_t window) const { return bits_[window >> (64 - kIndexBits)]; }

  // One symbol of up to 31 bits. None if there is no such code.
  Step Search(uint64_t window) const;

 private:
  int ValueBits(int symbol) const;
  Step StepOf(uint32_t code, int length, int symbol, bool negative) const;
  void AddSteps(uint32_t prefix, const Step& first, bool paired);

  BaselineJpeg::Huffman table_;
  Options options_;
  // By length less one: the least 16 bits that start no code so short, and a code's place in
  // `table_.symbols` less the code.
  std::array<uint16_t, 16> limits_{};
  std::array<int, 16> offsets_{};
  std::array<Step, 1 << kIndexBits> steps_;
  std::array<uint8_t, 1 << kIndexBits> bits_;
};

}  // namespace pixmill::codec
