#include "server/codec/coded_pictures.h"

#include <algorithm>

namespace pixmill::codec {
namespace {

// The start of an HEVC unit, without the bytes that keep it from looking like a start code.
class UnitBits {
 public:
  explicit UnitBits(Bytes unit) {
    int zeros = 0;
    for (const uint8_t byte : Slice(unit, 0, 256)) {
      if (zeros < 2 || byte != 3) bytes_.push_back(byte);
      zeros = byte == 0 ? zeros + 1 : 0;
    }
  }

  void Skip(int bits) { at_ += bits; }

  int64_t Take(int bits) {
    int64_t value = 0;
    for (; bits > 0; --bits, ++at_) {
      value =
          2 * value + static_cast<int64_t>(BigEndianAt(bytes_, at_ / 8, 1) >> (7 - at_ % 8) & 1);
    }
    return value;
  }

  int64_t TakeExpGolomb() {
    int zeros = 0;
    while (zeros < 20 && Take(1) == 0) ++zeros;
    return (int64_t{1} << zeros) - 1 + Take(zeros);
  }

 private:
  std::vector<uint8_t> bytes_;
  size_t at_ = 0;
};

// By section 7.3.2.2 of H.265.
int64_t PixelsOfSequence(Bytes unit) {
  constexpr int kProfileBits = 88;
  constexpr int kLevelBits = 8;
  UnitBits bits(unit);
  bits.Skip(16 + 4);
  const int64_t sublayers = bits.Take(3);
  bits.Skip(1 + kProfileBits + kLevelBits);
  int more = 0;
  for (int i = 0; sublayers > 0 && i < 8; ++i) {
    const int64_t present = bits.Take(2);
    if (i < sublayers)
      more += (present >= 2 ? kProfileBits : 0) + (present % 2 == 1 ? kLevelBits : 0);
  }
  bits.Skip(more);
  bits.TakeExpGolomb();                         // The set's number.
  if (bits.TakeExpGolomb() == 3) bits.Skip(1);  // The chroma format.
  const int64_t width = bits.TakeExpGolomb();
  return RoundUp(width, 64) * RoundUp(bits.TakeExpGolomb(), 64);
}

// Takes a unit off `rest`, after its length.
void TakeUnit(Bytes& rest, size_t length_bytes, HevcPictures& pictures) {
  constexpr uint64_t kFirstWithoutSlice = 32;
  constexpr uint64_t kSequenceParameters = 33;
  const Bytes unit = Slice(rest, length_bytes, BigEndianAt(rest, 0, length_bytes));
  rest = Slice(rest, length_bytes + unit.size());
  const uint64_t type = BigEndianAt(unit, 0, 1) >> 1 & 63;
  const bool starts_picture = type < kFirstWithoutSlice && BigEndianAt(unit, 2, 1) >= 0x80;
  if (starts_picture) ++pictures.count;
  if (type == kSequenceParameters) {
    ++pictures.parameter_sets;
    pictures.pixels = std::max(pictures.pixels, PixelsOfSequence(unit));
  }
}

}  // namespace

std::optional<int64_t> CountAv1Pictures(Bytes stream) {
  constexpr int kFrameHeader = 3;
  constexpr int kFrame = 6;
  constexpr int kRepeatedFrameHeader = 7;
  constexpr int kPadding = 15;
  int64_t count = 0;
  while (!stream.empty()) {
    const int type = stream[0] >> 3 & 15;
    if (type == 0 || (type > kRepeatedFrameHeader && type != kPadding)) return std::nullopt;
    if (type == kFrameHeader || type == kFrame) ++count;
    const bool has_extension = (stream[0] & 4) != 0;
    const bool has_length = (stream[0] & 2) != 0;
    if (!has_length) break;
    size_t at = has_extension ? 2 : 1;
    uint64_t length = 0;
    for (int shift = 0; shift < 56; shift += 7) {
      const uint64_t byte = BigEndianAt(stream, at++, 1);
      length |= (byte & 0x7f) << shift;
      if (byte < 0x80) break;
    }
    stream = Slice(stream, at + length);
  }
  return count;
}

HevcPictures FindHevcPictures(Bytes configuration, Bytes stream) {
  constexpr size_t kArrayCountOffset = 22;
  HevcPictures pictures;
  Bytes rest = Slice(configuration, kArrayCountOffset + 1);
  for (uint64_t arrays = BigEndianAt(configuration, kArrayCountOffset, 1); arrays > 0; --arrays) {
    uint64_t units = BigEndianAt(rest, 1, 2);
    for (rest = Slice(rest, 3); units > 0 && !rest.empty(); --units) TakeUnit(rest, 2, pictures);
  }
  // libheif takes four bytes for a length, whatever the configuration says.
  while (!stream.empty()) TakeUnit(stream, 4, pictures);
  return pictures;
}

}  // namespace pixmill::codec
