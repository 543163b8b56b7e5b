#include "tests/support/jpeg_cases.h"

#include <array>
#include <utility>

namespace pixmill::test {
namespace {

StatusOr<Array> DecodeOnHost(const samples::File& file, codec::Color color, DataType dtype) {
  ASSIGN_OR_RETURN(const codec::ImageInfo info, codec::ReadInfo(file));
  const TensorDesc desc{dtype, {info.height, info.width, codec::ChannelsOf(color)}};
  std::vector<uint8_t> pixels(desc.bytes());
  RETURN_IF_ERROR(codec::Decode(file, color, dtype, pixels));
  const Array stored = FromBytes(desc, pixels);
  return info.orientation == 1 ? stored : Upright(stored, info.orientation);
}

}  // namespace

Array FileOf(const samples::File& file) { return FromBytes({kU8, {std::ssize(file)}}, file); }

Array Upright(const Array& stored, int orientation) {
  const int64_t last_row = stored.desc.shape[0] - 1;
  const int64_t last_column = stored.desc.shape[1] - 1;
  TensorDesc desc = stored.desc;
  if (orientation > 4) std::swap(desc.shape[0], desc.shape[1]);
  return Generate(desc, [&](const Shape& index) {
    const int64_t y = index[0];
    const int64_t x = index[1];
    const std::pair<int64_t, int64_t> sources[] = {
        {y, x}, {y, last_column - x}, {last_row - y, last_column - x}, {last_row - y, x},
        {x, y}, {last_row - x, y},    {last_row - x, last_column - y}, {x, last_column - y}};
    return stored.At({sources[orientation - 1].first, sources[orientation - 1].second, index[2]});
  });
}

Case DecodeCase(const samples::File& file, codec::Color color, DataType dtype) {
  constexpr std::array kColorNames = {"GRAY", "RGB", "BGR", "RGBA", "BGRA"};
  Case made{{StrCat("decode { color: ", kColorNames[static_cast<int>(color)],
                    " dtype: ", NameOf(dtype), " }")},
            {FileOf(file)}};
  StatusOr<Array> pixels = DecodeOnHost(file, color, dtype);
  made.error = AtStep(0, "decode", pixels.status());
  if (pixels.ok()) made.expected = *std::move(pixels);
  return made;
}

Case WindowCase(const Case& whole, const Rectangle& window) {
  Case cut = whole;
  const std::string size = StrCat("width: ", window.width, " height: ", window.height, " }");
  cut.steps.push_back(StrCat("crop { x: ", window.left, " y: ", window.top, " ", size));
  cut.steps.push_back(StrCat("resize { filter: LINEAR ", size));
  if (!whole.expected) return cut;
  const TensorDesc& desc = whole.expected->desc;
  cut.expected =
      Generate({desc.dtype, {window.height, window.width, desc.shape[2]}}, [&](const Shape& index) {
        return whole.expected->At({index[0] + window.top, index[1] + window.left, index[2]});
      });
  return cut;
}

Tuning JpegForm(int words, int group, int link_group) {
  return {{"jpeg_bytes.group", group},
          {"jpeg_huffman.words", words},
          {"jpeg_huffman.group", group},
          {"jpeg_huffman.link_group", link_group}};
}

}  // namespace pixmill::test
