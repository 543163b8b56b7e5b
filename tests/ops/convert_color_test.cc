#include "tests/support/op_tester.h"

namespace pixmill::test {
namespace {

using ConvertColorTest = OpTest;

constexpr std::pair<const char*, int64_t> kColors[] = {
    {"RGB", 3}, {"BGR", 3}, {"RGBA", 4}, {"BGRA", 4}, {"GRAY", 1}};

std::string Convert(const char* source, const char* target, const char* more = "") {
  return StrCat("convert_color { source: ", source, " target: ", target, " ", more, " }");
}

TEST_F(ConvertColorTest, ConvertsBetweenEveryPair) {
  for (const DataType dtype : Types({kU8})) {
    for (const auto& [source, channels] : kColors) {
      for (const auto& target : kColors) {
        Add({Convert(source, target.first)}, {Random({dtype, {33, 65, channels}})});
      }
    }
  }
  for (const DataType dtype : {kI32, kF16, kBf16, kF32, kI16}) {
    Add({Convert("BGR", "RGBA")}, {Random({dtype, {5, 33, 3}})});
  }
  Add({Convert("BGR", "GRAY")}, {Random({kF32, {5, 33, 3}})});
  Check();
}

TEST_F(ConvertColorTest, TakesViewsBatchesAndSizesAroundTileEdges) {
  for (const char* target : {"GRAY", "BGRA", "BGR"}) {
    const std::string step = Convert("RGB", target);
    for (const int64_t side : {1, 31, 32, 64}) Add({step}, {Random({kU8, {side, side + 1, 3}})});
    const Array images = Random({kU8, {2, 9, 37, 3}, Quantization{0.5F, 9}});
    Add({step}, {WithGaps(images, 1, 1)});
    Add({"flip { horizontal: true }", step, "crop { x: 1 y: 2 width: 35 height: 5 }"}, {images});
    Add({step}, {Random({kU8, {1, 33000, 3}})});
    Add({step}, {Zeros({kU8, {0, 4, 4, 3}})});
    Add({Convert("GRAY", target)}, {Random({kU8, {9, 37}})});
  }
  Check();
}

TEST_F(ConvertColorTest, ReadsYuvFrames) {
  for (const char* source : {"NV12", "I420"}) {
    // In I420, a height of 34 puts the start of the V plane in the middle of a row.
    const Array frame = Random({kU8, {51, 66}});
    for (const char* range :
         {"", "full_range: true", "yuv_matrix: BT709", "yuv_matrix: BT709 full_range: true"}) {
      for (const auto& target : kColors) Add({Convert(source, target.first, range)}, {frame});
    }
    Add({Convert(source, "RGB")}, {Random({kU8, {3, 2}})});
    Add({Convert(source, "RGB")}, {WithGaps(frame, 0, 62)});
    Add({Convert(source, "RGB"), "crop { x: 3 y: 1 width: 33 height: 32 }"}, {frame});
    for (const char* target : {"RGB", "GRAY"}) {
      Add({Convert(source, target)}, {Random({kU8, {2, 9, 10, 1}})});
    }
  }
  Check();
}

TEST(ConvertColorRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {6, 4, 3}};
  ExpectRefused({
      {{"convert_color { target: RGB }"}, {image}, "source"},
      {{"convert_color { source: RGB }"}, {image}, "target"},
      {{Convert("99", "RGB")}, {image}, "source"},
      {{Convert("RGB", "99")}, {image}, "target"},
      {{Convert("RGB", "NV12")}, {image}, "target"},
      {{Convert("RGBA", "RGB")}, {image}, "source"},
      {{Convert("NV12", "RGB")}, {image}, "source"},
      {{Convert("NV12", "RGB")}, {{kU8, {7, 4}}}, "source"},
      {{Convert("I420", "RGB")}, {{kU8, {6, 5}}}, "source"},
      {{Convert("I420", "RGB")}, {{kU16, {6, 4}}}, "UINT8"},
      {{Convert("NV12", "RGB", "yuv_matrix: 9")}, {{kU8, {6, 4}}}, "yuv_matrix"},
      {{Convert("RGB", "BGR")}, {{kF64, {6, 4, 3}}}, "FLOAT64"},
  });
}

}  // namespace
}  // namespace pixmill::test
