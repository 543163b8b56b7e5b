// The operators that adjust colours. tests/python/test_color.py compares them with Pillow itself.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "absl/strings/str_join.h"
#include "server/engine/batch_runner.h"
#include "tests/support/op_registry.h"
#include "tests/support/reference_color.h"
#include "tests/support/reference_image.h"

namespace pixmill::test {
namespace {

bool HasBytes(const Inputs& inputs) { return inputs[0].desc.dtype == kU8; }

Array WithLevels(const Inputs& inputs, const std::function<double(double)>& change) {
  return WithPlanes(inputs[0], [&](Planes& planes) {
    for (auto& plane : planes) std::ranges::transform(plane, plane.begin(), change);
  });
}

// `base` gives what a factor of 0 leaves of a colour at a pixel.
Array WithBase(const Inputs& inputs, const v1::Enhancement& enhancement,
               const std::function<double(const Planes&, size_t, size_t)>& base) {
  return WithPlanes(inputs[0], [&](Planes& planes) {
    const Planes old = planes;
    for (size_t c = 0; c < old.size(); ++c) {
      for (size_t i = 0; i < old[c].size(); ++i) {
        planes[c][i] = Enhanced(base(old, c, i), old[c][i], enhancement.factor(), HasBytes(inputs));
      }
    }
  });
}

Array BrightnessReference(const v1::Step& step, const Inputs& inputs) {
  return WithBase(inputs, step.brightness(), [](const Planes&, size_t, size_t) { return 0.0; });
}

Array ContrastReference(const v1::Step& step, const Inputs& inputs) {
  double mean = 0;
  return WithBase(inputs, step.contrast(), [&](const Planes& planes, size_t c, size_t pixel) {
    if (c > 0 || pixel > 0) return mean;
    double sum = 0;
    for (size_t i = 0; i < planes[0].size(); ++i) sum += GreyAt(planes, i, HasBytes(inputs));
    mean = sum / static_cast<double>(planes[0].size());
    return mean = HasBytes(inputs) ? std::floor(mean + 0.5) : mean;
  });
}

Array SaturationReference(const v1::Step& step, const Inputs& inputs) {
  return WithBase(inputs, step.saturation(), [&](const Planes& planes, size_t, size_t pixel) {
    return GreyAt(planes, pixel, HasBytes(inputs));
  });
}

Array SharpnessReference(const v1::Step& step, const Inputs& inputs) {
  const auto width = static_cast<size_t>(Width(AsImages(inputs[0])));
  return WithBase(inputs, step.sharpness(), [&](const Planes& planes, size_t c, size_t i) {
    const std::vector<double>& plane = planes[c];
    if (i < width || i + width >= plane.size() || i % width == 0 || i % width == width - 1) {
      return plane[i];
    }
    double sum = 4 * plane[i];
    for (const size_t at : {i - width, i, i + width})
      sum += plane[at - 1] + plane[at] + plane[at + 1];
    return HasBytes(inputs) ? std::round(sum / 13) : sum / 13;
  });
}

// Bytes take Pillow's way, which keeps quotients in floats and the hue and saturation in bytes.
std::array<double, 3> WithTurnedHue(std::array<double, 3> rgb, double shift, bool bytes) {
  const auto single = [&](double x) { return bytes ? Stored(kF32, x) : x; };
  const auto [least, most] = std::ranges::minmax(rgb);
  if (least == most) return rgb;
  const auto below = [&, low = least, high = most](int c) {
    return single((high - rgb[c % 3]) / (high - low));
  };
  const auto top = static_cast<int>(std::ranges::max_element(rgb) - rgb.begin());
  double hue = single(std::fmod(single(2 * top + below(top + 2) - below(top + 1)) / 6 + 1, 1));
  double saturation = single((most - least) / most);
  if (bytes) {
    hue = std::fmod(std::floor(hue * 255) + std::trunc(shift * 255) + 256, 256) / 255;
    saturation = std::floor(saturation * 255) / 255;
  } else {
    hue += shift + 1;
  }
  for (int c = 0; c < 3; ++c) {
    const double place = std::fmod(5 - 2 * c + 6 * hue, 6);
    rgb[c] = most * (1 - saturation * std::clamp(std::min(place, 4 - place), 0.0, 1.0));
    if (bytes) rgb[c] = std::round(rgb[c]);
  }
  return rgb;
}

Array HueReference(const v1::Step& step, const Inputs& inputs) {
  return WithPlanes(inputs[0], [&](Planes& planes) {
    for (size_t i = 0; planes.size() == 3 && i < planes[0].size(); ++i) {
      const auto rgb = WithTurnedHue({planes[0][i], planes[1][i], planes[2][i]}, step.hue().shift(),
                                     HasBytes(inputs));
      for (size_t c = 0; c < 3; ++c) planes[c][i] = rgb[c];
    }
  });
}

Array InvertReference(const v1::Step& /*step*/, const Inputs& inputs) {
  return WithLevels(inputs, [&](double x) { return (HasBytes(inputs) ? 255 : 1) - x; });
}

Array PosterizeReference(const v1::Step& step, const Inputs& inputs) {
  const double levels = 1 << step.posterize().bits();
  const double size = (HasBytes(inputs) ? 256 : 1) / levels;
  return WithLevels(
      inputs, [&](double x) { return std::clamp(std::floor(x / size), 0.0, levels - 1) * size; });
}

Array SolarizeReference(const v1::Step& step, const Inputs& inputs) {
  const double white = HasBytes(inputs) ? 255 : 1;
  const double threshold =
      step.solarize().has_threshold() ? step.solarize().threshold() : white / 2;
  if (step.solarize().has_add()) {
    const double add = std::floor(step.solarize().add());
    return WithLevels(inputs,
                      [&](double x) { return x < threshold ? std::min(x + add, white) : x; });
  }
  return WithLevels(inputs, [&](double x) { return x < threshold ? x : white - x; });
}

Array AutocontrastReference(const v1::Step& /*step*/, const Inputs& inputs) {
  return WithPlanes(inputs[0], [&](Planes& planes) {
    for (auto& plane : planes) {
      const auto [lowest, highest] = std::ranges::minmax(plane);
      if (lowest == highest) continue;
      const double scale = (HasBytes(inputs) ? 255 : 1) / (highest - lowest);
      for (double& x : plane) {
        x = x * scale - lowest * scale;
        if (HasBytes(inputs)) x = std::floor(x);
      }
    }
  });
}

Array EqualizeReference(const v1::Step& /*step*/, const Inputs& inputs) {
  return WithPlanes(inputs[0], [&](Planes& planes) {
    for (auto& plane : planes) {
      std::array<int64_t, 256> counts{};
      for (double& x : plane) {
        if (!HasBytes(inputs)) x = std::floor(static_cast<float>(x) * 255.999F);
        ++counts.at(Floor(x));
      }
      const int64_t step = (std::ssize(plane) - counts.at(Floor(std::ranges::max(plane)))) / 255;
      std::exclusive_scan(counts.begin(), counts.end(), counts.begin(), step / 2);
      for (double& x : plane) {
        if (step > 0) x = static_cast<double>(std::min<int64_t>(counts.at(Floor(x)) / step, 255));
        if (!HasBytes(inputs)) x /= 255;
      }
    }
  });
}

Array LookUpReference(const v1::Step& step, const Inputs& inputs) {
  const auto& table = step.look_up().table();
  const DataType dtype = TypeOr(step.look_up().dtype(), kU8);
  return Generate({dtype, inputs[0].desc.shape}, [&](const Shape& index) {
    const int64_t entry =
        Floor(inputs[0].At(index)) + (table.size() > 256 ? 256 * index.back() : 0);
    return Stored(dtype, table[std::min(static_cast<int>(entry), table.size() - 1)]);
  });
}

std::string DrawFactor(StepDraw& draw) { return StrCat("factor: ", draw.Number(0, 2)); }
std::string DrawNoColorField(StepDraw& /*draw*/) { return ""; }

std::vector<Case> OnSmallPhoto(const std::string& step) {
  return {{{step}, {ColorImage({kU8, {11, 37, 3}})}}};
}

const Registration kBrightness("brightness", {.reference = BrightnessReference,
                                              .draw = DrawFactor,
                                              .examples = [] {
                                                return OnSmallPhoto("brightness { factor: 1.3 }");
                                              }});
const Registration kContrast("contrast",
                             {.reference = ContrastReference, .draw = DrawFactor, .examples = [] {
                                return std::vector<Case>{
                                    {{"contrast { factor: 1.3 }"},
                                     {ColorImage({kU8, {11, 37, 3}})}},
                                    {{"contrast { factor: 0.6 }", "transpose { perm: [2, 0, 1] }"},
                                     {ColorImage({kF32, {5, 7, 3}})}}};
                              }});
const Registration kSaturation("saturation", {.reference = SaturationReference,
                                              .draw = DrawFactor,
                                              .examples = [] {
                                                return OnSmallPhoto("saturation { factor: 1.3 }");
                                              }});
const Registration kSharpness("sharpness",
                              {.reference = SharpnessReference, .draw = DrawFactor, .examples = [] {
                                 return OnSmallPhoto("sharpness { factor: 1.3 }");
                               }});
const Registration kHue(
    "hue", {.reference = HueReference,
            .draw = [](StepDraw& draw) { return StrCat("shift: ", draw.Number(-0.5, 0.5)); },
            .examples =
                [] {
                  return std::vector<Case>{{{"flip { horizontal: true }", "hue { shift: 0.2 }"},
                                            {ColorImage({kU8, {11, 37, 3}})}}};
                }});
const Registration kInvert("invert", {.reference = InvertReference,
                                      .draw = DrawNoColorField,
                                      .examples = [] { return OnSmallPhoto("invert {}"); }});
const Registration kPosterize(
    "posterize", {.reference = PosterizeReference,
                  .draw = [](StepDraw& draw) { return StrCat("bits: ", draw.Below(9)); },
                  .examples = [] { return OnSmallPhoto("posterize { bits: 3 }"); }});
const Registration kSolarize(
    "solarize", {.reference = SolarizeReference,
                 .draw = [](StepDraw& draw) { return StrCat("threshold: ", draw.Number(0, 255)); },
                 .examples = [] { return OnSmallPhoto("solarize {}"); }});
const Registration kAutocontrast("autocontrast",
                                 {.reference = AutocontrastReference,
                                  .draw = DrawNoColorField,
                                  .examples = [] { return OnSmallPhoto("autocontrast {}"); }});
const Registration kEqualize("equalize", {.reference = EqualizeReference,
                                          .draw = DrawNoColorField,
                                          .examples = [] { return OnSmallPhoto("equalize {}"); }});
const Registration kLookUp(
    "look_up", {.reference = LookUpReference,
                .draw =
                    [](StepDraw& draw) {
                      return StrCat(
                          "table: ",
                          draw.Numbers(256 * draw.OneOf({int64_t{1}, draw.channels()}), -9, 300));
                    },
                .examples = [] { return OnSmallPhoto("look_up { table: [9, 300, 7] }"); }});

class ColorTest : public OpTest {
 protected:
  void AddOnColorImages(std::initializer_list<std::string> steps) {
    for (const std::string& step : steps) {
      for (Case& each : OnColorImages(step)) Add(std::move(each));
    }
  }
};

TEST_F(ColorTest, GivesEachLevelANewOne) {
  AddOnColorImages(
      {"brightness { factor: 1.3 }", "invert {}", "posterize { bits: 3 }", "solarize {}"});
  for (const char* step :
       {"brightness { factor: 0 }", "brightness { factor: 3e38 }", "posterize { bits: 0 }",
        "posterize { bits: 8 }", "solarize { threshold: 0 }", "solarize { threshold: 76.5 }",
        "solarize { threshold: 256 }"}) {
    Add({step}, {ColorImage({kU8, {20, 30, 4}})});
  }
  Add({"solarize { add: 60.9 threshold: 220 }"}, {ArrayOf({kU8, {1, 3}}, {0, 219, 220})},
      ArrayOf({kU8, {1, 3}}, {60, 255, 220}));
  Add({"solarize {}"}, {ArrayOf({kF32, {1, 2}}, {0.5, 0.25})});
  Add({"solarize { threshold: 0.25 }"}, {ArrayOf({kF32, {1, 2}}, {0.25, 0.125})});
  Check();
}

TEST_F(ColorTest, ChangesHueSaturationAndSharpness) {
  AddOnColorImages(
      {"hue { shift: -0.13 }", "saturation { factor: 1.7 }", "sharpness { factor: 1.9 }"});
  for (const char* step :
       {"hue {}", "hue { shift: 0.5 }", "hue { shift: -0.5 }", "saturation { factor: 0 }",
        "saturation { factor: 3e38 }", "sharpness { factor: 0.1 }"}) {
    Add({step}, {ColorImage({kU8, {40, 50, 3}})});
  }
  Check();
}

TEST_F(ColorTest, MeasuresEachImageAlone) {
  const auto steps = {"contrast { factor: 1.4 }", "autocontrast {}", "equalize {}"};
  for (const char* step : steps) {
    AddOnColorImages({step});
    Add({step}, {Random({kU8, {30, 30, 3}}, 7, 7)});
    // A work-group spans two of the first images, and all of the second.
    for (const int64_t side : {47, 9}) Add({step}, {Random({kU8, {4, side, side, 3}}, 30, 200)});
    Add({step, "transpose { perm: [0, 3, 1, 2] }"}, {Random({kU8, {2, 30, 40, 3}}, 20, 90)});
  }
  Check();
  for (const char* step : steps) Add({step}, {Random({kU8, {2, 50, 77, 3}}, 20, 190)});
  EXPECT_EQ(Check({.tuning = {{"level_tables.part_pixels", 1024}}}).outcomes[0].KernelNames(),
            "level_tables level_tables map_pixels");
}

TEST_F(ColorTest, LooksUpOneTableOrOneForEachChannel) {
  const auto step = [&](int64_t entries, const char* more) {
    return StrCat("look_up { table: [",
                  absl::StrJoin(Random({kF32, {entries}}, -50, 300).values, ","), "] ", more, " }");
  };
  const Array image = Random({kU8, {9, 31, 5}});
  for (const int64_t entries : {1, 21, 256, 5 * 256}) Add({step(entries, "")}, {image});
  Add({step(int64_t{5} * 256, "dtype: FLOAT16"), "crop { x: 0 y: 1 width: 31 height: 8 }"},
      {image});
  Check();
}

TEST_F(ColorTest, PicksChannelsAfterAStepThatMixesThem) {
  const std::string swap = "convert_color { source: RGB target: BGR }";
  const std::vector<std::string> steps = {"hue { shift: 0.3 } name: 'a1'",
                                          "brightness { factor: 0.8 } name: 'a2'",
                                          "convert_color { source: RGBA target: BGR } name: 'a3'",
                                          "saturation { factor: 0.4 } name: 'a4'", swap};
  ExpectFused({steps, {Random({kU8, {9, 31, 4}})}, std::nullopt, {"a1", "a2", "a3", "a4"}},
              "map_pixels");
}

TEST_F(ColorTest, JitterTakesTheSameFiveKernelsInAnyOrderFlippedOrNot) {
  std::array<std::string, 4> jitter = {"brightness { factor: 1.2 }", "contrast { factor: 0.8 }",
                                       "hue { shift: 0.05 }", "saturation { factor: 1.3 }"};
  const Array photo = Random({kU8, {50, 60, 3}});
  const auto chain = [&](bool flipped) {
    Case graph{{"resize { width: 40 height: 30 filter: LINEAR_ANTIALIAS }",
                StrCat("flip { horizontal: ", flipped, " }")},
               {photo}};
    graph.steps.insert(graph.steps.end(), jitter.begin(), jitter.end());
    graph.steps.insert(graph.steps.end(), {"gaussian_blur { sigma: 1 }",
                                           "normalize { mean: [1, 2, 3] stddev: [4, 5, 6] }"});
    return graph;
  };
  const std::vector<KernelSpec> kernels = KernelsOf(PlanOf(chain(false)).value());
  EXPECT_EQ(kernels.size(), 5U);
  do {
    for (const bool flipped : {false, true}) {
      EXPECT_TRUE(KernelsOf(PlanOf(chain(flipped)).value()) == kernels)
          << absl::StrJoin(jitter, " ");
    }
  } while (std::ranges::next_permutation(jitter).found);

  Case staged = chain(true);
  staged.steps.resize(6);
  for (int i = 0; i < 5; ++i) {
    staged.kept.push_back(StrCat("s", i));
    staged.steps[i] += StrCat(" name: 's", i, "'");
  }
  ExpectFused(staged, "resize_across resize_down level_tables map_pixels");
}

TEST(ColorRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  for (const char* name : {"brightness", "contrast", "saturation", "sharpness"}) {
    for (const char* fields : {"", "factor: -0.1", "factor: nan", "factor: 1e39"}) {
      ExpectRefused({{{StrCat(name, " { ", fields, " }")}, {image}, "factor"}});
    }
  }
  for (const char* step :
       {"brightness { factor: 1 }", "contrast { factor: 1 }", "saturation { factor: 1 }",
        "sharpness { factor: 1 }", "hue {}", "invert {}", "posterize { bits: 1 }", "solarize {}",
        "autocontrast {}", "equalize {}"}) {
    ExpectRefused({{{step}, {{kU8, {3, 4, 5}}}, "channels"},
                   {{step}, {{kI16, {4, 5, 3}}}, "UINT8"},
                   {{step}, {{kU8, {4, 5, 3}, Quantization{0.5F, 1}}}, "plain"},
                   {{step}, {{kU8, {0, 5, 3}}}, "inputs"},
                   {{step}, {{kU8, {5}}}, "inputs"}});
  }
  ExpectRefused({
      {{"hue { shift: 0.51 }"}, {image}, "shift"},
      {{"hue { shift: nan }"}, {image}, "shift"},
      {{"posterize {}"}, {image}, "bits"},
      {{"posterize { bits: 9 }"}, {image}, "bits"},
      {{"posterize { bits: -1 }"}, {image}, "bits"},
      {{"solarize { add: -1 }"}, {image}, "add"},
      {{"solarize { threshold: nan }"}, {image}, "threshold"},
      {{"look_up {}"}, {image}, "table"},
      {{StrCat("look_up { table: [", absl::StrJoin(std::vector<int>(512), ","), "] }")},
       {image},
       "table"},
      {{"look_up { table: 1 }"}, {{kF32, {4, 5}}}, "UINT8"},
      {{"look_up { table: 1 dtype: INT64 }"}, {image}, "dtype"},
  });
}

}  // namespace
}  // namespace pixmill::test
