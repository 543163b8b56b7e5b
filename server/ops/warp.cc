#include "server/ops/warp.h"

#include <algorithm>
#include <cmath>

#include "kernels/warp.cl"
#include "kernels/warp_matrices.cl"
#include "server/base/checked.h"
#include "server/ops/alpha.h"
#include "server/ops/operators.h"
#include "server/ops/warp_pillow.h"

namespace pixmill {
namespace {

// Empty if the matrix cannot be inverted.
std::optional<Matrix3> Inverse(const Matrix3& m) {
  Matrix3 inverse{};
  double determinant = 0;
  double terms = 0;
  for (int i = 0; i < 9; ++i) {
    const auto at = [&](int down, int across) {
      return m[(i % 3 + down) % 3 * 3 + (i / 3 + across) % 3];
    };
    inverse[i] = at(1, 1) * at(2, 2) - at(1, 2) * at(2, 1);
    if (i % 3 != 2) continue;
    determinant += at(0, 0) * inverse[i];
    terms += std::abs(at(0, 0)) * (std::abs(at(1, 1) * at(2, 2)) + std::abs(at(1, 2) * at(2, 1)));
  }
  if (!(std::abs(determinant) > SINGULAR_BELOW * terms)) return std::nullopt;
  for (double& value : inverse) value /= determinant;
  return inverse;
}

bool IsAffine(const Matrix3& m) { return m[6] == 0 && m[7] == 0 && m[8] != 0; }

// A matrix has no scale of its own: this one makes an affine w 1, and keeps any other near 1.
void Rescale(Matrix3& m) {
  const double largest = std::max({std::abs(m[6]), std::abs(m[7]), std::abs(m[8])});
  if (largest == 0) return;
  const double scale = IsAffine(m) ? m[8] : std::ldexp(1.0, std::ilogb(largest));
  for (double& value : m) value /= scale;
}

// From the output to the source.
StatusOr<Matrix3> MatrixOf(const v1::Warp& warp) {
  if (warp.matrix_size() != 6 && warp.matrix_size() != 9) {
    return BadRequest("matrix has ", warp.matrix_size(), " values, not 6 or 9");
  }
  Matrix3 matrix = {0, 0, 0, 0, 0, 0, 0, 0, 1};
  std::ranges::copy(warp.matrix(), matrix.begin());
  if (!std::ranges::all_of(matrix, [](double value) { return std::isfinite(value); })) {
    return BadRequest("matrix has a value that is not finite");
  }
  Rescale(matrix);
  if (warp.inverse()) return matrix;
  std::optional<Matrix3> inverse = Inverse(matrix);
  if (!inverse) return BadRequest("matrix cannot be inverted");
  Rescale(*inverse);
  return *inverse;
}

// For a warp without a tensor of matrices.
StatusOr<WarpCanvas> CanvasOf(const v1::Warp& warp, const ImageShape& image) {
  ASSIGN_OR_RETURN(const Matrix3 matrix, MatrixOf(warp));
  if (!warp.expand()) return WarpCanvas{matrix};
  const Matrix3 to_corners = Shift(0.5, 0.5);
  const Matrix3 to_centres = Shift(-0.5, -0.5);
  ASSIGN_OR_RETURN(WarpCanvas canvas,
                   Expanded(Compose(Compose(to_centres, matrix), to_corners), image));
  canvas.matrix = Compose(Compose(to_corners, canvas.matrix), to_centres);
  Rescale(canvas.matrix);
  return canvas;
}

// With [N,2,3] or [N,3,3] matrices, the output is [N,H,W,C].
Status ApplyMatrices(const TensorDesc& matrices, TensorDesc& output) {
  const Shape& shape = matrices.shape;
  if (!IsFloat(matrices.dtype) || matrices.rank() < 2 || matrices.rank() > 3 || shape.back() != 3 ||
      (shape.end()[-2] != 2 && shape.end()[-2] != 3)) {
    return BadRequest("inputs: the matrices must be floats of shape [2,3], [3,3], [N,2,3] or ",
                      "[N,3,3], not ", ToString(matrices));
  }
  if (matrices.rank() == 2) return OkStatus();
  const ImageShape image(output.shape);
  if (image.images != 1 && shape[0] != 1 && image.images != shape[0]) {
    return BadRequest("inputs: ", shape[0], " matrices do not pair with ", image.images, " images");
  }
  output.shape = {shape[0] == 1 ? image.images : shape[0], image.height, image.width,
                  image.channels};
  return OkStatus();
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::Warp& warp = step.warp();
  RETURN_IF_ERROR(CheckComputedImage(inputs[0].desc));
  const ImageShape image(inputs[0].desc.shape);
  RETURN_IF_ERROR(CheckSampling(warp.sampling(), image.channels));
  if (warp.width() < 0 || warp.height() < 0) {
    return BadRequest("width ", warp.width(), " and height ", warp.height(), " cannot be negative");
  }
  RETURN_IF_ERROR(CheckSides(warp.width(), warp.height()));
  TensorDesc output = WithSize(inputs[0].desc, warp.width() > 0 ? warp.width() : image.width,
                               warp.height() > 0 ? warp.height() : image.height);
  RETURN_IF_ERROR(CheckAlphaType(warp.premultiply_alpha(), output));
  if (warp.expand() && (warp.width() > 0 || warp.height() > 0 || inputs.size() > 1)) {
    return BadRequest("expand is in place of width and height, and takes no tensor of matrices");
  }
  if (inputs.size() == 1) {
    ASSIGN_OR_RETURN(const WarpCanvas canvas, CanvasOf(warp, image));
    if (warp.expand()) return WithSize(output, canvas.width, canvas.height);
  } else if (!warp.matrix().empty()) {
    return BadRequest("matrix cannot be set together with a tensor of matrices");
  } else {
    RETURN_IF_ERROR(ApplyMatrices(inputs[1].desc, output));
  }
  return output;
}

// Matrices as the kernel reads them.
struct Matrices {
  Operand operand;
  bool one_each = false;
  bool perspective = false;
};

Matrices FromField(PlanBuilder& builder, const Matrix3& matrix) {
  std::vector<float> pairs;
  for (const double value : matrix) {
    pairs.push_back(static_cast<float>(value));
    pairs.push_back(static_cast<float>(value - pairs.back()));
  }
  return {builder.Constant(std::move(pairs)), false, !IsAffine(matrix)};
}

Matrices FromTensor(PlanBuilder& builder, const View& tensor, bool invert) {
  constexpr int kGroup = 64;
  const WarpMatricesParams params{tensor.shape.size() == 3 ? tensor.shape[0] : 1,
                                  static_cast<int>(tensor.shape.end()[-2]), invert ? 1 : 0};
  const View pairs = builder.NewTensor(DataType::kFloat32, {params.count, 9, 2});
  builder.AddLaunch(Kernel("warp_matrices", kGroup, {{"SRC", tensor.dtype}}),
                    MakeRow(CeilDiv(params.count, kGroup), {Write(pairs), Read(tensor)}, params));
  return {Read(pairs), params.count > 1, params.rows == 3};
}

// PoCL 5's compiler aborts on the kernel's loop over tiles, and a CPU gains nothing by it.
int MostTiles(const DeviceTraits& traits) {
  return traits.gpu ? traits.Tuned("warp.tiles_per_group") : 1;
}

// Taking several tiles shares a work-group's set-up, but a small warp ends sooner spread out.
int TilesPerGroup(int64_t tiles, const DeviceTraits& traits) {
  if (tiles < 8) return 1;
  const int most = MostTiles(traits);
  return tiles < 1024 ? std::min(most, 2) : most;
}

void Record(PlanBuilder& builder, const Store& store, const v1::Sampling& sampling,
            const TensorDesc& desc, const View& source, const Matrices& matrices,
            const Operand& border_value) {
  if (IsPillows(sampling)) {
    return RecordPillowWarp(builder, store, sampling, source, matrices.operand, matrices.one_each,
                            matrices.perspective, border_value);
  }
  const DeviceTraits& traits = builder.traits();
  const int interpolation = InterpolationOf(sampling);
  ImageTarget target(store, desc.dtype, kWarpTileHeight, ImageTarget::Grid::kFromWholeOutput);
  const DataType type =
      interpolation == v1::Sampling::NEAREST ? target.PassBitsThrough() : desc.dtype;
  const int tiles_per_group = TilesPerGroup(target.tiles(), traits);
  target.set_tiles_per_group(tiles_per_group);
  target.set_taps(TapsOf(sampling), type);
  target.Record(
      builder, "warp", traits.Tuned("warp.group"),
      {{"SRC", type},
       {"INTERPOLATION", interpolation},
       {"PERSPECTIVE", matrices.perspective},
       {"BOX_WORDS", FitsSourceBox(source) ? traits.Tuned("warp.box_words") : 0},
       {"PACKED_SOURCE", FitsSourceBox(source)},
       {"MOST_TILES", MostTiles(traits)},
       {"PTX", traits.Tuned("ptx")}},
      {Read(source), matrices.operand, border_value},
      WarpParams{target.params(), LayoutOf(source), BorderOf(sampling), matrices.one_each ? 1 : 0,
                 static_cast<uint>(target.tiles()), static_cast<uint>(tiles_per_group)});
}

StatusOr<Value> WarpedBy(PlanBuilder& builder, const View& source, const Matrices& matrices,
                         const v1::Sampling& sampling, const TensorDesc& output) {
  ASSIGN_OR_RETURN(auto pixel, StoredPixel(builder, sampling.border_value(), output));
  const Operand border_value = builder.Constant(std::move(pixel));
  return ImageValue(output, [=](PlanBuilder& builder, const Store& store) {
    Record(builder, store, sampling, output, source, matrices, border_value);
  });
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const v1::Warp& warp = step.warp();
  const auto sample = [&](const v1::Sampling& sampling) {
    if (inputs.size() == 1) {
      const Matrix3 matrix = CanvasOf(warp, ImageShape(inputs[0].desc().shape))->matrix;
      return Warped(builder, inputs[0], matrix, sampling, output);
    }
    const View source = inputs[0].Strided(builder);
    const Matrices matrices = FromTensor(builder, inputs[1].Dense(builder), !warp.inverse());
    return WarpedBy(builder, source, matrices, sampling, output);
  };
  return SampleWithAlpha(builder, warp.premultiply_alpha(), inputs[0], warp.sampling(), sample);
}

Motion MotionOf(const v1::Step& step, std::span<const Argument> inputs,
                const TensorDesc& /*output*/) {
  if (inputs.size() > 1) return Untraceable("takes its matrices from a tensor");
  v1::Step replay;
  *replay.mutable_warp() = step.warp();
  replay.mutable_warp()->clear_premultiply_alpha();
  const TensorDesc& image = inputs[0].desc;
  return WarpMotion(image, CanvasOf(step.warp(), ImageShape(image.shape))->matrix,
                    std::move(replay));
}

}  // namespace

StatusOr<Value> Warped(PlanBuilder& builder, Value& image, const Matrix3& matrix,
                       const v1::Sampling& sampling, const TensorDesc& output) {
  const View source = image.Strided(builder);
  return WarpedBy(builder, source, FromField(builder, matrix), sampling, output);
}

Motion WarpMotion(const TensorDesc& image, const Matrix3& matrix, v1::Step replay) {
  const std::optional<Matrix3> inverse = Inverse(matrix);
  if (!inverse) return Untraceable("has a matrix that cannot be inverted");
  Matrix3 forward = Compose(Compose(Shift(-0.5, -0.5), *inverse), Shift(0.5, 0.5));
  Rescale(forward);
  return MovingImage(image, forward, std::move(replay));
}

StatusOr<WarpCanvas> Expanded(const Matrix3& matrix, const ImageShape& image) {
  // Rounding errors must not add a row or column.
  constexpr double kSlack = 1e-7;
  const std::optional<Matrix3> forward = Inverse(matrix);
  if (!forward) return BadRequest("expand needs a matrix that can be inverted");
  std::array<double, 2> start{};
  std::array<int64_t, 2> size{};
  for (const size_t axis : {0, 1}) {
    double low = INFINITY;
    double high = -low;
    for (const int64_t x : {int64_t{0}, image.width}) {
      for (const int64_t y : {int64_t{0}, image.height}) {
        const auto row = [&](size_t i) {
          const double* m = &(*forward)[3 * i];
          return m[0] * static_cast<double>(x) + m[1] * static_cast<double>(y) + m[2];
        };
        const double at = row(axis) / row(2);
        if (!(row(2) / (*forward)[8] > 0 && std::isfinite(at))) {
          return BadRequest("expand cannot hold an image of which a part goes to infinity");
        }
        low = std::min(low, at);
        high = std::max(high, at);
      }
    }
    // As in Pillow, each end gains or loses whole pixels. But a quarter turn must fit exactly.
    const auto side = static_cast<double>(axis == 0 ? image.width : image.height);
    const double length = std::abs(std::remainder(high - low, 1)) < kSlack
                              ? std::round(high - low)
                              : side + 2 * std::ceil((high - low - side) / 2);
    start[axis] = (low + high - length) / 2;
    size[axis] = static_cast<int64_t>(std::clamp(length, 1.0, 0x1p62));
  }
  RETURN_IF_ERROR(Within("expand", CheckSides(size[0], size[1])));
  return WarpCanvas{Compose(Shift(start[0], start[1]), matrix), size[0], size[1]};
}

Operator WarpOperator() { return {.infer = Infer, .lower = Lower, .motion = MotionOf}; }

}  // namespace pixmill
