// The host side of kernels/records.cl.
#pragma once

#include <optional>
#include <vector>

#include "kernels/records.cl"
#include "server/plan/axes.h"

namespace pixmill {

struct Records {
  struct Stream {
    // The first byte that is used of the first record.
    Operand operand;
    int64_t pitch = 0;
    int64_t span = 0;
    Requantization requantization{};
    // For each of `lines`.
    std::vector<int64_t> line_strides;
  };
  struct Source {
    int stream = 0;
    int64_t offset = 0;
  };

  // At most kMaxStreams, with pitches that are not 0 and at most kMaxRecordBytes.
  std::vector<Stream> streams;
  // For each byte of each plane's record; at most kMaxRecordBytes.
  std::vector<Source> sources;
  int64_t count = 0;
  int64_t planes = 1;
  int64_t plane_stride = 0;
  // At most kLineLoops around each line of `count` records. Their `b_stride` is the output's.
  Loops lines;
  bool requantize = false;
};

// How to copy `source` to a dense `output`, if that is a rearrangement of short records.
std::optional<Records> FindRecords(const View& source, const View& output);

// How to interleave `inputs`, the parts of a dense `output` along `axis`, if they are few and
// narrow.
std::optional<Records> FindInterleaving(std::span<const View> inputs, const View& output, int axis);

void RecordRecords(PlanBuilder& builder, const Records& records, const View& output);

}  // namespace pixmill
