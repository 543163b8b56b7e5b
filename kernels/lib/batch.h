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

// After FIND_ROW, in a TeamKernel of server/plan/plan.h.
#define TEAM_MEMBERS(Params, most) \
  TeamMembers(tables + table_offset, row_count, sizeof(Params), operands, most)

#define OPERAND(i) Resolve(operands[i], slot0, slot1, slot2, slot3, slot4, slot5)
// For an operand made by PlanBuilder::Constant().
#define CONSTANT(i) (tables + operands[i])

INLINE uint AlignRow(uint bytes) { return (bytes + kRowAlignment - 1) & -kRowAlignment; }

INLINE uint RowBytes(uint params_bytes) {
  return AlignRow(kRowOperands * sizeof(ulong) + params_bytes);
}

INLINE global const ulong* RowAt(global const uchar* table, uint rows, uint params_bytes,
                                 uint index) {
  return (global const ulong*)(table + AlignRow(rows * sizeof(uint)) +
                               (ulong)index * RowBytes(params_bytes));
}

// A team's other rows follow its first, and have no work-groups of their own.
INLINE int TeamMembers(global const uchar* table, uint rows, uint params_bytes,
                       global const ulong* first, int most) {
  global const uint* const ends = (global const uint*)table;
  const uint row =
      (uint)(first - RowAt(table, rows, params_bytes, 0)) / (RowBytes(params_bytes) / 8);
  int members = 1;
  UNROLL for (int i = 1; i < most; ++i) members += row + i < rows && ends[row + i] == ends[row];
  return members;
}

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
  return RowAt(table, rows, params_bytes, low);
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

// NVIDIA's compiler copies a struct out of global memory byte by byte, so kernels reach parameters
// through pointers, and the functions that take a Divisor are macros over its fields.

// `n` is under 2^31.
#define Divide(n, divisor) (mul_hi(2 * (uint)(n), (divisor).multiplier) >> (divisor).shift)

// Gives *n % divisor, and leaves *n / divisor in `*n`.
#define TakeDigit(n, divisor) KeepQuotient(n, Divide(*(n), divisor), (uint)(divisor).size)

INLINE uint KeepQuotient(uint* n, uint quotient, uint divisor) {
  const uint remainder = *n - quotient * divisor;
  *n = quotient;
  return remainder;
}

// WIDE kernels count past 2^31, and pay for it with real divisions.
#if WIDE
typedef long Index;
#define DivideIndex(n, divisor) ((n) / (divisor).size)
#else
typedef int Index;
#define DivideIndex(n, divisor) ((int)Divide(n, divisor))
#endif

// The two operands' offsets at turn `n` of the loops.
INLINE long2 Locate(global const Axes* axes, Index n) {
  long2 offsets = 0;
  global const Axis* axis = axes->axis;
  NO_UNROLL for (int left = (int)axes->rank; left > 1; --left, ++axis) {
    const Index rest = DivideIndex(n, axis->count);
    offsets += (long)(n - rest * (Index)axis->count.size) * (long2)(axis->a_stride, axis->b_stride);
    n = rest;
  }
  return offsets + (long)n * (long2)(axis->a_stride, axis->b_stride);
}

// Goes between a work-item's loads and their first use. Compilers otherwise save registers by
// waiting for each load before starting the next, and memory runs far below its speed.
INLINE void KeepLoadsTogether() { barrier(CLK_LOCAL_MEM_FENCE); }
