// NVIDIA's tensor cores and asynchronous copies, as inline PTX. Compute capability 8.0 or later.
#pragma once

#include "kernels/lib/batch.h"

INLINE uint LocalAddress(local const void* at) { return (uint)(size_t)at; }

// Starts a copy of 16 aligned bytes to local memory; of zeros, reading nothing, unless `exists`.
INLINE void StartCopy(uint to, global const void* from, bool exists) {
  __asm__ volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                   :
                   : "r"(to), "l"(from), "r"(exists ? 16 : 0)
                   : "memory");
}

// Makes a batch of the copies started since the last call.
INLINE void CloseCopies() { __asm__ volatile("cp.async.commit_group;" : : : "memory"); }

// Waits until at most `batches` of this work-item's are unfinished.
#define AWAIT_COPIES(batches) \
  __asm__ volatile("cp.async.wait_group %0;" : : "n"(batches) : "memory")

// Four matrices of eight 16-byte rows. Lane i names row i % 8 of matrix i / 8, and gets word i % 4
// of row i / 4 of each.
INLINE uint4 LoadMatrices(uint row) {
  uint x, y, z, w;
  __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                   : "r"(row)
                   : "memory");
  return (uint4)(x, y, z, w);
}

#define DEFINE_MMA(name, instruction)                                                   \
  INLINE float4 name(uint4 a, uint2 b, float4 c) {                                      \
    float x = c.x, y = c.y, z = c.z, w = c.w;                                           \
    __asm__ volatile(instruction                                                        \
                     " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                     : "+f"(x), "+f"(y), "+f"(z), "+f"(w)                               \
                     : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));     \
    return (float4)(x, y, z, w);                                                        \
  }

// A warp's a * b + c, for 16 rows, 8 columns and a depth of 32 bytes. Lane i has columns
// 2 * (i % 4) and the next, of rows i / 4 and i / 4 + 8.
DEFINE_MMA(MultiplyFloat16, "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32")
DEFINE_MMA(MultiplyTf32, "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32")

// The bits of four FLOAT32s as two TF32 parts each.
INLINE uint4 HighPart(uint4 values) { return values & 0xFFFFE000; }
INLINE uint4 LowPart(uint4 values) {
  return as_uint4(as_float4(values) - as_float4(HighPart(values)));
}

// Keeps the compiler from putting off the loads before it until their values are needed.
INLINE void PinLoads() { __asm__ volatile("bar.warp.sync 0xffffffff;" : : : "memory"); }

// A load that keeps its place among others of its kind.
INLINE uint4 LoadInOrder(global const uint4* at) {
  uint x, y, z, w;
  __asm__ volatile("ld.volatile.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                   : "l"(at)
                   : "memory");
  return (uint4)(x, y, z, w);
}
