// Counts the levels of each colour in a region of an image, and makes a table of new levels from
// the counts. A work-group counts one part of a region. If there are several, it stores its counts,
// and a launch with MERGE makes the tables.
//
// Operands: the tables or the parts' counts; the images, or with MERGE those counts.
// Options: SRC and LANES, the images' type and channels; MERGE; BANKS, 32 or 16; PTX. GROUP is
// kLevels.
#include "kernels/lib/adjust.h"
#include "kernels/lib/params.h"

typedef enum { kContrastTable, kAutocontrastTable, kEqualizeTable, kClaheTable } TableKind;

// A work-item takes this many pixels of a row at once.
enum { kRunPixels = 16 };

typedef struct {
  ImageLayout source;
  // The grid of regions, which may reach past the image, and is then filled by reflection.
  Divisor columns;
  Divisor rows;
  Divisor parts;
  Divisor runs_across;
  int width;
  int height;
  int part_runs;
  int packed_rows;
  int kind;
  // Of contrast, or for CLAHE the levels for each pixel of a region.
  float factor;
  // Counts are cut to this.
  uint most;
  int unused;
} LevelTablesParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/bytes.h"

// Each level has a counter in every bank of a GPU's local memory, and each bank belongs to one
// channel. Neighbouring work-items take the channels in different orders, and so never meet.
enum { kBanks = BANKS, kCopies = kBanks / LANES, kUsedBanks = kCopies * LANES };

INLINE void Count(local uint* counters, uint level) { atomic_inc(counters + level * kBanks); }

// Pillow's.
INLINE uint GreyOf(uint r, uint g, uint b) {
  return (19595 * r + 38470 * g + 7471 * b + 0x8000) >> 16;
}

INLINE void CountPackedRun(global const uchar* at, bool grey, int turn, local uint* counters) {
  uint words[4 * LANES];
  UNROLL for (int i = 0; i < LANES; ++i) vstore4(LoadWords(at + 16 * i, 4), i, words);
  if (grey) {
#define BYTE(i) ByteOf(words[(i) / 4 % (4 * LANES)], (i) % 4)
    UNROLL for (int i = 0; i < kRunPixels * LANES; i += LANES) {
      Count(counters, GreyOf(BYTE(i), BYTE(i + 1), BYTE(i + 2)));
    }
    return;
  }
  UNROLL for (int i = 0; i < 4 * LANES; ++i) {
    const uint word = Funnel(words[i], words[(i + 1) % (4 * LANES)], 8 * turn);
    UNROLL for (int byte = 0; byte < 4; ++byte) {
      Count(counters + (turn + (4 * i + byte) % LANES) % LANES, ByteOf(word, byte));
    }
  }
}

INLINE int Reflected(int index, int size) {
  if (index < size) return index;
  const int turned = index % max(2 * size - 2, 1);
  return turned < size ? turned : 2 * size - 2 - turned;
}

INLINE void CountPart(global const LevelTablesParams* params, global const uchar* image,
                      int2 corner, int part, local uint* counts) {
  global const ImageLayout* const layout = &params->source;
  const bool grey = COLORS == 3 && params->kind == kContrastTable;
  const int bank = ITEM % kBanks;
  local uint* const counters = counts + bank / LANES * LANES;
  const int runs = (int)params->runs_across.size * params->height;
  const int first = part * params->part_runs;
  const int end = bank < kUsedBanks ? first + min(params->part_runs, runs - first) : 0;
  NO_UNROLL for (int run = first + ITEM / kBanks * kUsedBanks + bank; run < end;
                 run += GROUP / kBanks * kUsedBanks) {
    uint y = run;
    const int left = corner.x + (int)TakeDigit(&y, params->runs_across) * kRunPixels;
    const int right = min(left + kRunPixels, corner.x + params->width);
    global const uchar* const row =
        image + Reflected(corner.y + y, layout->height) * layout->row_stride;
    if (SRC == UINT8 && params->packed_rows && left + kRunPixels <= min(right, layout->width)) {
      CountPackedRun(row + (long)left * LANES, grey, bank % LANES, counters);
      continue;
    }
    NO_UNROLL for (int x = left; x < right; ++x) {
      global const uchar* const at = row + Reflected(x, layout->width) * layout->column_stride;
      uint levels[3] = {0};
      UNROLL for (int c = 0; c < COLORS; ++c) {
        levels[c] = LevelOf(SRC, LoadFloat(SRC, at + c * layout->channel_stride));
      }
      Count(counters, grey ? GreyOf(levels[0], levels[1], levels[2]) : levels[0]);
      UNROLL for (int c = 1; c < COLORS && !grey; ++c) Count(counters + c, levels[c]);
    }
  }
}

// To the 53 bits of a double, half to even.
INLINE ulong AsDouble(ulong number) {
  const int extra = 11 - (int)clz(number);
  if (extra <= 0) return number;
  return (number + (1UL << (extra - 1)) - 1 + (number >> extra & 1)) >> extra << extra;
}

// Pillow cuts off `level * scale - lowest * scale`, so each rounding of its doubles shows.
INLINE uint Stretched(uint level, uint lowest, uint highest) {
  if (highest == lowest) return level;
  if (level <= lowest) return 0;
  const uint range = highest - lowest;
  const int point = 21 + (int)clz(255 / range);
  const ulong scale = ((510UL << point) / range + 1) / 2;
  return min((uint)(AsDouble(AsDouble(level * scale) - AsDouble(lowest * scale)) >> point), 255U);
}

