// A dense output that takes each element from one of two strided inputs, as a third says.
//
// Operands: output; condition, of bytes; the values where that is not 0; those where it is.
// Options: UNIT, the type whose bits are moved; CHUNKS per work-item, each of V elements; WIDE;
// CONDITION, IF_TRUE and IF_FALSE, how each input is read.
#include "kernels/lib/params.h"

// A chunk is one load, or repeats one element, or is gathered.
enum { kReadInRows, kReadOnce, kReadEach };

enum { kChooseInputs = 3 };

typedef struct {
  long elements;
  Axes inputs[kChooseInputs];  // `a_stride` is in bytes.
} ChooseParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/chunks.h"

INLINE uint4 ReadChunk(int how, int type, global const ChooseParams* params, int input,
                       global const uchar* from, Index first) {
  if (how == kReadOnce) return Pack(SIZE_OF(type), (Lanes)LOAD_BITS(global, SIZE_OF(type), from));
  Index at[V];
  Index unused[V];
  LocateEach(&params->inputs[input], (Index)params->elements, first, how == kReadEach ? V : 1, at,
             unused);
  return how == kReadEach ? Gather(SIZE_OF(type), from, at)
                          : LoadWords(from + at[0], WORDS_OF(type));
}

KERNEL(choose) {
  FIND_ROW(ChooseParams);
  const Index elements = (Index)params->elements;
  const Index start = (Index)group * (GROUP * CHUNKS * V) + ITEM * V;
  // Every load is under way before the first result is needed.
  uint4 conditions[CHUNKS];
  uint4 if_true[CHUNKS];
  uint4 if_false[CHUNKS];
  UNROLL for (int i = 0; i < CHUNKS; ++i) {
    const Index first = start + i * GROUP * V;
    conditions[i] = if_true[i] = if_false[i] = 0;
    if (first >= elements) continue;
    conditions[i] = ReadChunk(CONDITION, BOOL, params, 0, OPERAND(1), first);
    if_true[i] = ReadChunk(IF_TRUE, UNIT, params, 1, OPERAND(2), first);
    if_false[i] = ReadChunk(IF_FALSE, UNIT, params, 2, OPERAND(3), first);
  }
  UNROLL for (int i = 0; i < CHUNKS; ++i) {
    const Index first = start + i * GROUP * V;
    if (first >= elements) break;
    const uint4 mask = Pack(SIZE_OF(UNIT), VECTOR(as_uint)(Unpack(BOOL, conditions[i]) != 0));
    StoreChunk(UNIT, (if_true[i] & mask) | (if_false[i] & ~mask), elements - first,
               OPERAND(0) + (long)first * SIZE_OF(UNIT));
  }
}

#endif
