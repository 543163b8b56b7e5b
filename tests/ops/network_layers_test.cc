// Activation, pooling, Interpolate, DepthToSpace, Softmax and InstanceNorm.
#include <algorithm>
#include <cmath>

#include "tests/support/op_registry.h"
#include "tests/support/reference_image.h"

namespace pixmill::test {
namespace {

// Of a layer that computes in floats: the real values, in its result's type.
Array LayerFloats(const Array& input) {
  Array output{{IsFloat(input.desc.dtype) ? input.desc.dtype : kF32, input.desc.shape}};
  for (const double value : input.values) output.values.push_back(Real(input.desc, value));
  return output;
}

double LayerEntry(const google::protobuf::RepeatedField<float>& list, int64_t index, double usual) {
  return list.empty() ? usual : list[static_cast<int>(index % list.size())];
}

Array ActivationReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Activation& fields = step.activation();
  Array output = LayerFloats(inputs[0]);
  for (int64_t i = 0; i < std::ssize(output.values); ++i) {
    const double x = output.values[i];
    const double offset = fields.has_offset() ? fields.offset() : 0.5;
    const double hard = std::clamp(x * LayerEntry(fields.slope(), i, 1.0 / 6) + offset, 0.0, 1.0);
    const double sigmoid = 1 / (1 + std::exp(-x));
    const double results[] = {std::max(x, 0.0), x < 0 ? x * LayerEntry(fields.slope(), i, 0.01) : x,
                              sigmoid,          std::tanh(x),
                              x * sigmoid,      hard,
                              x * hard};
    output.values[i] = results[fields.function() - 1];
  }
  return Inexact(output, output);
}

// The pixels of each window along one axis. -1 is one of the pads.
std::vector<std::vector<int64_t>> PoolWindows(const v1::Pool& pool, int axis, int64_t side) {
  const int64_t stride = pool.strides().empty() ? pool.size(axis) : pool.strides(axis);
  const int64_t dilation = pool.dilations().empty() ? 1 : pool.dilations(axis);
  const int64_t end = side + (pool.pads().empty() ? 0 : pool.pads(axis + 2));
  std::vector<std::vector<int64_t>> windows;
  for (int64_t start = pool.pads().empty() ? 0 : -pool.pads(axis);; start += stride) {
    const int64_t over = start + (pool.size(axis) - 1) * dilation + 1 - end;
    if (pool.ceil_mode() ? over >= stride || start >= side : over > 0) return windows;
    std::vector<int64_t>& window = windows.emplace_back();
    for (int64_t at = start; at < std::min(end, start + pool.size(axis) * dilation);
         at += dilation) {
      window.push_back(at >= 0 && at < side ? at : -1);
    }
  }
}

Array PoolReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Pool& pool = step.has_max_pool() ? step.max_pool() : step.average_pool();
  const Array image = AsImages(inputs[0]);
  const auto rows = PoolWindows(pool, 0, Height(image));
  const auto columns = PoolWindows(pool, 1, Width(image));
  Array output =
      Generate(Sized(image, std::ssize(columns), std::ssize(rows)), [&](const Shape& at) {
        double most = -kInfinity;
        double sum = 0;
        int count = 0;
        for (const int64_t y : rows[at[1]]) {
          for (const int64_t x : columns[at[2]]) {
            count += (x >= 0 && y >= 0) || pool.count_pads() ? 1 : 0;
            if (x < 0 || y < 0) continue;
            const double value = image.At({at[0], y, x, at[3]});
            most = std::isnan(value) ? value : std::max(most, value);
            sum += value;
          }
        }
        return step.has_max_pool() ? Stored(image.desc.dtype, most) : sum / std::max(count, 1);
      });
  output = WithRank(std::move(output), inputs[0].desc.rank());
  return step.has_max_pool() ? output : Inexact(output, inputs[0]);
}

