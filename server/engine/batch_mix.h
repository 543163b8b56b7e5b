// The part of a batch call that follows its items, if steps mix its rows.
#pragma once

#include <functional>
#include <memory>

#include "server/engine/batch_rows.h"
#include "server/engine/row_stacks.h"
#include "server/engine/split_graph.h"

namespace pixmill {

// The items make their own outputs, which go to a BatchRows, and the rows of some stacks. One more
// job then runs the other steps on those stacks. The caller locks.
class BatchMix {
 public:
  using Done = std::function<void(StatusOr<ItemResult>)>;

  // `spans` are those of the request's outputs. `engine`, `request` and `regions` must outlive it.
  BatchMix(Engine& engine, const Request& request, const RegionsInUse& regions, SplitGraph split,
           OutputSpans spans, int items);

  std::shared_ptr<const Graph> item_graph() const { return {split_, &split_->each_item}; }
  // Of the outputs that the items make alone.
  OutputSpans OwnSpans() const { return Picked(false); }

  // As those of RowStacks, for all of item_graph()'s outputs.
  bool HaveRoomFor(const std::vector<int64_t>& row_bytes) const {
    return stacks_.HaveRoomFor(std::span(row_bytes).subspan(split_->own_outputs()));
  }
  OutputSpans RowsOf(int item, const std::vector<int64_t>& row_bytes, const DeviceWorker& worker);
  // Takes the stacks' rows out of the result. An error is the call's.
  Status TakeRows(int item, ItemResult& result);
  bool has_work() const { return stacks_.rows() > 0 && !split_->whole_batch.outputs.empty(); }

  // Once every item has ended, if there is work. It blocks until the steps have started. Unless it
  // fails, `done` is called once, on any thread, and must not block.
  Status Run(Inputs common, int device, Done done);
  // `mixed` is what Run() gave, if it was called. Blocks.
  StatusOr<BatchReply> Join(BatchRows& own, std::optional<ItemResult> mixed);

 private:
  OutputSpans Picked(bool mixed) const;
  Status CheckOutputs(const BatchRows& own, const ItemResult& mixed) const;
  // Describes a mixed output, and puts it in its span or in `pieces`.
  Status Deliver(size_t output, const Tensor& tensor, v1::Tensor& message,
                 std::vector<HostBytes>& pieces) const;

  Engine& engine_;
  const Request& request_;
  const RegionsInUse& regions_;
  const std::shared_ptr<const SplitGraph> split_;
  const OutputSpans spans_;
  const int items_;
  RowStacks stacks_;
  int64_t rows_ = 0;
};

}  // namespace pixmill
