// Which source pixels each output pixel of a resize reads, and with what weights.
#pragma once

#include <vector>

#include "kernels/lib/taps.h"
#include "server/ops/resample.h"

namespace pixmill {

// How many pixels a smooth filter spans before it is stretched.
int DiameterOf(v1::Resize::Filter filter);

class TapTable {
 public:
  // For `count` output indices from `first` on. With `enlarging`, AREA is the kind of LINEAR that
  // OpenCV uses when either axis grows.
  TapTable(v1::Resize::Filter filter, const AxisScale& scale, int64_t first, int64_t count,
           bool enlarging);

  // An upper bound.
  static int64_t MostTaps(v1::Resize::Filter filter, const AxisScale& scale);

  int64_t most_taps() const { return most_taps_; }
  // The source indices that any output reads: the first, and how many. {0, 0} if all are filled.
  std::pair<int, int> SourceRange() const;
  // The outputs that are not filled: the first, and the one past the last.
  std::pair<int, int> UnfilledRange() const;
  // For a source that starts at index `first`.
  void Rebase(int first);
  // One tap per output, at the output's own index, and fill where this table has it.
  TapTable Identity() const;

  // With weights in Pillow's fixed point, or as floats.
  std::vector<int32_t> Words(bool fixed_point) const;

 private:
  TapTable() = default;

  std::vector<TapSpan> spans_;
  int64_t most_taps_ = 1;
  int weight_bits_ = kWeightBits;  // How many of the fixed point's bits are used.
  std::vector<double> weights_;    // `most_taps_` per output.
};

}  // namespace pixmill
