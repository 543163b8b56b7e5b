#include "pixmill/client/graph.h"

#include <set>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace pixmill::client {
namespace {

template <typename Values, typename Field>
void Copy(const Values& values, Field* field) {
  field->Add(values.begin(), values.end());
}

// {1} becomes {1, 1}, and {1, 2} becomes {1, 2, 1, 2} for a count of 4.
std::vector<int> Repeated(std::vector<int> values, size_t count) {
  if (values.empty() || count % values.size() != 0) return values;
  for (size_t i = 0; values.size() < count; ++i) values.push_back(int{values[i]});
  return values;
}

template <typename Op>
void SetQuantization(const std::optional<Quantization>& quantization, Op& op) {
  if (!quantization) return;
  op.mutable_quantization()->set_scale(quantization->scale);
  op.mutable_quantization()->set_zero_point(quantization->zero_point);
}

void SetSampling(const SamplingOptions& options, v1::Sampling& sampling) {
  sampling.set_interpolation(options.interpolation);
  sampling.set_border(options.border);
  Copy(options.border_value, sampling.mutable_border_value());
}

v1::Step ResizeStep(v1::Resize::Filter filter, const ResizeOptions& options) {
  v1::Step step;
  v1::Resize& op = *step.mutable_resize();
  op.set_filter(filter);
  op.set_width(options.width);
  op.set_height(options.height);
  op.set_shorter_side(options.shorter_side);
  op.set_fit(options.fit);
  Copy(options.fill, op.mutable_fill());
  return step;
}

v1::Step WarpStep(const WarpOptions& options) {
  v1::Step step;
  v1::Warp& op = *step.mutable_warp();
  op.set_width(options.width);
  op.set_height(options.height);
  op.set_inverse(options.inverse);
  SetSampling(options.sampling, *op.mutable_sampling());
  return step;
}

v1::Step ArithmeticStep(v1::Arithmetic* (v1::Step::*which)(), const ArithmeticOptions& options) {
  v1::Step step;
  v1::Arithmetic& op = *(step.*which)();
  op.set_dtype(options.dtype);
  op.set_overflow(options.overflow);
  SetQuantization(options.quantization, op);
  return step;
}

v1::Tensor TensorFor(const Handle& handle) {
  v1::Tensor tensor;
  tensor.set_handle(handle.id);
  return tensor;
}

absl::Status InputError(const std::string& name, const char* what) {
  return absl::InvalidArgumentError(absl::StrCat("input \"", absl::CEscape(name), "\" ", what));
}

}  // namespace

// A step if it has operands, else a constant if it has one, else an input.
struct Graph::Node {
  std::vector<Graph> operands;
  v1::Step step;
  std::optional<absl::StatusOr<v1::Tensor>> constant;
  OwnedHandle owned;
  std::string input;
};

class Graph::Builder {
 public:
  explicit Builder(std::map<std::string, v1::Tensor> inputs) : inputs_(std::move(inputs)) {}

  absl::StatusOr<v1::RunRequest> Build(const std::vector<Graph>& outputs) {
    if (outputs.empty()) return absl::InvalidArgumentError("a request needs an output");
    for (const Graph& output : outputs) {
      if (output.node_->operands.empty())
        return absl::InvalidArgumentError("an output has no step");
      request_.add_outputs()->set_name(NameOf(*output.node_));
    }
    for (auto& [name, tensor] : inputs_) {
      if (!used_.contains(name)) status_.Update(InputError(name, "is not in the graph"));
      (*request_.mutable_inputs())[name] = std::move(tensor);
    }
    if (!status_.ok()) return status_;
    return std::move(request_);
  }

