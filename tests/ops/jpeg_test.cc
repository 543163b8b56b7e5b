// The device's JPEG decoder against the host's.
#include <algorithm>
#include <array>

#include "server/codec/baseline_jpeg.h"
#include "tests/support/jpeg_cases.h"
#include "tests/support/jpeg_mutations.h"
#include "tests/support/op_request.h"
#include "tests/support/reference.h"

namespace pixmill::test {
namespace {

using codec::Color;
using samples::File;
using samples::JpegOptions;
using samples::operator+;  // NOLINT(misc-unused-using-decls): it is used, unqualified.

constexpr char kLaunches[] =
    "jpeg_prepare jpeg_unstuff jpeg_sync jpeg_link jpeg_starts jpeg_idct jpeg_pixels";

enum Sampling { kGrey, k444, k422, k420 };
constexpr std::array kSamplings = {kGrey, k444, k422, k420};

File Photo(int width, int height, Sampling sampling, JpegOptions options, int roughness = 40) {
  options.subsample_x = sampling >= k422 ? 2 : 1;
  options.subsample_y = sampling == k420 ? 2 : 1;
  const int channels = sampling == kGrey ? 1 : 3;
  return samples::Jpeg(
      samples::Scene(width, height, channels, roughness, Seed() + width * 64 + height), options);
}

File::iterator FindMarker(File& file, uint8_t code) {
  const std::array<uint8_t, 2> marker = {0xff, code};
  return std::search(file.begin(), file.end(), marker.begin(), marker.end());
}

File WithoutHuffmanTables(File file) {
  for (auto at = FindMarker(file, 0xc4); at != file.end(); at = FindMarker(file, 0xc4)) {
    file.erase(at, at + 2 + (at[2] << 8 | at[3]));
  }
  return file;
}

File WithSteps(File file, uint8_t step) {
  std::fill_n(FindMarker(file, 0xdb) + 5, 64, step);
  return file;
}

// Short subsequences and small groups put many edges into a small file.
Tuning Fine() { return JpegForm(9, 8, 8); }
Tuning GpuForm() { return JpegForm(33, 128, 256); }

class JpegTest : public OpTest {
 protected:
  Report CheckOnDevice(const Tuning& form = Fine(), bool guarded = true) {
    return Check({.tuning = form, .guarded = guarded, .way = Way::kDevice});
  }