// The new level for the work-item's. Of the `total` pixels counted, `below` are darker.
INLINE uint NewLevel(global const LevelTablesParams* params, local const uint* counts, uint below,
                     uint total) {
  const uint level = ITEM;
  if (params->kind == kClaheTable) {
    // What was cut off is spread evenly, and the rest of it at equal steps from 0 on.
    const uint cut = params->width * params->height - total;
    const uint rest = cut % kLevels;
    const uint spread =
        cut / kLevels * (level + 1) + min(rest, level / (kLevels / max(rest, 1U)) + 1);
    return convert_uchar_sat_rte((float)(below + counts[level] + spread) * params->factor);
  }
  if (params->kind == kContrastTable) {
    ulong sum = 0;
    _Pragma("unroll 8") for (int i = 0; i < kLevels; ++i) sum += (ulong)counts[i] * i;
    return (uint)Enhance((float)(uint)((2 * sum + total) / (2UL * total)), level, params->factor,
                         255);
  }
  int lowest = 0;
  int highest = kLevels - 1;
  while (counts[lowest] == 0) ++lowest;
  while (counts[highest] == 0) --highest;
  if (params->kind == kAutocontrastTable) return Stretched(level, lowest, highest);
  const uint step = (total - counts[highest]) / 255;
  return step == 0 ? level : min((step / 2 + below) / step, 255U);
}

// A cell lies between four regions' centres, and has their four bytes for each colour and level.
// Those at the image's edge have a region twice. `cells` points at this colour and level.
INLINE void StoreInCells(uchar level, int2 region, int2 grid, global uchar* cells) {
  NO_UNROLL for (int i = 0; i < 16; ++i) {
    const int2 cell = region + (int2)(i >> 2 & 1, i >> 3);
    const int2 owner = clamp(cell - 1 + (int2)(i & 1, i >> 1 & 1), (int2)0, grid - 1);
    if (owner.x != region.x || owner.y != region.y) continue;
    cells[(cell.y * (grid.x + 1) + cell.x) * (COLORS * kLevels * 4) + i % 4] = level;
  }
}

KERNEL(level_tables) {
  enum { kBlock = 16, kBlocks = kLevels / kBlock };
  local uint4 memory[MERGE ? (kLevels + kBlocks) * COLORS / 4 : kLevels * kBanks / 4];
  local uint* const counts = (local uint*)memory;
  FIND_ROW(LevelTablesParams);
  const long own_counts = (long)group * (COLORS * kLevels) + ITEM;
  const int parts = (int)params->parts.size;
  const int part = MERGE ? 0 : TakeDigit(&group, params->parts);
  int2 region;
  region.x = TakeDigit(&group, params->columns);
  region.y = TakeDigit(&group, params->rows);
  const long image = group;

  uint count[COLORS] = {0};
#if MERGE
  global const uint* const partial = (global const uint*)OPERAND(1) + (own_counts - ITEM) * parts;
  _Pragma("unroll 8") for (int i = 0; i < parts; ++i) {
    UNROLL for (int c = 0; c < COLORS; ++c) count[c] += partial[(i * COLORS + c) * kLevels + ITEM];
  }
#else
  UNROLL for (int i = 0; i < kBanks / 4; ++i) memory[i * GROUP + ITEM] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  CountPart(params, OPERAND(1) + image * params->source.image_stride,
            region * (int2)(params->width, params->height), part, counts);
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL for (int i = 0; i < kCopies; ++i) {
    const int copy = ITEM * kBanks + (uint)(i + ITEM) % kCopies * LANES;
    UNROLL for (int c = 0; c < COLORS; ++c) count[c] += counts[copy + c];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
#endif

  UNROLL for (int c = 0; c < COLORS; ++c) counts[c * kLevels + ITEM] = min(count[c], params->most);
  barrier(CLK_LOCAL_MEM_FENCE);
  local uint* const blocks = counts + COLORS * kLevels;
  if (ITEM < COLORS * kBlocks) {
    uint sum = 0;
    UNROLL for (int i = 0; i < kBlock; ++i) sum += counts[ITEM * kBlock + (i + ITEM) % kBlock];
    blocks[ITEM] = sum;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  if (!MERGE && parts > 1) {
    UNROLL for (int c = 0; c < COLORS; ++c) {
      ((global uint*)OPERAND(0))[own_counts + c * kLevels] = count[c];
    }
    return;
  }
  NO_UNROLL for (int c = 0; c < COLORS; ++c) {
    const int counted = params->kind == kContrastTable ? 0 : c;
    uint below = 0;
    uint total = 0;
    UNROLL for (int i = 0; i < kBlocks; ++i) {
      const uint block = blocks[counted * kBlocks + i];
      total += block;
      if (i < ITEM / kBlock) below += block;
      if (i < ITEM % kBlock) below += counts[counted * kLevels + ITEM / kBlock * kBlock + i];
    }
    const uchar level = (uchar)NewLevel(params, counts + counted * kLevels, below, total);
    if (params->kind == kClaheTable) {
      const int2 grid = (int2)((int)params->columns.size, (int)params->rows.size);
      const long first = image * (grid.x + 1) * (grid.y + 1) * COLORS + c;
      StoreInCells(level, region, grid, OPERAND(0) + 4 * (first * kLevels + ITEM));
    } else {
      OPERAND(0)[(image * COLORS + c) * kLevels + ITEM] = level;
    }
  }
}

#endif
