#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <future>

#include "pixmill/v1/service.pb.h"
#include "server/device/tuning.h"
#include "server/engine/batch_runner.h"
#include "server/engine/handle_table.h"
#include "server/ops/operators.h"
#include "server/plan/memory.h"
#include "server/plan/planner.h"
#include "tests/ops/conv2d_fixture.h"
#include "tests/support/op_registry.h"
#include "tests/support/op_request.h"
#include "tests/support/op_tester.h"
#include "tests/support/reference.h"

namespace pixmill::test {
namespace {

Array Conv2dReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Conv2d& conv = step.conv2d();
  const Array& x = inputs[0];
  const Array& weights = inputs[1];
  const auto field = [](const auto& list, int index, int64_t fallback) -> int64_t {
    return list.empty() ? fallback : list[index];
  };
  // Where the channels and the rows are; the columns follow the rows.
  const int c = conv.layout() == v1::Conv2d::NHWC ? 3 : 1;
  const int h = conv.layout() == v1::Conv2d::NHWC ? 1 : 2;
  const Shape& in = x.desc.shape;
  const Shape& taps = weights.desc.shape;
  const Shape strides = DenseStrides(in);
  const int64_t channel_stride = strides[c];
  const int64_t depth = taps[1];
  const int64_t area = taps[2] * taps[3];
  Shape out = in;
  out[c] = taps[0];
  for (int i = 0; i < 2; ++i) {
    const int64_t padded = in[h + i] + field(conv.pads(), i, 0) + field(conv.pads(), i + 2, 0);
    const int64_t reach = (taps[2 + i] - 1) * field(conv.dilations(), i, 1) + 1;
    out[h + i] = (padded - reach) / field(conv.strides(), i, 1) + 1;
  }