std::vector<Taps> InterpolateTaps(const v1::Interpolate& fields, int axis, int64_t side) {
  const auto in = static_cast<double>(side);
  const double given = axis == 0 ? fields.height() : fields.width();
  const double scale = fields.scale().empty() ? given / in : fields.scale(axis);
  const double out = fields.scale().empty() ? given : std::floor(static_cast<float>(in * scale));
  const double stretch = fields.antialias() ? std::max(1 / scale, 1.0) : 1;
  std::vector<Taps> all(static_cast<size_t>(out));
  for (double x = 0; x < out; ++x) {
    const double centred = (x + 0.5) / scale - 0.5;
    const double places[] = {centred,
                             centred,
                             x * (in - 1) / std::max(out - 1, 1.0),
                             x / scale,
                             out > 1 ? centred : 0,
                             centred + (in - out / scale) / 2};
    const double at = places[fields.alignment()];
    const double nearest[] = {std::ceil(at - 0.5), std::ceil(at - 0.5), std::floor(at + 0.5),
                              std::floor(at), std::ceil(at)};
    Taps& taps = all[static_cast<size_t>(x)];
    double sum = 0;
    for (int64_t i = Floor(at - 2 * stretch); i <= Floor(at + 2 * stretch) + 1; ++i) {
      const double distance = (static_cast<double>(i) - at) / stretch;
      double weight = static_cast<double>(i) == nearest[fields.rounding()] ? 1 : 0;
      if (fields.filter() == v1::Interpolate::LINEAR) weight = Tent(distance);
      if (fields.filter() == v1::Interpolate::CUBIC) {
        weight = Keys(distance, fields.has_cubic_a() ? fields.cubic_a() : -0.75);
      }
      if (weight == 0 || (fields.exclude_outside() && (i < 0 || i >= side))) continue;
      taps.emplace_back(std::clamp<int64_t>(i, 0, side - 1), weight);
      sum += weight;
    }
    for (auto& tap : taps) tap.second /= sum;
  }
  return all;
}

Array InterpolateReference(const v1::Step& step, const Inputs& inputs) {
  Array image = AsImages(inputs[0]);
  for (const int axis : {1, 2}) {
    image = FilteredAlong(image, axis,
                          InterpolateTaps(step.interpolate(), axis - 1, image.desc.shape[axis]));
  }
  image = WithRank(std::move(image), inputs[0].desc.rank());
  return step.interpolate().filter() <= v1::Interpolate::NEAREST ? image
                                                                 : Inexact(image, inputs[0]);
}

Array DepthToSpaceReference(const v1::Step& step, const Inputs& inputs) {
  const Array image = AsImages(inputs[0]);
  const int64_t block = step.depth_to_space().block();
  TensorDesc desc = Sized(image, Width(image) * block, Height(image) * block);
  const int64_t channels = desc.shape[3] /= block * block;
  const Array output = Generate(desc, [&](const Shape& at) {
    const int64_t place = at[1] % block * block + at[2] % block;
    const int64_t channel =
        step.depth_to_space().planar() ? at[3] * block * block + place : place * channels + at[3];
    return image.At({at[0], at[1] / block, at[2] / block, channel});
  });
  return WithRank(output, inputs[0].desc.rank());
}

Array SoftmaxReference(const v1::Step& step, const Inputs& inputs) {
  const Array scores = LayerFloats(inputs[0]);
  const int rank = scores.desc.rank();
  const int axis = ((step.softmax().has_axis() ? step.softmax().axis() : -1) + rank) % rank;
  const Array output = Generate(scores.desc, [&](Shape at) {
    const double own = scores.At(at);
    double sum = 0;
    for (at[axis] = 0; at[axis] < scores.desc.shape[axis]; ++at[axis]) {
      sum += std::exp(scores.At(at) - own);
    }
    return step.softmax().log() ? -std::log(sum) : 1 / sum;
  });
  return Inexact(output, output);
}

