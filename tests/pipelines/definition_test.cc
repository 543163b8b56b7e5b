#include "server/pipeline/definition.h"

#include <gmock/gmock.h>
#include <google/protobuf/util/json_util.h>

#include <random>

#include "absl/strings/str_replace.h"
#include "server/base/files.h"

namespace pixmill {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

constexpr char kGood[] = R"({
  "format_version": 1,
  "inputs": [{"name": "x", "dtype": "UINT8", "shape": [-1, -1, 3]}],
  "constants": [{"name": "c", "file": "c.npy"}],
  "steps": [
    {"resize": {"filter": "LINEAR", "width": 8}},
    {"normalize": {"mean": [0.5]}}
  ],
  "outputs": [{}]
})";

std::string Changed(const std::string& from, const std::string& to) {
  EXPECT_THAT(kGood, HasSubstr(from));
  return absl::StrReplaceAll(kGood, {{from, to}});
}

// The message, or the pipeline as text.
std::string Outcome(const std::string& text) {
  const StatusOr<PipelineDefinition> parsed = ParsePipeline("p.json", text);
  return parsed.ok() ? parsed->file.ShortDebugString() : std::string(parsed.status().message());
}

std::string SourceFile(const std::string& name) { return ReadFile(SOURCE_DIR "/" + name).value(); }

TEST(Definition, FillsInTheFirstStepsInputAndTheOutputsName) {
  EXPECT_THAT(Outcome(kGood), HasSubstr(R"(steps { inputs: "x" resize { filter: LINEAR width: 8)"));
  EXPECT_THAT(Outcome(kGood), HasSubstr(R"(steps { name: "output" normalize { mean: 0.5 } } )"
                                        R"(outputs { name: "output" step: "output" })"));
  EXPECT_EQ(Outcome(Changed(R"([{}])", "null")), Outcome(kGood));
}

TEST(Definition, ReadsStepsAsProtobufDoes) {
  for (const char* name : {"clip", "face-align", "imagenet", "letterbox", "thumbnail"}) {
    const std::string text = SourceFile(StrCat("pipelines/", name, ".json"));
    file::Pipeline ours;
    file::Pipeline theirs;
    ASSERT_TRUE(ReadJson(text, {}, ours).ok());
    ASSERT_TRUE(google::protobuf::util::JsonStringToMessage(text, &theirs).ok());
    EXPECT_EQ(ours.SerializeAsString(), theirs.SerializeAsString()) << name;
  }
}

TEST(Definition, AParameterMayStandForANumber) {
  EXPECT_THAT(Outcome(Changed("[0.5]", R"([{"choice": {"values": [1, 2]}}])")),
              HasSubstr(R"(choice { values: 1 values: 2 } field: "mean[0]")"));
}

TEST(Definition, AByteOrderMarkOrCrlfChangesNeitherTheResultNorAnErrorsPlace) {
  for (const std::string& text :
       {std::string(kGood), Changed("width", "widht"), Changed("8}", "8,}")}) {
    EXPECT_EQ(Outcome("\xEF\xBB\xBF" + text), Outcome(text));
    EXPECT_EQ(Outcome(absl::StrReplaceAll(text, {{"\n", "\r\n"}})), Outcome(text));
  }
}

TEST(Definition, TakesTheOtherSpellingsOfProtobufsJson) {
  EXPECT_EQ(Outcome(Changed("format_version", "formatVersion")), Outcome(kGood));
  EXPECT_EQ(Outcome(Changed(R"("LINEAR")", "2")), Outcome(kGood));
  EXPECT_EQ(Outcome(Changed("8}", R"("8"})")), Outcome(kGood));
  EXPECT_EQ(Outcome(Changed("8}", "8.0}")), Outcome(kGood));
  EXPECT_THAT(Outcome(Changed("0.5", R"("-Infinity")")), HasSubstr("mean: -inf"));
}

