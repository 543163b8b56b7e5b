// The inputs of a batch call, item by item.
#pragma once

#include <vector>

#include "server/engine/output_spans.h"

namespace pixmill {

// Whether an error is one item's own, and not the call's.
bool IsItemFault(const Status& error);

// The const methods are thread-safe.
class BatchItems {
 public:
  // Of all inputs, in the order that the graph must number them.
  static StatusOr<std::vector<std::string>> Names(const BatchRequest& request);
  // What Find() takes, and InputsOf() for up to `at_once` items.
  static StatusOr<int64_t> BytesToList(const BatchRequest& request, int at_once);
  // Takes the inputs from the request.
  static StatusOr<BatchItems> Find(BatchRequest& request, const Graph& graph, Engine& engine,
                                   RegionsInUse& regions);

  int size() const { return size_; }
  const Inputs& common() const { return common_; }
  Status CheckOverlaps(const OutputSpans& spans) const;
  // Sees to it that what every item reads is copied, and crosses the bus, only once.
  Status ShareCommonInputs(Admission::Ticket& ticket);

  // Of its own inputs, roughly.
  int64_t BytesOf(int item) const;
  // The common ones and its own.
  StatusOr<Inputs> InputsOf(int item) const;

 private:
  // One of the request's item_inputs.
  struct Column {
    std::string name;
    // In the form `tensors`.
    std::vector<StatusOr<Input>> tensors;
    // In the others, each item is a part of one span, or of these bytes.
    std::optional<Span> span;
    HostBytes data;
    // For files.
    std::vector<int64_t> offsets;
    std::vector<int64_t> sizes;
    // For the rows of a tensor. Without a length, each reaches as far as its strides take it.
    std::optional<v1::Tensor> row;
    int64_t row_stride = 0;
    std::optional<int64_t> row_length;

    int64_t content_bytes() const { return span ? span->size : data.size(); }
    int64_t OffsetOf(int item) const { return row ? item * row_stride : offsets[item]; }
    int64_t SizeOf(int item) const {
      return row ? row_length.value_or(content_bytes() - OffsetOf(item)) : sizes[item];
    }
    Status CutIntoFiles(const v1::Files& files);
    Status CutIntoRows(const v1::Tensor& stacked, const Limits& limits);
    StatusOr<Input> At(int item, const Limits& limits) const;
  };

  Status AddColumn(ItemInput& input, const Caller& caller, Engine& engine, RegionsInUse& regions);

  const Limits* limits_ = nullptr;
  int size_ = 0;
  Inputs common_;
  std::vector<Column> columns_;
  decltype(BatchRequest::check_item) check_item_;
};

}  // namespace pixmill
