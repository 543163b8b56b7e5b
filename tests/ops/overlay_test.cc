// Paste, Blend and Composite.
#include <algorithm>
#include <cmath>

#include "tests/support/op_registry.h"
#include "tests/support/reference_image.h"

namespace pixmill::test {
namespace {

using OverlayPixel = std::vector<double>;

// `mix` gives a channel of the output from the image's pixel and the overlay's.
template <typename Mix>
Array Overlaid(const v1::Position& position, const Inputs& inputs, const Mix& mix) {
  const Array image = AsImages(inputs[0]);
  const Array overlay = AsImages(inputs[1]);
  const std::string gravity =
      position.gravity() == 0 ? "TOP_LEFT" : v1::Position::Gravity_Name(position.gravity());
  const auto start = [&](const char* near, const char* far, int64_t room, int64_t offset) {
    if (gravity.find(near) != std::string::npos) return offset;
    if (gravity.find(far) != std::string::npos) return room - offset;
    return Floor(static_cast<double>(room) / 2) + offset;
  };
  const int64_t left = start("LEFT", "RIGHT", Width(image) - Width(overlay), position.x());
  const int64_t top = start("TOP", "BOTTOM", Height(image) - Height(overlay), position.y());
  const auto pixel = [](const Array& of, int64_t n, int64_t y, int64_t x) {
    OverlayPixel channels;
    for (int64_t c = 0; c < of.desc.shape[3]; ++c) {
      channels.push_back(of.At({n % of.desc.shape[0], y, x, c}));
    }
    return channels;
  };
  Array output = Generate(image.desc, [&](const Shape& index) -> double {
    const int64_t x = index[2] - left;
    const int64_t y = index[1] - top;
    if (x < 0 || y < 0 || x >= Width(overlay) || y >= Height(overlay)) return image.At(index);
    return mix(pixel(image, index[0], index[1], index[2]), pixel(overlay, index[0], y, x),
               static_cast<size_t>(index[3]));
  });
  output.desc = inputs[0].desc;
  return output;
}

Array PasteReference(const v1::Step& step, const Inputs& inputs) {
  return Overlaid(step.paste().position(), inputs,
                  [](const auto& /*below*/, const auto& above, size_t c) { return above[c]; });
}

Array BlendReference(const v1::Step& step, const Inputs& inputs) {
  const double weight = step.blend().has_weight() ? step.blend().weight() : 0.5;
  const bool bytes = inputs[0].desc.dtype == kU8;
  Array output{inputs[0].desc};
  for (size_t i = 0; i < inputs[0].values.size(); ++i) {
    const double a = inputs[0].values[i];
    const double b = inputs[1].values[i % inputs[1].values.size()];
    const double in_floats = Stored(kF32, a + Stored(kF32, Stored(kF32, weight) * (b - a)));
    output.values.push_back(bytes ? Stored(kU8, std::floor(in_floats)) : a + weight * (b - a));
  }
  return bytes ? output : Inexact(std::move(output), inputs[0]);
}

// tests/python/test_composition.py holds UINT8 to Pillow's very bytes.
Array CompositeReference(const v1::Step& step, const Inputs& inputs) {
  const DataType dtype = inputs[0].desc.dtype;
  const double opaque = IsFloat(dtype) ? 1 : static_cast<double>(HighestOf(dtype));
  const double opacity = step.composite().has_opacity() ? step.composite().opacity() : 1;
  const auto alpha_of = [&](const OverlayPixel& pixel) {
    return pixel.size() % 2 == 0 ? std::clamp(pixel.back(), 0.0, opaque) : opaque;
  };
  const auto over = [&](const OverlayPixel& below, const OverlayPixel& above, size_t c) {
    const double faded = Stored(kF32, alpha_of(above) * Stored(kF32, opacity));
    const double alpha = dtype == kU8 ? Stored(kU8, faded) : faded;
    if (alpha == 0) return below[c];
    const double covered = alpha + alpha_of(below) * (1 - alpha / opaque);
    if (below.size() % 2 == 0 && c + 1 == below.size()) return covered;
    return std::lerp(below[c], above[c], alpha / covered);
  };
  return Inexact(Overlaid(step.composite().position(), inputs, over), inputs[0]);
}

// Gives the step an overlay with these channels, and its position.
std::string DrawOverlay(StepDraw& draw, int64_t channels) {
  const int height = 1 + draw.Below(20);
  const int width = 1 + draw.Below(20);
  draw.AddInput(Zeros({draw.input().dtype, {height, width, channels}, draw.input().quantization}));
  const int x = draw.Below(9) - 3;
  const int y = draw.Below(9) - 3;
  return StrCat("position { x: ", x, " y: ", y, " gravity: ", draw.Below(10), " }");
}

std::string DrawPaste(StepDraw& draw) {
  return DrawOverlay(draw, draw.input().rank() == 2 ? 1 : draw.channels());
}

std::string DrawBlend(StepDraw& draw) {
  draw.AddEarlierTensor();
  draw.ShuffleInputs();
  return StrCat("weight: ", draw.Number(-0.2, 1.2));
}

std::string DrawComposite(StepDraw& draw) {
  const bool grey = draw.input().rank() == 2 || draw.channels() < 3;
  return DrawOverlay(draw, grey ? 2 : 4) + " opacity: 0.8";
}

std::vector<Case> PasteExamples() {
  return {{{"paste { position { x: -2 y: 1 gravity: BOTTOM_RIGHT } }"},
           {Arbitrary({kU8, {5, 31, 3}}), Arbitrary({kU8, {3, 20, 3}})}}};
}

std::vector<Case> BlendExamples() {
  return {
      {{"blend { weight: 0.3 }"}, {Arbitrary({kU8, {5, 13, 3}}), Arbitrary({kU8, {5, 13, 3}})}}};
}

std::vector<Case> CompositeExamples() {
  const std::string step = "composite { position { x: 1 gravity: CENTER } opacity: 0.8 }";
  return {{{step}, {Arbitrary({kU8, {5, 13, 3}}), Arbitrary({kU8, {3, 7, 4}})}},
          {{step}, {Arbitrary({kU8, {5, 13, 4}}), Arbitrary({kU8, {3, 7, 4}})}}};
}

const Registration kPaste("paste", {.reference = PasteReference,
                                    .only_moves = true,
                                    .draw = DrawPaste,
                                    .examples = PasteExamples});
const Registration kBlend("blend", {.reference = BlendReference,
                                    .draw = DrawBlend,
                                    .examples = BlendExamples});
const Registration kComposite("composite", {.reference = CompositeReference,
                                            .draw = DrawComposite,
                                            .examples = CompositeExamples});

using PasteTest = OpTest;

TEST_F(PasteTest, MovesInwardFromEachGravityAndClips) {
  for (int gravity = 0; gravity <= v1::Position::Gravity_MAX; ++gravity) {
    for (const char* offset : {"x: 2 y: 1", "x: -3 y: -2", "x: 2147483647 y: -2147483648"}) {
      const std::string step = StrCat("paste { position { gravity: ", gravity, " ", offset, " } }");
      Add({step}, {Random({kU8, {2, 9, 30, 3}}), Random({kU8, {4, 13, 3}})});
      Add({step}, {Random({kF32, {9, 6}}), Random({kF32, {4, 13, 1}})});
      Add({step}, {Random({kI64, {2, 9, 8, 1}}), Random({kI64, {2, 3, 4, 1}})});
    }
  }
  Add({"paste { position { x: 1 gravity: BOTTOM_RIGHT } }"},
      {Zeros({kU8, {2, 3}}), ArrayOf({kU8, {1, 1}}, {7})},
      ArrayOf({kU8, {2, 3}}, {0, 0, 0, 0, 7, 0}));
  Add({"paste { position { x: 3 y: 2 } }", "flip { horizontal: true }"},
      {Random({kU8, {9, 80, 3}}), Random({kU8, {4, 70, 3}})});
  Check();
}

using BlendTest = OpTest;

TEST_F(BlendTest, MixesAnyTensors) {
  for (const auto& [dtype, channels] : Formats({{kU8, 3}, {kF32, 1}, {kI16, 5}})) {
    for (const char* weight : {"", "weight: 0", "weight: 0.3", "weight: 1", "weight: -1.7"}) {
      Add({StrCat("blend { ", weight, " }")},
          {Random({dtype, {2, 18, 67, channels}}), Random({dtype, {18, 67, channels}})});
    }
  }
  for (const Shape& shape : {Shape{}, {70}, {0, 3}, {3, 5, 70}}) {
    Add({"blend {}"}, {Random({kF32, shape}), Random({kF32, shape})});
  }
  const Array finite = ArrayOf({kF32, {2}}, {0.1, -3});
  const Array wild = ArrayOf({kF32, {2}}, {kNan, kInfinity});
  Add({"blend { weight: 0 }"}, {finite, wild}, finite);
  Add({"blend { weight: 1 }"}, {wild, finite}, finite);
  Check();
}

using CompositeTest = OpTest;

TEST_F(CompositeTest, CoversImagesWithAndWithoutAlpha) {
  const std::tuple<DataType, int, int> formats[] = {{kU8, 3, 4},  {kU8, 4, 4},  {kU8, 1, 1},
                                                    {kU16, 2, 2}, {kF32, 3, 4}, {kF32, 4, 4}};
  for (const auto& [dtype, below, above] : formats) {
    const auto random = [&, type = dtype](const Shape& shape) {
      return IsFloat(type) ? Random({type, shape}, -0.2, 1.2) : Random({type, shape});
    };
    for (const char* fields :
         {"", "opacity: 0", "opacity: 0.4 position { x: -2 y: 1 gravity: BOTTOM_RIGHT }"}) {
      Add({StrCat("composite { ", fields, " }")},
          {random({2, 21, 80, below}), random({18, 67, above})});
    }
  }
  Check();
}

TEST_F(CompositeTest, TakesTheStepsAfterIt) {
  ExpectFused({.steps = {"name: 'marked' composite { position { x: 9 y: 2 } }",
                         "crop { x: 11 width: 15 height: 7 }", "normalize { mean: [1, 2, 3] }",
                         "transpose { perm: [2, 0, 1] }"},
               .inputs = {Random({kU8, {9, 30, 3}}), Random({kU8, {6, 8, 4}})},
               .kept = {"marked"}},
              "pad overlay");
}

TEST(OverlayRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  const TensorDesc quantized{kU8, {4, 5, 3}, Quantization{2, 0}};
  ExpectRefused({
      {{"paste { position { gravity: 10 } }"}, {image, image}, "gravity"},
      {{"paste {}"}, {image, {kU8, {4, 5, 4}}}, "channels"},
      {{"paste {}"}, {image, {kF32, {4, 5, 3}}}, "type"},
      {{"paste {}"}, {image, quantized}, "quantization"},
      {{"paste {}"}, {image, {kU8, {2, 4, 5, 3}}}, "number of images"},
      {{"paste {}"}, {image, {kU8, {0, 5, 3}}}, "cannot be 0"},
      {{"blend {}"}, {image, {kU8, {4, 6, 3}}}, "shape"},
      {{"blend { weight: nan }"}, {image, image}, "weight"},
      {{"blend {}"}, {{kF64, {4}}, {kF64, {4}}}, "FLOAT64"},
      {{"composite { position { gravity: -1 } }"}, {image, image}, "gravity"},
      {{"composite { opacity: 1.1 }"}, {image, image}, "opacity"},
      {{"composite { opacity: nan }"}, {image, image}, "opacity"},
      {{"composite {}"}, {image, {kU8, {4, 5, 2}}}, "colour channels"},
      {{"composite {}"}, {quantized, quantized}, "not quantized"},
      {{"composite {}"}, {{kI16, {4, 5}}, {kI16, {4, 5}}}, "INT16"},
  });
}

}  // namespace
}  // namespace pixmill::test
