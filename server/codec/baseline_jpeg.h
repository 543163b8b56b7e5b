// The header of a JPEG file, for a decoder other than libjpeg.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

namespace pixmill::codec {

// A sequential, Huffman-coded, 8-bit file of one scan: grey, 4:4:4, 4:2:2 or 4:2:0.
struct BaselineJpeg {
  enum class Space { kGrey, kYCbCr, kRgb };

  // The codes fit their lengths and number at most 256. A DC table's symbols are at most 15.
  struct Huffman {
    // By length less one.
    std::array<uint8_t, 16> counts{};
    std::array<uint8_t, 256> symbols{};
  };

  struct Component {
    // Its blocks in an MCU.
    int across = 1;
    int down = 1;
    // Each 0 or 1.
    int dc_table = 0;
    int ac_table = 0;
    // Of quantization, row by row.
    std::array<uint16_t, 64> steps{};
  };

  int64_t width = 0;
  int64_t height = 0;
  Space space = Space::kGrey;
  // The second and third have the same blocks. Together they have at most ten.
  std::array<Component, 3> components;
  // One that no component uses is empty.
  std::array<Huffman, 2> dc_tables;
  std::array<Huffman, 2> ac_tables;
  // In MCUs; 0 for none.
  int restart_interval = 0;
  // From the first entropy-coded byte to the file's last that is not zero. Never empty.
  int64_t scan_start = 0;
  int64_t scan_bytes = 0;

  int component_count() const { return space == Space::kGrey ? 1 : 3; }
};

// Nothing for any other file, or for a header that Decode() would refuse. It does not read the
// entropy-coded bytes.
std::optional<BaselineJpeg> ReadBaselineJpeg(std::span<const uint8_t> file);

}  // namespace pixmill::codec
