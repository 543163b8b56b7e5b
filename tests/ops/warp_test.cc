// Warp, Affine and Remap.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "tests/support/op_registry.h"
#include "tests/support/op_tester.h"
#include "tests/support/reference_image.h"

namespace pixmill::test {
namespace {

using Matrix = std::vector<double>;

double SampleAsPillow(const Array& image, const v1::Sampling& sampling, int64_t n, double x,
                      double y, int64_t channel) {
  const bool hard_edge = sampling.border() <= v1::Sampling::CONSTANT;
  const double beyond = std::max({-0.5 - x, -0.5 - y, x + 0.5 - static_cast<double>(Width(image)),
                                  y + 0.5 - static_cast<double>(Height(image))});
  if (hard_edge && std::abs(beyond) < 1e-6) return kAnyValue;
  if (hard_edge && beyond > 0) return FillOf(sampling.border_value(), image, channel);
  const auto taps = [&](double at, int64_t size) {
    return TapsAround(std::clamp(at, -1e15, 1e15), sampling.interpolation(), size,
                      hard_edge ? v1::Sampling::REPLICATE : sampling.border());
  };
  const double value =
      Weighted(image, n, taps(y, Height(image)), taps(x, Width(image)), channel, 0);
  // Rounding down loses a half on average.
  return IsFloat(image.desc.dtype) ? value : value - 0.5;
}

double Sample(const Array& image, const v1::Sampling& sampling, int64_t n, double x, double y,
              int64_t channel) {
  const double outside = FillOf(sampling.border_value(), image, channel);
  if (!std::isfinite(x) || !std::isfinite(y)) return outside;
  // This far out, no arithmetic can tell which copy of a repeating image is meant.
  if (sampling.border() > v1::Sampling::REPLICATE && std::max(std::abs(x), std::abs(y)) > 1e6) {
    return kAnyValue;
  }
  if (sampling.interpolation() >= v1::Sampling::LINEAR_PILLOW) {
    return SampleAsPillow(image, sampling, n, x, y, channel);
  }
  const auto taps = [&](double at, int64_t size) {
    return TapsAround(std::clamp(at, -1e15, 1e15), sampling.interpolation(), size,
                      sampling.border());
  };
  return Weighted(image, n, taps(y, Height(image)), taps(x, Width(image)), channel, outside);
}

Array Sampled(Array output, const Array& image, const v1::Sampling& sampling) {
  return sampling.interpolation() == v1::Sampling::NEAREST ? output
                                                           : Inexact(std::move(output), image);
}

// By Gauss-Jordan elimination. A singular matrix gives values that are not finite.
Matrix Inverted(Matrix m) {
  Matrix inverse = {1, 0, 0, 0, 1, 0, 0, 0, 1};
  for (int column = 0; column < 3; ++column) {
    int pivot = column;
    for (int row = column + 1; row < 3; ++row) {
      if (std::abs(m[3 * row + column]) > std::abs(m[3 * pivot + column])) pivot = row;
    }
    const double divisor = m[3 * pivot + column];
    for (Matrix* side : {&m, &inverse}) {
      for (int i = 0; i < 3; ++i) {
        std::swap((*side)[3 * pivot + i], (*side)[3 * column + i]);
        (*side)[3 * column + i] /= divisor;
      }
    }
    for (int row = 0; row < 3; ++row) {
      if (row == column) continue;
      const double factor = m[3 * row + column];
      for (Matrix* side : {&m, &inverse}) {
        for (int i = 0; i < 3; ++i) (*side)[3 * row + i] -= factor * (*side)[3 * column + i];
      }
    }
  }
  return inverse;
}

// Not on the line between two pixels, but close enough for rounding to put it on either side.
bool NearlyTied(double at) {
  const double distance = std::abs(at - std::floor(at) - 0.5);
  return distance > 0 && distance < 1e-3;
}

Array WarpReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Warp& warp = step.warp();
  const Array image = AsImages(inputs[0]);
  const Array* matrices = inputs.size() > 1 ? &inputs[1] : nullptr;
  const std::vector<double> given =
      matrices != nullptr ? matrices->values
                          : std::vector<double>(warp.matrix().begin(), warp.matrix().end());
  const int64_t each = matrices != nullptr ? 3 * matrices->desc.shape.end()[-2] : std::ssize(given);
  std::vector<Matrix> to_source;
  for (int64_t first = 0; first < std::ssize(given); first += each) {
    Matrix m = {0, 0, 0, 0, 0, 0, 0, 0, 1};
    std::copy_n(&given[first], each, m.begin());
    if (!std::ranges::all_of(m, [](double value) { return std::isfinite(value); }))
      m.assign(9, kNan);
    to_source.push_back(warp.inverse() ? m : Inverted(m));
  }
  TensorDesc desc = Sized(image, warp.width() > 0 ? warp.width() : Width(image),
                          warp.height() > 0 ? warp.height() : Height(image));
  if (to_source.size() != 1) desc.shape[0] = std::ssize(to_source);
  const v1::Sampling& sampling = warp.sampling();
  Array output = Generate(desc, [&](const Shape& index) {
    const Matrix& m = to_source[index[0] % std::ssize(to_source)];
    const auto row = [&](int i) {
      return m[i] * static_cast<double>(index[2]) + m[i + 1] * static_cast<double>(index[1]) +
             m[i + 2];
    };
    const double x = row(0) / row(6);
    const double y = row(3) / row(6);
    if (sampling.interpolation() == v1::Sampling::NEAREST && (NearlyTied(x) || NearlyTied(y))) {
      return kAnyValue;
    }
    return Sample(image, sampling, index[0] % image.desc.shape[0], x, y, index[3]);
  });
  const bool crops = matrices != nullptr && matrices->desc.rank() == 3;
  return WithRank(Sampled(std::move(output), image, sampling), crops ? 4 : inputs[0].desc.rank());
}

std::string DrawSampling(StepDraw& draw) {
  const char* interpolation = draw.OneOf({"LINEAR", "NEAREST", "CUBIC"}, 1);
  return StrCat("sampling { interpolation: ", interpolation, " border: ", draw.Below(6), " }");
}

std::string DrawWarp(StepDraw& draw) {
  const std::string matrix = draw.Numbers(draw.OneOf({6, 9}, 1), 0.013, 1.1);
  const std::string size = draw.Size();
  return StrCat("inverse: true matrix: ", matrix, size, DrawSampling(draw));
}

Array PerspectiveTensor() { return ArrayOf({kF64, {3, 3}}, {1, 0.1, 0, 0, 1, 0, 0.01, 0.3, 1}); }

std::vector<Case> WarpExamples() {
  const Array image = WithGaps(Arbitrary({kU8, {11, 37, 3}}), 0, 2);
  const char* warp =
      "warp { matrix: [0.9, 0.3, -2.3, -0.3, 0.9, 4.1] sampling { border: REFLECT } }";
  return {
      {{warp}, {image}},
      {{warp}, {Arbitrary({kF16, {5, 6, 5}})}},
      // Enough tiles that a work-group takes two.
      {{"warp { matrix: [1, 0, 0.5, 0, 23, 0] width: 5 height: 260 }"}, {image}},
      // A tile whose source lies wholly inside the image.
      {{"warp { matrix: [2, 0.1, -9, 0.1, 2, -9] width: 33 height: 5 }"},
       {Arbitrary({kU8, {40, 60}})}},
      {{"warp { sampling { interpolation: CUBIC } }"},
       {Arbitrary({kF32, {5, 6}}), PerspectiveTensor()}},
      {{"warp { sampling { interpolation: CUBIC_PILLOW } }"}, {image, PerspectiveTensor()}},
  };
}

constexpr char kCubicTurn[] =
    "warp { matrix: [0.9, 0.3, -2, -0.3, 0.9, 4] sampling { interpolation: CUBIC } }";

std::vector<Case> TypicalWarps() {
  std::vector<Case> cases = OnPhotos(
      {{"warp { matrix: [0.9, 0.3, -2, -0.3, 0.9, 4] }"},
       {kCubicTurn},
       {"warp { matrix: [0.9, 0.3, -2, -0.3, 0.9, 4] sampling { interpolation: CUBIC_PILLOW } }"}});
  cases.push_back({{"warp {}"}, {Zeros({kU8, {300, 400, 3}}), PerspectiveTensor()}});
  return cases;
}

std::vector<Sketch> ExtremeWarps() {
  return {{std::vector<std::string>(250, kCubicTurn), {{kU8, {100'000, 100'000, 3}}}}};
}

const Registration kWarp("warp", {.reference = WarpReference,
                                  .draw = DrawWarp,
                                  .examples = WarpExamples,
                                  .typical = TypicalWarps,
                                  .extremes = ExtremeWarps});

// As a product of its parts, between pixel centres.
Array AffineReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Affine& affine = step.affine();
  const Array image = AsImages(inputs[0]);
  const bool centred = affine.center().empty();
  const double x = (centred ? static_cast<double>(Width(image)) / 2 : affine.center(0)) - 0.5;
  const double y = (centred ? static_cast<double>(Height(image)) / 2 : affine.center(1)) - 0.5;
  const double scale = affine.has_scale() ? affine.scale() : 1;
  const double cosine = scale * std::cos(affine.angle() * M_PI / 180);
  const double sine = scale * std::sin(affine.angle() * M_PI / 180);
  const Matrix parts[] = {
      {1, -std::tan(affine.shear_x() * M_PI / 180), 0, 0, 1, 0},
      {1, 0, 0, -std::tan(affine.shear_y() * M_PI / 180), 1, 0},
      {cosine, -sine, x + affine.translate_x(), sine, cosine, y + affine.translate_y()}};
  Matrix m = {1, 0, -x, 0, 1, -y};
  for (const Matrix& part : parts) {
    const Matrix before = m;
    for (int i = 0; i < 6; ++i) {
      const double* row = &part[i - i % 3];
      m[i] = row[0] * before[i % 3] + row[1] * before[3 + i % 3] + (i % 3 == 2 ? row[2] : 0);
    }
  }
  v1::Step warp;
  warp.mutable_warp()->mutable_matrix()->Assign(m.begin(), m.end());
  *warp.mutable_warp()->mutable_sampling() = affine.sampling();
  return WarpReference(warp, inputs);
}

