// Gathers on the device the items' tensors that steps on the whole batch will read.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "server/engine/output_spans.h"

namespace pixmill {

// Where it can, item i writes straight to row i of each stack. Join() closes the gaps of those that
// failed, and copies the rest in. The caller locks.
class RowStacks {
 public:
  // `limits` must outlive it.
  RowStacks(int items, const Limits& limits) : items_(items), limits_(limits) {}

  // Whether every item's could be held, if all have these sizes.
  bool HaveRoomFor(std::span<const int64_t> row_bytes) const;
  // The item's own rows. The first item to ask sets their sizes, and one that differs gets none.
  OutputSpans RowsOf(int item, std::span<const int64_t> row_bytes, const DeviceWorker& worker);
  // Each is held. An error is the call's: they do not stack, or do not fit.
  Status Add(int item, std::vector<Tensor> rows);

  int64_t rows() const { return std::ssize(rows_); }
  // Once every item has ended, if there are rows. Blocks.
  StatusOr<std::vector<Tensor>> Join(const Fleet& fleet);

 private:
  const int items_;
  const Limits& limits_;
  std::vector<int64_t> row_bytes_;
  OutputSpans stacks_;
  std::map<int, std::vector<Tensor>> rows_;
};

}  // namespace pixmill
