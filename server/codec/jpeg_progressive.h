// Decodes the scans of a flawless progressive JPEG to coefficients, faster than libjpeg does.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "server/base/tensor.h"
#include "server/codec/libjpeg.h"

namespace pixmill::codec {

// libjpeg still reads and checks the markers, holds the coefficients, and makes the pixels.
class JpegProgressiveDecoder {
 public:
  // `jpeg` is progressive and Huffman-coded, and has read its header. Only the blocks that make the
  // window's pixels get their AC coefficients, though all are checked.
  JpegProgressiveDecoder(jpeg_decompress_struct& jpeg, const Rectangle& window);

  // In place of libjpeg's reading of the scan that it has just started. False at anything unusual,
  // be it an error or not; `jpeg` is then of no more use.
  bool DecodeScan();

  struct Component {
    // In blocks.
    Rectangle wanted;
    // For each block, a bit for each AC coefficient that is not zero, in zigzag order.
    std::vector<uint64_t> nonzero;
    // For each coefficient, one more than the lowest bit that has come; 0 before its first scan.
    std::array<uint8_t, 64> progress{};
  };

 private:
  bool NoteProgress();

  jpeg_decompress_struct* jpeg_;
  std::vector<Component> components_;
};

}  // namespace pixmill::codec