std::string DrawAffine(StepDraw& draw) {
  const double angle = draw.Number(-180, 180);
  const double shear = draw.Number(-20, 20);
  return StrCat("angle: ", angle, " shear_x: ", shear, " translate_y: 1.3 ", DrawSampling(draw));
}

std::vector<Case> AffineExamples() {
  return {{{"affine { angle: 21 scale: 1.1 translate_x: 2 }"}, {Arbitrary({kU8, {11, 37, 3}})}}};
}

const Registration kAffine("affine", {.reference = AffineReference,
                                      .draw = DrawAffine,
                                      .examples = AffineExamples});

Array RemapReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Remap& remap = step.remap();
  const Array image = AsImages(inputs[0]);
  const Array& map = inputs[1];
  const TensorDesc desc = Sized(image, map.desc.shape[1], map.desc.shape[0]);
  Array output = Generate(desc, [&](const Shape& index) {
    return Sample(image, remap.sampling(), index[0], map.At({index[1], index[2], 0}),
                  map.At({index[1], index[2], 1}), index[3]);
  });
  return WithRank(Sampled(std::move(output), image, remap.sampling()), inputs[0].desc.rank());
}

std::string DrawRemap(StepDraw& draw) {
  draw.AddInput(Zeros({kF32, {1 + draw.Below(40), 1 + draw.Below(40), 2}}));
  return DrawSampling(draw);
}

