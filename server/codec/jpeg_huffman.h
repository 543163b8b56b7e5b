// Decodes the scan of a flawless baseline JPEG to coefficients, faster than libjpeg does.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "server/codec/baseline_jpeg.h"
#include "server/codec/jpeg_bits.h"

namespace pixmill::codec {

// Allocates nothing, throws nothing, and stays in bounds even if the file changes as it is read.
class JpegHuffmanDecoder {
 public:
  // Row by row, as libjpeg's JBLOCK.
  using Block = int16_t[64];

  // `file` must outlive the decoder.
  JpegHuffmanDecoder(const BaselineJpeg& jpeg, std::span<const uint8_t> file);
  JpegHuffmanDecoder(const JpegHuffmanDecoder&) = delete;
  JpegHuffmanDecoder& operator=(const JpegHuffmanDecoder&) = delete;

  // Fills the next MCU's blocks, which must be all zero. False at anything unusual, be it an
  // error or not; the decoder is then of no more use.
  bool DecodeMcu(Block* const* blocks);

 private:
  struct BlockCodes {
    const JpegCodes* dc = nullptr;
    const JpegCodes* ac = nullptr;
    int component = 0;
  };

  bool DecodeBlocks(Block* const* blocks);
  bool DecodeBlocksWithBmi2(Block* const* blocks);

  std::array<JpegCodes, 2> dc_codes_;
  std::array<JpegCodes, 2> ac_codes_;
  std::array<BlockCodes, JpegStream::kMaxMcuBlocks> mcu_;
  int block_count_ = 0;
  std::array<int, 3> last_dc_{};
  JpegStream stream_;
};

}  // namespace pixmill::codec
