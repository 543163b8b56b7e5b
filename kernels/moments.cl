// One round towards each channel's mean and variance. It takes a dense [N,entries,C], and makes
// one entry of each kMergedEntries: their mean, and the sum of their squared distances from it.
// A work-item keeps its entries in registers, so the mean is known before any distance is taken.
//
// Operands: output, source. Options: SRC; WIDE; MERGES, if the source is an earlier round's output.
#include "kernels/lib/params.h"

enum { kMergedEntries = 32 };

typedef struct {
  Divisor channels;
  Divisor outputs;  // For each image and channel.
  long items;
  long entries;
  // The pixels of an image, and how many of them an entry stands for. The last may have fewer.
  long pixels;
  long entry_pixels;
} MomentsParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/types.h"

KERNEL(moments) {
  FIND_ROW(MomentsParams);
  const Index item = (Index)group * GROUP + ITEM;
  if (item >= (Index)params->items) return;
  const Index output = DivideIndex(item, params->channels);
  const Index image = DivideIndex(output, params->outputs);
  const long first = (output - image * params->outputs.size) * kMergedEntries;
  const int count = (int)min(params->entries - first, (long)kMergedEntries);
  const long channels = params->channels.size;
  const int size = MERGES ? sizeof(float2) : SIZE_OF(SRC);
  global const uchar* const from =
      OPERAND(1) + ((image * params->entries + first) * channels + item - output * channels) * size;

  float means[kMergedEntries];
  float squares = 0;
  UNROLL for (int i = 0; i < kMergedEntries; ++i) {
    global const uchar* const at = from + min(i, count - 1) * channels * size;
    means[i] = LoadFloat(SRC, at);
    if (MERGES && i < count) squares += ((global const float*)at)[1];
  }
  const long entry_pixels = params->entry_pixels;
  const float whole = (float)entry_pixels;
  const float last = (float)min(entry_pixels, params->pixels - (first + count - 1) * entry_pixels);
  // From the first entry, so that equal values have exactly their own mean.
  float sum = 0;
  UNROLL for (int i = 1; i < kMergedEntries; ++i) {
    if (i < count) sum = fma(means[i] - means[0], i == count - 1 ? last : whole, sum);
  }
  const float mean = means[0] + sum / fma(whole, (float)(count - 1), last);
  UNROLL for (int i = 0; i < kMergedEntries; ++i) {
    const float distance = means[i] - mean;
    if (i < count) squares = fma(distance * distance, i == count - 1 ? last : whole, squares);
  }
  ((global float2*)OPERAND(0))[item] = (float2)(mean, squares);
}

#endif