Array InstanceNormReference(const v1::Step& step, const Inputs& inputs) {
  const v1::InstanceNorm& norm = step.instance_norm();
  Array image = AsImages(LayerFloats(inputs[0]));
  const int64_t pixels = Height(image) * Width(image);
  const int64_t channels = image.desc.shape[3];
  for (int64_t plane = 0; plane < image.desc.shape[0] * channels; ++plane) {
    const int64_t channel = plane % channels;
    const auto value = [&](int64_t i) -> double& {
      return image.values[(plane / channels * pixels + i) * channels + channel];
    };
    double mean = 0;
    double variance = norm.has_epsilon() ? norm.epsilon() : 1e-5;
    const auto count = static_cast<double>(pixels);
    for (int64_t i = 0; i < pixels; ++i) mean += value(i) / count;
    for (int64_t i = 0; i < pixels; ++i) variance += std::pow(value(i) - mean, 2) / count;
    for (int64_t i = 0; i < pixels; ++i) {
      value(i) = (value(i) - mean) / std::sqrt(variance) * LayerEntry(norm.weight(), channel, 1) +
                 LayerEntry(norm.bias(), channel, 0);
    }
  }
  image = WithRank(std::move(image), inputs[0].desc.rank());
  return Inexact(image, image);
}

std::string DrawActivation(StepDraw& draw) {
  if (draw.Below(2) == 0) return StrCat("function: ", 1 + draw.Below(v1::Activation::Function_MAX));
  return StrCat("function: LEAKY_RELU slope: ", draw.Numbers(draw.channels(), 0, 1));
}

std::string DrawPool(StepDraw& draw) {
  const int stride = 1 + draw.Below(2);
  const int pad = draw.Below(2);
  return StrCat("size: [3, ", 2 + draw.Below(2), "] strides: [", stride, ", 2] pads: [", pad,
                ", 1, 0, 0]");
}

std::string DrawInterpolate(StepDraw& draw) {
  const std::string filter = draw.OneOf({"NEAREST", "LINEAR", "CUBIC"});
  const double scale = draw.OneOf({0.5, 1.5, 2.0});
  return StrCat("filter: ", filter, " scale: [2, ", scale, "] alignment: ", draw.Below(6));
}

std::string DrawDepthToSpace(StepDraw& draw) {
  if (draw.Below(2) == 0) return "block: 1";
  draw.ReplaceImage(Zeros({kU8, {5, 9, 12}}));
  return StrCat("block: 2 planar: ", draw.Below(2));
}

std::vector<Case> LayerExamples(const std::string& step) {
  return {{{step}, {Arbitrary({kF16, {2, 7, 9, 32}}, -4, 4)}},
          {{step}, {Arbitrary({kF32, {5, 11, 12}}, -4, 4)}}};
}

const Registration kActivation(
    "activation", {.reference = ActivationReference, .draw = DrawActivation, .examples = [] {
                     return LayerExamples("activation { function: SILU }");
                   }});
const Registration kMaxPool(
    "max_pool",
    {.reference = PoolReference,
     .draw = DrawPool,
     .examples = [] { return LayerExamples("max_pool { size: [3, 3] pads: [1, 1, 1, 1] }"); },
     .extremes =
         [] {
           return std::vector<Sketch>{
               {{"max_pool { size: [999, 999] strides: [1, 1] }"}, {{kF32, {4000, 4000, 16}}}}};
         }});
const Registration kAveragePool("average_pool",
                                {.reference = PoolReference, .draw = DrawPool, .examples = [] {
                                   return LayerExamples("average_pool { size: [2, 2] }");
                                 }});
const Registration kInterpolate(
    "interpolate", {.reference = InterpolateReference, .draw = DrawInterpolate, .examples = [] {
                      return LayerExamples("interpolate { scale: [2, 2] filter: LINEAR }");
                    }});
const Registration kDepthToSpace("depth_to_space",
                                 {.reference = DepthToSpaceReference,
                                  .draw = DrawDepthToSpace,
                                  .examples = [] {
                                    return LayerExamples("depth_to_space { block: 2 }");
                                  }});
const Registration kSoftmax("softmax",
                            {.reference = SoftmaxReference,
                             .draw = [](StepDraw& draw) { return StrCat("log: ", draw.Below(2)); },
                             .examples = [] { return LayerExamples("softmax {}"); }});
const Registration kInstanceNorm(
    "instance_norm",
    {.reference = InstanceNormReference,
     .draw = [](StepDraw& draw) { return StrCat("weight: ", draw.Numbers(draw.channels(), 1, 2)); },
     .examples = [] { return LayerExamples("instance_norm { weight: 2 bias: 1 }"); }});

