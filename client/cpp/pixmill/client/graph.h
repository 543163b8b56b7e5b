// A chainable builder of requests, with a method for each operator of ops.proto.
//
//   const Graph tensor = Graph::Input("photo")
//                            .Decode()
//                            .Resize(v1::Resize::LINEAR_ANTIALIAS, {.shorter_side = 256})
//                            .Crop(224, 224)
//                            .Transpose({2, 0, 1});
//   absl::StatusOr<v1::RunRequest> request = BuildRequest({tensor}, {{"photo", FileTensor(jpeg)}});
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pixmill/client/tensor.h"
#include "pixmill/v1/service.pb.h"

namespace pixmill::client {

// The options are the fields of the operators' messages, which ops.proto explains.

struct Quantization {
  float scale = 1;
  int zero_point = 0;
};

struct DecodeOptions {
  v1::ConvertColor::Color color = v1::ConvertColor::RGB;
  v1::Tensor::DataType dtype = v1::Tensor::UINT8;
  bool ignore_orientation = false;
};

struct ResizeOptions {
  int width = 0;
  int height = 0;
  int shorter_side = 0;
  v1::Resize::Fit fit{};
  std::vector<double> fill;
};

struct CropOptions {
  // Without either, the window is centred.
  std::optional<int> x;
  std::optional<int> y;
  std::vector<double> fill;
};

struct SamplingOptions {
  v1::Sampling::Interpolation interpolation = v1::Sampling::LINEAR;
  v1::Sampling::Border border = v1::Sampling::CONSTANT;
  std::vector<double> border_value;
};

struct WarpOptions {
  int width = 0;
  int height = 0;
  bool inverse = false;
  SamplingOptions sampling;
};

struct FlipOptions {
  bool horizontal = false;
  bool vertical = false;
};

struct ConcatOptions {
  int axis = 0;
  bool stack = false;
  std::optional<Quantization> quantization;
};

struct ArithmeticOptions {
  v1::Tensor::DataType dtype{};
  v1::Arithmetic::Overflow overflow = v1::Arithmetic::SATURATE;
  std::optional<Quantization> quantization;
};

struct NormalizeOptions {
  float scale = 1;
  std::vector<float> mean;
  std::vector<float> stddev;
  v1::Tensor::DataType dtype = v1::Tensor::FLOAT32;
};

struct YuvOptions {
  v1::ConvertColor::YuvMatrix yuv_matrix = v1::ConvertColor::BT601;
  bool full_range = false;
};

struct Filter2dOptions {
  v1::Sampling::Border border = v1::Sampling::REFLECT_101;
  v1::Tensor::DataType dtype{};
};

struct Conv2dOptions {
  // One value, or vertical and horizontal. Padding may also be top, left, bottom, right.
  std::vector<int> padding;
  std::vector<int> stride;
  std::vector<int> dilation;
  int groups = 1;
  v1::Conv2d::Activation activation{};
  v1::Conv2d::Layout layout = v1::Conv2d::NCHW;
  v1::Conv2d::Algorithm algorithm{};
  v1::Conv2d::Precision precision = v1::Conv2d::FULL;
};

// 6 or 9 values, row by row: a list, a cv::Matx23d or a cv::Matx33d.
struct Matrix {
  // NOLINTBEGIN(google-explicit-constructor): so that Warp() takes each as it is.
  Matrix(std::initializer_list<double> list) : values(list) {}
  Matrix(std::vector<double> list) : values(std::move(list)) {}
  template <typename Matx, typename = decltype(Matx::val)>
  Matrix(const Matx& matx) : values(std::begin(matx.val), std::end(matx.val)) {}
  // NOLINTEND(google-explicit-constructor)

  std::vector<double> values;
};

class Graph;

// A request for `outputs`, in that order. `inputs` has a tensor for each Graph::Input, and no
// other. A step that several outputs need runs once.
absl::StatusOr<v1::RunRequest> BuildRequest(const std::vector<Graph>& outputs,
                                            std::map<std::string, v1::Tensor> inputs = {});

// A tensor that steps will compute. A graph never changes: each method returns a new one, a step
// longer. Copies are cheap. The daemon checks the steps.
class Graph {
 public:
  // Stands for data that comes with each request.
  static Graph Input(std::string name = "input");

  // Data that is part of the graph. Unless it is a handle, it is sent with every request.
  // NOLINTBEGIN(google-explicit-constructor): so that a call reads x.Subtract(held).
  Graph(v1::Tensor tensor);
  Graph(absl::StatusOr<v1::Tensor> tensor);  // BuildRequest() returns its error.
  Graph(const Handle& handle);
  Graph(const OwnedHandle& handle);  // Which lasts as long as the graph.
  // NOLINTEND(google-explicit-constructor)

  // Any step, on this and then `others`. Its name and inputs are replaced.
  Graph Then(v1::Step step, const std::vector<Graph>& others = {}) const;

  Graph Decode(const DecodeOptions& options = {}) const;
  Graph Encode(v1::Encode::Format format = v1::Encode::PNG, int quality = 90) const;

  Graph Resize(v1::Resize::Filter filter, const ResizeOptions& options) const;
  // `size` is an INT32 [height, width].
  Graph ResizeTo(const Graph& size, v1::Resize::Filter filter,
                 const ResizeOptions& options = {}) const;
  Graph Crop(int width, int height, const CropOptions& options = {}) const;
  // `window` is an INT32 [x, y, width, height].
  Graph CropTo(const Graph& window, const std::vector<double>& fill = {}) const;
  Graph Warp(const Matrix& matrix, const WarpOptions& options = {}) const;
  // N matrices give N crops.
  Graph WarpBy(const Graph& matrices, const WarpOptions& options = {}) const;
  Graph Remap(const Graph& map, const SamplingOptions& options = {}) const;
  Graph Flip(const FlipOptions& options) const;

  // With no axes, swaps an image's H and W.
  Graph Transpose(const std::vector<int>& perm = {}) const;
  Graph Reshape(const std::vector<int64_t>& shape) const;
  Graph Concat(const std::vector<Graph>& others, const ConcatOptions& options = {}) const;

  Graph Add(const Graph& other, const ArithmeticOptions& options = {}) const;
  Graph Subtract(const Graph& other, const ArithmeticOptions& options = {}) const;
  Graph Multiply(const Graph& other, const ArithmeticOptions& options = {}) const;
  Graph AbsDiff(const Graph& other, const ArithmeticOptions& options = {}) const;
  Graph Normalize(const NormalizeOptions& options) const;
  Graph Convert(v1::Tensor::DataType dtype, std::optional<Quantization> quantization = {}) const;
  Graph ConvertColor(v1::ConvertColor::Color source, v1::ConvertColor::Color target,
                     const YuvOptions& options = {}) const;

  Graph Filter2d(const std::vector<float>& kernel, int kernel_width,
                 const Filter2dOptions& options = {}) const;
  Graph Conv2d(const Graph& weights, const std::optional<Graph>& bias = std::nullopt,
               const Conv2dOptions& options = {}) const;

 private:
  struct Node;
  class Builder;
  friend absl::StatusOr<v1::RunRequest> BuildRequest(const std::vector<Graph>& outputs,
                                                     std::map<std::string, v1::Tensor> inputs);

  explicit Graph(std::shared_ptr<const Node> node) : node_(std::move(node)) {}

  std::shared_ptr<const Node> node_;
};

}  // namespace pixmill::client
