#include "server/ops/jpeg.h"

#include <algorithm>
#include <array>

#include "kernels/jpeg_idct.cl"
#include "kernels/jpeg_pixels.cl"
#include "kernels/lib/jpeg_scan.h"
#include "server/base/checked.h"
#include "server/plan/axes.h"

namespace pixmill {
namespace {

using codec::BaselineJpeg;

// The kernels count samples, and the bits of a scan, in 31 bits.
constexpr int64_t kMostBlocks = int64_t{1} << 24;
constexpr int64_t kMostScanBytes = (int64_t{1} << 28) - 1;
// Where guesses do not fall into step, one work-item decodes alone while its whole batch waits.
constexpr int64_t kMostSerialSymbols = 1 << 17;
// In a photo, nearly every guess has fallen into step within this many bytes.
constexpr int kLeadInBytes = 1024;

struct Grid {
  explicit Grid(const BaselineJpeg& jpeg)
      : mcus_across(CeilDiv(jpeg.width, int64_t{8} * jpeg.components[0].across)),
        mcus_down(CeilDiv(jpeg.height, int64_t{8} * jpeg.components[0].down)) {
    for (int c = 0; c < jpeg.component_count(); ++c) {
      const BaselineJpeg::Component& component = jpeg.components[c];
      plane_starts[c] = 64 * blocks();
      row_strides[c] = 8 * mcus_across * component.across;
      blocks_per_mcu += int64_t{component.across} * component.down;
    }
  }

  int64_t blocks() const { return mcus_across * mcus_down * blocks_per_mcu; }

