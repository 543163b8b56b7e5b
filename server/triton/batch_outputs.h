// The outputs that a request asks for, and the making of them from the engine's reply.
#pragma once

#include <optional>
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

  void Fill(BatchRequest& request) const;
  // Writes to shared memory what the engine has not.
  StatusOr<InferResponse> Join(BatchReply& reply) const;
  // Puts the engine's refusal of a span in the protocol's terms.
  Status Explain(const Status& error) const;
  bool JoinCopies() const { return !in_place_; }

 private:
  struct Output {
    std::string name;
    // Among a reply's outputs, or -1 for its placements.
    int index = -1;
    bool image_file = false;
    std::optional<SharedBytes> shared;
    std::string region_name;
  };

  Status Add(const std::string& name, const Parameters& parameters, const Pipeline& model,
             const BatchInputs& inputs, const BorrowShared& borrow);
  // Describes the output in `tensor`, and gives its bytes unless they are in place already.
  std::vector<HostBytes> Gather(const Output& output, BatchReply& reply,
                                inference::InferTensor& tensor) const;

  std::vector<Output> outputs_;
  // The steps to ask of the engine.
  std::vector<std::string> steps_;
  bool has_axis_ = false;
  // Whether the engine writes to shared memory itself.
  bool in_place_ = false;
};

}  // namespace pixmill::triton
