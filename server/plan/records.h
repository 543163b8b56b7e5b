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
  // Around each line of `count` records.
  Loops lines;
  bool requantize = false;
};

// How to copy `source` to a dense `output`, if that is a rearrangement of short records.
std::optional<Records> FindRecords(const View& source, const View& output);

void RecordRecords(PlanBuilder& builder, const Records& records, const View& output);

}  // namespace pixmill
