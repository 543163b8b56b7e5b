// erode, dilate, open and close.
#include <algorithm>
#include <cmath>

#include "server/ops/operators.h"
#include "server/ops/stencil.h"

namespace pixmill {
namespace {

using v1::Morphology;

constexpr int kMostIterations = 100;

const Morphology& MorphologyOf(const v1::Step& step) {
  if (step.has_erode()) return step.erode();
  if (step.has_dilate()) return step.dilate();
  return step.has_open() ? step.open() : step.close();
}

int HeightOf(const Morphology& fields) {
  return fields.height() != 0 ? fields.height() : fields.size();
}

bool IsRectangle(const Morphology& fields) {
  return fields.shape() != Morphology::ELLIPSE && fields.shape() != Morphology::CROSS;
}

// The shapes of OpenCV's getStructuringElement, row by row.
std::vector<float> MaskOf(Morphology::Shape shape, int width, int height) {
  const int middle_x = width / 2;
  const int middle_y = height / 2;
  std::vector<float> mask;
  for (int y = -middle_y; y < height - middle_y; ++y) {
    double reach = y == 0 ? middle_x : 0;
    if (shape == Morphology::ELLIPSE) {
      const double inverse = middle_y == 0 ? 0 : 1.0 / (middle_y * middle_y);
      reach = std::nearbyint(middle_x * std::sqrt((middle_y * middle_y - y * y) * inverse));
    }
    for (int x = -middle_x; x < width - middle_x; ++x) mask.push_back(std::abs(x) <= reach ? 1 : 0);
  }
  return mask;
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const Morphology& fields = MorphologyOf(step);
  RETURN_IF_ERROR(CheckComputedImage(inputs[0].desc));
  RETURN_IF_ERROR(CheckEnum("shape", fields.shape()));
  const int longest = IsRectangle(fields) ? kLongestSeparableSide : kLongestWindowSide;
  RETURN_IF_ERROR(CheckWindowSide("size", fields.size(), longest));
  RETURN_IF_ERROR(CheckWindowSide("height", HeightOf(fields), longest));
  if (fields.iterations() != 0) {
    RETURN_IF_ERROR(CheckWindowSide("iterations", fields.iterations(), kMostIterations));
  }
  return inputs[0].desc;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const Morphology& fields = MorphologyOf(step);
  // With each of these shapes, repeating the edge brings in only pixels that the window has anyway.
  Stencil stencil{.width = fields.size(),
                  .height = HeightOf(fields),
                  .separable = IsRectangle(fields),
                  .border = v1::Sampling::REPLICATE};
  int rounds = std::max(fields.iterations(), 1);
  if (!stencil.separable) {
    stencil.weights = MaskOf(fields.shape(), stencil.width, stencil.height);
  } else if (stencil.width % 2 == 1 && stencil.height % 2 == 1) {
    // One larger rectangle does it all, and need not reach past the image's far side.
    const auto grown = [&](int side, int64_t image_side) {
      return static_cast<int>(2 * std::min(int64_t{side / 2} * rounds, image_side - 1) + 1);
    };
    stencil.width = grown(stencil.width, ImageShape(output.shape).width);
    stencil.height = grown(stencil.height, ImageShape(output.shape).height);
    rounds = 1;
  }

  std::vector<FoldKind> folds(rounds, step.has_erode() || step.has_open() ? kFoldMin : kFoldMax);
  if (step.has_open()) folds.insert(folds.end(), rounds, kFoldMax);
  if (step.has_close()) folds.insert(folds.end(), rounds, kFoldMin);
  RETURN_IF_ERROR(builder.ReserveConstants(
      std::ssize(folds) * int64_t{sizeof(float)} *
      (stencil.separable ? stencil.width + stencil.height : std::ssize(stencil.weights))));
  Value image = std::move(inputs[0]);
  for (const FoldKind fold : folds) {
    stencil.fold = fold;
    ASSIGN_OR_RETURN(image, ApplyStencil(builder, image, stencil, output));
  }
  return image;
}

}  // namespace

Operator ErodeOperator() { return {.infer = Infer, .lower = Lower}; }
Operator DilateOperator() { return ErodeOperator(); }
Operator OpenOperator() { return ErodeOperator(); }
Operator CloseOperator() { return ErodeOperator(); }

}  // namespace pixmill
