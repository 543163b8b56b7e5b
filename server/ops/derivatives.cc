// sobel and laplacian.
#include <algorithm>

#include "server/ops/operators.h"
#include "server/ops/stencil.h"

namespace pixmill {
namespace {

constexpr int kLargestSize = 31;
constexpr int kScharr = -1;

// `order` differences of a binomial, `size` taps in all.
std::vector<double> DerivativeTaps(int order, int size) {
  if (size == kScharr) return order == 0 ? std::vector{3.0, 10.0, 3.0} : DerivativeTaps(order, 3);
  if (size == 1 && order > 0) size = 3;
  std::vector<double> taps = {1};
  for (int round = 1; round < size; ++round) {
    taps.push_back(0);
    const int sign = round <= order ? -1 : 1;
    for (int i = round; i >= 0; --i) taps[i] = (i > 0 ? taps[i - 1] : 0) + sign * taps[i];
  }
  return taps;
}

// `Derivative` is either operator's message.
template <typename Derivative>
StatusOr<TensorDesc> OutputOf(const Derivative& derivative, const TensorDesc& image) {
  RETURN_IF_ERROR(CheckComputedImage(image));
  RETURN_IF_ERROR(CheckEnum("border", derivative.border()));
  RETURN_IF_ERROR(CheckFitsFloat("scale", derivative.scale()));
  DataType holds_negatives = DataType::kFloat32;
  if (IsFloat(image.dtype)) holds_negatives = image.dtype;
  if (SizeOf(image.dtype) == 1 && !image.quantization) holds_negatives = DataType::kInt16;
  TensorDesc output = image;
  ASSIGN_OR_RETURN(output.dtype, ResultType(derivative.dtype(), holds_negatives));
  if (output.dtype != image.dtype) output.quantization.reset();
  return output;
}

template <typename Derivative>
Stencil Unweighted(const Derivative& derivative) {
  return {.border = derivative.border(), .scale = derivative.has_scale() ? derivative.scale() : 1};
}

int SizeOfSobel(const v1::Sobel& sobel) { return sobel.size() != 0 ? sobel.size() : 3; }

StatusOr<TensorDesc> InferSobel(const v1::Step& step, std::span<const Argument> inputs,
                                const Limits& /*limits*/) {
  const v1::Sobel& sobel = step.sobel();
  const int size = SizeOfSobel(sobel);
  if (size != kScharr) RETURN_IF_ERROR(CheckOddWindowSide("size", size, kLargestSize));
  const int highest = size == kScharr ? 1 : std::max(size - 1, 2);
  for (const auto& [field, order] : {std::pair{"dx", sobel.dx()}, {"dy", sobel.dy()}}) {
    if (order < 0 || order > highest) {
      return BadRequest(field, " must be from 0 to ", highest, " at this size, not ", order);
    }
  }
  if (sobel.dx() + sobel.dy() == 0) return BadRequest("dx or dy must be above 0");
  if (size == kScharr && sobel.dx() == sobel.dy()) {
    return BadRequest("Scharr's filter takes dx or dy, not both");
  }
  return OutputOf(sobel, inputs[0].desc);
}

StatusOr<Value> LowerSobel(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                           PlanBuilder& builder) {
  const v1::Sobel& sobel = step.sobel();
  Stencil stencil = Unweighted(sobel);
  stencil.separable = true;
  const auto append = [&](int order) {
    const std::vector<double> taps = DerivativeTaps(order, SizeOfSobel(sobel));
    stencil.weights.insert(stencil.weights.end(), taps.begin(), taps.end());
    return static_cast<int>(taps.size());
  };
  stencil.width = append(sobel.dx());
  stencil.height = append(sobel.dy());
  return ApplyStencil(builder, inputs[0], std::move(stencil), output);
}

StatusOr<TensorDesc> InferLaplacian(const v1::Step& step, std::span<const Argument> inputs,
                                    const Limits& /*limits*/) {
  const v1::Laplacian& laplacian = step.laplacian();
  if (laplacian.size() != 0) {
    RETURN_IF_ERROR(CheckOddWindowSide("size", laplacian.size(), kLargestSize));
  }
  return OutputOf(laplacian, inputs[0].desc);
}

StatusOr<Value> LowerLaplacian(const v1::Step& step, std::span<Value> inputs,
                               const TensorDesc& output, PlanBuilder& builder) {
  const int size = step.laplacian().size();
  Stencil stencil = Unweighted(step.laplacian());
  const int side = stencil.width = stencil.height = std::max(size, 3);
  const std::vector<double> second = DerivativeTaps(2, side);
  const std::vector<double> smooth =
      size > 1 ? DerivativeTaps(0, side) : std::vector{0.0, 1.0, 0.0};
  for (int y = 0; y < side; ++y) {
    for (int x = 0; x < side; ++x) {
      stencil.weights.push_back(static_cast<float>(second[x] * smooth[y] + smooth[x] * second[y]));
    }
  }
  return ApplyStencil(builder, inputs[0], std::move(stencil), output);
}

}  // namespace

Operator SobelOperator() { return {.infer = InferSobel, .lower = LowerSobel}; }
Operator LaplacianOperator() { return {.infer = InferLaplacian, .lower = LowerLaplacian}; }

}  // namespace pixmill
