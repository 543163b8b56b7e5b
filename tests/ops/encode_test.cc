// Encode as a step, and its JPEG encoder on the device against the host's.
#include "server/codec/encode.h"

#include "server/ops/operators.h"
#include "tests/support/jpeg_cases.h"
#include "tests/support/op_registry.h"
#include "tests/support/op_tester.h"
#include "tests/support/sample_images.h"

namespace pixmill::test {
namespace {

using codec::Subsampling;

constexpr char kEncoderKernels[] = "jpeg_code jpeg_join jpeg_stuff";

Array SceneToEncode(int width, int height, int channels, int roughness) {
  const samples::Image image = samples::Scene(width, height, channels, roughness, Seed() + width);
  return {{kU8, {height, width, channels}}, {image.values.begin(), image.values.end()}};
}

// It must give libjpeg-turbo's bytes.
Case JpegEncodeCase(const Array& image, int quality, Subsampling subsampling = Subsampling::k420) {
  constexpr std::array kNames = {"YUV420", "YUV422", "YUV444"};
  const codec::Encoding encoding{
      .format = codec::Format::kJpeg, .quality = quality, .subsampling = subsampling};
  return {{StrCat("encode { format: JPEG quality: ", quality,
                  " subsampling: ", kNames[static_cast<int>(subsampling)], " }")},
          {image},
          FileOf(codec::Encode(encoding, image.desc, ToBytes(image)).value())};
}

std::string DrawEncode(StepDraw& draw) {
  return draw.OneOf({"format: PNG", "format: JPEG", "format: WEBP"});
}

std::vector<Case> EncodeExamples() {
  const Array image = Arbitrary({kU8, {9, 11, 3}});
  return {{{"encode {}", "decode {}"}, {image}, image},
          JpegEncodeCase(SceneToEncode(167, 20, 3, 30), 85)};
}

std::vector<Sketch> ExtremeEncodes() {
  return {{{"encode { format: WEBP }"}, {{kU8, {16'000, 16'000, 3}}}},
          {{"encode { format: WEBP lossless: true }"}, {{kU8, {8000, 8000, 3}}}},
          {{"encode { format: AVIF }"}, {{kU8, {8000, 8000, 3}}}},
          {{"encode { effort: 9 }"}, {{kU8, {8000, 8000, 3}}}}};
}

const Registration kEncode("encode", {.draw = DrawEncode,
                                      .examples = EncodeExamples,
                                      .extremes = ExtremeEncodes});

// The case fails if the host has to encode it.
Case EncodedOnDevice(Case encoded) {
  Operator& encode = encoded.own_operators[v1::Step::kEncode] =
      AllOperators().at(v1::Step::kEncode);
  encode.lower = [](const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                    PlanBuilder& builder) -> StatusOr<Value> {
    if (builder.way() == Way::kHost) return absl::InternalError("it has gone to the host");
    return AllOperators().at(step.op_case()).lower(step, inputs, output, builder);
  };
  return encoded;
}

class JpegEncoderTest : public OpTest {
 protected:
  void AddOnDevice(Case added) { Add(EncodedOnDevice(std::move(added))); }

  // All the cases must share their launches.
  void CheckOnDevice(const Tuning& tuning = {}) {
    const Report report = Check({.tuning = tuning, .way = Way::kDevice});
    for (const Outcome& outcome : report.outcomes) {
      EXPECT_EQ(outcome.KernelNames(), kEncoderKernels);
    }
    EXPECT_EQ(report.largest_batch, std::ssize(report.outcomes));
  }