std::vector<Case> RemapExamples() {
  return {{{"remap { sampling { interpolation: NEAREST } }"},
           {WithGaps(Arbitrary({kU8, {11, 37, 3}}), 0, 2), Arbitrary({kF32, {3, 35, 2}}, -2, 12)}}};
}

std::vector<Case> TypicalRemaps() {
  std::vector<Case> cases = OnPhotos({{"remap {}"}});
  for (Case& each : cases) each.inputs.push_back(Zeros({kF32, {99, 99, 2}}));
  return cases;
}

const Registration kRemap("remap", {.reference = RemapReference,
                                    .draw = DrawRemap,
                                    .examples = RemapExamples,
                                    .typical = TypicalRemaps});

using WarpTest = OpTest;

constexpr const char* kBorders[] = {"CONSTANT", "REPLICATE", "REFLECT", "REFLECT_101", "PERIODIC"};

std::string Sampling(const char* interpolation, const char* border, const char* values = "") {
  return StrCat("sampling { interpolation: ", interpolation, " border: ", border,
                " border_value: [", values, "] }");
}

std::string Warp(const Matrix& matrix, const std::string& more = "") {
  std::string text = "warp { ";
  for (const double value : matrix) absl::StrAppendFormat(&text, "matrix: %.17g ", value);
  return StrCat(text, more, " }");
}

