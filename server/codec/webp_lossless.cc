#include "server/codec/webp_lossless.h"

#include <algorithm>
#include <array>
#include <vector>

#include "server/base/checked.h"

namespace pixmill::codec {
namespace {

constexpr int kLiterals = 256;
constexpr int kLengthSymbols = 24;
constexpr int kDistanceSymbols = 40;
constexpr int kLongestCode = 15;
constexpr int kMostCacheBits = 11;

struct PrefixCode {
  explicit PrefixCode(const std::vector<int>& lengths) {
    for (int symbol = 0; symbol < std::ssize(lengths); ++symbol) {
      if (lengths[symbol] > 0) symbols.push_back(symbol);
      ++counts[lengths[symbol]];
    }
    std::ranges::stable_sort(symbols, {}, [&](int symbol) { return lengths[symbol]; });
  }

  // By length.
  std::array<int, kLongestCode + 1> counts{};
  // In the order of their codes.
  std::vector<int> symbols;
};

class Reader {
 public:
  explicit Reader(std::span<const uint8_t> stream) : stream_(stream) {}

  LosslessCodes Read(int64_t width, int64_t height) {
    enum { kPredictor, kCrossColor, kSubtractGreen, kPalette, kTransforms };
    for (int count = 0; Bits(1) != 0; ++count) {
      if (count == kTransforms) return {};
      const int transform = Bits(2);
      if (transform == kPalette) {
        const int colors = Bits(8) + 1;
        SkipImage(colors);
        // Few colours share a pixel.
        width = CeilDiv(width, colors <= 2 ? 8 : colors <= 4 ? 4 : colors <= 16 ? 2 : 1);
      } else if (transform != kSubtractGreen) {
        SkipImage(ReadBlockCount(width, height));
      }
    }
    LosslessCodes codes{.cached_colors = ReadCachedColors()};
    if (Bits(1) != 0) codes.groups = SkipImage(ReadBlockCount(width, height)) + 1;
    return damaged_ ? LosslessCodes{} : codes;
  }

 private:
  int Bits(int count) {
    int value = 0;
    for (int i = 0; i < count; ++i, ++position_) {
      damaged_ = damaged_ || position_ / 8 >= stream_.size();
      if (damaged_) return 0;
      value |= (stream_[position_ / 8] >> position_ % 8 & 1) << i;
    }
    return value;
  }

  int Symbol(const PrefixCode& code) {
    if (code.symbols.size() == 1) return code.symbols[0];
    int shorter = 0;
    int rank = 0;  // Among the codes that are not shorter.
    for (int length = 1; length <= kLongestCode; ++length) {
      rank = 2 * rank + Bits(1);
      if (rank < code.counts[length]) return code.symbols[shorter + rank];
      rank -= code.counts[length];
      shorter += code.counts[length];
    }
    damaged_ = true;
    return 0;
  }

  int64_t ReadBlockCount(int64_t width, int64_t height) {
    const int side = 4 << Bits(3);
    return CeilDiv(width, side) * CeilDiv(height, side);
  }

  int ReadCachedColors() {
    if (Bits(1) == 0) return 0;
    const int bits = Bits(4);
    damaged_ = damaged_ || bits > kMostCacheBits;
    return 1 << bits;
  }

  PrefixCode ReadCode(int alphabet) {
    std::vector<int> lengths(std::max(alphabet, kLiterals));
    if (Bits(1) != 0) {
      const bool two = Bits(1) != 0;
      lengths[Bits(Bits(1) != 0 ? 8 : 1)] = 1;
      if (two) lengths[Bits(8)] = 1;
    } else {
      ReadLengths(std::span(lengths).first(alphabet));
    }
    lengths.resize(alphabet);
    return PrefixCode(lengths);
  }

  // They have a prefix code of their own, whose last three symbols are runs.
  void ReadLengths(std::span<int> lengths) {
    constexpr std::array kOrder = {17, 18, 0, 1,  2,  3,  4,  5,  16, 6,
                                   7,  8,  9, 10, 11, 12, 13, 14, 15};
    std::vector<int> own_lengths(kOrder.size());
    const int given = 4 + Bits(4);
    for (int i = 0; i < given; ++i) own_lengths[kOrder[i]] = Bits(3);
    const PrefixCode code(own_lengths);
    int64_t symbols_left = Bits(1) != 0 ? 2 + Bits(2 + 2 * Bits(3)) : std::ssize(lengths);
    int last = 8;
    for (; !lengths.empty() && symbols_left > 0; --symbols_left) {
      int length = Symbol(code);
      size_t run = 1;
      if (length > kLongestCode) {
        run = length == 16 ? 3 + Bits(2) : length == 17 ? 3 + Bits(3) : 11 + Bits(7);
        length = length == 16 ? last : 0;
      }
      if (length > 0) last = length;
      run = std::min(run, lengths.size());
      std::fill_n(lengths.begin(), run, length);
      lengths = lengths.subspan(run);
    }
  }

  // A copy's length or distance.
  int ReadNumber(int symbol) {
    if (symbol < 4) return symbol + 1;
    const int extra_bits = symbol / 2 - 1;
    return ((2 + symbol % 2) << extra_bits) + Bits(extra_bits) + 1;
  }

  // Gives the largest red * 256 + green. Copies and cached colours only repeat earlier pixels.
  int SkipImage(int64_t pixels) {
    const PrefixCode green = ReadCode(kLiterals + kLengthSymbols + ReadCachedColors());
    const PrefixCode red = ReadCode(kLiterals);
    const PrefixCode blue = ReadCode(kLiterals);
    const PrefixCode alpha = ReadCode(kLiterals);
    const PrefixCode distance = ReadCode(kDistanceSymbols);
    int largest = 0;
    while (pixels > 0 && !damaged_) {
      const size_t start = position_;
      const int symbol = Symbol(green);
      if (symbol < kLiterals) {
        largest = std::max(largest, Symbol(red) << 8 | symbol);
        Symbol(blue);
        Symbol(alpha);
      } else if (symbol < kLiterals + kLengthSymbols) {
        pixels -= ReadNumber(symbol - kLiterals) - 1;
        ReadNumber(Symbol(distance));
      }
      --pixels;
      if (position_ == start) break;  // It took no bits, so the rest are the same.
    }
    return largest;
  }

  std::span<const uint8_t> stream_;
  size_t position_ = 0;  // In bits.
  bool damaged_ = false;
};

}  // namespace

LosslessCodes ReadLosslessCodes(std::span<const uint8_t> stream, int64_t width, int64_t height) {
  return Reader(stream).Read(width, height);
}

}  // namespace pixmill::codec
