#include "server/ops/stencil.h"

#include <algorithm>

#include "kernels/stencil.cl"

namespace pixmill {
namespace {

constexpr int kTileHeight = 32;
constexpr int kRun = kTileHeight / (kImageGroup / kTileWidth);
// A tile of bytes with its halo fits in this much local memory up to this side.
constexpr int kBoxWords = 5120;
constexpr int kLongestBoxedSide = 23;

// For one pixel. A separable stencil folds each row once for a whole run of pixels.
int64_t TapsOf(const Stencil& stencil) {
  if (!stencil.separable) return std::ssize(stencil.weights);
  return int64_t{stencil.height + kRun - 1} * (stencil.width + kRun) / kRun;
}

StatusOr<Value> InOneLaunch(PlanBuilder& builder, Value& image, Stencil stencil,
                            const TensorDesc& output) {
  const Quantization from = image.desc().quantization.value_or(Quantization{});
  const Quantization to = output.quantization.value_or(Quantization{});
  ASSIGN_OR_RETURN(const auto border_value, StoredPixel(builder, {}, image.desc()));
  const View source = image.Strided(builder);
  return ImageValue(output, [=, stencil = std::move(stencil)](PlanBuilder& builder,
                                                              const Store& store) {
    ImageTarget target(store, output.dtype, kTileHeight);
    target.set_taps(TapsOf(stencil), source.dtype);
    target.set_rows_at_once(kRun);
    const StencilParams params{
        .store = target.params(),
        .source = LayoutOf(source),
        .border = stencil.border != 0 ? stencil.border : v1::Sampling::REFLECT_101,
        .width = stencil.width,
        .height = stencil.height,
        .source_zero = static_cast<float>(from.zero_point),
        .scale = from.scale / to.scale,
        .output_zero = static_cast<float>(to.zero_point),
    };
    target.Record(builder, "stencil", kImageGroup,
                  {{"SRC", source.dtype},
                   {"BOX_WORDS", FitsSourceBox(source) ? kBoxWords : 0},
                   {"FOLD", stencil.fold},
                   {"SEPARABLE", stencil.separable}},
                  {Read(source), builder.Constant(stencil.weights), builder.Constant(border_value)},
                  params);
  });
}

}  // namespace

StatusOr<Value> ApplyStencil(PlanBuilder& builder, Value& image, Stencil stencil,
                             const TensorDesc& output) {
  if (!stencil.separable || std::max(stencil.width, stencil.height) <= kLongestBoxedSide) {
    return InOneLaunch(builder, image, std::move(stencil), output);
  }
  // In one launch the work would still grow with the square of the side.
  const auto column = stencil.weights.begin() + stencil.width;
  ASSIGN_OR_RETURN(Value rows, InOneLaunch(builder, image,
                                           {stencil.fold,
                                            stencil.width,
                                            1,
                                            false,
                                            {stencil.weights.begin(), column},
                                            stencil.border},
                                           {DataType::kFloat32, output.shape}));
  return InOneLaunch(
      builder, rows,
      {stencil.fold, 1, stencil.height, false, {column, stencil.weights.end()}, stencil.border},
      output);
}

}  // namespace pixmill