std::string Size(int64_t width, int64_t height) {
  return StrCat(" width: ", width, " height: ", height, " ");
}

Matrix Turn(double degrees, double scale, double x, double y) {
  const double cosine = scale * std::cos(degrees * M_PI / 180);
  const double sine = scale * std::sin(degrees * M_PI / 180);
  return {cosine, -sine, x, sine, cosine, y};
}

Matrix Tilted() { return {0.9, 0.21, -3.3, -0.13, 1.1, 4.7, 0.0021, -0.0013, 1}; }

std::vector<std::pair<const char*, PixelFormat>> Variants(const std::vector<PixelFormat>& nearest,
                                                          const std::vector<PixelFormat>& linear,
                                                          const std::vector<PixelFormat>& cubic) {
  std::vector<std::pair<const char*, PixelFormat>> variants;
  for (const PixelFormat& format : Formats(nearest)) variants.emplace_back("NEAREST", format);
  for (const PixelFormat& format : Formats(linear)) variants.emplace_back("LINEAR", format);
  for (const PixelFormat& format : Formats(cubic)) variants.emplace_back("CUBIC", format);
  return variants;
}

TEST_F(WarpTest, AffineShearsThenTurnsAndScalesThenMoves) {
  const Array image = Random({kU8, {21, 29, 3}});
  for (const char* interpolation : {"NEAREST", "LINEAR"}) {
    for (const char* fields : {"", "angle: 90", "angle: -400 scale: 0.7", "translate_x: -3",
                               "shear_x: 17 center: [0, 0]", "translate_y: 2.3 scale: 2",
                               "angle: 33 shear_x: -9 shear_y: 21 translate_x: 4 center: [5, 9]"}) {
      Add({StrCat("affine { ", fields, " ", Sampling(interpolation, "CONSTANT", "7"), " }")},
          {image});
    }
  }
  Add({"affine { angle: 90 sampling { interpolation: NEAREST } }"},
      {ArrayOf({kU8, {2, 2}}, {1, 2, 3, 4})}, ArrayOf({kU8, {2, 2}}, {3, 1, 4, 2}));
  EXPECT_GE(Check().largest_batch, 7);
}

TEST_F(WarpTest, AffineTakesSharesWholePixelsAndSlopes) {
  const Array image = ArrayOf({kU8, {2, 4}}, {1, 2, 3, 4, 5, 6, 7, 8});
  const auto expect = [&](const char* fields, std::vector<double> values) {
    Add({StrCat("affine { ", fields, " sampling { interpolation: NEAREST } }")}, {image},
        ArrayOf(image.desc, std::move(values)));
  };
  expect("translate_x: 0.45 relative: true", {0, 0, 1, 2, 0, 0, 5, 6});
  expect("translate_x: -0.45 relative: true whole_pixels: true", {2, 3, 4, 0, 6, 7, 8, 0});
  expect("translate_y: 0.5 relative: true", {0, 0, 0, 0, 1, 2, 3, 4});
  expect("shear_x: 2 slopes: true center: [0, 0.5]", {1, 2, 3, 4, 7, 8, 0, 0});
  expect("shear_y: 1 slopes: true center: [0.5, 0]", {1, 6, 0, 0, 5, 0, 0, 0});
  Check();
}