  int64_t mcus_across;
  int64_t mcus_down;
  int64_t blocks_per_mcu = 0;
  // Of each component's samples.
  std::array<int64_t, 3> plane_starts{};
  std::array<int64_t, 3> row_strides{};
};

// Calls visit(component, column, row) for the blocks of an MCU, in the order of the scan.
template <typename Visit>
void ForEachBlock(const BaselineJpeg& jpeg, const Visit& visit) {
  for (int c = 0; c < jpeg.component_count(); ++c) {
    const int across = jpeg.components[c].across;
    for (int i = 0; i < across * jpeg.components[c].down; ++i) visit(c, i % across, i / across);
  }
}

uint16_t SymbolOf(int length, int value, bool dc) {
  const int zeros = value >> 4;
  const int size = value & 15;
  const bool ends_block = !dc && size == 0 && zeros != 15;
  return static_cast<uint16_t>(length | size << kJpegSizeShift |
                               (ends_block ? 64 : zeros + 1) << kJpegAdvanceShift);
}

void FillHuffman(const BaselineJpeg::Huffman& from, bool dc, JpegHuffman& to) {
  int code = 0;
  int place = 0;
  for (int length = 1; length <= 16; ++length, code *= 2) {
    const int spare_bits = kJpegQuickBits - length;
    for (int i = 0; i < from.counts[length - 1]; ++i, ++code, ++place) {
      to.ordered[place] = SymbolOf(length, from.symbols[place], dc);
      if (spare_bits < 0) continue;
      std::fill_n(to.quick + (code << spare_bits), 1 << spare_bits, to.ordered[place]);
    }
    if (spare_bits >= 0) continue;
    to.limits[-spare_bits - 1] = code << (16 - length);
    to.offsets[-spare_bits - 1] = place - code;
  }
}

std::vector<JpegCodes> CodesOf(const BaselineJpeg& jpeg) {
  static_assert(sizeof(JpegCodes) % 16 == 0, "kernels copy it in vectors");
  std::vector<JpegCodes> codes(1);
  for (int i = 0; i < 2; ++i) {
    FillHuffman(jpeg.dc_tables[i], true, codes[0].huffman[i]);
    FillHuffman(jpeg.ac_tables[i], false, codes[0].huffman[2 + i]);
  }
  // The zigzag runs down the odd diagonals and up the even ones.
  uchar* place = codes[0].places;
  for (int diagonal = 0; diagonal < 15; ++diagonal) {
    for (int i = std::max(diagonal - 7, 0); i <= std::min(diagonal, 7); ++i) {
      const int row = diagonal % 2 == 1 ? i : diagonal - i;
      *place++ = static_cast<uchar>(8 * row + diagonal - row);
    }
  }
  return codes;
}

// Appends the code for a DC difference of 0, or for the end of a block. False if there is none.
bool AppendZeroSymbol(const BaselineJpeg::Huffman& table, uint64_t& bits, int& length) {
  uint64_t code = 0;
  int place = 0;
  for (int code_length = 1; code_length <= 16; ++code_length, code *= 2) {
    for (int i = 0; i < table.counts[code_length - 1]; ++i, ++code) {
      if (table.symbols[place++] != 0) continue;
      bits = bits << code_length | code;
      length += code_length;
      return true;
    }
  }
  return false;
}

void DescribeFlatMcus(const BaselineJpeg& jpeg, JpegScan& scan) {
  uint64_t bits = 0;
  int length = 0;
  bool coded = true;
  ForEachBlock(jpeg, [&](int c, int /*column*/, int /*row*/) {
    coded &= AppendZeroSymbol(jpeg.dc_tables[jpeg.components[c].dc_table], bits, length);
    coded &= AppendZeroSymbol(jpeg.ac_tables[jpeg.components[c].ac_table], bits, length);
  });
  while (coded && scan.flat_length + length <= 32) {
    scan.flat_length += length;
    scan.flat_bits |= static_cast<uint>(bits << (32 - scan.flat_length));
    scan.flat_blocks += scan.blocks_per_mcu;
  }
  if (scan.flat_length == 0) scan.flat_length = INT32_MAX;
}

JpegScan ScanOf(const BaselineJpeg& jpeg, const Grid& grid, int subsequence_bytes, int span) {
  JpegScan scan{
      .bytes = static_cast<uint>(jpeg.scan_bytes),
      .subsequence_bytes = static_cast<uint>(subsequence_bytes),
      .subsequences = static_cast<uint>(CeilDiv(jpeg.scan_bytes, subsequence_bytes)),
      .span = static_cast<uint>(span),
      .patience = kMostSerialSymbols,
      .blocks = static_cast<uint>(grid.blocks()),
      .blocks_per_mcu = static_cast<uint>(grid.blocks_per_mcu),
      .blocks_per_restart = static_cast<uint>(
          jpeg.restart_interval > 0 ? jpeg.restart_interval * grid.blocks_per_mcu : grid.blocks()),
  };
  int shift = 0;
  ForEachBlock(jpeg, [&](int c, int /*column*/, int /*row*/) {
    scan.components |= c << shift;
    scan.dc_tables |= jpeg.components[c].dc_table << shift;
    scan.ac_tables |= (2 + jpeg.components[c].ac_table) << shift;
    shift += 2;
  });
  DescribeFlatMcus(jpeg, scan);
  return scan;
}

View RecordCoefficients(PlanBuilder& builder, const BaselineJpeg& jpeg, const Grid& grid,
                        const View& file, const View& status) {
  const DeviceTraits& traits = builder.traits();
  const int group = traits.Tuned("jpeg_huffman.group");
  const int subsequence_bytes = traits.Tuned("jpeg_huffman.subsequence_bytes");
  const int leading = std::min(kLeadInBytes / subsequence_bytes, group / 4);
  const JpegScan scan = ScanOf(jpeg, grid, subsequence_bytes, group - leading);
  const View subsequences =
      builder.NewTensor(DataType::kUint8, {scan.subsequences, sizeof(JpegSubsequence)});
  View coefficients = builder.NewTensor(DataType::kInt16, {grid.blocks(), 64});
  Operand bytes = Read(file);
  bytes.offset += jpeg.scan_start;
  const Operand codes = builder.Constant(CodesOf(jpeg));

  builder.AddLaunch(Kernel("jpeg_sync", group),
                    MakeRow(CeilDiv(scan.subsequences, scan.span),
                            {Write(subsequences), bytes, codes, Write(coefficients)}, scan));
  builder.AddLaunch(Kernel("jpeg_link", traits.Tuned("jpeg_huffman.link_group")),
                    MakeRow(1, {Write(subsequences), bytes, codes, Write(status)}, scan));
  builder.AddLaunch(
      Kernel("jpeg_coefficients", group),
      MakeRow(CeilDiv(scan.subsequences, group),
              {Read(subsequences), bytes, codes, Write(coefficients), Write(status)}, scan));
  return coefficients;
}

View RecordPlanes(PlanBuilder& builder, const BaselineJpeg& jpeg, const Grid& grid,
                  const View& coefficients, const View& status) {
  JpegIdctParams params{DivisorOf(grid.blocks_per_mcu), DivisorOf(grid.mcus_across), grid.blocks()};
  JpegBlockPlace* place = params.places;
  ForEachBlock(jpeg, [&](int c, int column, int row) {
    const int64_t stride = grid.row_strides[c];
    *place++ = {.start = static_cast<uint>(grid.plane_starts[c] + 8 * (row * stride + column)),
                .row_stride = static_cast<uint>(stride),
                .mcu_stride = static_cast<uint>(8 * jpeg.components[c].across),
                .mcu_row_stride = static_cast<uint>(8 * stride * jpeg.components[c].down),
                .component = static_cast<uint>(c)};
  });
  const auto& [first, second, third] = jpeg.components;
  const Operand steps = builder.Constant(std::vector{first.steps, second.steps, third.steps});
  View planes = builder.NewTensor(DataType::kUint8, {grid.blocks(), 64});
  const int group = builder.traits().Tuned("jpeg_samples.idct_group");
  builder.AddLaunch(Kernel("jpeg_idct", group),
                    MakeRow(CeilDiv(grid.blocks(), group),
                            {Write(planes), Read(coefficients), steps, Write(status)}, params));
  return planes;
}

JpegSpace SpaceOf(const BaselineJpeg& jpeg) {
  if (jpeg.space == BaselineJpeg::Space::kGrey) return kJpegGrey;
  return jpeg.space == BaselineJpeg::Space::kRgb ? kJpegRgb : kJpegYCbCr;
}

void RecordPixels(PlanBuilder& builder, const BaselineJpeg& jpeg, const Grid& grid,
                  const View& planes, codec::Color color, const Turn& turn,
                  const DecodeTarget& target) {
  const View& image = target.pixels;
  const int64_t height = image.shape[0];
  const int64_t fours = CeilDiv(image.shape[1], 4);
  const bool halved_x = jpeg.components[0].across > jpeg.components[1].across;
  const bool halved_y = jpeg.components[0].down > jpeg.components[1].down;
  // libjpeg only repeats the samples of a plane that is one or two wide.
  const bool smooth = CeilDiv(jpeg.width, 2) > 2;
  const JpegPixelsParams params{
      .lanes = DivisorOf(turn.sideways ? height : fours),
      .width = static_cast<int>(image.shape[1]),
      .height = static_cast<int>(height),
      .left = static_cast<int>(target.window.left),
      .top = static_cast<int>(target.window.top),
      .stored_width = static_cast<int>(jpeg.width),
      .stored_height = static_cast<int>(jpeg.height),
      .sideways = turn.sideways,
      .mirror_x = turn.mirror_x,
      .mirror_y = turn.mirror_y,
      .space = SpaceOf(jpeg),
      .luma_stride = static_cast<uint>(grid.row_strides[0]),
      .chroma_stride = static_cast<uint>(grid.row_strides[1]),
      .chroma_start = {static_cast<uint>(grid.plane_starts[1]),
                       static_cast<uint>(grid.plane_starts[2])},
      .halved_x = halved_x,
      .halved_y = halved_y,
      .smooth_x = halved_x && smooth,
      .smooth_y = halved_y && smooth,
      .channels = codec::ChannelsOf(color),
      .blue_first = color == codec::Color::kBgr || color == codec::Color::kBgra,
      .sixteen_bits = image.dtype == DataType::kUint16,
  };
  const int group = builder.traits().Tuned("jpeg_samples.pixels_group");
  builder.AddLaunch(Kernel("jpeg_pixels", group),
                    MakeRow(CeilDiv(height * fours, group), {Write(image), Read(planes)}, params));
}

// Only a change of tables shows a guess which block of the MCU it is in.
bool ChangesTables(const BaselineJpeg& jpeg) {
  return std::ranges::any_of(jpeg.components, [&](const BaselineJpeg::Component& component) {
    return component.dc_table != jpeg.components[0].dc_table ||
           component.ac_table != jpeg.components[0].ac_table;
  });
}

}  // namespace

bool SuitsDevice(const BaselineJpeg& jpeg) {
  const int64_t blocks = Grid(jpeg).blocks();
  const bool can_fall_into_step =
      jpeg.component_count() == 1 || jpeg.restart_interval > 0 || ChangesTables(jpeg);
  // A block takes at least two bits.
  return blocks <= std::min(kMostBlocks, 4 * jpeg.scan_bytes) &&
         jpeg.scan_bytes <= (can_fall_into_step ? kMostScanBytes : kMostSerialSymbols / 4);
}

int64_t EffortOf(const BaselineJpeg& jpeg) {
  return jpeg.width * jpeg.height + 4 * jpeg.scan_bytes;
}

void RecordJpeg(PlanBuilder& builder, const BaselineJpeg& jpeg, codec::Color color,
                const Turn& turn, const DecodeTarget& target) {
  const Grid grid(jpeg);
  const View status = builder.AddDeviceDecode(target.pixels, EffortOf(jpeg));
  const View coefficients = RecordCoefficients(builder, jpeg, grid, target.file, status);
  const View planes = RecordPlanes(builder, jpeg, grid, coefficients, status);
  RecordPixels(builder, jpeg, grid, planes, color, turn, target);
}

}  // namespace pixmill