  // No case may be left to the host, and all must share one batch.
  void ExpectDeviceDecodesAll(const Tuning& form = Fine(), bool guarded = true) {
    const Report report = CheckOnDevice(form, guarded);
    for (size_t i = 0; i < report.outcomes.size(); ++i) {
      EXPECT_EQ(report.outcomes[i].decoded_on_device, 1) << "case " << i;
      EXPECT_EQ(report.outcomes[i].KernelNames(), kLaunches) << "case " << i;
    }
    EXPECT_EQ(report.largest_batch, std::ssize(report.outcomes));
  }
};

TEST_F(JpegTest, MatchesTheHostAtEverySmallSize) {
  constexpr std::array kQualities = {5, 50, 90, 100};
  for (int width = 1; width <= 40; ++width) {
    for (const Sampling sampling : kSamplings) {
      if (!WideSweep()) {
        const int height = (width * 7 + sampling * 11) % 40 + 1;
        Add(DecodeCase(Photo(width, height, sampling, {.quality = kQualities[width % 4]}, 255)));
        continue;
      }
      for (const int quality : kQualities) {
        for (int height = 1; height <= 40; ++height) {
          Add(DecodeCase(
              Photo(width, height, sampling, {.quality = quality}, height % 2 == 0 ? 40 : 255)));
        }
        // Guard bands take most of the time, and where a kernel writes follows from the size.
        ExpectDeviceDecodesAll(width % 2 == 0 ? Fine() : GpuForm(), /*guarded=*/quality == 100);
      }
    }
  }
  if (!WideSweep()) ExpectDeviceDecodesAll();
}

TEST_F(JpegTest, FollowsRestartsAndOptimisedTablesAcrossWorkGroups) {
  for (const Tuning& form : {Fine(), GpuForm()}) {
    for (const Sampling sampling : kSamplings) {
      for (const int interval : {0, 1, 7}) {
        const JpegOptions options{.restart_interval = interval,
                                  .quality = 95,
                                  .optimize = (interval + sampling) % 2 == 0};
        Add(DecodeCase(Photo(231, 170, sampling, options)));
      }
      Add(DecodeCase(Photo(60, 50, sampling, {.long_codes = true})));
    }
    ExpectDeviceDecodesAll(form);
  }
}

// In these a wrong guess can stay wrong for long.
TEST_F(JpegTest, DecodesScansThatRepeatOrNeverEndABlock) {
  samples::Image spotted{400, 300, 3, 8, std::vector<int>(size_t{400} * 300 * 3, 255)};
  for (const int at : {4, 150'000, 150'700}) spotted.values[at] = 0;
  for (int form = 0; form < 8; ++form) {
    const JpegOptions options{.subsample_x = 1 + form % 2,
                              .subsample_y = 1 + form % 2,
                              .restart_interval = form / 4 * 101,
                              .optimize = form % 4 >= 2};
    Add(DecodeCase(samples::Jpeg(spotted, options), Color::kGray));
  }
  Add(DecodeCase(Photo(90, 80, k420, {}, 255)));
  Add(DecodeCase(Photo(50, 40, k444, {.space = samples::JpegSpace::kRgb})));
  ExpectDeviceDecodesAll();
}

TEST_F(JpegTest, GivesEveryOrientationColorAndDepth) {
  for (int orientation = 1; orientation <= 8; ++orientation) {
    const JpegOptions options{.exif = samples::Exif(orientation, false), .quality = 90};
    Add(DecodeCase(Photo(1 + orientation % 3, 9, k420, options)));
    for (const Color color : {Color::kGray, Color::kRgb, Color::kBgr, Color::kRgba, Color::kBgra}) {
      const Sampling sampling = kSamplings[(orientation + static_cast<int>(color)) % 4];
      const File file = Photo(21 + orientation, 18 + orientation / 2, sampling, options, 120);
      Add(DecodeCase(file, color));
      Add(DecodeCase(file, color, kU16));
    }
  }
  ExpectDeviceDecodesAll();
}

TEST_F(JpegTest, MakesAnyWindowInEveryOrientationAndSampling) {
  std::mt19937 random(Seed());
  const auto part_of = [&](int64_t size) {
    const auto ends = std::minmax({random() % size, random() % size});
    return std::pair<int64_t, int64_t>(ends.first, ends.second - ends.first + 1);
  };
  for (int orientation = 1; orientation <= 8; ++orientation) {
    for (const Sampling sampling : kSamplings) {
      const JpegOptions options{.restart_interval = orientation % 3 * 5,
                                .exif = samples::Exif(orientation, false),
                                .mcu_rows = sampling != k420 && orientation % 4 == 0 ? 2 : 1};
      const Case whole = DecodeCase(Photo(140 + orientation, 77 + sampling, sampling, options));
      const int64_t height = whole.expected->desc.shape[0];
      const int64_t width = whole.expected->desc.shape[1];
      Add(WindowCase(whole, {1, 1, width - 1, height - 1}));
      // Its chroma comes from the blocks around it too.
      Add(WindowCase(whole, {16, 16, 16, 16}));
      for (int i = 0; i < (WideSweep() ? 40 : 2); ++i) {
        const auto [left, columns] = part_of(width);
        const auto [top, rows] = part_of(height);
        Add(WindowCase(whole, {left, top, columns, rows}));
      }
    }
  }
  for (const Outcome& outcome : CheckOnDevice().outcomes) EXPECT_EQ(outcome.decoded_on_device, 1);
}

TEST_F(JpegTest, TakesMemoryForAWindowAloneButChecksTheWholeScan) {
  File file = Photo(400, 400, k420, {.restart_interval = 50, .quality = 50}, 5);
  Add(WindowCase(DecodeCase(file), {100, 30, 40, 40}));
  FindMarker(file, 0xd7)[-9] = 0xff;
  Add(WindowCase(DecodeCase(file), {100, 30, 40, 40}));
  const Report report = CheckOnDevice();
  EXPECT_EQ(report.outcomes[0].decoded_on_device, 1);
  EXPECT_LT(report.outcomes[0].device_bytes, 400 * 400);
  EXPECT_EQ(report.outcomes[1].decoded_on_device, 0);
}

TEST_F(JpegTest, BothDecodersMakeOnlyWhatARandomCropReads) {
  const Case whole = DecodeCase(Photo(400, 400, k420, {.quality = 50}, 5));
  const std::string anywhere =
      "parameters { field: 'x' uniform { high: 360 } } "
      "parameters { field: 'y' uniform { high: 360 } } crop { width: 40 height: 40 }";
  const std::string resize = "resize { filter: LINEAR_ANTIALIAS width: 24 height: 24 }";
  const std::vector<std::vector<std::string>> crops = {
      {anywhere},
      {anywhere, resize},
      {anywhere, "flip { horizontal: true }", "transpose { perm: [2, 0, 1] }"},
      {"name: 'all' flip { vertical: true }", "name: 'one' " + anywhere,
       "name: 'other' inputs: 'all' " + anywhere, "inputs: ['one', 'other'] one_of {}"}};
  for (const bool on_device : {false, true}) {
    for (const std::vector<std::string>& steps : crops) {
      Case cut = whole;
      cut.steps.insert(cut.steps.end(), steps.begin(), steps.end());
      cut.expected = Reference({steps, {*whole.expected}}).value();
      if (!on_device) {
        const Plan plan = PlanOf(cut).value();
        EXPECT_LE(plan.buffers[plan.before.at(0).output].bytes, 40 * 40 * 3) << steps.back();
      }
      Add(cut);
    }
    for (const Outcome& outcome : (on_device ? CheckOnDevice() : Check()).outcomes) {
      EXPECT_EQ(outcome.decoded_on_device, on_device);
      EXPECT_LT(outcome.device_bytes, 400 * 400);
    }
  }
}

TEST_F(JpegTest, TakesWhatCamerasAndVideoToolsWrite) {
  const File plain = Photo(45, 37, k422, {.quality = 80});
  Add(DecodeCase(WithoutHuffmanTables(plain)));
  Add(DecodeCase({plain.begin(), plain.end() - 2}));
  Add(DecodeCase(plain + File(100'000)));
  Add(DecodeCase(plain + Photo(64, 64, k444, {.restart_interval = 2})));
  for (const Sampling sampling : {kGrey, k444, k422}) {
    Add(DecodeCase(Photo(45, 37, sampling, {.mcu_rows = 2})));
  }
  ExpectDeviceDecodesAll();
}

TEST_F(JpegTest, LeavesOtherKindsToTheHostAtOnce) {
  const samples::Image image = samples::Noise(3);
  Add(DecodeCase(samples::Jpeg(image, {.scans = samples::JpegScans::kProgressive})));
  Add(DecodeCase(samples::Jpeg(image, {.scans = samples::JpegScans::kOnePerChannel})));
  Add(DecodeCase(samples::Jpeg(image, {.subsample_x = 4})));
  Add(DecodeCase(samples::Jpeg(image, {.subsample_y = 2})));
  Add(DecodeCase(samples::Jpeg(image, {.arithmetic = true})));
  Add(DecodeCase(samples::Jpeg(samples::Noise(4))));
  Add(DecodeCase(samples::Png(image)));
  for (const Outcome& outcome : CheckOnDevice().outcomes) EXPECT_EQ(outcome.KernelNames(), "");
}

TEST_F(JpegTest, HandsAFaultyFileToTheHostWithoutHarmToItsBatch) {
  const File sound = Photo(64, 48, k420, {.restart_interval = 2});
  File misnumbered = sound;
  FindMarker(misnumbered, 0xd1)[1] = 0xd2;
  File padded = sound;
  padded.insert(FindMarker(padded, 0xd1), 0xff);
  // Each subsequence is in step with the bits, but only the first knows its place in the MCU.
  File unsteady =
      Photo(260, 260, k444, {.space = samples::JpegSpace::kRgb, .restart_interval = 9999});
  ASSERT_GT(unsteady.size(), 170'000);

  Add(DecodeCase(sound));
  for (const File& file : {File(sound.begin(), sound.end() - 40), misnumbered, padded, unsteady,
                           WithSteps(sound, 9), WithSteps(sound, 255)}) {
    Add(DecodeCase(file));
  }
  const Report report = CheckOnDevice(GpuForm());
  EXPECT_EQ(report.largest_batch, std::ssize(report.outcomes));
  for (size_t i = 0; i < report.outcomes.size(); ++i) {
    EXPECT_EQ(report.outcomes[i].KernelNames(), kLaunches) << "case " << i;
    EXPECT_EQ(report.outcomes[i].decoded_on_device, i == 0 ? 1 : 0) << "case " << i;
  }
}

TEST_F(JpegTest, RepeatsOnlyThePlanThatFoundTheFault) {
  const File file = WithSteps(Photo(30, 20, k420, {}), 40);
  Case twice = DecodeCase(file);
  twice.inputs = {FileOf({file.begin(), file.begin() + 301}),
                  FileOf({file.begin() + 301, file.end()})};
  twice.steps = {"concat {}", "name: 'kept' decode {}", "crop { width: 30 height: 20 }",
                 "encode { format: PNG }", "decode {}"};
  twice.kept = {"kept"};
  Add(twice);
  const Outcome outcome = CheckOnDevice().outcomes.at(0);
  EXPECT_EQ(outcome.KernelNames(), StrCat("concat ", kLaunches));
  EXPECT_EQ(outcome.decoded_on_device, 0);
  EXPECT_EQ(outcome.placements.size(), 1);
}

TEST_F(JpegTest, GivesTheHostsPixelsOrErrorForMutatedFiles) {
  std::mt19937 random(Seed());
  int on_device = 0;
  int handed_back = 0;
  for (int round = 0; round < (WideSweep() ? 200 : 4); ++round) {
    const JpegOptions options{
        .restart_interval = round % 3, .quality = 100 - round * 13 % 97, .optimize = round % 5 < 2};
    const File file = Photo(33 + round % 31, 41, kSamplings[round % 4], options);
    for (int i = 0; i < 100; ++i) Add(DecodeCase(Mutated(file, random)));
    for (const Outcome& outcome : CheckOnDevice(round % 7 == 3 ? GpuForm() : Fine()).outcomes) {
      on_device += outcome.decoded_on_device;
      handed_back += !outcome.kernels.empty() && outcome.decoded_on_device == 0 ? 1 : 0;
    }
  }
  std::printf("%d decoded on the device, %d handed back\n", on_device, handed_back);
  EXPECT_GT(on_device, 40);
  EXPECT_GT(handed_back, 40);
}

TEST(JpegPlanTest, DecodesOnTheHostWhereTheDeviceWouldLackMemory) {
  const Case source = DecodeCase(Photo(100, 100, k444, {}));
  for (const int64_t most : {40'000, 4'000'000}) {
    const auto planned = StartPlanning(source, {.max_tensor_bytes = most});
    ASSERT_TRUE(planned.ok()) << planned.status();
    Planner& planner = *(*planned)->planner;
    planner.set_way_chooser([](const Offer& /*offer*/) { return Way::kDevice; });
    const StatusOr<Plan> plan = planner.Next(DefaultTraits());
    ASSERT_TRUE(plan.ok()) << plan.status();
    EXPECT_EQ(plan->attempts.size(), most > 40'000 ? 1 : 0);
    EXPECT_EQ(plan->before.size(), most > 40'000 ? 0 : 1);
  }
}

}  // namespace
}  // namespace pixmill::test
