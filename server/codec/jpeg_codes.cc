#include "server/codec/jpeg_codes.h"

#include <algorithm>

namespace pixmill::codec {
namespace {

constexpr int kSixteenZeros = 0xf0;

bool EndsBlock(int symbol) { return symbol % 16 == 0 && symbol != kSixteenZeros; }

}  // namespace

int JpegCodes::ValueBits(int symbol) const {
  return options_.ends_many && EndsBlock(symbol) ? symbol / 16 : symbol % 16;
}

// `code` is all the step's bits ahead of the value, and `length` their number. By the standard's
// F.2.2.1, a value whose first bit is 0 is negative, and 2^size - 1 less than its bits. By G.1.2.2,
// a count of blocks is 2^size more than its bits.
JpegCodes::Step JpegCodes::StepOf(uint32_t code, int length, int symbol, bool negative) const {
  if (symbol % 16 > options_.most_value_bits) return {};
  const int size = ValueBits(symbol);
  const bool ends_block = EndsBlock(symbol);
  const int base = options_.ends_many && ends_block ? 1 << size : negative ? 1 - (1 << size) : 0;
  return {.bias = static_cast<uint16_t>(base - (code << size)),
          .last_distance = static_cast<uint8_t>(ends_block ? 1 : symbol / 16 + 1),
          .bits_after = static_cast<uint8_t>(64 - length - size),
          .ends_block = ends_block};
}

JpegCodes::JpegCodes(const BaselineJpeg::Huffman& table, const Options& options)
    : table_(table), options_(options) {
  int code = 0;
  int place = 0;
  for (int i = 0; i < 16; ++i, code *= 2) {
    offsets_[i] = place - code;
    place += table.counts[i];
    code += table.counts[i];
    limits_[i] = static_cast<uint16_t>(code << (15 - i));
  }
  AddSteps(0, {.last_distance = 0}, options.paired);
  for (size_t i = 0; i < steps_.size(); ++i) bits_[i] = static_cast<uint8_t>(steps_[i].bits());
}

JpegCodes::Step JpegCodes::Search(uint64_t window) const {
  const auto next = static_cast<uint16_t>(window >> 48);
  uint16_t shorter = 0;
  for (const uint16_t limit : limits_) shorter += next >= limit ? 1 : 0;
  if (shorter == 16) return {};
  const int length = shorter + 1;
  const int code = next >> (16 - length);
  const bool negative = window << length >> 63 == 0;
  return StepOf(code, length, table_.symbols[offsets_[shorter] + code], negative);
}

// Fills the steps whose index starts with `prefix`, the bits of `first`, which may be none.
void JpegCodes::AddSteps(uint32_t prefix, const Step& first, bool paired) {
  const auto first_value = static_cast<int16_t>(first.bias + prefix);
  uint32_t code = 2 * prefix;
  int place = 0;
  for (int length = first.bits() + 1; length <= kIndexBits; ++length, code *= 2) {
    const int spare = kIndexBits - length;
    for (int left = table_.counts[length - first.bits() - 1]; left > 0; --left, ++code) {
      const int symbol = table_.symbols[place++];
      const int size = ValueBits(symbol);
      if ((size > 0 && spare == 0) || length + size > kMaxStepBits) continue;
      // The value's bits that the index must tell apart: all of them if a symbol is to follow.
      const bool leads = paired && size < spare;
      const int known = leads ? size : std::min(size, 1);
      for (uint32_t value = 0; value < 1U << known; ++value) {
        Step step = StepOf(code, length, symbol, 2 * value < 1U << known);
        if (step.bits() == 0) break;
        step.first_value = first_value;
        step.first_distance = std::max<uint8_t>(first.last_distance, 1);
        step.last_distance += first.last_distance;
        const uint32_t start = code << known | value;
        std::fill_n(&steps_[start << (spare - known)], 1 << (spare - known), step);
        if (leads && !step.ends_block) AddSteps(start, step, false);
      }
    }
  }
}

}  // namespace pixmill::codec