  Array result = Generate({x.desc.dtype, out}, [&](const Shape& at) {
    const auto source = [&](int i, int64_t tap) {
      return at[h + i] * field(conv.strides(), i, 1) + tap * field(conv.dilations(), i, 1) -
             field(conv.pads(), i, 0);
    };
    const int64_t first = at[c] / (taps[0] / std::max(conv.groups(), 1)) * depth;
    double sum = inputs.size() > 2 ? inputs[2].values[at[c]] : 0;
    for (int64_t tap = 0; tap < area && depth > 0; ++tap) {
      const int64_t row = source(0, tap / taps[3]);
      const int64_t column = source(1, tap % taps[3]);
      if (row < 0 || row >= in[h] || column < 0 || column >= in[h + 1]) continue;
      const int64_t pixel = at[0] * strides[0] + row * strides[h] + column * strides[h + 1];
      const double* channel = x.values.data() + pixel + first * channel_stride;
      const double* weight = weights.values.data() + at[c] * depth * area + tap;
      for (int64_t i = 0; i < depth; ++i) sum += channel[i * channel_stride] * weight[i * area];
    }
    if (conv.activation() != v1::Conv2d::ACTIVATION_UNSPECIFIED && sum < 0) return 0.0;
    return conv.activation() == v1::Conv2d::RELU6 && sum > 6 ? 6.0 : sum;
  });
  const bool full = x.desc.dtype == kF32 && conv.precision() != v1::Conv2d::REDUCED;
  result.relative_l2 = full ? 1e-5 : 2e-3;
  return result;
}

std::string DrawConv2d(StepDraw& draw) {
  const DataType dtype = draw.input().dtype;
  const int64_t channels = draw.channels();
  const bool depthwise = draw.Below(2) == 0;
  draw.AddInput(Zeros({dtype, {channels, depthwise ? 1 : channels, 3, 3}}));
  draw.AddInput(Zeros({dtype, {channels}}));
  const char* algorithm =
      depthwise ? "DIRECT" : draw.OneOf({"DIRECT", "WINOGRAD_2X2", "WINOGRAD_4X4"}, 1);
  return StrCat("layout: NHWC pads: [1, 1, 1, 1] groups: ", depthwise ? channels : 1,
                " algorithm: ", algorithm, " activation: ", draw.Below(3));
}

std::vector<Case> Conv2dExamples() {
  const auto example = [](const char* fields, DataType dtype, int64_t channels, int64_t groups) {
    return Case{
        {StrCat("conv2d { groups: ", groups, " ", fields, " }")},
        {Arbitrary({dtype, {1, channels, 7, 7}}, -1, 1),
         Arbitrary({dtype, {5, channels / groups, 3, 3}}, -1, 1), Arbitrary({dtype, {5}}, -1, 1)}};
  };
  return {example("algorithm: WINOGRAD_2X2", kF32, 3, 1),
          example("algorithm: WINOGRAD_4X4", kF32, 3, 1),
          example("algorithm: DIRECT", kF16, 5, 1),
          example("", kF32, 5, 5),
          {{"conv2d { groups: 4 layout: NHWC pads: [1, 1, 1, 1] }"},
           {Arbitrary({kF32, {1, 3, 9, 4}}, -1, 1), Arbitrary({kF32, {4, 1, 3, 3}}, -1, 1)}}};
}

std::vector<Case> TypicalConvolutions() {
  std::vector<Case> cases;
  for (const DataType dtype : {kF32, kF16}) {
    const Array x = Zeros({dtype, {2, 64, 56, 56}});
    for (const char* algorithm : {"DIRECT", "WINOGRAD_2X2", "WINOGRAD_4X4"}) {
      cases.push_back({{StrCat("conv2d { algorithm: ", algorithm, " }")},
                       {x, Zeros({dtype, {128, 64, 3, 3}})}});
    }
    cases.push_back({{"conv2d { groups: 64 }"}, {x, Zeros({dtype, {64, 1, 3, 3}})}});
    cases.push_back({{"conv2d { groups: 56 layout: NHWC strides: [2, 2] }"},
                     {x, Zeros({dtype, {56, 1, 7, 7}})}});
  }
  return cases;
}

std::vector<Sketch> ExtremeConvolutions() {
  return {
      {{"conv2d {}"}, {{kF32, {16, 1024, 1000, 1000}}, {kF32, {1024, 1024, 15, 15}}}},
      {{"conv2d { groups: 64 }"}, {{kF16, {200, 64, 2000, 2000}}, {kF16, {64, 1, 63, 63}}}},
  };
}

const Registration kConv2d("conv2d", {.reference = Conv2dReference,
                                      .draw = DrawConv2d,
                                      .examples = Conv2dExamples,
                                      .typical = TypicalConvolutions,
                                      .extremes = ExtremeConvolutions});

constexpr const char* kAlgorithms[] = {"WINOGRAD_2X2", "WINOGRAD_4X4", "DIRECT"};

template <typename Message>
Message Parsed(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

Array Expected(const std::string& fields, const std::vector<Array>& inputs) {
  return Conv2dReference(Parsed<v1::Step>(Conv(fields)), inputs);
}

// The device's own kernels, and then the portable ones for GPUs.
std::vector<Tuning> ConvTunings(const DeviceTraits& traits) {
  if (traits.gpu) return {{}, {{"conv.fused_channels", 0}}, {{"conv.wgmma", 0}}, {{"ptx", 0}}};
  return {{}, {{"conv.simd_vectors", 0}, {"conv.transform_lanes", 2}}};
}

TEST_F(Conv2dTest, WinogradCoversTileAndPanelEdges) {
  for (const Tuning& tuning : ConvTunings(traits())) {
    for (const char* algorithm : {"WINOGRAD_2X2", "WINOGRAD_4X4"}) {
      const std::string fields = StrCat("algorithm: ", algorithm);
      AddConv(fields + kSame, {1, 3, 1, 1}, {17, 3, 3, 3});
      AddConv(fields, {2, 17, 5, 7}, {65, 17, 3, 3});
      AddConv(fields + " pads: [0, 3, 2, 1] activation: RELU", {3, 5, 22, 25}, {3, 5, 3, 3});
      AddConv(fields + kSame + "layout: NHWC activation: RELU6", {2, 9, 6, 33}, {7, 33, 3, 3});
      AddConv(fields, {Noise({1, 1, 9, 9}), Noise({1, 1, 3, 3})});
    }
    // Whole vectors of channels, and whole rows of tiles.
    AddConv(StrCat("algorithm: WINOGRAD_4X4 layout: NHWC", kSame), {2, 7, 9, 32}, {48, 32, 3, 3});
    AddConv(StrCat("algorithm: WINOGRAD_4X4", kSame), {2, 5, 7, 12}, {19, 5, 3, 3});
    EXPECT_GT(Check({.tuning = tuning}).largest_batch, 1);
  }
}

TEST_F(Conv2dTest, DirectTakesAnyWindow) {
  for (const Tuning& tuning : ConvTunings(traits())) {
    AddConv("", {2, 6, 7, 19}, {9, 6, 1, 1});
    AddConv("pads: [3, 3, 3, 3] strides: [2, 2]", {2, 3, 21, 26}, {65, 3, 7, 7});
    AddConv("dilations: [2, 3] pads: [0, 4, 1, 0]", {1, 9, 13, 14}, {5, 9, 3, 3});
    AddConv("strides: [3, 1] activation: RELU6", {1, 21, 10, 40}, {3, 21, 1, 5});
    AddConv("groups: 3 pads: [1, 0, 1, 0]", {2, 15, 6, 7}, {27, 5, 2, 3});
    AddConv("strides: [2000000000, 2000000000]", {2, 2, 4, 4}, {9, 2, 2, 2});
    for (const int64_t channels : {4, 8, 20, 32}) {
      AddConv(StrCat("layout: NHWC algorithm: DIRECT", kSame), {1, 9, 15, channels},
              {68, channels, 3, 3});
    }
    AddConv("layout: NHWC groups: 2", {1, 5, 27, 24}, {24, 12, 2, 2});
    Check({.tuning = tuning});
  }
}

// The form for AMD's GPUs.
TEST_F(Conv2dTest, DirectWorksThroughOneBuffer) {
  AddConv("pads: [3, 3, 3, 3] strides: [2, 2]", {2, 3, 21, 26}, {65, 3, 7, 7});
  Check({.tuning = {{"ptx", 0}, {"conv.simd_vectors", 0}, {"conv.buffers", 1}}});
}

// Tiles are larger where there is work enough to fill the device.
TEST_F(Conv2dTest, LargeTilesAgree) {
  const int64_t height = 2 * traits().compute_units + 1;
  for (const Tuning& tuning : ConvTunings(traits())) {
    for (const int64_t outputs : {60, 124}) {
      AddConv("layout: NHWC", {1, height, 129, 8}, {outputs, 8, 1, 1});
      AddConv("layout: NHWC precision: REDUCED", {1, height, 129, 8}, {outputs, 8, 1, 2});
    }
    AddConv(StrCat("algorithm: WINOGRAD_2X2", kSame), {1, 2, height, 50}, {65, 2, 3, 3});
    Check({.tuning = tuning});
  }
}

// On tensor cores these fetch each row once for three taps.
TEST_F(Conv2dTest, ThreeTapsAcrossStopAtEachEdge) {
  const std::string fields = "layout: NHWC algorithm: DIRECT precision: REDUCED ";
  for (const int64_t width : {1, 2, 17, 64})
    AddConv(fields + kSame, {3, 5, width, 20}, {12, 20, 3, 3});
  AddConv(fields + "pads: [0, 1, 3, 1] strides: [2, 1] dilations: [2, 1] groups: 2", {2, 9, 11, 32},
          {24, 16, 2, 3});
  const int64_t height = 2 * traits().compute_units + 1;
  for (const int64_t outputs : {8, 72}) {
    for (const int64_t width : {25, 67, 193})
      AddConv(fields + "pads: [0, 1, 0, 1]", {1, height, width, 12}, {outputs, 12, 1, 3});
  }
  Check({.tuning = {{"conv.wgmma", 0}}});
}

TEST_F(Conv2dTest, NarrowGroupsRunDepthwise) {
  AddConv(StrCat("groups: 5", kSame), {2, 5, 17, 9}, {5, 1, 3, 3});
  AddConv("groups: 3 layout: NHWC activation: RELU", {2, 10, 23, 3}, {6, 1, 3, 3});
  AddConv("groups: 4 strides: [2, 3] pads: [0, 0, 1, 1]", {1, 4, 35, 12}, {4, 1, 3, 3});
  AddConv("groups: 2 dilations: [2, 1] strides: [3, 2] pads: [2, 2, 2, 2]", {2, 6, 31, 9},
          {4, 3, 5, 4});
  AddConv(StrCat("groups: 7 layout: NHWC", kSame), {1, 9, 5, 7}, {7, 1, 3, 3}, kF16);
  for (const Outcome& outcome : Check().outcomes)
    EXPECT_EQ(outcome.KernelNames(), "conv_depthwise");
}

TEST_F(Conv2dTest, DepthwiseTakesChannelsInVectors) {
  const std::string fields = "layout: NHWC groups: 12 ";
  AddConv(fields + kSame, {2, 5, 17, 12}, {12, 1, 3, 3});
  AddConv(fields + "pads: [0, 4, 2, 0] strides: [3, 1] dilations: [2, 1]", {3, 11, 1, 12},
          {12, 1, 2, 3});
  AddConv(fields + "pads: [2, 2, 2, 2] strides: [2, 2] activation: RELU6", {2, 9, 35, 12},
          {12, 1, 5, 5}, kF16);
  AddConv(fields, {Noise({1, 8, 16, 12}), Noise({12, 1, 7, 7})});
  for (const Outcome& outcome : Check().outcomes)
    EXPECT_EQ(outcome.KernelNames(), "depthwise_weights depthwise_vectors");
}

TEST_F(Conv2dTest, DepthwiseGivesTheSameBytesWhicheverKernelItsStoresAllow) {
  const std::vector<Array> inputs = {Noise({2, 5, 11, 12}), Noise({12, 1, 3, 3})};
  const std::string conv =
      "name: 'y' inputs: ['a', 'b'] " + Conv(StrCat("layout: NHWC groups: 12", kSame));
  ExpectFused({.steps = {conv, "inputs: ['y', 'a'] add {}", "clamp { low: 0 }"},
               .inputs = inputs,
               .kept = {"y"}},
              "depthwise_weights depthwise_vectors");
  ExpectFused(
      {.steps = {conv, "transpose { perm: [0, 3, 1, 2] }"}, .inputs = inputs, .kept = {"y"}},
      "conv_depthwise");
}

TEST_F(Conv2dTest, LowerPrecisionsKeepTheirBound) {
  for (const char* algorithm : kAlgorithms) {
    const std::string fields = StrCat("layout: NHWC algorithm: ", algorithm, kSame);
    AddConv(fields, {1, 7, 9, 32}, {32, 32, 3, 3}, kF16);
    AddConv(fields + "precision: REDUCED", {1, 7, 9, 32}, {32, 32, 3, 3});
    AddConv(fields + "precision: REDUCED", {1, 4, 4, 1}, {1, 1, 3, 3});
  }
  AddConv("algorithm: DIRECT", {2, 11, 6, 9}, {5, 11, 3, 3}, kF16);
  Check();
}

TEST_F(Conv2dTest, Float16DoesNotOverflowInTheTransforms) {
  const auto filled = [](const Shape& shape, double value) {
    return Generate({kF16, shape}, [&](const Shape&) { return value; });
  };
  for (const char* algorithm : kAlgorithms) {
    AddConv(StrCat("layout: NHWC algorithm: ", algorithm),
            {filled({1, 8, 8, 32}, 60000), filled({32, 32, 3, 3}, 1.0 / 512)});
  }
  Check();
}

TEST_F(Conv2dTest, LongSumsKeepFullPrecision) {
  for (const Tuning& tuning : ConvTunings(traits())) {
    AddConv("algorithm: WINOGRAD_4X4", {1, 2501, 6, 7}, {3, 2501, 3, 3});
    Check({.tuning = tuning});
  }
}

TEST_F(Conv2dTest, DirectKeepsInfinitiesAndNansInPlace) {
  Array x = Noise({1, 3, 9, 9});
  x.values[10] = kInfinity;
  x.values[150] = kNan;
  for (const char* fields : {"", "activation: RELU6", "precision: REDUCED"}) {
    AddConv(StrCat("algorithm: DIRECT ", fields), {x, Noise({9, 3, 3, 3})});
  }
  Check();
}

TEST_F(Conv2dTest, ReadsViewsWhereTheyLie) {
  const Array x = Noise({2, 6, 7, 16});
  const Array weights = Noise({5, 16, 3, 3});
  for (const char* algorithm : kAlgorithms) {
    const std::string fields = StrCat("layout: NHWC algorithm: ", algorithm);
    AddConv(fields, {WithGaps(x, 2, 1), WithGaps(weights, 3, 1)});
    const Array mirrored = Generate(x.desc, [&](const Shape& at) {
      return x.At({at[0], at[1], 6 - at[2], at[3]});
    });
    Add({"inputs: 'a' name: 'x' flip { horizontal: true }", "inputs: ['x', 'b'] " + Conv(fields)},
        {x, weights}, Expected(fields, {mirrored, weights}));
  }
  Check();
}

TEST_F(Conv2dTest, TakesEmptyTensors) {
  for (const char* algorithm : kAlgorithms) {
    const std::string fields = StrCat("algorithm: ", algorithm);
    AddConv(fields, {0, 3, 5, 5}, {3, 3, 3, 3});
    AddConv(fields, {1, 3, 5, 5}, {0, 3, 3, 3});
    AddConv(fields, {1, 0, 5, 5}, {3, 0, 3, 3});
    AddConv(fields + " pads: [2, 0, 2, 0]", {1, 3, 0, 5}, {3, 3, 3, 3});
  }
  Check();
}

TEST_F(Conv2dTest, BandsChangeNothing) {
  const std::string fields = StrCat("algorithm: WINOGRAD_4X4", kSame);
  const std::vector<Array> inputs = {Noise({2, 3, 101, 99}), Noise({3, 3, 3, 3})};
  AddConv(fields, inputs);
  const Outcome whole = Check({.tuning = {{"conv.fused_channels", 0}}}).outcomes[0];
  AddConv(fields, inputs);
  const Outcome banded =
      Check({.tuning = {{"conv.fused_channels", 0}, {"conv.band_mib", 1}}}).outcomes[0];
  EXPECT_GT(banded.launches, whole.launches);
  EXPECT_EQ(banded.output.values, whole.output.values);
}

TEST_F(Conv2dTest, RunsAChainOfTenWithAResidual) {
  const std::string fields = StrCat("layout: NHWC activation: RELU", kSame);
  std::vector<Array> inputs = {Noise({1, 9, 8, 32})};
  std::vector<std::string> steps;
  Array expected = inputs[0];
  for (char name = 'b'; name <= 'k'; ++name) {
    inputs.push_back(Random({kF32, {32, 32, 3, 3}}, -0.15, 0.15));
    const std::string from = steps.empty() ? "a" : StrCat("s", steps.size() - 1);
    steps.push_back(StrCat("name: 's", steps.size(), "' inputs: ['", from, "', '",
                           std::string(1, name), "'] ", Conv(fields)));
    expected = Expected(fields, {expected, inputs.back()});
  }
  steps.emplace_back("inputs: ['s9', 'a'] add {}");
  for (size_t i = 0; i < expected.values.size(); ++i) expected.values[i] += inputs[0].values[i];
  Add(steps, inputs, expected);
  Check();
}

Planner PlannerOf(const v1::RunRequest& request, std::vector<Tensor> inputs) {
  static const Operators operators = AllOperators();
  return {ResolveGraph(request, {"x", "w"}, operators, {}).value(), std::move(inputs), {}};
}

v1::RunRequest ConvRequest(const std::string& fields, const char* output = "") {
  return Parsed<v1::RunRequest>(StrCat("steps { inputs: ['x', 'w'] ", Conv(fields), " } ", output));
}

TEST_F(Conv2dTest, A4KImageNeedsAtMostTwiceItsInputAndOutput) {
  for (const DataType dtype : {kF32, kF16}) {
    const TensorDesc x{dtype, {1, 64, 2160, 3840}};
    for (const char* algorithm : kAlgorithms) {
      const v1::RunRequest request =
          ConvRequest(StrCat("algorithm: ", algorithm, kSame), "outputs { keep: true }");
      const StatusOr<Plan> plan =
          PlannerOf(request, {{x, {}, HostBytes()}, {{dtype, {64, 64, 3, 3}}, {}, HostBytes()}})
              .Next(traits());
      ASSERT_TRUE(plan.ok()) << plan.status();
      EXPECT_LE(plan->device_bytes, 2 * (x.bytes() + x.bytes())) << algorithm;
    }
  }
}

class HeldWeightsTest : public OpTest {
 public:
  static void SetUpTestSuite() { OpenDevice({.max_held_bytes = 1 << 20}); }

 protected:
  static HostBytes BytesOf(const Array& array) { return HostBytes::Adopt(ToBytes(array)); }
  static int64_t HeldBytes() { return device().memory().usage().held_bytes; }

  // For a Winograd form that is not fused.
  static const char* FilterKernel() {
    return traits().has_wgmma ? "hopper_weights" : "winograd_filter";
  }

  std::string Hold(const Array& array) {
    auto block = device().memory().Allocate(PaddedSize(array.desc.bytes())).value();
    EXPECT_TRUE(device().Write(*block, 0, BytesOf(array)).ok());
    return handles_.Add("", array.desc, std::move(block)).value();
  }

  void Release(const std::string& handle) { handles_.Release("", handle); }

  // Checks the result, and gives the first kernel's name.
  std::string Run(const char* algorithm, const std::string& handle, const Array& weights) {
    const std::string fields = StrCat("algorithm: ", algorithm);
    const Array x = Random({kF32, {1, weights.desc.shape[1], 5, 7}});
    const v1::RunRequest request = ConvRequest(fields);
    Planner planner = PlannerOf(
        request, {{x.desc, {}, BytesOf(x)}, *handles_.Find("", handle).value()->Anywhere()});
    Plan plan = planner.Next(traits()).value();
    const auto programs = device().programs().Ask(KernelsOf(plan)).get().value();
    Plan* const batch = &plan;
    EXPECT_TRUE(AllocateHeld(plan, device()).ok());
    EXPECT_TRUE(RunBatch({&batch, 1}, programs, device(), device().queues().front()).ok());
    EXPECT_TRUE(planner.Collect(plan).ok());
    const Tensor& output = planner.tensor(planner.graph().outputs[0]);
    EXPECT_EQ(Mismatch(FromBytes(output.desc, output.host.value_or(HostBytes()).span()),
                       Expected(fields, {x, weights})),
              "");
    return plan.launches[0].kernel.name;
  }

 private:
  HandleTable handles_{100};
};

TEST_F(HeldWeightsTest, AreTransformedOnceAndFreedWithTheHandle) {
  const Array weights = Random({kF32, {9, 5, 3, 3}});
  const std::string handle = Hold(weights);
  EXPECT_EQ(Run("WINOGRAD_2X2", handle, weights), FilterKernel());
  EXPECT_EQ(Run("WINOGRAD_4X4", handle, weights), "winograd_filter");
  EXPECT_EQ(Run("DIRECT", handle, weights), "conv_weights");
  EXPECT_EQ(Run("WINOGRAD_2X2", handle, weights), "winograd_input");
  EXPECT_NE(Run("WINOGRAD_4X4", handle, weights), "winograd_filter");
  EXPECT_NE(Run("DIRECT", handle, weights), "conv_weights");
  EXPECT_GT(HeldBytes(), PaddedSize(weights.desc.bytes()));
  Release(handle);
  EXPECT_EQ(HeldBytes(), 0);
}

TEST_F(HeldWeightsTest, AreTransformedEachTimeWhenThereIsNoRoom) {
  const Array weights = Random({kF32, {9, 129, 3, 3}});
  const std::string handle = Hold(weights);
  for (int i = 0; i < 2; ++i) EXPECT_EQ(Run("WINOGRAD_4X4", handle, weights), FilterKernel());
}

TEST(Conv2dPlanTest, TheTuningSaysWhenToTakeWinograd) {
  const auto takes_winograd = [](int64_t channels, bool gpu, Tuning changes = {}) {
    changes.merge(TuningTable::Load({})->Lookup(gpu, "", ""));
    const auto planned = StartPlanning({{"conv2d {}"},
                                        {Zeros({kF32, {1, channels, 34, 34}}),
                                         Zeros({kF32, {channels, channels, 3, 3}})}})
                             .value();
    const Plan plan = planned->planner->Next({.gpu = gpu, .tuning = changes}).value();
    return plan.launches.back().kernel.name == "winograd_output";
  };
  EXPECT_FALSE(takes_winograd(15, false));
  EXPECT_TRUE(takes_winograd(16, false));
  EXPECT_FALSE(takes_winograd(16, false, {{"conv.winograd_channels", 32}}));
  EXPECT_FALSE(takes_winograd(95, true));
  EXPECT_TRUE(takes_winograd(96, true));
  EXPECT_TRUE(takes_winograd(48, true, {{"conv.winograd_inputs", 48}}));
}

TEST(Conv2dRefusalTest, NamesTheFieldOrBothShapes) {
  const TensorDesc x{kF32, {1, 4, 5, 6}};
  const TensorDesc weights{kF32, {2, 4, 3, 3}};
  const char* both = "FLOAT32 [1,4,5,6] and the weights are FLOAT32 [2,4,3,3]";
  ExpectRefused({
      {{Conv("layout: NHWC")}, {x, weights}, both},
      {{Conv("groups: 2")}, {x, weights}, both},
      {{Conv("groups: 3")}, {x, weights}, both},
      {{Conv("dilations: [3, 1]")}, {x, weights}, both},
      {{Conv("dilations: [1, 2147483647]")}, {x, weights}, both},
      {{Conv("pads: [2147483647, 0, 2147483647, 0]")}, {x, weights}, "pads"},
      {{Conv("pads: [100000, 100000, 0, 0]")}, {x, weights}, "pads"},
      {{Conv("pads: [1, 1]")}, {x, weights}, "pads"},
      {{Conv("pads: [0, 0, -1, 0]")}, {x, weights}, "pads"},
      {{Conv("strides: [1, 0]")}, {x, weights}, "strides"},
      {{Conv("dilations: [1]")}, {x, weights}, "dilations"},
      {{Conv("groups: -1")}, {x, weights}, "groups"},
      {{Conv("layout: 9")}, {x, weights}, "layout"},
      {{Conv("activation: 9")}, {x, weights}, "activation"},
      {{Conv("algorithm: 9")}, {x, weights}, "algorithm"},
      {{Conv("precision: 9")}, {x, weights}, "precision"},
      {{Conv("algorithm: WINOGRAD_4X4 strides: [1, 2]")}, {x, weights}, "Winograd"},
      {{Conv("algorithm: WINOGRAD_2X2")}, {x, {kF32, {2, 4, 3, 1}}}, "Winograd"},
      {{Conv("")}, {x, weights, {kF32, {3}}}, "bias is FLOAT32 [3]"},
      {{Conv("")}, {x, weights, {kF16, {2}}}, "bias"},
      {{Conv("")}, {x, {kF16, weights.shape}}, "dtype"},
      {{Conv("")}, {{kU8, x.shape}, {kU8, weights.shape}}, "dtype"},
      {{Conv("")}, {{kF32, {4, 5, 6}}, weights}, "rank"},
      {{Conv("")}, {x, {kF32, {2, 4, 0, 3}}}, "at least 1"},
      {{Conv("")}, {x}, "inputs"},
  });
}

}  // namespace
}  // namespace pixmill::test
