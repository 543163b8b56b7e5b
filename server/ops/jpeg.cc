#include "server/ops/jpeg.h"

#include <algorithm>
#include <array>

#include "kernels/jpeg_idct.cl"
#include "kernels/jpeg_pixels.cl"
#include "kernels/lib/jpeg_scan.h"
#include "kernels/lib/jpeg_stuffing.h"
#include "server/base/checked.h"
#include "server/ops/image.h"
#include "server/plan/axes.h"

namespace pixmill {
namespace {

using codec::BaselineJpeg;

// The kernels count samples, and the bits of a scan, in 31 bits.
constexpr int64_t kMostBlocks = int64_t{1} << 24;
constexpr int64_t kMostScanBytes = (int64_t{1} << 28) - 1;
// Where guesses do not fall into step, one work-item decodes alone while its whole batch waits.
constexpr int64_t kMostSerialSteps = 1 << 17;
// In a photo, nearly every guess has fallen into step within this many bytes.
constexpr int kLeadInBytes = 2048;
// Each work-group of jpeg_unstuff adds up the counts of all tiles before its own.
constexpr int64_t kMostTiles = 256;

// In the units of server/plan/work.h. A step of the Huffman decoder may take as little as one bit.
constexpr int64_t kWorkPerByte = 8;
constexpr int64_t kWorkPerTablePair = 1 << 16;
constexpr int64_t kWorkPerStep = 2;
// jpeg_sync decodes a photo about three times, and a scan that stays out of step more often.
constexpr int64_t kSyncPasses = 4;
constexpr int64_t kWorkPerBlock = 512;
constexpr int64_t kWorkPerPixel = 8;

struct Grid {
  explicit Grid(const BaselineJpeg& jpeg)
      : mcus_across(CeilDiv(jpeg.width, int64_t{8} * jpeg.components[0].across)),
        mcus_down(CeilDiv(jpeg.height, int64_t{8} * jpeg.components[0].down)) {
    for (int c = 0; c < jpeg.component_count(); ++c) {
      blocks_per_mcu += int64_t{jpeg.components[c].across} * jpeg.components[c].down;
    }
  }

  int64_t blocks() const { return mcus_across * mcus_down * blocks_per_mcu; }

  int64_t mcus_across;
  int64_t mcus_down;
  int64_t blocks_per_mcu = 0;
};

// One axis of a window of the stored image, and the blocks that its pixels are made from.
struct Extent {
  struct Blocks {
    int64_t first = 0;
    int64_t count = 0;
  };

  Extent(int64_t image, int64_t first, int64_t pixels, bool mirrored, bool halved, int patch)
      : first(mirrored ? image - first - pixels : first),
        pixels(pixels),
        halved(halved),
        last_chroma((image - 1) / (halved ? 2 : 1)) {
    const int64_t low = this->first / patch * patch;
    const int64_t high = RoundUp(this->first + pixels, patch) - 1;
    const auto covering = [](int64_t from, int64_t to) {
      return Blocks{from / 8, to / 8 - from / 8 + 1};
    };
    tiles = (high - low) / kJpegTileSide + 1;
    luma = covering(low, high);
    // Upsampling reads one more sample on either side.
    chroma = halved
                 ? covering(std::max<int64_t>(low / 2 - 1, 0), std::min(high / 2 + 1, last_chroma))
                 : luma;
  }

  const Blocks& blocks(int component) const { return component == 0 ? luma : chroma; }

  int64_t first;
  int64_t pixels;
  // Whether chroma has half the samples.
  bool halved;
  int64_t last_chroma;
  // Of jpeg_pixels.
  int64_t tiles;
  Blocks luma;
  Blocks chroma;
};

// The part of the stored image that is decoded.
struct Window {
  Window(const BaselineJpeg& jpeg, const Turn& turn, const Rectangle& upright)
      : x(jpeg.width, turn.sideways ? upright.top : upright.left,
          turn.sideways ? upright.height : upright.width, turn.mirror_x,
          jpeg.components[0].across > jpeg.components[1].across, kJpegPatchWidth),
        y(jpeg.height, turn.sideways ? upright.left : upright.top,
          turn.sideways ? upright.width : upright.height, turn.mirror_y,
          jpeg.components[0].down > jpeg.components[1].down, kJpegPatchHeight) {}

