#include "kernels/clahe.cl"

#include <algorithm>
#include <cmath>

#include "server/base/checked.h"
#include "server/ops/level_tables.h"
#include "server/ops/operators.h"
#include "server/plan/axes.h"

namespace pixmill {
namespace {

constexpr int kMostRegions = 256;

TableRecipe RecipeFor(const v1::Clahe& clahe, const ImageShape& image) {
  constexpr int kUsualRegions = 8;
  TableRecipe recipe{.kind = kClaheTable,
                     .columns = clahe.columns() != 0 ? clahe.columns() : kUsualRegions,
                     .rows = clahe.rows() != 0 ? clahe.rows() : kUsualRegions};
  // If either side leaves a remainder, OpenCV extends both.
  const int more = image.width % recipe.columns != 0 || image.height % recipe.rows != 0 ? 1 : 0;
  recipe.width = image.width / recipe.columns + more;
  recipe.height = image.height / recipe.rows + more;
  const auto area = static_cast<double>(recipe.width * recipe.height);
  recipe.factor = 255 / static_cast<float>(area);
  if (const double limit = clahe.has_clip_limit() ? clahe.clip_limit() : 40; limit > 0) {
    recipe.most =
        static_cast<uint32_t>(std::clamp<double>(limit * area / int{kLevels}, 1, UINT32_MAX));
  }
  return recipe;
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::Clahe& clahe = step.clahe();
  const TensorDesc& input = inputs[0].desc;
  if (input.dtype != DataType::kUint8 || input.quantization) {
    return BadRequest("inputs: the image must be a plain UINT8, not ", ToString(input));
  }
  RETURN_IF_ERROR(CheckColorImage(input));
  if (clahe.clip_limit() < 0 || !std::isfinite(clahe.clip_limit())) {
    return BadRequest("clip_limit must be 0 or more, and finite, not ", clahe.clip_limit());
  }
  for (const auto& [field, count] :
       {std::pair{"columns", clahe.columns()}, {"rows", clahe.rows()}}) {
    if (count < 0 || count > kMostRegions) {
      return BadRequest(field, " must be from 1 to ", kMostRegions, ", not ", count);
    }
  }
  const TableRecipe recipe = RecipeFor(clahe, ImageShape(input.shape));
  RETURN_IF_ERROR(CheckCountable(recipe.width, recipe.height));
  return input;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const ImageShape image(output.shape);
  const TableRecipe recipe = RecipeFor(step.clahe(), image);
  const View source = WithPackedRows(builder, inputs[0]);
  const View cells = RecordLevelTables(builder, source, recipe);
  const View result = builder.NewTensor(output.dtype, output.shape);
  constexpr int kGroupBytes = 4 * kClaheWords;
  constexpr int kGroupRows = kImageGroup / kClaheWords * kClaheRows;
  const ClaheParams params{
      .source = LayoutOf(source),
      .groups_across = DivisorOf(CeilDiv(image.width * image.channels, kGroupBytes)),
      .groups_down = DivisorOf(CeilDiv(image.height, kGroupRows)),
      .columns = static_cast<int>(recipe.columns),
      .rows = static_cast<int>(recipe.rows),
      .per_column = 1 / static_cast<float>(recipe.width),
      .per_row = 1 / static_cast<float>(recipe.height)};
  const int64_t groups =
      ElementCount({image.images, params.groups_down.size, params.groups_across.size});
  builder.AddLaunch(
      Kernel("clahe", kImageGroup, {{"LANES", image.channels}, BytesInPtx(builder.traits())}),
      WithGroupWork(
          int64_t{16} * kGroupBytes * std::clamp<int64_t>(image.height, kClaheRows, kGroupRows),
          MakeRow(groups, {Write(result), Read(source), Read(cells)}, params)));
  return Value(output, result);
}

}  // namespace

Operator ClaheOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
