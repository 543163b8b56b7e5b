#include "server/ops/size_rules.h"

#include <google/protobuf/text_format.h>

#include "tests/support/op_tester.h"

namespace pixmill::test {
namespace {

struct SizeCase {
  PictureSize image;
  const char* rules;
  PictureSize scaled;
  // Unset is `scaled`.
  std::optional<PictureSize> output;
};

void ExpectSizes(std::initializer_list<SizeCase> cases) {
  const auto text = [](PictureSize size) { return StrCat(size.width, "x", size.height); };
  for (const SizeCase& each : cases) {
    SCOPED_TRACE(StrCat(text(each.image), " ", each.rules));
    v1::Resize resize;
    ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(each.rules, &resize));
    const StatusOr<ResizedSizes> sizes = ApplySizeRules(resize, each.image, nullptr);
    ASSERT_TRUE(sizes.ok()) << sizes.status();
    EXPECT_EQ(text(sizes->scaled), text(each.scaled));
    EXPECT_EQ(text(sizes->output), text(each.output.value_or(each.scaled)));
  }
}

// Each size is what the library itself gave, mostly where plain rounding gives another.
TEST(SizeRulesTest, GiveEachLibrarysSizes) {
  ExpectSizes({
      {{342, 1289}, "longer_side: 1058", {280, 1058}},
      {{342, 1289}, "shorter_side: 1058 longer_side: 2001", {530, 2001}},
      {{342, 1289}, "shorter_side: 1058 longer_side: 2001 rounding: DETR", {531, 2001}},
      {{57, 1396}, "shorter_side: 47 longer_side: 2700 rounding: DETR", {47, 1151}},
      {{3000, 2549}, "width: 544 height: 43 fit: INSIDE rounding: DOWN_FLOAT", {50, 42}},
      {{300, 800}, "longer_side: 2700 rounding: HALF_UP_FLOAT", {1013, 2700}},
      {{342, 1289}, "multiple: 28 min_pixels: 65536 max_pixels: 12845056", {336, 1288}},
      {{44, 5361}, "multiple: 32 min_pixels: 1081600 max_pixels: 12845056", {96, 11488}},
      {{1920, 1080}, "multiple: 28 min_pixels: 3136 max_pixels: 1003520", {1316, 728}},
      {{342, 1289}, "multiple: 28 max_patches: 1058", {476, 1736}},
      {{300, 800},
       "canvases: [1008, 1344, 672, 672, 1008, 336, 336, 336] fit: CONTAIN rounding: UP_FLOAT",
       {336, 897},
       PictureSize{336, 1008}},
      {{528, 950}, "width: 448 height: 448 min_tiles: 15 max_tiles: 36", {1792, 3136}},
      {{633, 633}, "width: 448 height: 448 max_tiles: 12", {448, 448}},
      {{634, 634}, "width: 448 height: 448 max_tiles: 12", {896, 896}},
      {{4750, 29}, "width: 3520 height: 448 fit: INSIDE rounding: PILLOW_THUMBNAIL", {3520, 22}},
      {{400, 203}, "width: 200 height: 200 fit: INSIDE rounding: PILLOW_CONTAIN", {200, 101}},
      {{408, 323}, "width: 300 height: 300 fit: INSIDE rounding: TIMM", {300, 237}},
  });
}

TEST(SizeRulesTest, FitAndDoNotEnlarge) {
  ExpectSizes({
      {{200, 100}, "width: 50 height: 50 fit: INSIDE", {50, 25}},
      {{200, 100}, "width: 500 height: 500 fit: INSIDE", {500, 250}},
      {{200, 100}, "width: 50 height: 50 fit: OUTSIDE", {100, 50}},
      {{9000, 1}, "width: 50 height: 50 fit: INSIDE rounding: DOWN_FLOAT", {50, 1}},
      {{200, 100}, "width: 500 height: 500 fit: INSIDE no_enlarge: true", {200, 100}},
      {{200, 100}, "width: 500 height: 50 fit: INSIDE no_enlarge: true", {100, 50}},
      {{200, 100}, "width: 500 height: 50 no_enlarge: true", {200, 50}},
      {{200, 100}, "shorter_side: 101 no_enlarge: true", {200, 100}},
      {{200, 100},
       "width: 300 height: 300 fit: CONTAIN no_enlarge: true",
       {200, 100},
       PictureSize{300, 300}},
      {{200, 100},
       "width: 150 height: 150 fit: COVER no_enlarge: true",
       {200, 100},
       PictureSize{150, 100}},
      {{200, 10}, "multiple: 35", {210, 35}},
      {{200, 100}, "multiple: 35 no_enlarge: true", {175, 70}},
      {{200, 100}, "longer_side: 100 multiple: 32", {96, 64}},
      {{200, 100}, "max_pixels: 5000", {100, 50}},
  });
}

TEST(SizeRulesRefusalTest, NamesTheField) {
  const auto refusal = [](const char* rules, const char* field,
                          Reason reason = Reason::kBadRequest) {
    return Refusal{
        {StrCat("resize { filter: LINEAR ", rules, " }")}, {{kU8, {4, 5}}}, field, 0, reason};
  };
  ExpectRefused({
      refusal("longer_side: -1", "longer_side"),
      refusal("longer_side: 3 width: 3", "longer_side"),
      refusal("max_pixels: -1", "max_pixels"),
      refusal("width: 3 rounding: 99", "rounding"),
      refusal("width: 3 pass_order: 99", "pass_order"),
      refusal("shorter_side: 3 rounding: DETR", "longer_side"),
      refusal("max_patches: 3", "multiple"),
      refusal("max_patches: 3 multiple: 2 width: 3", "max_patches"),
      refusal("max_tiles: 3 width: 3", "max_tiles"),
      refusal("min_tiles: 3 max_tiles: 2 width: 3 height: 3", "min_tiles"),
      refusal("canvases: [3, 3, 3]", "canvases"),
      refusal("canvases: [3, 0]", "canvases"),
      refusal("canvases: [3, 3] width: 3", "canvases"),
      refusal("multiple: 2 width: 3 height: 3 fit: COVER", "multiple"),
      refusal("min_pixels: 99 no_enlarge: true", "no_enlarge"),
      refusal("max_tiles: 2147483647 width: 3 height: 3", "max_tiles", Reason::kOverLimit),
      refusal("min_tiles: 999 max_tiles: 999 width: 2147483647 height: 2147483647", "side",
              Reason::kOverLimit),
      refusal("min_pixels: 9223372036854775807", "side", Reason::kOverLimit),
      refusal("max_patches: 1 multiple: 2147483647", "side", Reason::kOverLimit),
  });
}

}  // namespace
}  // namespace pixmill::test
