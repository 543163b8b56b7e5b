#include "pixmill/client/json.h"

#include <gmock/gmock.h>
#include <google/protobuf/util/json_util.h>

#include <random>
#include <string>
#include <string_view>

#include "absl/strings/match.h"

namespace pixmill::client {
namespace {

using testing::HasSubstr;

constexpr const char* kOddRequests[] = {
    R"({steps: [{flip: {}, 'name': 'it\'s "\q\v\u00e9\\'},], priority: 7,})",
    R"({"steps": {"normalize": {"mean": 0.5, "stddev": [1., null, "2", "Infinity", -.5e1]}}})",
    R"({"steps": [null, [{"warp": {"matrix": [[1, 0, 0], [0, 1, 0]]}}]], "id": null})",
    R"({"steps": [{"resize": {"shorterSide": "8", "filter": "2"}}, {"crop": {"x": 1e2}}]})",
    R"({"outputs": [{"keep": "true"}, {"keep": false}], "draws": {"seed": 18446744073709551615}})",
    R"({"inputs": {"aB": {"dtype": "UINT8", "shape": [2], "data": "-_8"}, a_b: {"data": "+/8="}}})",
};

std::string Outcome(std::string_view text) {
  const auto request = ParseRequest(text);
  return request.ok() ? request->ShortDebugString() : std::string(request.status().message());
}

// Empty if protobuf refuses it.
std::string AsProtobufReadsIt(const std::string& text) {
  v1::RunRequest request;
  const bool ok = google::protobuf::util::JsonStringToMessage(text, &request).ok();
  return ok ? request.ShortDebugString() : "";
}

TEST(JsonReaderTest, TakesWhatProtobufsReaderTakes) {
  for (const std::string text : kOddRequests) EXPECT_EQ(Outcome(text), AsProtobufReadsIt(text));
}

TEST(JsonReaderTest, TakesWhatProtobufsReaderTakesAfterRandomEdits) {
  constexpr std::string_view kLetters = "{}[],:\"'\\ \n\v.-+0e1nux_";
  std::mt19937 random(16);
  int compared = 0;
  for (int round = 0; round < 6000; ++round) {
    std::string text = kOddRequests[round % std::size(kOddRequests)];
    const size_t at = random() % text.size();
    const size_t removed = random() % 2;
    text.replace(at, removed, random() % 2, kLetters[random() % kLetters.size()]);
    const std::string ours = Outcome(text);
    const std::string theirs = AsProtobufReadsIt(text);
    if (theirs.empty() || absl::StrContains(ours, "is given twice")) continue;
    EXPECT_EQ(ours, theirs) << text;
    ++compared;
  }
  EXPECT_GT(compared, 2000);
}

TEST(JsonReaderTest, AnObjectInPlaceOfANumberIsAParameter) {
  EXPECT_EQ(Outcome(R"([{"gamma": {"gamma": {"uniform": {"low": 1, "high": 2}}, "gain": 0}}])"),
            R"(steps { parameters { uniform { low: 1 high: 2 } field: "gamma" } )"
            "gamma { gain: 0 } }");
  EXPECT_EQ(Outcome(R"([{"warp": {"sampling": {"borderValue": [7, {"normal": {}}]}}}])"),
            R"(steps { parameters { normal { } field: "sampling.border_value[1]" } )"
            "warp { sampling { border_value: 7 border_value: 0 } } }");
  EXPECT_EQ(Outcome(R"([{"gamma": {"gamma": {"choice": {}, "normal": {}}}}])"),
            "line 1: steps[0].gamma.gamma.normal: cannot stand beside choice");
  EXPECT_THAT(Outcome(R"([{"gamma": {}, "probability": {"normal": {}}}])"),
              HasSubstr("probability: expected a number, not an object"));
  EXPECT_THAT(Outcome(R"([{"gamma": {"gamma": {"uniform": {"low": {"normal": {}}}}}}])"),
              HasSubstr("low: expected a number, not an object"));
}

TEST(JsonReaderTest, RefusesValuesThatDoNotFitTheirFields) {
  EXPECT_THAT(Outcome(R"({"draws": {"seed": -1}})"), HasSubstr("an integer of 0 or more, not -1"));
  EXPECT_THAT(Outcome(R"({"inputs": {"a": {"data": "?"}}})"),
              HasSubstr(R"(inputs["a"].data: expected a string in base64)"));
}

TEST(JsonReaderTest, TellsAPipelineFileFromARequest) {
  EXPECT_TRUE(IsPipelineFile("\xEF\xBB\xBF{formatVersion: 1}"));
  EXPECT_FALSE(IsPipelineFile(R"({"id": "format_version"})"));
  EXPECT_FALSE(IsPipelineFile("[]"));
}

}  // namespace
}  // namespace pixmill::client
