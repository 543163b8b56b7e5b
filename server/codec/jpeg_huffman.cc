#include "server/codec/jpeg_huffman.h"

namespace pixmill::codec {
namespace {

using Step = JpegCodes::Step;

constexpr size_t kLastCoefficient = 63;
constexpr int kStepsPerFill = JpegBitReader::kStepsPerFill;

[[gnu::always_inline]] inline bool DecodeAc(const JpegCodes& codes, JpegBitReader& reader,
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
    : dc_codes_{{{jpeg.dc_tables[0], {}}, {jpeg.dc_tables[1], {}}}},
      ac_codes_{{{jpeg.ac_tables[0], {.paired = true}}, {jpeg.ac_tables[1], {.paired = true}}}},
      stream_(file.subspan(jpeg.scan_start, jpeg.scan_bytes), jpeg.restart_interval) {
  for (int c = 0; c < jpeg.component_count(); ++c) {
    const BaselineJpeg::Component& component = jpeg.components[c];
    for (int i = 0; i < component.across * component.down; ++i) {
      mcu_[block_count_++] = {&dc_codes_[component.dc_table], &ac_codes_[component.ac_table], c};
    }
  }
}

[[gnu::always_inline]] inline bool JpegHuffmanDecoder::DecodeBlocks(Block* const* blocks) {
  JpegBitReader reader = stream_.Reader();
  if (!stream_.StartMcu(reader, [&] { last_dc_ = {}; })) return false;
  for (int i = 0; i < block_count_; ++i) {
    int& dc = last_dc_[mcu_[i].component];
    if (!reader.ReadDc(*mcu_[i].dc, dc)) return false;
    (*blocks[i])[0] = static_cast<int16_t>(dc);
    if (!DecodeAc(*mcu_[i].ac, reader, *blocks[i])) return false;
  }
  return stream_.Advance(reader);
}

#ifdef __x86_64__
// BMI2's shifts are cheaper. Not target_clones, whose resolver runs before a sanitizer is ready.
[[gnu::target("bmi2")]] bool JpegHuffmanDecoder::DecodeBlocksWithBmi2(Block* const* blocks) {
  return DecodeBlocks(blocks);
}
#endif

bool JpegHuffmanDecoder::DecodeMcu(Block* const* blocks) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("bmi2")) return DecodeBlocksWithBmi2(blocks);
#endif
  return DecodeBlocks(blocks);
}

}  // namespace pixmill::codec
