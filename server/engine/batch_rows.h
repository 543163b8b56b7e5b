// Stacks or joins the outputs of a batch call's items.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "server/engine/output_spans.h"

namespace pixmill {

// What an item that has succeeded leaves behind.
struct ItemResult {
  // One for each of the graph's outputs.
  std::vector<Tensor> outputs;
  std::vector<Placement> placements;
  std::optional<v1::Report> report;
  v1::RunStats stats;
  std::vector<int64_t> sizes_to_pad;
};

// Refuses two items' tensors that differ in shape or type.
Status CheckRowsStack(int item, const TensorDesc& own, int other_item, const TensorDesc& others);
// `needed` has the bytes of each output, which goes to its span or else inline.
Status CheckRoomForBatch(const OutputSpans& spans, const std::vector<int64_t>& needed,
                         const Limits& limits);

// In a span, item i is written after the room of all items before it, since it is not known by then
// which will fail. Join() closes the gaps. The caller locks.
class BatchRows {
 public:
  // `graph` and `limits` must outlive it. It takes as many of the graph's outputs as there are
  // spans. With `places_late`, a span is neither written nor found too small before Join().
  BatchRows(const Graph& graph, OutputSpans spans, int items, const Limits& limits,
            bool places_late = false);

  // Whether the items may differ in size, so that none has a place without Expect().
  bool joins() const;
  // Before any item runs: the bytes of each one's outputs. Fails if they do not fit.
  Status Expect(std::vector<std::vector<int64_t>> row_bytes);

  // Whether the spans have room for every item, if all have outputs of these sizes.
  bool HaveRoomFor(const std::vector<int64_t>& row_bytes) const;
  // The item's own rows. Without Expect(), the first item to ask sets their sizes. One that differs
  // gets none.
  OutputSpans RowsOf(int item, const std::vector<int64_t>& row_bytes);

  // An error is the call's: the outputs do not stack, or do not fit.
  Status Add(int item, ItemResult result);
  // What goes inline, and what waits on the host for its place in a span.
  int64_t host_bytes() const { return inline_bytes_ + waiting_bytes_; }

  // For each output, the bytes of its files or joined rows, or of a row for every item.
  std::vector<int64_t> RoomNeeded() const;

  bool JoinMayBlock() const;
  // Once every item has ended. `wanted` are the request's outputs.
  StatusOr<BatchReply> Join(const google::protobuf::RepeatedPtrField<v1::Output>& wanted,
                            const Fleet& fleet);

 private:
  bool IsFile(size_t output) const { return files_[graph_.outputs[output].tensor]; }
  bool IsJoined(size_t output, const TensorDesc& row) const;
  // Whether RowsOf() has a place for the item.
  bool HasPlace(int item, const std::vector<int64_t>& row_bytes) const;
  Status CheckStacks(int item, const ItemResult& result) const;
  void Describe(size_t output, v1::BatchOutput& message) const;
  // As Place(), but the row may overlap its place. On a GPU it then goes by way of `spare`.
  Status MoveDown(int item, size_t output, int64_t offset, const Fleet& fleet,
                  std::shared_ptr<DeviceBlock>& spare, std::vector<BlockCopy>& copies) const;

  const Graph& graph_;
  const Limits& limits_;
  const OutputSpans spans_;
  const int items_;
  // By tensor.
  const std::vector<bool> files_;
  // Also if there are files, which differ in length, so that nothing has its place until all are
  // known.
  bool places_late_;
  std::optional<std::vector<int64_t>> row_bytes_;
  // From Expect(), by item and output.
  std::vector<std::vector<int64_t>> expected_;
  std::vector<std::vector<int64_t>> starts_;
  std::map<int, ItemResult> results_;
  // Of each output so far.
  std::vector<int64_t> totals_;
  int64_t inline_bytes_ = 0;
  int64_t waiting_bytes_ = 0;
};

}  // namespace pixmill
