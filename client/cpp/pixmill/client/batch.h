// The same steps on many items in one call, with their outputs stacked.
//
//   absl::StatusOr<Batch> batch = RunBatch(client, {graph}, {{"photo", Items::Paths(paths)}});
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "pixmill/client/graph.h"
#include "pixmill/client/shared_memory.h"

namespace pixmill::client {

// What each item of a batch has for one input.
struct Items {
  // Image files for a Decode step, read by the call. One that cannot be read is its item's error.
  static Items Paths(std::vector<std::filesystem::path> paths) { return {std::move(paths)}; }
  // The bytes of image files.
  static Items Files(std::vector<std::string> files) { return {std::move(files)}; }
  // Each is inline, a handle or in shared memory. Their shapes may differ.
  static Items Tensors(std::vector<v1::Tensor> tensors) { return {std::move(tensors)}; }
  // Its first axis runs over the items.
  static Items Stacked(v1::Tensor tensor) { return {std::move(tensor)}; }

  std::variant<std::vector<std::filesystem::path>, std::vector<std::string>,
               std::vector<v1::Tensor>, v1::Tensor>
      content;
};

// By the input's name. All have the same number of items.
using ItemInputs = std::map<std::string, Items>;

struct BatchOptions {
  // Unless it is empty, the items' files and inline tensors travel here. Each tensor, and each
  // input's files, start at a multiple of 64 bytes.
  SharedBytes shared_input;
  // Where the first outputs go, each with room for a row of every item. The others come inline. If
  // one is too small, ErrorOf(status).needed_bytes() has the sizes.
  std::vector<SharedBytes> shared_outputs;
  // Its `seed` is that of the random parameters.
  CallOptions call;
};

struct Batch {
  // Each tensor is [rows, ...]. An Encode's files are joined instead, and `file_sizes` parts them.
  // Likewise the results of JoinRows, and their `row_counts`.
  std::vector<v1::BatchOutput> outputs;
  // The positions of the items that succeeded, and so of a stacked output's rows.
  std::vector<int> indices;
  // By position, the items that have no row.
  std::map<int, absl::Status> errors;
  v1::RunStats stats;
  // One for each row, if the request asks for any part of them.
  std::vector<v1::Report> reports;
  // What MixUp, CutMix and the steps after them drew for the whole batch.
  std::vector<v1::DrawnStep> batch_draws;
};

// These block, and retry and choose a replica as TensorClient::Run() does. They fail only for what
// is no item's fault. `items` has an entry for each Graph::Input.
absl::StatusOr<Batch> RunBatch(const TensorClient& client, const std::vector<Graph>& outputs,
                               ItemInputs items, const BatchOptions& options = {});
// `work` gives the steps or the pipeline, the outputs, the id, the priority, the draws, what to
// report and the inputs that all items share. An input that `items` has too is taken from there.
absl::StatusOr<Batch> RunBatch(const TensorClient& client, v1::RunRequest work, ItemInputs items,
                               const BatchOptions& options = {});

}  // namespace pixmill::client
