// What a network's layers share: the host side of kernels/lib/channel_runs.h.
#pragma once

#include "kernels/lib/channel_runs.h"
#include "server/ops/image.h"

namespace pixmill {

// For a layer that computes in floats: its input, with FLOAT32 in place of any other type.
TensorDesc InFloats(const TensorDesc& input);

// CheckComputedImage(), with channels that a kernel can count.
Status CheckFeatureMaps(const TensorDesc& desc);

// Any image as [N,H,W,C].
View AsFourAxes(View image);
Shape AsFourAxes(Shape list, int64_t missing);

// The result of an operator whose kernel stores through a RunTarget.
Producer RunProducer(const Shape& shape, std::function<void(PlanBuilder&, const Store&)> record);

// The output side of one launch of such a kernel.
class RunTarget {
 public:
  // `source` is [N,H,W,C], at the first value that the launch reads. `own` are the operator's own
  // steps, with the rounding of its result.
  RunTarget(const Store& store, View source, PixelProgram own);

  const ChannelRuns& params() const { return params_; }

  // `operands` follow the output and the source. `work` is that of each value, before the program.
  template <typename Params>
  void Record(PlanBuilder& builder, const char* kernel, std::vector<Option> options,
              std::initializer_list<Operand> operands, const Params& params, int64_t work) const {
    Row row = MakeRow(0, {Write(output_), Read(source_)}, params);
    row.operands.insert(row.operands.end(), operands);
    Record(builder, kernel, std::move(options), std::move(row), work);
  }

 private:
  void Record(PlanBuilder& builder, const char* kernel, std::vector<Option> options, Row row,
              int64_t work) const;

  View output_;
  View source_;
  PixelProgram program_;
  bool packed_ = false;
  int run_ = 0;
  ChannelRuns params_{};
};

}  // namespace pixmill