TEST_F(WarpTest, SamplesAsPillowWithEachBorder) {
  for (const char* border : kBorders) {
    Add({StrCat("affine { angle: 31 scale: 0.8 ", Sampling("CUBIC_PILLOW", border, "37"), " }")},
        {Random({kU8, {35, 67, 3}})});
    Add({StrCat("warp { ", Sampling("LINEAR_PILLOW", border, "2"), " }")},
        {Random({kF32, {2, 9, 11, 5}}), PerspectiveTensor()});
  }
  const Array image = Random({kU8, {21, 29, 3}});
  Add({"affine { sampling { interpolation: CUBIC_PILLOW } }"}, {image}, image);
  EXPECT_GE(Check().largest_batch, 5);
  ExpectRefused({{{"remap { sampling { interpolation: CUBIC_PILLOW } }"},
                  {image.desc, {kF32, {2, 2, 2}}},
                  "interpolation"}});
}

TEST(AffineRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  ExpectRefused({
      {{"affine { angle: nan }"}, {image}, "angle"},
      {{"affine { translate_y: inf }"}, {image}, "translate_y"},
      {{"affine { shear_x: -inf }"}, {image}, "shear_x"},
      {{"affine { scale: 0 }"}, {image}, "scale must be above 0"},
      {{"affine { scale: 1e-300 translate_x: 1e300 }"}, {image}, "scale is too small"},
      {{"affine { center: 1 }"}, {image}, "center"},
      {{"affine { center: [1, nan] }"}, {image}, "center"},
      {{"affine { sampling { border_value: [1, 2] } }"}, {image}, "border_value"},
      {{"affine { expand: true translate_x: 1 }"}, {image}, "expand"},
      {{"affine { expand: true scale: 1e30 }"}, {image}, "expand", 0, Reason::kOverLimit},
      {{"affine {}"}, {{kU8, {4}}}, "inputs"},
  });
}

TEST_F(WarpTest, SamplesWithEachInterpolationAndBorder) {
  for (const auto& [interpolation, format] : Variants(
           {{kU8, 3}, {kI32, 2}}, {{kU8, 1}, {kI8, 2}, {kU8, 3}, {kU8, 4}, {kF16, 5}, {kF32, 1}},
           {{kU8, 3}, {kI16, 19}})) {
    const Array image = Random({format.dtype, {21, 29, format.channels}});
    for (const char* border : kBorders) {
      Add({Warp(Turn(31, 0.8, 27.3, 2.1), Size(67, 35) + Sampling(interpolation, border, "37"))},
          {image});
    }
  }
  EXPECT_GE(Check().largest_batch, 5);
}

TEST_F(WarpTest, CoversSizesAroundTileEdges) {
  const Array image = Random({kU8, {150, 170, 3}});
  for (const int64_t width : {1, 31, 32, 33, 63, 64, 65, 130}) {
    for (const int64_t height : {1, 32, 33}) {
      Add({Warp(Turn(7, 1.05, -20, -40), Size(width, height))}, {image});
    }
  }
  // The source of a tile grows until it no longer fits in local memory.
  for (const double scale : {4.0, 0.7, 0.5, 0.4, 0.2, 0.01}) {
    for (const double degrees : {0, 45, 90, 200}) {
      Add({Warp(Turn(degrees, scale, 30, 20), Size(70, 40) + Sampling("LINEAR", "REFLECT"))},
          {image});
    }
  }
  for (const char* border : kBorders) {
    for (const int64_t side : {1, 2, 3}) {
      Add({Warp(Turn(20, 3, 9, 9), Size(33, 20) + Sampling("LINEAR", border, "1, 2, 300"))},
          {Random({kU8, {side, side, 3}})});
    }
  }
  Check();
}

