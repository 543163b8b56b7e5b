#include <algorithm>
#include <cmath>

#include "tests/support/op_registry.h"
#include "tests/support/op_tester.h"
#include "tests/support/reference_image.h"

namespace pixmill::test {
namespace {

// As in Pillow, the corners and their distance are floats. No taps give 0.
std::vector<Taps> TapsOfBox(v1::Resize::Filter filter, float low, float high, int64_t source,
                            int64_t outputs) {
  std::vector<Taps> taps(outputs);
  const auto side = static_cast<float>(source);
  if (!std::isfinite(low) || !std::isfinite(high) || low > high || high < 0 || low > side) {
    return taps;
  }
  low = std::max(low, 0.0F);
  const double step = (std::min(high, side) - low) / static_cast<double>(outputs);
  for (int64_t i = 0; i < outputs; ++i) {
    const double centre = low + (static_cast<double>(i) + 0.5) * step;
    taps[i] = filter == v1::Resize::NEAREST ? Taps{{std::min(Floor(centre), source - 1), 1}}
                                            : PillowTaps(filter, centre, step, source);
  }
  return taps;
}

Array CropResizeReference(const v1::Step& step, const Inputs& inputs) {
  const v1::CropResize& fields = step.crop_resize();
  const auto filter = fields.filter() != 0 ? fields.filter() : v1::Resize::LINEAR_ANTIALIAS;
  const Array image = AsImages(inputs[0]);
  const int64_t height = fields.height() > 0 ? fields.height() : fields.width();
  const bool bytes = image.desc.dtype == kU8;
  Array output{Sized(image, fields.width(), height)};
  output.desc.shape[0] = inputs[1].desc.shape[0];
  for (int64_t box = 0; box < output.desc.shape[0]; ++box) {
    Array cut = image;
    for (const int axis : PassAxes(fields.pass_order(), image, fields.width(), height)) {
      const double* corners = &inputs[1].values[4 * box + (axis == 1 ? 1 : 0)];
      const std::vector<Taps> taps =
          TapsOfBox(filter, static_cast<float>(corners[0]), static_cast<float>(corners[2]),
                    image.desc.shape[axis], output.desc.shape[axis]);
      cut = bytes ? PillowPass(cut, axis, taps) : FilteredAlong(cut, axis, taps);
    }
    output.values.insert(output.values.end(), cut.values.begin(), cut.values.end());
  }
  return bytes || filter == v1::Resize::NEAREST ? output : Inexact(std::move(output), image);
}

Array BoxesOf(const std::vector<double>& corners, DataType dtype = kF32) {
  return ArrayOf({dtype, {std::ssize(corners) / 4, 4}}, corners);
}

std::string DrawCropResize(StepDraw& draw) {
  draw.AddInput(BoxesOf({0.3, 1.2, 17.7, 9.1, 2.5, 0, 4.25, 33.3}));
  return draw.Size();
}

std::vector<Case> CropResizeExamples() {
  const Array boxes = BoxesOf({0.3, 1.2, 66.7, 38.1, 5, 5, 4, 9});
  const Array image = WithGaps(Arbitrary({kU8, {39, 67, 3}}), 0, 2);
  return {
      {{"crop_resize { width: 5 height: 3 }"}, {image, boxes}},
      {{"crop_resize { width: 66 height: 2 pass_order: PILLOW_13 }"}, {image, boxes}},
      {{"crop_resize { width: 2 filter: HAMMING }"}, {Arbitrary({kF16, {5, 6, 5}}), boxes}},
  };
}

std::vector<Case> TypicalCropResizes() {
  std::vector<Case> cases =
      OnPhotos({{"crop_resize { width: 224 }"},
                {"crop_resize { width: 224 filter: CUBIC_ANTIALIAS }", "normalize {}"}});
  for (Case& each : cases) each.inputs.push_back(Zeros({kF32, {100, 4}}));
  return cases;
}

std::vector<Sketch> ExtremeCropResizes() {
  return {{{"crop_resize { width: 1 }"}, {{kU8, {30'000, 30'000, 3}}, {kF32, {10'000, 4}}}}};
}

const Registration kCropResize("crop_resize", {.reference = CropResizeReference,
                                               .draw = DrawCropResize,
                                               .examples = CropResizeExamples,
                                               .typical = TypicalCropResizes,
                                               .extremes = ExtremeCropResizes});

class CropResizeTest : public OpTest {
 protected:
  // Within a square of this side.
  Array RandomBoxes(int64_t count, double side) {
    Array boxes = Random({kF32, {count, 4}}, 0, side);
    for (int64_t i = 0; i < 2 * count; ++i) {
      double* low = &boxes.values[i / 2 * 4 + i % 2];
      if (low[0] > low[2]) std::swap(low[0], low[2]);
    }
    return boxes;
  }
};

TEST_F(CropResizeTest, GivesPillowsBytesAroundTileEdges) {
  const Array image = Random({kU8, {150, 140, 3}});
  for (const char* filter :
       {"NEAREST", "BOX", "LINEAR_ANTIALIAS", "CUBIC_ANTIALIAS", "LANCZOS_ANTIALIAS", "HAMMING"}) {
    for (const char* size : {"width: 1", "width: 65 height: 33", "width: 139 height: 7"}) {
      Add({StrCat("crop_resize { pass_order: PILLOW_13 filter: ", filter, " ", size, " }")},
          {image, RandomBoxes(2, 140)});
    }
  }
  Add({"crop_resize { width: 5 }"}, {Random({kU8, {1, 1, 3}}), RandomBoxes(2, 1)});
  Check();
}

TEST_F(CropResizeTest, ClipsBoxesAndGivesZerosForBadOnes) {
  const Array image = Random({kU8, {20, 30, 3}}, 1, 255);
  Add({"crop_resize { width: 7 }"},
      {image, BoxesOf({0, 0, 30, 20, -5, -1e30, 1e30, 9, 3, 4, 3, 4, 30, 20, 30, 20})});
  Add({"crop_resize { width: 7 }"}, {image, BoxesOf({9,  0, 8, 20,   0, 21, 30, 25, -9,        0,
                                                     -1, 9, 0, kNan, 9, 9,  0,  0,  kInfinity, 9})},
      Zeros({kU8, {5, 7, 7, 3}}));
  Check();
}

TEST_F(CropResizeTest, TakesEachTypeAndView) {
  const char* step = "crop_resize { width: 9 height: 20 filter: CUBIC_ANTIALIAS }";
  for (const PixelFormat& format : Formats({{kU8, 5}, {kF32, 2}})) {
    Add({step}, {Random({format.dtype, {1, 41, 23, format.channels}}), RandomBoxes(3, 23)});
  }
  const Array image = Random({kU8, {41, 23, 3}});
  for (const DataType dtype : {kF64, kI64})
    Add({step}, {image, BoxesOf({1.1, 2, 19.3, 40}, dtype)});
  Add({step}, {ViewOf(image, {41, 23, 3}, {23, 1, 943}), WithGaps(RandomBoxes(3, 23), 0, 1)});
  Add({step, "crop { x: 2 y: 11 width: 5 height: 7 }", "flip { horizontal: true }"},
      {image, RandomBoxes(3, 23)});
  Add({"name: 'boxes' inputs: ['b', 'b'] add {}", StrCat("inputs: ['a', 'boxes'] ", step)},
      {image, RandomBoxes(3, 11)});
  Add({step}, {image, Zeros({kF32, {0, 4}})});
  Add({step}, {image, Zeros({kF32, {0}})});
  Check();
}

TEST_F(CropResizeTest, TakesTwoLaunchesWithLaterStepsForAnyNumberOfBoxes) {
  for (const int64_t count : {1, 1000}) {
    Add({"crop_resize { width: 3 }", "normalize { mean: [1, 2, 3] }",
         "transpose { perm: [0, 3, 1, 2] }"},
        {Random({kU8, {7, 7, 3}}), RandomBoxes(count, 7)});
  }
  for (const Outcome& outcome : Check().outcomes) {
    EXPECT_EQ(outcome.KernelNames(), "box_taps crop_resize");
  }
}

TEST(CropResizeRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  const TensorDesc boxes{kF32, {2, 4}};
  const std::string step = "crop_resize { width: 3 }";
  ExpectRefused({
      {{"crop_resize {}"}, {image, boxes}, "width"},
      {{"crop_resize { width: 3 height: -1 }"}, {image, boxes}, "height"},
      {{"crop_resize { width: 3 filter: LINEAR }"}, {image, boxes}, "LINEAR_ANTIALIAS"},
      {{"crop_resize { width: 3 pass_order: 9 }"}, {image, boxes}, "pass_order"},
      {{step}, {image, {kF32, {2, 5}}}, "[N,4]"},
      {{step}, {image, {kBool, {2, 4}}}, "[N,4]"},
      {{step}, {{kU8, {2, 4, 5, 3}}, boxes}, "one image"},
      {{"crop_resize { width: 99999 }"}, {image, boxes}, "max-tensor-bytes", 0, Reason::kOverLimit},
  });
}

}  // namespace
}  // namespace pixmill::test
