// Arithmetic and comparisons of two strided inputs that need 64-bit integers to be exact. These are
// few, and wait for memory, so one program takes all types and operations as data.
//
// Operands: output, a, b. Option: WIDE.
#include "kernels/lib/operation.h"
#include "kernels/lib/params.h"

enum { kLongElementsPerItem = 4 };

typedef struct {
  long elements;
  Axes axes;  // Strides in bytes.
  long lowest;
  long highest;
  int operation;
  int outcomes;
  int wrap;
  int a_type;
  int b_type;
  int output_size;
} ElementwiseLongParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/integers.h"

INLINE int CompareIntegers(long a, long b) { return a < b ? kLess : a == b ? kEqual : kGreater; }

// Rounding the integer keeps its order with every float, but may make it equal to one.
INLINE int CompareWithFloat(long a, float b) {
  if (isnan(b)) return kUnordered;
  if ((float)a < b || b >= 0x1p63f) return kLess;
  return (float)a > b ? kGreater : CompareIntegers(a, (long)b);
}

INLINE long Operate(int operation, bool wrap, long a, long b) {
  if (operation == OPERATION_ADD) return wrap ? (long)((ulong)a + (ulong)b) : add_sat(a, b);
  if (operation == OPERATION_SUBTRACT) return wrap ? (long)((ulong)a - (ulong)b) : sub_sat(a, b);
  if (operation == OPERATION_MULTIPLY) {
    const long product = (long)((ulong)a * (ulong)b);
    if (wrap || mul_hi(a, b) == product >> 63) return product;
    return (a < 0) != (b < 0) ? LONG_MIN : LONG_MAX;
  }
  if (operation == OPERATION_ABS_DIFF) {
    const long distance = (long)((ulong)max(a, b) - (ulong)min(a, b));
    return wrap || distance >= 0 ? distance : LONG_MAX;
  }
  return operation == OPERATION_MINIMUM ? min(a, b) : max(a, b);
}

KERNEL(elementwise_long) {
  FIND_ROW(ElementwiseLongParams);
  const int a_type = params->a_type;
  const int b_type = params->b_type;
  const int size = params->output_size;
  const Index first = (Index)group * (GROUP * kLongElementsPerItem) + ITEM;
  const Index end = min(first + GROUP * kLongElementsPerItem, (Index)params->elements);
  for (Index i = first; i < end; i += GROUP) {
    const long2 at = Locate(&params->axes, i);
    const long a = LoadInteger(a_type, OPERAND(1) + at.x);
    global const uchar* const b = OPERAND(2) + at.y;
    long result;
    if (IS_FLOAT(b_type)) {
      result = (CompareWithFloat(a, LoadFloat(b_type, b)) & params->outcomes) != 0;
    } else if (params->operation == OPERATION_COMPARE) {
      result = (CompareIntegers(a, LoadInteger(b_type, b)) & params->outcomes) != 0;
    } else {
      result = Operate(params->operation, params->wrap, a, LoadInteger(b_type, b));
    }
    StoreInteger(size, clamp(result, params->lowest, params->highest), OPERAND(0) + (long)i * size);
  }
}

#endif
