// JPEG, first launch. The first work-groups each make a DC and an AC table, and the others each
// count the stuffed zeros and the markers in a tile of the scan.
//
// Operands: the outline, the tiles' counts, the scan, its JpegHuffmans.
#include "kernels/lib/jpeg_scan.h"
#include "kernels/lib/jpeg_stuffing.h"

#ifdef __OPENCL_VERSION__
#include "kernels/lib/jpeg_tables.h"

INLINE void CountTile(global const JpegStuffing* params, global const uchar* scan, uint tile,
                      local uint* zeros, local uint* markers) {
  const uint end = min((tile + 1) * params->tile_bytes, params->bytes + 1);
  uint own_zeros = 0;
  uint own_markers = 0;
  for (uint at = tile * params->tile_bytes + ITEM * kJpegChunkBytes; at < end;
       at += GROUP * kJpegChunkBytes) {
    Chunk chunk;
    LoadChunk(scan, params->bytes, at, &chunk);
    own_zeros += popcount(chunk.zeros);
    own_markers += popcount(chunk.markers);
  }
  if (own_zeros != 0) atomic_add(zeros, own_zeros);
  if (own_markers != 0) atomic_add(markers, own_markers);
}

KERNEL(jpeg_prepare) {
  FIND_ROW(JpegStuffing);
  local TableScratch dc_scratch;
  local TableScratch ac_scratch;
  local uint zeros;
  local uint markers;
  global JpegOutline* const outline = (global JpegOutline*)OPERAND(0);
  const bool makes_tables = group < kJpegTablePairs;
  global const JpegHuffman* const dc =
      (global const JpegHuffman*)CONSTANT(3) + group % kJpegTablePairs;
  global const JpegHuffman* const ac = dc + kJpegTablePairs;
  if (ITEM == 0) zeros = markers = 0;
  if (ITEM == 0 && group == 0) outline->early_faults = outline->late_faults = 0;
  if (ITEM < 2 && makes_tables)
    FindLimits(ITEM == 0 ? dc : ac, ITEM == 0 ? &dc_scratch : &ac_scratch);
  barrier(CLK_LOCAL_MEM_FENCE);

  const uint tile = group - kJpegTablePairs;
  if (makes_tables) {
    FindSymbols(dc, true, &dc_scratch);
    FindSymbols(ac, false, &ac_scratch);
  } else {
    CountTile(params, OPERAND(2), tile, &zeros, &markers);
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  if (makes_tables) {
    global JpegTable* const steps = outline->steps + group;
    StoreTable(dc, true, &dc_scratch, &ac_scratch, params->paired_tables != 0, steps, 0);
    StoreTable(ac, false, &ac_scratch, &ac_scratch, true, steps + kJpegTablePairs,
               outline->values + group);
  } else if (ITEM == 0) {
    global JpegTileCounts* const counts = (global JpegTileCounts*)OPERAND(1) + tile;
    counts->zeros = zeros;
    counts->markers = markers;
  }
}

#endif