// Only the part of a tile's box that it reads is copied, and tiles beyond the image are just
// filled.
TEST_F(WarpTest, FindsEveryTapAtAnyAngle) {
  for (const int64_t width : {150, 152}) {
    const Array image = Random({kU8, {140, width, 3}});
    for (const char* interpolation : {"LINEAR", "CUBIC"}) {
      for (const double degrees : {3, 15, 44, 83, 97, 160, 255, 352}) {
        Matrix matrix = Turn(degrees, width == 150 ? 1.1 : 2.5, 90, 60);
        const std::string rest = Size(200, 130) + Sampling(interpolation, "CONSTANT", "9, 8, 7");
        Add({Warp(matrix, rest)}, {image});
        matrix.insert(matrix.end(), {0.002, -0.001, 1});
        if (width == 150 && interpolation[0] == 'L') Add({Warp(matrix, rest)}, {image});
      }
    }
  }
  Check();
}

TEST_F(WarpTest, CopiesExactlyAtWholeCoordinates) {
  const Array image = Random({kU8, {40, 70, 3}});
  for (const char* interpolation : {"NEAREST", "LINEAR", "CUBIC"}) {
    Add({Warp({1, 0, 0, 0, 1, 0}, Sampling(interpolation, "CONSTANT"))}, {image}, image);
    Add({Warp({-2, 0, 138, 0, 2, 0, 0, 0, 2}, Sampling(interpolation, "CONSTANT")),
         "flip { horizontal: true }"},
        {image}, image);
  }
  // Halves go up, also below 0.
  Add({Warp({0.5, 0, -3.5, 0, 0.5, -2}, "inverse: true " + Sampling("NEAREST", "PERIODIC"))},
      {image});
  Check();
}

TEST_F(WarpTest, TakesPerspectiveViewsBatchesAndQuantization) {
  for (const auto& [interpolation, format] : Variants({}, {{kU8, 3}}, {{kU16, 4}})) {
    const Array image = Random({format.dtype, {45, 70, format.channels}});
    Add({Warp(Tilted(), Sampling(interpolation, "REPLICATE"))}, {image});
    Add({Warp(Tilted(), "inverse: true " + Sampling(interpolation, "CONSTANT"))}, {image});
  }
  const Array image = Random({kU8, {90, 131, 3}});
  const std::string warp = Warp(Turn(-12, 1.1, -30, -10));
  for (const int64_t shift : {1, 2, 3}) {
    Add({warp}, {WithGaps(image, 0, shift)});
    Add({StrCat("crop { x: ", shift, " y: 1 width: 127 height: 80 }"), warp}, {image});
  }
  Add({"flip { vertical: true }", warp}, {image});
  Add({"flip { horizontal: true }", warp}, {image});
  Add({warp}, {ViewOf(image, {90, 131, 3}, {0, 3, 1})});
  Add({warp}, {ViewOf(image, {90, 131, 3}, {131, 1, 0})});
  Add({"transpose {}", warp}, {image});
  Add({warp, "crop { x: 37 y: 33 width: 61 height: 35 }", "flip { vertical: true }"}, {image});
  Add({warp}, {Random({kU8, {3, 40, 50, 3}, Quantization{0.5F, 77}})});
  Add({warp}, {Random({kU8, {40, 50}})});
  Add({warp}, {Zeros({kU8, {0, 40, 50, 3}})});
  Check();
}

// Noise changes by its whole range from pixel to pixel, so it shows any error in a coordinate.
TEST_F(WarpTest, StaysAccurateFarFromTheOrigin) {
  const Array strip = Random({kF32, {6, 40000}});
  const std::string repeat = Sampling("LINEAR", "PERIODIC");
  Add({Warp({0.99993, 0.013, 1.37, 0.00011, 0.97, 0.21}, Size(40000, 3) + repeat)}, {strip});
  Add({"transpose {}", Warp({0.97, 0.00011, 0.21, 0.013, 0.99993, 1.37}, Size(3, 40000) + repeat)},
      {strip});
  Add({Warp({1.0003, 0.01, 0.3, 0.0001, 1, 0.1, 1.1e-5, 2e-5, 1}, Size(9000, 4) + repeat)},
      {strip});
  Add({Warp(Turn(33, 0.37, 8191.3, 7680.7), "inverse: true" + Size(70, 70) + repeat)}, {strip});
  Add({Warp(Turn(1, 517.3, 0.3, 0.7), "inverse: true" + Size(70, 40) + repeat)}, {strip});
  Add({Warp({1, 0.01, -0.4, 0, 1, 0.3}, Size(33000, 3))}, {Random({kU8, {3, 33000}})});
  Check();
}

