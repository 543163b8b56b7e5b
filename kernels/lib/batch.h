// How a kernel finds its work. A launch is a flat grid over the rows of a table, one row per
// request.
//
//   KERNEL(name) {
//     FIND_ROW(NameParams);  // Declares `params`, and `group`, counted from this row's first.
//     global const uchar* source = OPERAND(0);
#pragma once

#include "kernels/lib/params.h"

// Results must not depend on what a compiler chooses to fuse; fma() says where it is wanted.
#pragma OPENCL FP_CONTRACT OFF

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#define ITEM ((int)get_local_id(0))

// `tables` and `slot0` are both the workspace; the first is for what no kernel writes.
#define KERNEL(name)                                                                      \
  kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void name(                    \
      global const uchar* restrict tables, global uchar* slot0, global uchar* slot1,      \
      global uchar* slot2, global uchar* slot3, global uchar* slot4, global uchar* slot5, \
      ulong table_offset, uint row_count, uint first_group)

#define FIND_ROW(Params)                                                 \
  uint group = first_group + (uint)get_group_id(0);                      \
  global const ulong* const operands =                                   \
      FindRow(tables + table_offset, row_count, sizeof(Params), &group); \
  global const Params* const params = (global const Params*)(operands + kRowOperands)

#define OPERAND(i) Resolve(operands[i], slot0, slot1, slot2, slot3, slot4, slot5)
// For an operand made by PlanBuilder::Constant().
#define CONSTANT(i) (tables + operands[i])

INLINE uint AlignRow(uint bytes) { return (bytes + kRowAlignment - 1) & -kRowAlignment; }

INLINE global const ulong* FindRow(global const uchar* table, uint rows, uint params_bytes,
                                   uint* group) {
  global const uint* ends = (global const uint*)table;
  uint low = 0;
  uint start = 0;
  for (uint high = rows - 1; low < high;) {
    const uint middle = (low + high) / 2;
    const uint end = ends[middle];
    if (*group < end) {
      high = middle;
    } else {
      low = middle + 1;
      start = end;
    }
  }
  *group -= start;
  const uint row_bytes = AlignRow(kRowOperands * sizeof(ulong) + params_bytes);
  return (global const ulong*)(table + AlignRow(rows * sizeof(uint)) + (ulong)low * row_bytes);
}

INLINE global uchar* Resolve(ulong operand, global uchar* slot0, global uchar* slot1,
                             global uchar* slot2, global uchar* slot3, global uchar* slot4,
                             global uchar* slot5) {
  const uint slot = (uint)(operand >> kSlotShift);
  const bool odd = (slot & 1) != 0;
  global uchar* base = odd ? slot1 : slot0;
  if (slot >= 2) base = odd ? slot3 : slot2;
  if (slot >= 4) base = odd ? slot5 : slot4;
  return base + (operand & ((1UL << kSlotShift) - 1));
}

// `n` is under 2^31.
INLINE uint Divide(uint n, Divisor divisor) {
  return mul_hi(2 * n, divisor.multiplier) >> divisor.shift;
}

// Gives n % divisor, and leaves n / divisor in `n`.
INLINE uint TakeDigit(uint* n, Divisor divisor) {
  const uint whole = *n;
  *n = Divide(whole, divisor);
  return whole - *n * (uint)divisor.size;
}

// WIDE kernels count past 2^31, and pay for it with real divisions.
#if WIDE
typedef long Index;
INLINE Index DivideIndex(Index n, Divisor divisor) { return n / divisor.size; }
#else
typedef int Index;
INLINE Index DivideIndex(Index n, Divisor divisor) { return Divide(n, divisor); }
#endif

// The two operands' offsets at turn `n` of the loops.
INLINE long2 Locate(global const Axes* axes, Index n) {
  long2 offsets = 0;
  const int last = (int)axes->rank - 1;
  NO_UNROLL for (int i = 0; i < last; ++i) {
    const Axis axis = axes->axis[i];
    const Index rest = DivideIndex(n, axis.count);
    offsets += (long)(n - rest * (Index)axis.count.size) * (long2)(axis.a_stride, axis.b_stride);
    n = rest;
  }
  return offsets + (long)n * (long2)(axes->axis[last].a_stride, axes->axis[last].b_stride);
}
