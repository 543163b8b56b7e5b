// Writes a few integers, one for each work-item of a single work-group.
//
// Operands: the output.
#include "kernels/lib/params.h"

enum { kMostWrittenNumbers = 16 };

typedef struct {
  long numbers[kMostWrittenNumbers];
  int count;
  int size;  // 4 or 8 bytes.
} WriteNumbersParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/batch.h"

KERNEL(write_numbers) {
  FIND_ROW(WriteNumbersParams);
  if (ITEM >= params->count) return;
  const long number = params->numbers[ITEM];
  if (params->size == 8) {
    ((global long*)OPERAND(0))[ITEM] = number;
  } else {
    ((global int*)OPERAND(0))[ITEM] = (int)number;
  }
}

#endif