class NetworkLayersTest : public OpTest {
 protected:
  // Whole runs of channels, and runs that end short.
  void AddOnMaps(const std::string& step) {
    for (const DataType dtype : Types({kF16, kF32})) {
      Add({step}, {Random({dtype, {2, 7, 9, dtype == kF32 ? 5 : 16}}, -6, 6)});
    }
  }
};

TEST_F(NetworkLayersTest, Activations) {
  for (const char* function : {"RELU", "LEAKY_RELU", "SIGMOID", "TANH", "SILU", "HARD_SIGMOID",
                               "HARD_SWISH", "HARD_SIGMOID slope: 0.2 offset: 0.1"}) {
    Add({StrCat("activation { function: ", function, " }")}, {Random({kF32, {37, 5}}, -6, 6)});
  }
  Add({"activation { function: LEAKY_RELU slope: [1, -2, 0] }"}, {Random({kI8, {7, 9, 3}})});
  Add({"activation { function: SIGMOID }"}, {ArrayOf({kF32, {3}}, {-kInfinity, kInfinity, kNan})},
      ArrayOf({kF32, {3}}, {0, 1, kNan}));
  Check();
}

TEST_F(NetworkLayersTest, PoolsLeaveOutOrCountTheirPads) {
  for (const char* fields :
       {"size: [2, 2]", "size: [7, 9]", "size: [3, 3] strides: [2, 2] pads: [1, 1, 1, 1]",
        "size: [2, 3] strides: [3, 2] pads: [1, 0, 1, 1] ceil_mode: true",
        "size: [2, 2] strides: [1, 1] dilations: [3, 20] pads: [4, 9, 0, 9]"}) {
    AddOnMaps(StrCat("max_pool { ", fields, " }"));
    AddOnMaps(StrCat("average_pool { ", fields, " }"));
    AddOnMaps(StrCat("average_pool { count_pads: true ", fields, " }"));
  }
  Add({"average_pool { size: [3, 3] }"}, {Random({kU8, {50, 61, 3}})});
  Add({"max_pool { size: [1, 2] }"}, {ArrayOf({kF32, {1, 4}}, {kNan, 1, -kInfinity, -kInfinity})},
      ArrayOf({kF32, {1, 2}}, {kNan, -kInfinity}));
  Check();
}

TEST_F(NetworkLayersTest, InterpolatesWithEachAlignment) {
  for (int alignment = 1; alignment <= v1::Interpolate::Alignment_MAX; ++alignment) {
    for (const char* fields :
         {"filter: LINEAR scale: [2, 0.6]", "filter: CUBIC width: 20 height: 1",
          "filter: CUBIC cubic_a: -0.5 exclude_outside: true antialias: true scale: [0.4, 1.5]"}) {
      AddOnMaps(StrCat("interpolate { alignment: ", alignment, " ", fields, " }"));
    }
  }
  for (int rounding = 1; rounding <= v1::Interpolate::Rounding_MAX; ++rounding) {
    AddOnMaps(
        StrCat("interpolate { alignment: ASYMMETRIC scale: [2, 4] rounding: ", rounding, " }"));
  }
  Check();
}

TEST_F(NetworkLayersTest, DepthToSpaceInBothOrders) {
  for (const char* order : {"true", "false"}) {
    Add({StrCat("depth_to_space { block: 3 planar: ", order, " }")}, {Random({kF32, {4, 5, 45}})});
    Add({StrCat("depth_to_space { block: 2 planar: ", order, " }"), "slice { axis: 3 start: 8 }"},
        {Random({kF16, {2, 4, 5, 64}})});
  }
  Check();
}

TEST_F(NetworkLayersTest, SoftmaxAlongAnyAxisAndOfAnyRange) {
  for (const char* fields : {"", "axis: 1", "axis: -4 log: true"}) {
    AddOnMaps(StrCat("softmax { ", fields, " }"));
  }
  Add({"softmax {}"}, {Random({kF32, {7, 1000}}, 990, 1000)});
  Add({"softmax { axis: 0 }"}, {Random({kF32, {600, 3}}, -5, 5)});
  Array masked =
      Generate({kF32, {64}}, [](const Shape& at) { return at[0] == 9 ? 3 : -kInfinity; });
  Add({"softmax {}"}, {masked}, Generate(masked.desc, [](const Shape& at) { return at[0] == 9; }));
  Check();
}

