// A request's inputs, cut along their batch axis.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/base/tensor.h"
#include "server/engine/batch_request.h"
#include "server/triton/infer_wire.h"
#include "server/triton/parameters.h"

namespace pixmill::triton {

class BatchInputs {
 public:
  // `allocate` gives memory for typed contents, and for copies of files in shared memory.
  static StatusOr<BatchInputs> Read(const InferRequest& request, const v1::PipelineInfo& model,
                                    const BorrowShared& borrow, const HostAllocator& allocate);

  // Without one there is a single item, and the outputs have no batch axis either.
  bool has_axis() const { return size_.has_value(); }
  int size() const { return size_.value_or(1); }
  void Fill(BatchRequest& request) const;
  bool Overlaps(const Span& span) const;

 private:
  struct Input {
    std::string name;
    bool has_axis = false;
    // Of one item, or unset for image files.
    std::optional<TensorDesc> desc;
    // One for each item, or one for all. Empty for a tensor in shared memory.
    std::vector<HostBytes> items;
    std::optional<SharedBytes> shared;
  };
  // Where an input's elements are. At most one of the three is set.
  struct Source {
    const HostBytes* raw = nullptr;
    const HostBytes* contents = nullptr;
    std::optional<SharedBytes> shared;
  };

  Status Add(const inference::InferTensor& tensor, const v1::TensorInfo& declared, Source source,
             const HostAllocator& allocate);
  Status SetSize(int64_t size);

  std::vector<Input> inputs_;
  std::optional<int> size_;
};

}  // namespace pixmill::triton