 private:
  // Adds the node to the request, after what it reads.
  std::string NameOf(const Node& node) {
    if (const auto known = names_.find(&node); known != names_.end()) return known->second;
    if (node.operands.empty() && !node.constant) {
      if (!inputs_.contains(node.input)) status_.Update(InputError(node.input, "was not given"));
      return *used_.insert(node.input).first;
    }
    v1::Step step = node.step;
    step.clear_inputs();
    for (const Graph& operand : node.operands) step.add_inputs(NameOf(*operand.node_));
    std::string name = node.constant ? absl::StrCat("constant", request_.inputs_size())
                                     : absl::StrCat("step", request_.steps_size());
    while (inputs_.contains(name)) name += '_';
    if (!node.constant) {
      step.set_name(name);
      *request_.add_steps() = std::move(step);
    } else if (node.constant->ok()) {
      (*request_.mutable_inputs())[name] = **node.constant;
    } else {
      status_.Update(node.constant->status());
    }
    return names_[&node] = name;
  }

  std::map<std::string, v1::Tensor> inputs_;
  std::set<std::string> used_;
  std::map<const Node*, std::string> names_;
  v1::RunRequest request_;
  absl::Status status_;
};

absl::StatusOr<v1::RunRequest> BuildRequest(const std::vector<Graph>& outputs,
                                            std::map<std::string, v1::Tensor> inputs) {
  return Graph::Builder(std::move(inputs)).Build(outputs);
}

Graph Graph::Input(std::string name) {
  return Graph(std::make_shared<const Node>(Node{.input = std::move(name)}));
}

Graph::Graph(v1::Tensor tensor) : Graph(absl::StatusOr<v1::Tensor>(std::move(tensor))) {}

Graph::Graph(absl::StatusOr<v1::Tensor> tensor)
    : node_(std::make_shared<const Node>(Node{.constant = std::optional(std::move(tensor))})) {}

Graph::Graph(const Handle& handle) : Graph(TensorFor(handle)) {}

Graph::Graph(const OwnedHandle& handle)
    : node_(std::make_shared<const Node>(
          Node{.constant = TensorFor(handle ? *handle : Handle()), .owned = handle})) {}

Graph Graph::Then(v1::Step step, const std::vector<Graph>& others) const {
  std::vector<Graph> operands = {*this};
  operands.insert(operands.end(), others.begin(), others.end());
  return Graph(std::make_shared<const Node>(Node{std::move(operands), std::move(step)}));
}

Graph Graph::Decode(const DecodeOptions& options) const {
  v1::Step step;
  v1::Decode& op = *step.mutable_decode();
  op.set_color(options.color);
  op.set_dtype(options.dtype);
  op.set_ignore_orientation(options.ignore_orientation);
  return Then(step);
}

Graph Graph::Encode(v1::Encode::Format format, int quality) const {
  v1::Step step;
  step.mutable_encode()->set_format(format);
  step.mutable_encode()->set_quality(quality);
  return Then(step);
}

Graph Graph::Resize(v1::Resize::Filter filter, const ResizeOptions& options) const {
  return Then(ResizeStep(filter, options));
}

Graph Graph::ResizeTo(const Graph& size, v1::Resize::Filter filter,
                      const ResizeOptions& options) const {
  return Then(ResizeStep(filter, options), {size});
}

Graph Graph::Crop(int width, int height, const CropOptions& options) const {
  v1::Step step;
  v1::Crop& op = *step.mutable_crop();
  op.set_width(width);
  op.set_height(height);
  op.set_x(options.x.value_or(0));
  op.set_y(options.y.value_or(0));
  op.set_center(!options.x && !options.y);
  Copy(options.fill, op.mutable_fill());
  return Then(step);
}

Graph Graph::CropTo(const Graph& window, const std::vector<double>& fill) const {
  v1::Step step;
  Copy(fill, step.mutable_crop()->mutable_fill());
  return Then(step, {window});
}

Graph Graph::Warp(const Matrix& matrix, const WarpOptions& options) const {
  v1::Step step = WarpStep(options);
  Copy(matrix.values, step.mutable_warp()->mutable_matrix());
  return Then(step);
}

Graph Graph::WarpBy(const Graph& matrices, const WarpOptions& options) const {
  return Then(WarpStep(options), {matrices});
}