  int64_t blocks(int component) const {
    return x.blocks(component).count * y.blocks(component).count;
  }
  // In bytes, among the planes of samples.
  int64_t plane_start(int component) const {
    return component == 0 ? 0 : 64 * (blocks(0) + (component - 1) * blocks(1));
  }
  int64_t row_stride(int component) const { return 8 * x.blocks(component).count; }

  Extent x;
  Extent y;
};

// All that the kernels need of a file's header, but for what their rows have.
struct Tables {
  std::array<std::array<uint16_t, 64>, 3> steps;
  std::array<BaselineJpeg::Huffman, kJpegTables> huffman;
};
static_assert(sizeof(BaselineJpeg::Huffman) == sizeof(JpegHuffman));

// What the launches up to jpeg_starts leave for jpeg_idct.
struct Located {
  View outline;
  View stream;
  View starts;
};

// Calls visit(component, column, row) for the blocks of an MCU, in the order of the scan.
template <typename Visit>
void ForEachBlock(const BaselineJpeg& jpeg, const Visit& visit) {
  for (int c = 0; c < jpeg.component_count(); ++c) {
    const int across = jpeg.components[c].across;
    for (int i = 0; i < across * jpeg.components[c].down; ++i) visit(c, i % across, i / across);
  }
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
}

JpegScan ScanOf(const BaselineJpeg& jpeg, const Grid& grid, const Window& window) {
  const int64_t blocks_per_interval =
      jpeg.restart_interval > 0 ? jpeg.restart_interval * grid.blocks_per_mcu : grid.blocks();
  // Chroma reaches at least as far as luma.
  const int widest = jpeg.component_count() - 1;
  const auto [first_row, rows] = window.y.blocks(widest);
  const int down = jpeg.components[widest].down;
  const int64_t blocks_per_row = grid.mcus_across * grid.blocks_per_mcu;
  JpegScan scan{
      .most_serial_steps = kMostSerialSteps,
      .blocks = static_cast<uint>(grid.blocks()),
      .intervals = static_cast<uint>(CeilDiv(grid.blocks(), blocks_per_interval)),
      .blocks_per_interval = static_cast<uint>(blocks_per_interval),
      .blocks_per_mcu = static_cast<uint>(grid.blocks_per_mcu),
      .first_wanted = static_cast<uint>(first_row / down * blocks_per_row),
      .wanted =
          static_cast<uint>((CeilDiv(first_row + rows, down) - first_row / down) * blocks_per_row),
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

void RecordUnstuffing(PlanBuilder& builder, const BaselineJpeg& jpeg, uint intervals,
                      const View& file, Operand tables, const Located& located) {
  const int group = builder.traits().Tuned("jpeg_bytes.group");
  // The marker that ends the scan may be one past its bytes.
  const int64_t bytes = jpeg.scan_bytes + 1;
  const int64_t tile_bytes = RoundUp(CeilDiv(bytes, kMostTiles), int64_t{group} * kJpegChunkBytes);
  const int64_t tiles = CeilDiv(bytes, tile_bytes);
  const JpegStuffing params{static_cast<uint>(jpeg.scan_bytes), static_cast<uint>(tile_bytes),
                            intervals, std::ranges::all_of(jpeg.components, [](const auto& each) {
                              return each.dc_table == each.ac_table;
                            })};
  const View counts = builder.NewTensor(DataType::kUint8, {tiles, sizeof(JpegTileCounts)});
  Operand scan = Read(file);
  scan.offset += jpeg.scan_start;
  tables.offset += offsetof(Tables, huffman);
  const int64_t tile_work = kWorkPerByte * tile_bytes;
  builder.AddLaunch(
      Kernel("jpeg_prepare", group),
      WithGroupWork(std::max(tile_work, kWorkPerTablePair),
                    MakeRow(kJpegTablePairs + tiles,
                            {Write(located.outline), Write(counts), scan, tables}, params)));
  builder.AddLaunch(Kernel("jpeg_unstuff", group),
                    WithGroupWork(tile_work, MakeRow(tiles,
                                                     {Write(located.outline), Read(counts), scan,
                                                      Write(located.stream)},
                                                     params)));
}

// The tuned work-group, or the largest whose local memory the device has.
int HuffmanGroup(const DeviceTraits& traits, int words) {
  int group = traits.Tuned("jpeg_huffman.group");
  const int64_t bytes_per_item = int64_t{4} * words + kJpegLocalBytesPerItem;
  while (group > 8 && kJpegLocalBytes + group * bytes_per_item > traits.local_bytes) group /= 2;
  return group;
}

Located RecordLocating(PlanBuilder& builder, const BaselineJpeg& jpeg, JpegScan scan,
                       const View& file, const Operand& tables, const View& status) {
  const DeviceTraits& traits = builder.traits();
  const int words = traits.Tuned("jpeg_huffman.words");
  const int group = HuffmanGroup(traits, words);
  scan.subsequences = CeilDiv(jpeg.scan_bytes + 1, int64_t{4} * words);
  scan.span = group - std::min(kLeadInBytes / (4 * words) + 1, group / 4);
  // The stream ends with a whole chunk.
  const int64_t stream_words =
      int64_t{scan.subsequences} * words + kJpegOverreadWords + kJpegChunkBytes / 4;
  Located located{
      builder.NewTensor(DataType::kInt32, {int64_t{sizeof(JpegOutline) / 4} + scan.intervals}),
      builder.NewTensor(DataType::kInt32, {stream_words}),
      builder.NewTensor(DataType::kUint8, {scan.wanted, sizeof(JpegBlockStart)})};
  const auto& [outline, stream, starts] = located;
  const View subsequences =
      builder.NewTensor(DataType::kUint8, {scan.subsequences, sizeof(JpegSubsequence)});
  const int64_t spans = CeilDiv(scan.subsequences, scan.span);
  const View tallies = builder.NewTensor(DataType::kUint8, {spans, sizeof(JpegTally)});
  RecordUnstuffing(builder, jpeg, scan.intervals, file, tables, located);

  const std::vector<Option> options = {{"WORDS", words}, BytesInPtx(traits)};
  const int64_t pass_work = kWorkPerStep * 32 * words * group;
  // Every join between spans may need repair, up to the limit on steps.
  const int64_t link_work = pass_work + kWorkPerStep * kMostSerialSteps * (spans - 1);
  builder.AddLaunch(
      Kernel("jpeg_sync", group, options),
      WithGroupWork(
          kSyncPasses * pass_work,
          MakeRow(spans, {Read(outline), Read(stream), Write(subsequences), Write(tallies)},
                  scan)));
  builder.AddLaunch(
      Kernel("jpeg_link", traits.Tuned("jpeg_huffman.link_group"), options),
      WithGroupWork(
          link_work,
          MakeRow(1, {Write(outline), Read(stream), Write(subsequences), Write(tallies)}, scan)));
  builder.AddLaunch(
      Kernel("jpeg_starts", group, options),
      WithGroupWork(pass_work, MakeRow(spans,
                                       {Write(outline), Read(stream), Read(subsequences),
                                        Read(tallies), Write(starts), Write(status)},
                                       scan)));
  return located;
}

View RecordPlanes(PlanBuilder& builder, const BaselineJpeg& jpeg, const Grid& grid,
                  const Window& window, uint first_wanted, const Located& located,
                  const Operand& tables, const View& status) {
  const int group = builder.traits().Tuned("jpeg_idct.group");
  JpegIdctParams params{.mcus_across = static_cast<uint>(grid.mcus_across),
                        .blocks_per_mcu = static_cast<uint>(grid.blocks_per_mcu),
                        .first_wanted = first_wanted};
  params.planes[1].first_group = params.planes[2].first_group = UINT32_MAX;
  int64_t groups = 0;
  uint first_in_mcu = 0;
  for (int c = 0; c < jpeg.component_count(); ++c) {
    const BaselineJpeg::Component& component = jpeg.components[c];
    params.planes[c] = {.blocks_across = DivisorOf(window.x.blocks(c).count),
                        .blocks = static_cast<uint>(window.blocks(c)),
                        .first_group = static_cast<uint>(groups),
                        .start = static_cast<uint>(window.plane_start(c)),
                        .column = static_cast<uint>(window.x.blocks(c).first),
                        .row = static_cast<uint>(window.y.blocks(c).first),
                        .across = static_cast<uint>(component.across),
                        .down = static_cast<uint>(component.down),
                        .first_in_mcu = first_in_mcu,
                        .ac_table = static_cast<uint>(component.ac_table)};
    groups += CeilDiv(window.blocks(c), group);
    first_in_mcu += component.across * component.down;
  }
  View planes = builder.NewTensor(DataType::kUint8, {window.plane_start(jpeg.component_count())});
  builder.AddLaunch(
      Kernel("jpeg_idct", group, {BytesInPtx(builder.traits())}),
      WithGroupWork(kWorkPerBlock * group,
                    MakeRow(groups,
                            {Read(located.outline), Read(located.stream), Write(planes),
                             Read(located.starts), Write(status), tables},
                            params)));
  return planes;
}

JpegSpace SpaceOf(const BaselineJpeg& jpeg) {
  if (jpeg.space == BaselineJpeg::Space::kGrey) return kJpegGrey;
  return jpeg.space == BaselineJpeg::Space::kRgb ? kJpegRgb : kJpegYCbCr;
}

void RecordPixels(PlanBuilder& builder, const BaselineJpeg& jpeg, const Window& window,
                  const View& planes, codec::Color color, const Turn& turn, const View& image) {
  const auto& [x, y] = window;
  const auto origin = [&window](int c) {
    const int64_t skipped =
        window.y.blocks(c).first * window.row_stride(c) + window.x.blocks(c).first;
    return static_cast<uint>(window.plane_start(c) - 8 * skipped);
  };
  const JpegPixelsParams params{
      .tiles_across = DivisorOf(x.tiles),
      .left = static_cast<int>(x.first),
      .top = static_cast<int>(y.first),
      .width = static_cast<int>(x.pixels),
      .height = static_cast<int>(y.pixels),
      .mirror_x = turn.mirror_x,
      .mirror_y = turn.mirror_y,
      .sideways = turn.sideways,
      .space = SpaceOf(jpeg),
      .origins = {origin(0), origin(1), origin(2)},
      .luma_stride = static_cast<uint>(window.row_stride(0)),
      .chroma_stride = static_cast<uint>(window.row_stride(1)),
      .last_chroma_column = static_cast<int>(x.last_chroma),
      .last_chroma_row = static_cast<int>(y.last_chroma),
      .halved_x = x.halved,
      .halved_y = y.halved,
      // libjpeg only repeats the samples of a plane that is one or two wide.
      .smooth = x.last_chroma >= 2,
      .channels = codec::ChannelsOf(color),
      .blue_first = color == codec::Color::kBgr || color == codec::Color::kBgra,
      .sixteen_bits = image.dtype == DataType::kUint16,
  };
  builder.AddLaunch(
      Kernel("jpeg_pixels", kJpegPatches, {BytesInPtx(builder.traits())}),
      WithGroupWork(kWorkPerPixel * kJpegTileSide * kJpegTileSide,
                    MakeRow(x.tiles * y.tiles, {Write(image), Read(planes)}, params)));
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
         jpeg.scan_bytes <= (can_fall_into_step ? kMostScanBytes : kMostSerialSteps / 4);
}

int64_t EffortOf(const BaselineJpeg& jpeg) {
  return jpeg.width * jpeg.height + 4 * jpeg.scan_bytes;
}

void RecordJpeg(PlanBuilder& builder, const BaselineJpeg& jpeg, codec::Color color,
                const Turn& turn, const DecodeTarget& target) {
  const Grid grid(jpeg);
  const Window window(jpeg, turn, target.window);
  const JpegScan scan = ScanOf(jpeg, grid, window);
  const auto& [first, second, third] = jpeg.components;
  const Operand tables = builder.Constant(std::vector{
      Tables{{first.steps, second.steps, third.steps},
             {jpeg.dc_tables[0], jpeg.dc_tables[1], jpeg.ac_tables[0], jpeg.ac_tables[1]}}});
  const View status = builder.NewTensor(DataType::kInt32, {1});
  builder.AddAttempt(status);
  const Located located = RecordLocating(builder, jpeg, scan, target.file, tables, status);
  const View planes =
      RecordPlanes(builder, jpeg, grid, window, scan.first_wanted, located, tables, status);
  RecordPixels(builder, jpeg, window, planes, color, turn, target.pixels);
}

}  // namespace pixmill
