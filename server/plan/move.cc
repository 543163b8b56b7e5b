#include "server/plan/move.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>

#include "kernels/lib/swap.h"
#include "kernels/transpose_in_place.cl"
#include "server/base/checked.h"
#include "server/plan/element_work.h"
#include "server/plan/elementwise.h"
#include "server/plan/planes.h"
#include "server/plan/records.h"

namespace pixmill {
namespace {

constexpr int64_t kMostPixelElements = 4;
// With fewer rows or columns than this, most of a tile would be empty.
constexpr int64_t kShortestSide = 16;

// A move that exchanges the innermost axes of the source and the output.
struct Swap {
  // What is loaded and stored: the tensors' own types if they differ or have steps between them.
  DataType source_type;
  DataType output_type;
  int pixel = 1;
  Loop rows;
  Loop columns;
  Loops planes;

  int pixel_bytes() const { return pixel * SizeOf(source_type); }
};

std::optional<Swap> FindSwap(const View& source, const View& output, bool plain) {
  Swap swap{source.dtype, output.dtype};
  Loops& loops = swap.planes = LoopsOver(source, output);
  int64_t pixel_bytes = SizeOf(source.dtype);
  if (!loops.empty() && loops.back().a_stride == pixel_bytes) {
    pixel_bytes *= loops.back().count;
    loops.pop_back();
  }
  if (loops.empty()) return std::nullopt;
  swap.rows = loops.back();
  loops.pop_back();
  const auto columns = std::ranges::find_if(
      loops, [&](const Loop& loop) { return std::abs(loop.a_stride) == pixel_bytes; });
  if (columns == loops.end()) return std::nullopt;
  swap.columns = *columns;
  loops.erase(columns);

  if (plain) {
    int64_t unit =
        std::gcd(std::gcd(pixel_bytes, 4), std::gcd(swap.rows.a_stride, Read(source).offset));
    for (const Loop& loop : loops) unit = std::gcd(unit, loop.a_stride);
    swap.source_type = swap.output_type = UnitType(unit);
  }
  const int64_t pixel = pixel_bytes / SizeOf(swap.source_type);
  if (pixel > kMostPixelElements) return std::nullopt;
  swap.pixel = static_cast<int>(pixel);
  return swap;
}

bool CanSwapInPlace(PlanBuilder& builder, const View& source, const Swap& swap) {
  const Buffer& buffer = builder.BufferOf(source);
  const bool intermediate = buffer.step >= 0 && !buffer.wanted_on_host && !buffer.wanted_held;
  return intermediate && source.buffer.use_count() == 1 && source.offset == 0 &&
         buffer.bytes == TensorDesc{source.dtype, source.shape}.bytes() &&
         swap.rows.count == swap.columns.count && swap.columns.a_stride > 0 &&
         swap.rows.a_stride == swap.rows.count * swap.pixel_bytes() &&
         swap.columns.b_stride == swap.rows.a_stride &&
         std::ranges::all_of(swap.planes,
                             [](const Loop& loop) { return loop.a_stride == loop.b_stride; });
}

void RecordSwapInPlace(PlanBuilder& builder, const View& tensor, const Swap& swap) {
  constexpr int kGroup = 256;
  const int side = swap.pixel == 4 ? 16 : 32;  // Two tiles of words must fit in 32 KiB.
  const int64_t tiles = CeilDiv(swap.rows.count, side);
  const TransposeInPlaceParams params{swap.rows.count, DivisorOf(tiles), DivisorOf(tiles / 2 + 1)};
  builder.AddLaunch(
      Kernel("transpose_in_place", kGroup,
             {{"UNIT", SizeOf(swap.source_type)}, {"PIXEL", swap.pixel}, {"SIDE", side}}),
      MakeRow(tiles * params.steps.size * TurnsOf(swap.planes), {Write(tensor)}, params));
}

struct SwapKernel {
  KernelSpec spec;
  int rows = 0;
  int columns = 0;
};

SwapKernel ChooseSwapKernel(const DeviceTraits& traits, const Swap& swap,
                            const PixelProgram& program) {
  const bool bytes = SizeOf(swap.output_type) == 1;
  const auto tuned = [&](const char* knob) {
    return traits.Tuned(StrCat(bytes ? "transpose_bytes." : "transpose_words.", knob));
  };
  const auto make = [&](const char* name, int group, int rows, int columns,
                        std::vector<Option> options) {
    options.insert(options.end(), {{"SRC", swap.source_type},
                                   {"PIXEL", swap.pixel},
                                   {"ROWS", rows},
                                   {"COLUMNS", columns},
                                   {"ROWS_FIRST", tuned("rows_first")}});
    return SwapKernel{Kernel(name, group, options), rows, columns};
  };
  if (const int side = tuned("block");
      side > 0 && program.empty() && swap.source_type == swap.output_type) {
    constexpr int kBlocks = 4;  // Each way.
    return make("transpose_blocks", kBlocks * kBlocks, kBlocks * side, kBlocks * side,
                {{"SIDE", side}});
  }

  // A column becomes a whole number of 128-byte stores.
  int rows = 128 / std::gcd(128, swap.pixel * SizeOf(swap.output_type));
  if (!bytes) rows = std::max(rows, std::min(tuned("rows"), 1024 / swap.pixel_bytes()));
  const int columns = std::max<int>(
      16, std::bit_floor<unsigned>(tuned("tile_bytes") / (rows * swap.pixel_bytes())));
  // Too large for local memory only when wide pixels are stored as narrow ones.
  while (rows * (columns * swap.pixel_bytes() + 21) > traits.local_bytes) rows /= 2;
  std::vector<Option> options = {{"DST", swap.output_type}};
  AppendProgramOptions(program, options);
  return make("transpose", tuned("group"), rows, columns, std::move(options));
}

void RecordSwap(PlanBuilder& builder, const View& source, const View& output, const Swap& swap,
                const PixelProgram& program) {
  const auto [kernel, rows, columns] = ChooseSwapKernel(builder.traits(), swap, program);
  TransposeParams params{
      .planes = AxesOf(swap.planes),
      .rows = swap.rows.count,
      .columns = swap.columns.count,
      .row_stride = swap.rows.a_stride,
      .output_column_stride = swap.columns.b_stride,
      .row_tiles = DivisorOf(CeilDiv(swap.rows.count, rows)),
      .column_tiles = DivisorOf(CeilDiv(swap.columns.count, columns)),
      .channels = ChannelIndexOf(output.shape, program.channel_axis),
  };
  Operand from = Read(source);
  if (swap.columns.a_stride <
      0) {  // Read mirrored rows forwards, and write their columns backwards.
    from.offset += (swap.columns.count - 1) * swap.columns.a_stride;
    params.output_start = (swap.columns.count - 1) * swap.columns.b_stride;
    params.output_column_stride = -swap.columns.b_stride;
  }
  const DeviceTraits& traits = builder.traits();
  // A CPU is slow at the way through local memory.
  const int64_t moving = traits.gpu ? 1 : kernel.name == "transpose" ? 6 : 2;
  const int64_t tile_work =
      int64_t{rows} * columns * swap.pixel *
      (moving + WorkOfConversion(swap.source_type, traits) + WorkOfSteps(program, traits) +
       WorkOfConversion(swap.output_type, traits));
  Row row = MakeRow(params.row_tiles.size * params.column_tiles.size * TurnsOf(swap.planes),
                    {Write(output), from}, params);
  AttachProgram(builder, program, output.dtype, row);
  builder.AddLaunch(kernel, WithGroupWork(tile_work, std::move(row)));
}

}  // namespace

View RecordMove(PlanBuilder& builder, View source, const PixelProgram& program, DataType dtype) {
  const bool plain = program.empty() && dtype == source.dtype;
  const View layout{nullptr, dtype, source.shape, DenseStrides(source.shape)};
  const std::optional<Swap> swap = FindSwap(source, layout, plain);
  if (plain && swap && CanSwapInPlace(builder, source, *swap)) {
    RecordSwapInPlace(builder, source, *swap);
    source.strides = layout.strides;
    return source;
  }

  View output = builder.NewTensor(dtype, source.shape);
  // The tiled kernel finds an element's channel with 32-bit arithmetic.
  if (swap && std::min(swap->rows.count, swap->columns.count) >= kShortestSide &&
      (program.channel_axis < 0 || !IsWide(ElementCount(source.shape)))) {
    RecordSwap(builder, source, output, *swap, program);
  } else if (const auto records = plain ? FindRecords(source, output) : std::nullopt) {
    RecordRecords(builder, *records, output);
  } else if (plain || !RecordIfPlanes(builder, source, program, output)) {
    RecordElementwise(builder, {.a = std::move(source), .program = program}, output);
  }
  return output;
}

}  // namespace pixmill