Graph Graph::Remap(const Graph& map, const SamplingOptions& options) const {
  v1::Step step;
  SetSampling(options, *step.mutable_remap()->mutable_sampling());
  return Then(step, {map});
}

Graph Graph::Flip(const FlipOptions& options) const {
  v1::Step step;
  step.mutable_flip()->set_horizontal(options.horizontal);
  step.mutable_flip()->set_vertical(options.vertical);
  return Then(step);
}

Graph Graph::Transpose(const std::vector<int>& perm) const {
  v1::Step step;
  Copy(perm, step.mutable_transpose()->mutable_perm());
  return Then(step);
}

Graph Graph::Reshape(const std::vector<int64_t>& shape) const {
  v1::Step step;
  Copy(shape, step.mutable_reshape()->mutable_shape());
  return Then(step);
}

Graph Graph::Concat(const std::vector<Graph>& others, const ConcatOptions& options) const {
  v1::Step step;
  v1::Concat& op = *step.mutable_concat();
  op.set_axis(options.axis);
  op.set_stack(options.stack);
  SetQuantization(options.quantization, op);
  return Then(step, others);
}

Graph Graph::Add(const Graph& other, const ArithmeticOptions& options) const {
  return Then(ArithmeticStep(&v1::Step::mutable_add, options), {other});
}

Graph Graph::Subtract(const Graph& other, const ArithmeticOptions& options) const {
  return Then(ArithmeticStep(&v1::Step::mutable_subtract, options), {other});
}

Graph Graph::Multiply(const Graph& other, const ArithmeticOptions& options) const {
  return Then(ArithmeticStep(&v1::Step::mutable_multiply, options), {other});
}

Graph Graph::AbsDiff(const Graph& other, const ArithmeticOptions& options) const {
  return Then(ArithmeticStep(&v1::Step::mutable_abs_diff, options), {other});
}

Graph Graph::Normalize(const NormalizeOptions& options) const {
  v1::Step step;
  v1::Normalize& op = *step.mutable_normalize();
  op.set_scale(options.scale);
  Copy(options.mean, op.mutable_mean());
  Copy(options.stddev, op.mutable_stddev());
  op.set_dtype(options.dtype);
  return Then(step);
}

Graph Graph::Convert(v1::Tensor::DataType dtype, std::optional<Quantization> quantization) const {
  v1::Step step;
  step.mutable_convert()->set_dtype(dtype);
  SetQuantization(quantization, *step.mutable_convert());
  return Then(step);
}

Graph Graph::ConvertColor(v1::ConvertColor::Color source, v1::ConvertColor::Color target,
                          const YuvOptions& options) const {
  v1::Step step;
  v1::ConvertColor& op = *step.mutable_convert_color();
  op.set_source(source);
  op.set_target(target);
  op.set_yuv_matrix(options.yuv_matrix);
  op.set_full_range(options.full_range);
  return Then(step);
}

Graph Graph::Filter2d(const std::vector<float>& kernel, int kernel_width,
                      const Filter2dOptions& options) const {
  v1::Step step;
  v1::Filter2d& op = *step.mutable_filter2d();
  Copy(kernel, op.mutable_kernel());
  op.set_kernel_width(kernel_width);
  op.set_border(options.border);
  op.set_dtype(options.dtype);
  return Then(step);
}

Graph Graph::Conv2d(const Graph& weights, const std::optional<Graph>& bias,
                    const Conv2dOptions& options) const {
  v1::Step step;
  v1::Conv2d& op = *step.mutable_conv2d();
  Copy(Repeated(options.padding, 4), op.mutable_pads());
  Copy(Repeated(options.stride, 2), op.mutable_strides());
  Copy(Repeated(options.dilation, 2), op.mutable_dilations());
  op.set_groups(options.groups);
  op.set_activation(options.activation);
  op.set_layout(options.layout);
  op.set_algorithm(options.algorithm);
  op.set_precision(options.precision);
  return bias ? Then(step, {weights, *bias}) : Then(step, {weights});
}

}  // namespace pixmill::client