TEST(Definition, AFaultIsNamedWithItsPlace) {
  const std::array<const char*, 3> cases[] = {
      {"width", "widht",
       R"(p.json:6:46: steps[0].resize: "widht" is not a field here; did you mean width?)"},
      {"normalize", "normalise", R"(p.json:7:19: steps[1]: "normalise" is not a field here; did)"},
      {"format_version", "format_verison", R"(p.json:2:21: "format_verison" is not a field)"},
      {"LINEAR", "linear",
       R"(p.json:6:27: steps[0].resize.filter: "linear" is not a value of this field; did you mean LINEAR?)"},
      {"UINT8", "byte",
       R"(p.json:3:37: inputs[0].dtype: "byte" is not a value of this field; the choices are UINT8, )"},
      {"8}", "8.5}", "p.json:6:46: steps[0].resize.width: expected a 32-bit integer, not 8.5"},
      {"8}", "4294967304}", "p.json:6:46: steps[0].resize.width: expected a 32-bit integer"},
      {"8}", "-}", "p.json:6:46: steps[0].resize.width: expected a whole value"},
      {"[0.5]", "0.5", "p.json:7:28: steps[1].normalize.mean: expected an array, not 0.5"},
      {"0.5", "0, 1e39", "p.json:7:32: steps[1].normalize.mean[1]: expected a number that fits"},
      {"8}", "8,}", R"(p.json:6:48: not valid JSON at "}},": )"},
      {"0.5", "NaN", R"(p.json:7:29: not valid JSON at "NaN]}}": )"},
      {"8}", R"(8, "width": 9})", R"(p.json:6:49: "width" is given twice in one object)"},
      {"1,\n", R"(1, "formatVersion": 1,)",
       "p.json:2:41: format_version: the field is given twice"},
      {"8}", R"(8}, "flip": {})", "p.json:6:58: steps[0].flip: cannot stand beside resize"},
      {R"("format_version": 1,)", "", "p.json:1:1: format_version: is required"},
      {R"("format_version": 1,)", R"("new": 1, "format_version": 2,)",
       "p.json: format_version 2 needs a later pixmill"},
      {R"(, "shape": [-1, -1, 3])", "", "p.json:3:14: inputs[0]: give dtype and shape"},
      {"-1, 3]", "-2, 3]", "p.json:3:55: inputs[0].shape: a size is 0 or more"},
      {"3]}", R"(3], "example_shape": [4, 4, 4]})", "p.json:3:85: inputs[0].example_shape: must"},
      {"3]}", R"(3], "image_file": true})", "p.json:3:37: inputs[0].dtype: image_file is in its"},
      {R"("c",)", R"("x",)", R"(p.json:4:26: constants[0].name: "x" is taken)"},
      {R"("c",)", "\"\xE9\",", "p.json:4:26: constants[0].name: the text is not UTF-8"},
      {"c.npy", "../c.npy", R"(p.json:4:39: constants[0].file: "../c.npy" must be a name within)"},
      {"c.npy", "/c.npy", R"(p.json:4:39: constants[0].file: "/c.npy" must be a name within)"},
      {R"({"normalize")", R"({"inputs": ["y"], "normalize")",
       R"(p.json:7:16: steps[1].inputs: "y" is not an input)"},
      {R"({"resize")", R"({"decode": {}}, {"resize")",
       R"(p.json:6:5: steps[0]: decodes the input)"},
      {R"({"resize")", R"({}, {"resize")", "p.json:6:5: steps[0]: has no operator"},
      {"[{}]", R"([{"name": "x"}])", R"(p.json:9:24: outputs[0].name: no step is named "x")"},
      {"[{}]", "[{}, {}]", R"(p.json:9:19: outputs[1]: "output" is listed twice)"},
  };
  for (const auto& [from, to, message] : cases) {
    EXPECT_THAT(Outcome(Changed(from, to)), StartsWith(message));
  }
}

TEST(Definition, RefusesWhatIsNoPipelineAtAll) {
  EXPECT_THAT(Outcome(""), StartsWith("p.json:1:1: not valid JSON"));
  EXPECT_EQ(Outcome("[]"), "p.json:1:1: expected an object, not an array");
  EXPECT_THAT(Outcome({"\xFF\xFE{\0}\0", 6}), HasSubstr("save it as UTF-8"));
  EXPECT_THAT(Outcome(std::string(100000, '[')), HasSubstr("nests over"));
  EXPECT_THAT(Outcome(kGood + std::string(kLargestPipelineFile, ' ')), HasSubstr("is over"));
}

TEST(Definition, ADamagedFileGivesOneLineOfPlainText) {
  const std::string whole = SourceFile("tests/pipelines/version1/every-field.json");
  ASSERT_TRUE(ParsePipeline("p.json", whole).ok());
  std::mt19937 random(6);
  for (int round = 0; round < 2000; ++round) {
    std::string text = whole;
    for (int i = 0; i <= round % 3; ++i) text[random() % text.size()] = static_cast<char>(random());
    const Status status = ParsePipeline("p.json", text).status();
    if (status.ok()) continue;
    ASSERT_THAT(std::string(status.message()), testing::MatchesRegex("p\\.json:[ -~]+")) << round;
  }
}

}  // namespace
}  // namespace pixmill
