#include "server/engine/row_stacks.h"

#include <algorithm>

#include "server/base/checked.h"
#include "server/engine/batch_rows.h"
#include "server/plan/memory.h"
#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

// In a region that is the daemon's own.
StatusOr<Span> NewStack(int64_t bytes, const DeviceWorker& worker) {
  ASSIGN_OR_RETURN(std::shared_ptr<DeviceBlock> block, worker.Allocate(PaddedSize(bytes)));
  return Span{std::make_shared<Region>(std::move(block), PaddedSize(bytes)), 0, bytes};
}

bool IsOn(const DeviceBlock& block, const DeviceWorker& worker) {
  return block.memory() == &worker.device->memory();
}

TensorDesc StackOf(TensorDesc row, int64_t rows) {
  row.shape.insert(row.shape.begin(), rows);
  return row;
}

}  // namespace

bool RowStacks::HaveRoomFor(std::span<const int64_t> row_bytes) const {
  int64_t held_bytes = 0;
  for (const int64_t bytes : row_bytes) {
    // Rows that are not aligned are first held apart.
    const int64_t apart = bytes % kTensorAlignment == 0 ? 0 : PaddedSize(bytes);
    held_bytes = SaturatingAdd(held_bytes, PaddedSize(SaturatingMultiply(bytes + apart, items_)));
  }
  return held_bytes <= limits_.max_held_bytes;
}

OutputSpans RowStacks::RowsOf(int item, std::span<const int64_t> row_bytes,
                              const DeviceWorker& worker) {
  for (size_t i = stacks_.size(); i < row_bytes.size(); ++i) {
    row_bytes_.push_back(row_bytes[i]);
    std::optional<Span>& stack = stacks_.emplace_back();
    if (row_bytes[i] % kTensorAlignment != 0) continue;
    // This item may yet fail, so it is Add() or Join() that reports a lack of room.
    if (auto made = NewStack(SaturatingMultiply(row_bytes[i], items_), worker); made.ok()) {
      stack = *std::move(made);
    }
  }
  OutputSpans rows(row_bytes.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    if (stacks_[i] && row_bytes[i] == row_bytes_[i] &&
        IsOn(*stacks_[i]->region->device_memory(), worker)) {
      rows[i] = stacks_[i]->Part(item * row_bytes[i], row_bytes[i]);
    }
  }
  return rows;
}

Status RowStacks::Add(int item, std::vector<Tensor> rows) {
  const auto blame = [](const Status& status) { return Within("the rows to mix", status); };
  std::vector<int64_t> row_bytes;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (!rows_.empty()) {
      const auto& [other_item, others] = *rows_.begin();
      RETURN_IF_ERROR(blame(CheckRowsStack(item, rows[i].desc, other_item, others[i].desc)));
      continue;
    }
    if (rows[i].desc.rank() == kMaxRank) {
      return blame(BadRequest("each has ", kMaxRank, " axes, which leaves none for the batch"));
    }
    RETURN_IF_ERROR(blame(CheckSize(StackOf(rows[i].desc, items_), limits_)));
    row_bytes.push_back(rows[i].desc.bytes());
  }
  if (!HaveRoomFor(row_bytes)) {
    return blame(OverLimit("together they are over max-held-bytes (", limits_.max_held_bytes,
                           "); send smaller batches"));
  }
  rows_.emplace(item, std::move(rows));
  return OkStatus();
}

StatusOr<std::vector<Tensor>> RowStacks::Join(const Fleet& fleet) {
  const auto rows = std::exchange(rows_, {});
  OutputSpans stacks = std::exchange(stacks_, {});
  const std::vector<Tensor>& first = rows.begin()->second;
  stacks.resize(first.size());
  std::vector<Tensor> joined;
  for (size_t i = 0; i < first.size(); ++i) {
    const std::shared_ptr<DeviceWorker> worker = fleet.WorkerOf(*first[i].held);
    if (worker == nullptr) return DeviceLost();
    const TensorDesc desc = StackOf(first[i].desc, std::ssize(rows));
    const int64_t row_bytes = first[i].desc.bytes();
    std::optional<Span>& stack = stacks[i];
    if (!stack || stack->size < desc.bytes() || !IsOn(*stack->region->device_memory(), *worker)) {
      stack.reset();
      ASSIGN_OR_RETURN(stack, NewStack(desc.bytes(), *worker));
    }
    // In the items' order, so that a row moves down before a later one takes its place.
    std::vector<BlockCopy> copies;
    int64_t offset = 0;
    for (const auto& [item, tensors] : rows) {
      if (!IsOn(*tensors[i].held, *worker)) return DeviceLost();
      Place(tensors[i], stack->Part(offset, row_bytes), copies);
      offset += row_bytes;
    }
    RETURN_IF_ERROR(worker->Copy(std::move(copies)));
    joined.push_back({.desc = desc, .held = stack->block()});
  }
  return joined;
}

}  // namespace pixmill
