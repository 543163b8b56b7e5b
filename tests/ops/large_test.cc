// Tensors of more than 2^31 elements. They need 7 GB of device memory, and minutes on a CPU.
#include "tests/support/op_tester.h"

namespace pixmill::test {
namespace {

// Even the last but a thousand rows start past 2^31 bytes.
constexpr int64_t kHeight = 47001;
constexpr int64_t kWidth = 46771;
static_assert((kHeight - 1000) * kWidth > int64_t{1} << 31);
constexpr int64_t kWindow = 67;

class LargeTest : public OpTest {
 protected:
  // Of the large image, which the device makes from a column and a row.
  double Pixel(int64_t y, int64_t x) const {
    return static_cast<uint8_t>(static_cast<int>(column_.values.at(y) + row_.values.at(x)));
  }

  // `step` reads "large" and gives `height` by `width` pixels. Its four corners are checked.
  void CheckCorners(const std::string& step, int64_t height, int64_t width,
                    const std::function<double(int64_t y, int64_t x)>& expected) {
    Case large{.steps = {"name: 'large' add { overflow: WRAP }", "name: 'result' " + step},
               .inputs = {column_, row_},
               .kept = {"large", "result"}};
    for (int i = 0; i < 4; ++i) {
      large.steps.push_back(StrCat(
          "name: 'corner", i, "' inputs: 'result' crop { x: ", i % 2 * (width - kWindow),
          " y: ", i / 2 * (height - kWindow), " width: ", kWindow, " height: ", kWindow, " }"));
    }
    large.steps.emplace_back(
        "inputs: ['corner0', 'corner1', 'corner2', 'corner3'] concat { stack: true }");
    large.expected = Generate({kU8, {4, kWindow, kWindow}}, [&](const Shape& index) {
      return expected(index[0] / 2 * (height - kWindow) + index[1],
                      index[0] % 2 * (width - kWindow) + index[2]);
    });
    Add(large);
    Check({.guarded = false});
  }

  const Array column_ = Random({kU8, {kHeight, 1}});
  const Array row_ = Random({kU8, {kWidth}});
};

TEST_F(LargeTest, Transposes) {
  CheckCorners("transpose {}", kWidth, kHeight, [&](int64_t y, int64_t x) { return Pixel(x, y); });
}

TEST_F(LargeTest, Subtracts) {
  CheckCorners("inputs: ['large', 'b'] subtract {}", kHeight, kWidth,
               [&](int64_t y, int64_t x) { return std::max(Pixel(y, x) - row_.values[x], 0.0); });
}

TEST_F(LargeTest, Concatenates) {
  CheckCorners("inputs: ['a', 'large'] concat { axis: 1 }", kHeight, kWidth + 1,
               [&](int64_t y, int64_t x) { return x == 0 ? column_.values[y] : Pixel(y, x - 1); });
}

TEST_F(LargeTest, Flips) {
  CheckCorners("flip { horizontal: true vertical: true }", kHeight, kWidth,
               [&](int64_t y, int64_t x) { return Pixel(kHeight - 1 - y, kWidth - 1 - x); });
}

TEST_F(LargeTest, CopiesRowsWithGaps) {
  CheckCorners(StrCat("crop { x: 3 y: 1 width: ", kWidth - 5, " height: ", kHeight - 1, " }"),
               kHeight - 1, kWidth - 5, [&](int64_t y, int64_t x) { return Pixel(y + 1, x + 3); });
}

TEST_F(LargeTest, Warps) {
  CheckCorners("warp { matrix: [1, 0, 5, 0, 1, -3] }", kHeight, kWidth, [&](int64_t y, int64_t x) {
    return x < 5 || y + 3 >= kHeight ? 0 : Pixel(y + 3, x - 5);
  });
}

TEST_F(LargeTest, Resizes) {
  constexpr int64_t kSide = 46900;
  CheckCorners(StrCat("resize { filter: NEAREST width: ", kSide, " height: ", kSide, " }"), kSide,
               kSide, [&](int64_t y, int64_t x) {
                 return Pixel((2 * y + 1) * kHeight / (2 * kSide),
                              (2 * x + 1) * kWidth / (2 * kSide));
               });
}

}  // namespace
}  // namespace pixmill::test