TEST_F(WarpTest, StaysAccurateNearAHorizon) {
  for (const PixelFormat& format : {PixelFormat{kF32, 1}, {kU8, 3}}) {
    const Array image = Random({format.dtype, {50, 60, format.channels}});
    for (const char* border : {"CONSTANT", "REPLICATE", "REFLECT"}) {
      const std::string rest = "inverse: true" + Size(100, 70) + Sampling("LINEAR", border, "9");
      Add({Warp({1, 0.1, -40, 0.05, 1, -30, 0.0031, -0.0293, 1}, rest)}, {image});
      // w is exactly 0 on row 32, and everywhere.
      Add({Warp({1, 0, -50, 0, 1, -32, 0, -0.03125, 1}, rest)}, {image});
      Add({Warp({1, 0, 0, 0, 1, 0, 0, 0, 0}, rest)}, {image});
      Add({Warp({1e12, 0, -5e13, 0, 1, 0}, rest)}, {image});
    }
  }
  Check();
}

TEST_F(WarpTest, TakesMatricesAsATensor) {
  const Array image = Random({kU8, {30, 40, 3}});
  const std::string rest = Size(35, 33) + Sampling("LINEAR", "REPLICATE", "1, 2, 3");
  const std::vector<Matrix> affine = {Turn(10, 1, 2, 3),     {1, 2, 0, 2, 4, 0},
                                      {1, 0, kNan, 0, 1, 0}, {kInfinity, 0, 0, 0, 1, 0},
                                      {0, 0, 0, 0, 0, 0},    Turn(100, 0.5, 20, 3)};
  for (const DataType dtype : {kF16, kF32, kF64}) {
    Matrix two_rows;
    Matrix three_rows;
    for (const Matrix& matrix : affine) {
      two_rows.insert(two_rows.end(), matrix.begin(), matrix.end());
      three_rows.insert(three_rows.end(), matrix.begin(), matrix.end());
      three_rows.insert(three_rows.end(), {0.001, -0.002, 1});
    }
    for (const char* inverse : {"", "inverse: true "}) {
      const std::string warp = Warp({}, inverse + rest);
      Add({warp}, {image, ArrayOf({dtype, {6, 2, 3}}, two_rows)});
      Add({warp}, {image, ArrayOf({dtype, {6, 3, 3}}, three_rows)});
      Add({warp}, {Random({kU8, {6, 9, 8, 3}}), ArrayOf({dtype, {6, 2, 3}}, two_rows)});
      Add({warp}, {Random({kU8, {2, 9, 8, 3}}), ArrayOf({dtype, {3, 3}}, Tilted())});
      Add({warp}, {image, ArrayOf({dtype, {2, 3}}, affine[0])});
      Add({warp}, {image, ArrayOf({dtype, {1, 3, 3}}, Tilted())});
    }
  }
  Add({Warp({}, Size(5, 4) + "inverse: true")}, {image, Random({kF32, {130, 2, 3}}, 0, 4)});
  Add({Warp({}, rest)}, {image, WithGaps(ArrayOf({kF32, {3, 3}}, Tilted()), 0, 1)});
  Add({Warp({}, rest)}, {image, Zeros({kF32, {0, 2, 3}})});
  Add({Warp({}, Size(9000, 2) + Sampling("LINEAR", "PERIODIC"))},
      {Random({kF32, {50, 60}}), ArrayOf({kF64, {2, 3}}, Turn(33, 1.1, 8000.123, -4000.456))});
  Check();
}

