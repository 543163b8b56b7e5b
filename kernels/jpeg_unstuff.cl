// JPEG, second launch: copies the scan without its stuffed zeros, into words that are read from the
// top bit down. Checks the restart markers, and lists where each interval ends.
//
// Operands: the outline, the tiles' counts, the scan, the stream.
#include "kernels/lib/jpeg_scan.h"
#include "kernels/lib/jpeg_stuffing.h"

#ifdef __OPENCL_VERSION__
#include "kernels/lib/group_sum.h"

enum { kFirstRestartMarker = 0xd0, kRoundBytes = GROUP * kJpegChunkBytes };

// Stores the stream's bytes [first, end). `staged` starts at the word that has the first.
INLINE void StoreStaged(local const uint* staged, uint first, uint end, global uchar* stream) {
  for (uint at = (first & ~3U) + 4 * ITEM; at < end; at += 4 * GROUP) {
    const uint word = as_uint(as_uchar4(staged[at / 4 - first / 4]).wzyx);
    if (at >= first && at + 4 <= end) {
      *(global uint*)(stream + at) = word;
    } else {
      StorePart(word, (int)(at + 4 - end), (int)(at + 4 - first), stream + at);
    }
  }
}

KERNEL(jpeg_unstuff) {
  FIND_ROW(JpegStuffing);
  local uint staged[kRoundBytes / 4 + 1];
  local uint counts[kGroupSumWords];
  local uint earlier_zeros;
  local uint earlier_markers;
  global JpegOutline* const outline = (global JpegOutline*)OPERAND(0);
  global const uchar* const scan = OPERAND(2);
  const uint bytes = params->bytes;
  const uint intervals = params->intervals;

  if (ITEM == 0) earlier_zeros = earlier_markers = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  uint zeros = 0;
  uint markers = 0;
  for (uint tile = ITEM; tile < group; tile += GROUP) {
    zeros += ((global const JpegTileCounts*)OPERAND(1))[tile].zeros;
    markers += ((global const JpegTileCounts*)OPERAND(1))[tile].markers;
  }
  if (zeros != 0) atomic_add(&earlier_zeros, zeros);
  if (markers != 0) atomic_add(&earlier_markers, markers);
  barrier(CLK_LOCAL_MEM_FENCE);
  zeros = earlier_zeros;
  markers = earlier_markers;

  const uint end = min((group + 1) * params->tile_bytes, (bytes | (kJpegChunkBytes - 1)) + 1);
  for (uint start = group * params->tile_bytes; start < end; start += kRoundBytes) {
    const uint at = start + ITEM * kJpegChunkBytes;
    Chunk chunk = {{0}};
    if (at < end) LoadChunk(scan, bytes, at, &chunk);
    const uint before = SumBefore(popcount(chunk.zeros) | popcount(chunk.markers) << 16, counts);
    const uint all = SumOfAll(counts);
    const uint first = start - zeros;
    const uint place = at - zeros - (before & 0xffff);

    local uchar* to = (local uchar*)staged + (place - (first & ~3U));
    UNROLL for (int i = 0; i < kJpegChunkBytes; ++i) {
      if ((chunk.zeros >> i & 1) == 0) *to++ = (uchar)(chunk.words[i / 4] >> i % 4 * 8);
    }
    uint interval = markers + (before >> 16);
    for (uint left = chunk.markers; left != 0 && interval < intervals; left &= left - 1) {
      const uint below = (left - 1) & ~left;
      const uint code_at = at + popcount(below) + 1;
      IntervalEnds(outline)[interval] = 8 * (place + popcount(below & ~chunk.zeros));
      const bool restarts = code_at < bytes && scan[code_at] == kFirstRestartMarker + interval % 8;
      if (++interval < intervals && !restarts) atomic_or(&outline->early_faults, kJpegDamaged);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    zeros += all & 0xffff;
    markers += all >> 16;
    StoreStaged(staged, first, min(start + kRoundBytes, end) - zeros, OPERAND(3));
  }
}

#endif
