// Placements, from plans alone. The operators' references say where pixels really go.
#include <gmock/gmock.h>

#include <cmath>
#include <complex>
#include <random>
#include <set>

#include "absl/strings/str_join.h"
#include "server/ops/operators.h"
#include "server/plan/motion.h"
#include "tests/support/op_registry.h"
#include "tests/support/op_request.h"

namespace pixmill::test {
namespace {

using testing::DoubleNear;
using testing::HasSubstr;
using testing::Not;
using testing::Pointwise;

StatusOr<v1::Report> PlacementsOf(const Case& source) {
  ASSIGN_OR_RETURN(const auto planned, StartPlanning(source));
  RETURN_IF_ERROR(planned->planner->Next(DefaultTraits()).status());
  planned->request.set_report_draws(true);
  return planned->planner->report(planned->request).value_or(v1::Report());
}

Case OnZeros(std::vector<std::string> steps, const std::vector<Shape>& shapes) {
  Case made{std::move(steps)};
  for (const Shape& shape : shapes) made.inputs.push_back(Zeros({kF32, shape}));
  return made;
}

void ExpectMatrix(const v1::Transform& transform, std::vector<double> matrix) {
  if (matrix.size() == 6) matrix.insert(matrix.end(), {0, 0, 1});
  EXPECT_EQ(transform.refusal(), "");
  EXPECT_THAT(transform.matrix(), Pointwise(DoubleNear(1e-9), matrix));
}

constexpr char kHalve[] = "resize { filter: LINEAR width: 20 height: 15 }";
constexpr char kToPlanes[] = "transpose { perm: [2, 0, 1] }";

TEST(PlacementTest, FollowsRowsAndColumnsOntoOtherAxes) {
  const Shape image = {30, 40, 3};
  const std::vector<double> halved = {0.5, 0, 0, 0, 0.5, 0};
  const std::vector<std::pair<Case, std::vector<double>>> rows = {
      {OnZeros({kHalve, kToPlanes, "reshape { shape: [1, 3, 15, 20] }"}, {image}), halved},
      {OnZeros({kHalve, "concat { stack: true }", "mean { axes: [0, 3] }"}, {image}), halved},
      {OnZeros({kHalve, "transpose { perm: [2, 1, 0] }"}, {image}), {0, 0.5, 0, 0.5, 0, 0}},
      {OnZeros({"transpose {}", "flip { horizontal: true }"}, {image}), {0, -1, 30, 1, 0, 0}},
      {OnZeros({"flip { vertical: true }", kHalve}, {{2, 30, 40, 3}}), {0.5, 0, 0, 0, -0.5, 15}},
      {OnZeros({"transpose { perm: [1, 2, 0] }", kHalve}, {{19, 30, 40}}), halved},
      {OnZeros({"transpose { perm: [1, 2, 0] }"}, {{3, 30, 40}}), {1, 0, 0, 0, 1, 0}},
      {OnZeros({StrCat("layout: CHW ", kHalve)}, {{2, 19, 30, 40}}), halved},
      {OnZeros({"reshape { shape: [30, 40, 3] }", kHalve}, {{3600}}), halved},
      {OnZeros({kHalve, "reshape { shape: [1, -1] }"}, {image}), halved},
      {OnZeros({"reshape { shape: [30, 40, 3] }", kHalve}, {{30, 120}}), halved},
      {OnZeros({"concat { axis: 2 }", kHalve}, {image, {30, 40, 1}}), halved},
      {OnZeros({"concat { stack: true }", kHalve}, std::vector(20, image)), halved},
      {OnZeros({"subtract {}", kHalve}, {{1, 1, 3}, image}), halved},
      {OnZeros({"multiply {}", kHalve}, {{}, image}), halved},
      {OnZeros({StrCat("name: 'x' ", kHalve), "name: 'm' mean { axes: [0, 1] keep_axes: true }",
                "inputs: ['x', 'm'] subtract {}"},
               {image}),
       halved},
      {OnZeros({"slice { axis: 1 start: 31 stride: -2 }"}, {image}), {-0.5, 0, 16.25, 0, 1, 0}},
      {OnZeros({"slice { axis: 2 start: 4 }", "max { axes: 0 }", kHalve}, {{19, 30, 40}}),
       {20.0 / 36, 0, -80.0 / 36, 0, 0.5, 0}},
      // The centre of output 0 is that of input 0 across, and of input 2 down.
      {OnZeros({"conv2d { strides: [4, 2] pads: [0, 1, 0, 1] dilations: [2, 1] }"},
               {{1, 8, 30, 40}, {2, 8, 3, 3}}),
       {0.5, 0, 0.25, 0, 0.25, -0.125}},
      {OnZeros({"warp { matrix: [2, 0, 0, 0, 2, 0] }"}, {image}), {2, 0, -0.5, 0, 2, -0.5}},
      {OnZeros({"affine { angle: 90 }"}, {image}), {0, -1, 35, 1, 0, -5}},
  };
  for (const auto& [source, matrix] : rows) {
    SCOPED_TRACE(Summary(source));
    const v1::Transform whole = PlacementsOf(source).value().outputs(0);
    ExpectMatrix(whole, matrix);
    EXPECT_EQ(std::pair(whole.input_width(), whole.input_height()), std::pair(40, 30));
  }
}

TEST(PlacementTest, RefusesWithTheReasonWhereThereIsNoAnswer) {
  const Shape image = {30, 40, 3};
  const std::vector<std::pair<Case, std::string>> rows = {
      {OnZeros({"concat { axis: 1 }", kHalve}, {image, image}), "step 0 (concat) joins"},
      {OnZeros({"concat {}", kToPlanes}, {image, image}), "side by side"},
      {OnZeros({"remap {}", kHalve}, {image, {30, 40, 2}}), "step 0 (remap)"},
      {OnZeros({"warp {}"}, {image, {2, 3}}), "from a tensor"},
      {OnZeros({"warp { matrix: [0, 0, 1, 0, 0, 1] inverse: true }"}, {image}), "inverted"},
      {OnZeros({kHalve, "mean { axes: 0 keep_axes: true }"}, {image}), "step 1 (mean) reduces"},
      {OnZeros({kHalve, "reshape { shape: [20, 15, 3] }", kHalve}, {image}), "splits or merges"},
      {OnZeros({kHalve, kToPlanes, kHalve}, {image}), "other axes"},
      {OnZeros({"name: 'f' flip { vertical: true }", "inputs: ['a', 'f'] add {}"}, {image}),
       "step 1 (add) combines"},
      {OnZeros({StrCat("name: 'm' inputs: 'b' ", kHalve), "inputs: ['m', 'a'] multiply {}"},
               {{15, 20, 3}, {30, 40, 1}}),
       "placed differently"},
      {OnZeros({"mix_up {}"}, {{30, 40}}), "mixes the image's rows"},
      {OnZeros({"gamma { gamma: 2 }"}, {{7}}), "is not an image"},
  };
  for (const auto& [source, reason] : rows) {
    const v1::Transform whole = PlacementsOf(source).value().outputs(0);
    EXPECT_THAT(whole.refusal(), HasSubstr(reason)) << Summary(source);
    EXPECT_TRUE(whole.matrix().empty()) << Summary(source);
  }
}

TEST(PlacementTest, ItsNamesCountAgainstTheResponse) {
  v1::RunRequest request = RequestOf({{"flip {}"}}).value();
  request.set_report_placements(true);
  for (int i = 0; i < 100; ++i) request.add_outputs();
  const Limits limits{.max_response_bytes = 1 << 20};
  const Operators operators = AllOperators();
  const Array image = Zeros({kU8, {2, 2}});
  Planner planner(ResolveGraph(request, {std::string(100'000, 'x')}, operators, limits).value(),
                  {{.desc = image.desc, .host = HostBytes::Adopt(ToBytes(image))}}, limits);
  EXPECT_THAT(planner.Next(DefaultTraits()).status().ToString(), HasSubstr("max-response-bytes"));
}

TEST(PlacementTest, MasksCannotMultiplyALongStep) {
  constexpr int kChannels = 20'000;
  const std::string fill = absl::StrJoin(std::vector(kChannels, 1), ",");
  std::vector<std::string> steps = {"name: 's0' flip { vertical: true }"};
  for (int i = 1; i < 12; ++i) {
    steps.push_back(StrCat("name: 's", i, "' inputs: ['s", i - 1, "', 's", i - 1, "'] follow { ",
                           "fill: [", fill, "] }"));
  }
  EXPECT_THAT(PlacementsOf(OnZeros(steps, {{2, 2, kChannels}})).status().ToString(),
              HasSubstr("the steps that the masks follow"));
}

TEST(PlacementTest, AnOperatorThatSaysNothingIsRefused) {
  Case source = OnZeros({"flip { horizontal: true }"}, {{4, 4, 3}});
  source.own_operators[v1::Step::kFlip] = AllOperators().at(v1::Step::kFlip);
  source.own_operators[v1::Step::kFlip].motion = nullptr;
  EXPECT_THAT(PlacementsOf(source).value().outputs(0).refusal(), HasSubstr("does not say"));
}

TEST(PlacementTest, StepsThatArePlannedAgainForTheHostCountOnce) {
  Case source = OnZeros({kHalve, "flip {}", "gamma { gamma: 2 }"}, {{30, 40, 3}});
  Operator& gamma = source.own_operators[v1::Step::kGamma] = AllOperators().at(v1::Step::kGamma);
  gamma.effort = [](const v1::Step&, std::span<const Argument>) { return int64_t{1}; };
  gamma.lower = [](const v1::Step&, std::span<Value> inputs, const TensorDesc&,
                   PlanBuilder& builder) -> StatusOr<Value> {
    if (builder.way() == Way::kDevice) return OverLimit("no room");
    return inputs[0];
  };
  const auto planned = StartPlanning(source).value();
  int offers = 0;
  planned->planner->set_way_chooser([&](const Offer&) {
    ++offers;
    return Way::kDevice;
  });
  ASSERT_TRUE(planned->planner->Next(DefaultTraits()).ok());
  const v1::Report report = planned->planner->report(planned->request).value_or(v1::Report());
  EXPECT_EQ(offers, 1);
  EXPECT_EQ(report.steps_size(), 2);
  ExpectMatrix(report.outputs(0), {0.5, 0, 0, 0, 0.5, 0});
}

TEST(PlacementTest, EachInputOfAMixedOutputHasItsOwn) {
  const v1::Transform whole =
      PlacementsOf(OnZeros({StrCat("name: 'x' inputs: 'a' ", kHalve), "inputs: ['x', 'b'] add {}"},
                           {{30, 40, 3}, {15, 20, 3}}))
          .value()
          .outputs(0);
  ASSERT_EQ(whole.by_input_size(), 2);
  EXPECT_EQ(whole.by_input(0).input(), "a");
  ExpectMatrix(whole.by_input(0), {0.5, 0, 0, 0, 0.5, 0});
  ExpectMatrix(whole.by_input(1), {1, 0, 0, 0, 1, 0});
}

TEST(PlacementTest, EachGeometricStepThatRanHasItsOwn) {
  const v1::Report report =
      PlacementsOf(OnZeros({"remap {}", "gamma { gamma: 2 }", kToPlanes,
                            "layout: CHW crop { x: 3 y: 1 width: 9 height: 8 }",
                            "probability: 0 layout: CHW flip { vertical: true }",
                            "probability: 1 layout: CHW flip { horizontal: true }"},
                           {{5, 5, 3}, {30, 40, 2}}))
          .value();
  ASSERT_EQ(report.steps_size(), 3);
  EXPECT_THAT(report.steps(0).refusal(), HasSubstr("remap"));
  EXPECT_EQ(report.steps(1).step(), 3);
  ExpectMatrix(report.steps(1), {1, 0, -3, 0, 1, -1});
  EXPECT_EQ(report.steps(2).step(), 5);
  ExpectMatrix(report.steps(2), {-1, 0, 9, 0, 1, 0});
}

// A square of 5x5 that outlasts a median, off the centre of a darker image.
constexpr int64_t kMarkRow = 13;
constexpr int64_t kMarkColumn = 24;

Array MarkedImage(const TensorDesc& desc, bool marked) {
  const size_t rows = desc.rank() == 4 ? (desc.shape[1] == 3 ? 2 : 1) : 0;
  return Generate(desc, [&](const Shape& index) {
    const bool inside =
        std::abs(index[rows] - kMarkRow) <= 2 && std::abs(index[rows + 1] - kMarkColumn) <= 2;
    const int64_t tint = desc.rank() == 3 ? 20 * index.back() : 0;
    const auto level = static_cast<double>(marked && inside ? 190 + tint : 20);
    return IsFloat(desc.dtype) ? level / 256 : level;
  });
}

// With the steps that the item drew in place of a random one.
StatusOr<Array> ReferenceAsDrawn(const Case& source, const v1::Report& report) {
  if (report.draws().empty()) return Reference(source);
  const v1::RunRequest request = RequestOf(source).value();
  Inputs inputs;
  for (const std::string& name : request.steps(0).inputs()) {
    inputs.push_back(source.inputs[name[0] - 'a']);
  }
  if (report.draws(0).has_chosen()) return inputs[report.draws(0).chosen()];
  for (const v1::Step& step : report.draws(0).ran()) {
    inputs = {RegisteredOps().at(step.op_case()).reference(step, inputs)};
  }
  return inputs[0];
}

// How far the mark is from where the placement says, in pixels of the coarser image. Nothing if the
// output does not show it whole.
std::optional<double> MarkError(const Array& plain, const Array& marked,
                                const v1::Transform& claim) {
  const auto& m = claim.matrix();
  const auto place = [&](double x, double y) {
    x += kMarkColumn + 0.5;
    y += kMarkRow + 0.5;
    return std::complex(m[0] * x + m[1] * y + m[2], m[3] * x + m[4] * y + m[5]) /
           (m[6] * x + m[7] * y + m[8]);
  };
  const std::complex<double> at = place(0, 0);
  const double pixel = std::max({1.0, abs(place(1, 0) - at), abs(place(0, 1) - at)});
  if (std::min({at.real(), at.imag(), claim.width() - at.real(), claim.height() - at.imag()}) <
      4 * pixel) {
    return std::nullopt;
  }
  const Shape& shape = plain.desc.shape;
  const auto* const height = std::ranges::find(shape, claim.height());
  const auto* const width =
      std::find(std::min(height + 1, shape.end()), shape.end(), claim.width());
  if (width == shape.end()) return kInfinity;
  const Shape strides = DenseStrides(shape);
  const auto along = [&](const int64_t* axis, int64_t i) {
    return static_cast<double>(i / strides[axis - shape.begin()] % *axis) + 0.5;
  };
  // Borders may repeat the mark, and steps such as equalize change the rest too.
  std::vector<std::pair<std::complex<double>, double>> near;
  double largest = 0;
  bool shows = false;
  for (int64_t i = 0; i < std::ssize(plain.values); ++i) {
    if (plain.values[i] == kAnyValue || marked.values[i] == kAnyValue) continue;
    const double change = std::abs(marked.values[i] - plain.values[i]);
    const std::complex offset = std::complex(along(width, i), along(height, i)) - at;
    shows |= change > 0;
    if (!(change > 0) || abs(offset) > 8 * pixel) continue;
    near.emplace_back(offset, change);
    largest = std::max(largest, change);
  }
  if (near.empty()) return shows ? std::optional(kInfinity) : std::nullopt;
  std::complex<double> sum;
  double count = 0;
  for (const auto& [offset, change] : near) {
    if (change < largest / 4) continue;
    sum += offset;
    ++count;
  }
  return abs(sum / count) / pixel;
}

// Of a random step of the operator, or nothing if that makes no claim that the mark can test.
std::optional<double> DrawMarkError(v1::Step::OpCase op_case, const TensorDesc& desc,
                                    std::mt19937& random, std::string& summary) {
  const Pick pick = [&](int count) { return static_cast<int>(random() % count); };
  Case source{.inputs = {MarkedImage(desc, false)}};
  StepDraw draw(pick, {.longest_side = 60}, {"a"}, "a", desc, source.inputs);
  const std::string fields = RegisteredOps().at(op_case).draw(draw);
  source.inputs[0] = MarkedImage(desc, false);  // The draw may have put in one of its own.
  source.steps = {StrCat("inputs: ['", absl::StrJoin(draw.input_names(), "','"), "'] ",
                         OpName(op_case), " { ", fields, " }")};
  for (size_t i = 1; i < source.inputs.size(); ++i) {
    Array& other = source.inputs[i];
    const double grey = Stored(other.desc.dtype, IsFloat(other.desc.dtype) ? 0.4 : 100);
    if (other.values == Zeros(other.desc).values) std::ranges::fill(other.values, grey);
  }
  summary = Summary(source);
  const StatusOr<v1::Report> report = PlacementsOf(source);
  if (!report.ok()) return std::nullopt;
  const v1::Transform& claim = report->outputs(0);
  EXPECT_THAT(claim.refusal(), Not(HasSubstr("does not say")))
      << OpName(op_case) << " needs @in_place in ops.proto, or an Operator::motion";
  if (!claim.refusal().empty() || claim.input() != "a") return std::nullopt;
  const Array plain = ReferenceAsDrawn(source, *report).value();
  source.inputs[0] = MarkedImage(desc, true);
  return MarkError(plain, ReferenceAsDrawn(source, *report).value(), claim);
}

TEST(PlacementTest, EveryOperatorsClaimIsWhereAMarkGoes) {
  const TensorDesc images[] = {
      {kU8, {31, 43, 3}}, {kU8, {31, 43}}, {kF32, {1, 3, 31, 43}}, {kF32, {1, 31, 43, 2}}};
  for (const auto& [op_case, op] : AllOperators()) {
    // Files have tests of their own, and no remap has a placement.
    if (op.reads == Operator::Reads::kFile || op.open_ended || op_case == v1::Step::kRemap)
      continue;
    // These may hide a part of the mark, or drag it along with a lopsided or even kernel.
    const std::set<std::string> rough = {"box_blur", "close", "composite",      "cut_mix",
                                         "dilate",   "erase", "erode",          "filter2d",
                                         "open",     "paste", "random_erasing", "sobel"};
    const double allowed = rough.contains(OpName(op_case)) ? 3 : 0.75;
    std::mt19937 random(op_case);
    int checked = 0;
    for (int tries = 0; tries < 200 && checked < 4; ++tries) {
      const TensorDesc& image = images[tries % std::size(images)];
      if (image.shape[1] == 3 && op.images != 0) continue;
      std::string summary;
      if (const auto error = DrawMarkError(op_case, image, random, summary)) {
        EXPECT_LE(*error, allowed) << summary;
        ++checked;
      }
    }
    // A reduction's steps may all fold rows or columns. An operator without a motion only becomes
    // other steps, such as crops that may all miss the mark.
    const bool may_lack = op.motion == nullptr || (op.images == 0 && op.motion != InPlace);
    // A mask shows no mark, and pieces have no placement.
    const std::set<std::string> unmarked = {"crop_resize", "pad_mask", "pan_and_scan", "patches",
                                            "tiles"};
    if (unmarked.contains(OpName(op_case))) continue;
    EXPECT_TRUE(checked > 0 || may_lack) << OpName(op_case);
  }
}

}  // namespace
}  // namespace pixmill::test