TEST_F(WarpTest, RemapsWithEachInterpolationAndBorder) {
  const Matrix odd = {kNan, 1,    1,    kInfinity, -kInfinity, 2,   1e30, 3,  4,  -1e30,
                      -0.5, -0.5, -1.5, 2.5,       28.5,       0.5, 28,   20, -1, 21};
  for (const auto& [interpolation, format] :
       Variants({{kF16, 4}}, {{kU8, 3}, {kU16, 5}}, {{kF32, 2}})) {
    const Array image = Random({format.dtype, {21, 29, format.channels}});
    Array map = Random({kF32, {17, 65, 2}}, -35, 65);
    for (size_t i = 0; i < odd.size(); ++i) map.values[i] = Stored(kF32, odd[i]);
    for (const char* border : kBorders) {
      Add({StrCat("remap { ", Sampling(interpolation, border, "37"), " }")}, {image, map});
    }
  }
  const Array map = Random({kF32, {33, 31, 2}}, -2, 22);
  const Array images = Random({kU8, {2, 20, 20, 3}, Quantization{2, 50}});
  // No place is near an edge, so work-items take several at once.
  for (const PixelFormat format : Formats({{kU8, 3}, {kI8, 2}})) {
    Add({"remap {}"},
        {Random({format.dtype, {21, 29, format.channels}}), Random({kF32, {41, 70, 2}}, 1, 18.9)});
  }
  Add({"remap {}"}, {images, WithGaps(map, 1, 1)});
  Add({"remap {}", "crop { x: 3 y: 17 width: 20 height: 16 }"}, {WithGaps(images, 1, 1), map});
  Add({"remap { sampling { border: PERIODIC } }"},
      {Random({kU8, {2, 40000, 3}}), Random({kF32, {16, 64, 2}}, 30000, 50000)});
  Check();
}

TEST(WarpRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  const TensorDesc map{kF32, {4, 5, 2}};
  const Matrix same = {1, 0, 0, 0, 1, 0};
  ExpectRefused({
      {{Warp({})}, {image}, "matrix"},
      {{Warp({1, 0, 0, 1})}, {image}, "matrix"},
      {{Warp({1, 2, 0, 2, 4, 0})}, {image}, "matrix"},
      {{Warp({0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9})}, {image}, "matrix"},
      {{Warp({1, 0, kNan, 0, 1, 0}, "inverse: true")}, {image}, "matrix"},
      {{Warp({kInfinity, 0, 0, 0, 1, 0})}, {image}, "matrix"},
      {{Warp(same)}, {image, {kF32, {2, 3}}}, "matrix"},
      {{Warp({})}, {image, {kI32, {2, 3}}}, "matrices"},
      {{Warp({})}, {image, {kF32, {3, 2}}}, "matrices"},
      {{Warp({})}, {{kU8, {2, 4, 5, 3}}, {kF32, {3, 2, 3}}}, "matrices"},
      {{Warp(same, "width: 3 expand: true")}, {image}, "expand"},
      {{Warp({}, "expand: true")}, {image, {kF32, {2, 3}}}, "expand"},
      {{Warp({1, 0, 0, 0, 1, 0, -0.5, 0, 1}, "expand: true")}, {image}, "infinity"},
      {{Warp(same, "width: -1")}, {image}, "width"},
      {{Warp(same, Size(200000, 200000))}, {image}, "max-tensor-bytes", 0, Reason::kOverLimit},
      {{Warp(same, Sampling("9", "CONSTANT"))}, {image}, "interpolation"},
      {{Warp(same, Sampling("LINEAR", "9"))}, {image}, "border"},
      {{Warp(same, Sampling("LINEAR", "CONSTANT", "1, 2"))}, {image}, "border_value"},
      {{Warp(same)}, {{kF64, {4, 5}}}, "FLOAT64"},
      {{Warp(same)}, {{kU8, {4, 0, 3}}}, "inputs"},
      {{Warp(same)}, {{kU8, {4}}}, "inputs"},
      {{"remap {}"}, {image}, "inputs"},
      {{"remap {}"}, {image, {kF16, {4, 5, 2}}}, "map"},
      {{"remap {}"}, {image, {kF32, {4, 5, 3}}}, "map"},
      {{"remap {}"}, {image, {kF32, {0, 5, 2}}}, "map"},
      {{"remap { sampling { border_value: [1, 2] } }"}, {image, map}, "border_value"},
  });
}

}  // namespace
}  // namespace pixmill::test