  // Around the edges of blocks, MCUs and pieces.
  void AddSizes(int channels, Subsampling subsampling) {
    int turn = 0;
    for (const int width : {1, 7, 8, 9, 16, 17, 24, 41, 167}) {
      for (const int height : {1, 2, 8, 9, 14, 16, 23, 34}) {
        AddOnDevice(JpegEncodeCase(SceneToEncode(width, height, channels, turn % 4 * 40),
                                   1 + turn * 37 % 96, subsampling));
        ++turn;
      }
    }
  }
};

TEST_F(JpegEncoderTest, GivesLibjpegsBytesAtAnySizeAndQuality) {
  std::vector<std::pair<int, Subsampling>> kinds = {{3, Subsampling::k420},
                                                    {3, Subsampling::k422},
                                                    {4, Subsampling::k444},
                                                    {1, Subsampling::k420}};
  if (WideSweep()) {
    kinds.insert(kinds.end(),
                 {{4, Subsampling::k420}, {4, Subsampling::k422}, {3, Subsampling::k444}});
  }
  for (const auto& [channels, subsampling] : kinds) {
    AddSizes(channels, subsampling);
    CheckOnDevice();
  }
}

TEST_F(JpegEncoderTest, CodesTheLargestValuesAndTheLongestRuns) {
  for (const int period : {1, 2, 4, 8, 16}) {
    for (const int contrast : {12, 255}) {
      const Array squares = Generate({kU8, {32, 48, 3}}, [&](const Shape& at) -> double {
        const bool is_blue = at[0] >= 16 && at[2] == 2;
        return (at[0] / period + at[1] / period + (is_blue ? 1 : 0)) % 2 == 0 ? 0 : contrast;
      });
      for (const int quality : {1, 50, 100}) AddOnDevice(JpegEncodeCase(squares, quality));
    }
  }
  AddOnDevice(JpegEncodeCase(Random({kU8, {70, 90, 3}}), 100));
  CheckOnDevice();
}

// Small pieces have many joins, at every bit of a byte, and some within a stuffed byte.
TEST_F(JpegEncoderTest, JoinsPiecesWhereverTheyEnd) {
  AddOnDevice(JpegEncodeCase(Random({kU8, {400, 400, 3}}, 100, 200), 100));
  AddOnDevice(JpegEncodeCase(Zeros({kU8, {100, 100, 3}}), 50));
  CheckOnDevice(
      {{"jpeg_encode.group", 16}, {"jpeg_encode.join_group", 8}, {"jpeg_encode.stuff_group", 8}});
  // The last piece is one block of six bits.
  for (int level = 0; level < 256; level += 15) {
    const Array flat = Generate({kU8, {8, 128 * 8, 1}}, [&](const Shape&) { return level; });
    AddOnDevice(JpegEncodeCase(flat, 90));
  }
  CheckOnDevice();
}

TEST_F(JpegEncoderTest, HandsBackWhatDoesNotFitAndWhatItCannotWrite) {
  Array harsh = Random({kU8, {128, 128, 1}}, 0, 1);
  for (double& value : harsh.values) value *= 255;
  Add(JpegEncodeCase(harsh, 100));
  Case handed_back = JpegEncodeCase(harsh, 100);
  handed_back.error = AtStep(0, "encode", absl::InternalError("it has gone to the host"));
  AddOnDevice(handed_back);
  AddOnDevice(JpegEncodeCase(harsh, 90));
  for (const bool progressive : {false, true}) {
    const codec::Encoding encoding{
        .format = codec::Format::kJpeg, .progressive = progressive, .optimize = !progressive};
    Add({StrCat("encode { format: JPEG ", progressive ? "progressive" : "optimize", ": true }")},
        {harsh}, FileOf(codec::Encode(encoding, harsh.desc, ToBytes(harsh)).value()));
  }
  const std::vector<Outcome> outcomes = Check({.way = Way::kDevice}).outcomes;
  EXPECT_EQ(outcomes[0].KernelNames(), kEncoderKernels);
  EXPECT_EQ(outcomes[3].launches + outcomes[4].launches, 0);
}

TEST_F(JpegEncoderTest, TakesViews) {
  const Array image = SceneToEncode(45, 30, 3, 60);
  Case gaps = JpegEncodeCase(image, 80);
  gaps.inputs = {WithGaps(image, 0, 3)};
  AddOnDevice(gaps);
  // Dense, at an odd address.
  const std::string crop = "crop { x: 0 y: 3 width: 45 height: 20 }";
  Case rows = JpegEncodeCase(Reference({{crop}, {image}}).value(), 80);
  AddOnDevice({{crop, rows.steps[0]}, {image}, rows.expected});
  Check({.way = Way::kDevice});
}

TEST(EncodeRefusalTest, KeepsNoMetadataOfAFileThatIsDrawn) {
  const Array file = FileOf(samples::Png(samples::Noise(3)));
  ExpectRefused({{"name: 'x' inputs: 'a' decode {}", "name: 'y' inputs: 'b' decode {}",
                  "inputs: ['x', 'y'] one_of {}", "encode { keep_copyright: true }"},
                 {file, file}},
                "keep_copyright", 3);
}

TEST(EncodeRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  ExpectRefused({
      {{"encode { format: 9 }"}, {image}, "format"},
      {{"encode { quality: 101 }"}, {image}, "quality"},
      {{"encode { quality: -1 }"}, {image}, "quality"},
      {{"encode { effort: 10 }"}, {image}, "effort"},
      {{"encode { effort: -1 }"}, {image}, "effort"},
      {{"encode { progressive: true }"}, {image}, "progressive"},
      {{"encode { subsampling: YUV444 }"}, {image}, "subsampling"},
      {{"encode { format: WEBP optimize: true }"}, {image}, "optimize"},
      {{"encode { format: WEBP subsampling: YUV444 }"}, {image}, "subsampling"},
      {{"encode { format: JPEG subsampling: 9 }"}, {image}, "subsampling"},
      {{"encode { format: JPEG lossless: true }"}, {image}, "lossless"},
      {{"encode { format: JPEG effort: 3 }"}, {image}, "effort"},
      {{"encode { format: AVIF lossless: true subsampling: YUV420 }"}, {image}, "subsampling"},
      {{"encode { format: AVIF }"}, {{kU8, {1, 16385, 3}}}, "16384"},
      {{"encode { keep_profile: true }"}, {image, image}, "inputs"},
      {{"encode {}"}, {{kU8, {2, 4, 5, 3}}}, "inputs"},
      {{"encode {}"}, {{kU8, {4, 5, 2}}}, "channels"},
      {{"normalize {}", "encode {}"}, {image}, "FLOAT32", 1},
      {{"encode { format: JPEG }"}, {{kU16, {4, 5, 3}}}, "UINT16"},
      {{"encode { format: WEBP }"}, {{kU8, {1, 16384, 3}}}, "16383"},
  });
}

}  // namespace
}  // namespace pixmill::test