TEST_F(NetworkLayersTest, InstanceNormKeepsItsDigitsFarFromZero) {
  AddOnMaps("instance_norm {}");
  Add({"instance_norm { weight: [1, 2, 3] bias: [4, 5, 6] }"},
      {Random({kF32, {2, 33, 37, 3}}, 500, 510)});
  for (const int64_t pixels : {1, 32, 33, 1024}) {
    Add({"instance_norm { epsilon: 1 }"}, {Random({kF32, {pixels, 1}})});
  }
  Check();
}

TEST_F(NetworkLayersTest, AResidualAndAnActivationRideOnTheStores) {
  for (const DataType dtype : Types({kF16})) {
    const Array x = Random({dtype, {2, 6, 7, 16}}, -2, 2);
    ExpectFused({{R"(inputs: ["a", "b"] name: "c" conv2d { layout: NHWC })",
                  R"(inputs: ["c", "a"] name: "s" add {})", "activation { function: RELU }"},
                 {x, Random({dtype, {16, 16, 1, 1}}, -1, 1)},
                 std::nullopt,
                 {"c", "s"}},
                "*_weights *conv*");
  }
  ExpectFused({{R"(inputs: "a" name: "i" interpolate { scale: [2, 2] filter: LINEAR })",
                R"(inputs: ["b", "i"] name: "s" add {})", "activation { function: HARD_SWISH }",
                "crop { x: 1 y: 2 width: 9 height: 8 }", "flip { horizontal: true }"},
               {Random({kF16, {6, 7, 16}}, -2, 2), Random({kF16, {12, 14, 16}}, -2, 2)},
               std::nullopt,
               {"i", "s"}},
              "fold_windows");
}

TEST(NetworkLayersRefusalTest, NamesTheField) {
  const TensorDesc maps{kF32, {1, 4, 5, 6}};
  ExpectRefused({
      {{"activation {}"}, {maps}, "function is required"},
      {{"activation { function: TANH slope: 1 }"}, {maps}, "slope"},
      {{"activation { function: RELU offset: 1 }"}, {maps}, "offset"},
      {{"activation { function: LEAKY_RELU slope: [1, 2] }"}, {maps}, "slope"},
      {{"activation { function: LEAKY_RELU slope: nan }"}, {maps}, "finite"},
      {{"max_pool {}"}, {maps}, "size is required"},
      {{"max_pool { size: [5, 1] }"}, {maps}, "does not fit"},
      {{"max_pool { size: [1, 1] strides: [0, 1] }"}, {maps}, "strides"},
      {{"max_pool { size: [1, 1] count_pads: true }"}, {maps}, "count_pads"},
      {{"average_pool { size: [1, 1] pads: [1] }"}, {maps}, "pads"},
      {{"interpolate {}"}, {maps}, "scale"},
      {{"interpolate { scale: [2, 2] width: 3 }"}, {maps}, "in place of"},
      {{"interpolate { scale: [2, nan] }"}, {maps}, "scale"},
      {{"interpolate { scale: [0.1, 1] }"}, {maps}, "no pixel"},
      {{"interpolate { scale: [1e30, 1] }"}, {maps}, "height", 0, Reason::kOverLimit},
      {{"interpolate { width: 9000000 height: 1 }"}, {maps}, "fixed limit", 0, Reason::kOverLimit},
      {{"depth_to_space { block: 2 }"}, {maps}, "block"},
      {{"depth_to_space {}"}, {maps}, "block"},
      {{"softmax { axis: 4 }"}, {maps}, "axis"},
      {{"instance_norm { bias: [1, 2] }"}, {maps}, "bias"},
      {{"instance_norm { epsilon: -1 }"}, {maps}, "epsilon"},
  });
}

}  // namespace
}  // namespace pixmill::test
