// The outputs that a request asks for, and the joining of its items' replies into them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/pipeline/pipeline.h"
#include "server/triton/batch_inputs.h"

namespace pixmill::triton {

class BatchOutputs {
 public:
  static StatusOr<BatchOutputs> Read(const inference::ModelInferRequest& request,
                                     const Pipeline& model, const BatchInputs& inputs,
                                     const BorrowShared& borrow);

  // Gives the request the outputs of one item.
  void Fill(int item, Request& request) const;
  // Takes a reply for each item, and writes to shared memory what they have not.
  StatusOr<InferResponse> Join(std::span<const Reply> replies) const;
  bool JoinCopies() const { return !in_place_; }

 private:
  struct Output {
    std::string name;
    // Among a reply's outputs, or -1 for its placements.
    int index = -1;
    bool image_file = false;
    std::optional<SharedBytes> shared;
    std::string region_name;
    // The part of `shared` that each item gets, if that is known before any has run.
    std::optional<int64_t> stride;
  };

  Status Add(const std::string& name, const Parameters& parameters, const Pipeline& model,
             const BatchInputs& inputs, const BorrowShared& borrow);
  // Describes the output in `tensor`, and gives its bytes unless they are in place already.
  StatusOr<std::vector<HostBytes>> Gather(const Output& output, std::span<const Reply> replies,
                                          inference::InferTensor& tensor) const;

  std::vector<Output> outputs_;
  // The steps to ask of each item.
  std::vector<std::string> steps_;
  bool has_axis_ = false;
  // Whether the items write to shared memory themselves.
  bool in_place_ = false;
};

}  // namespace pixmill::triton
