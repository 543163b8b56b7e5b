#include <algorithm>

#include "absl/strings/str_join.h"
#include "tests/support/op_registry.h"
#include "tests/support/op_tester.h"

namespace pixmill::test {
namespace {

Array TransposeReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Transpose& transpose = step.transpose();
  const Array& input = inputs[0];
  Shape perm(transpose.perm().begin(), transpose.perm().end());
  if (perm.empty()) perm = input.desc.rank() == 4 ? Shape{0, 2, 1, 3} : Shape{1, 0, 2};
  perm.resize(input.desc.rank());
  TensorDesc desc = input.desc;
  for (size_t i = 0; i < perm.size(); ++i) desc.shape[i] = input.desc.shape[perm[i]];
  return Generate(desc, [&](const Shape& index) {
    Shape from = index;
    for (size_t i = 0; i < perm.size(); ++i) from[perm[i]] = index[i];
    return input.At(from);
  });
}

std::string DrawTranspose(StepDraw& draw) {
  if (draw.Below(2) == 0) return "";
  return draw.input().rank() == 4 ? "perm: [0, 3, 1, 2]" : "perm: [2, 0, 1]";
}

std::vector<Case> TransposeExamples() {
  const Array image = WithGaps(Arbitrary({kU8, {19, 35, 3}}), 0, 2);
  return {
      {{"transpose {}"}, {image}},
      {{"transpose {}"}, {Arbitrary({kU8, {33, 35, 3}})}},
      {{"flip { horizontal: true }", "transpose {}"}, {Arbitrary({kU8, {130, 17}})}},
      {{"transpose {}"}, {Arbitrary({kF32, {66, 17}})}},
      {{"transpose {}"}, {Arbitrary({kF16, {17, 19}})}},
      {{"normalize { mean: [1, 2, 3] }", "transpose {}"}, {image}},
      {{"concat {}", "transpose {}"},
       {Arbitrary({kU8, {1, 35, 3}}), Arbitrary({kU8, {34, 35, 3}})}},
      {{"concat {}", "transpose {}"}, {Arbitrary({kF32, {1, 33}}), Arbitrary({kF32, {32, 33}})}},
      {{"transpose { perm: [2, 0, 1] }"}, {Arbitrary({kU8, {3, 37, 3}})}},
      {{"transpose { perm: [1, 0] }"}, {Arbitrary({kF32, {3, 37}})}},
  };
}

std::vector<Case> TypicalTransposes() {
  std::vector<Case> cases = OnPhotos({{"transpose {}"}, {"transpose { perm: [2, 0, 1] }"}});
  cases.push_back({{"transpose {}"}, {Zeros({kF32, {300, 400}})}});
  cases.push_back(
      {{"concat {}", "transpose {}"}, {Zeros({kF32, {1, 33}}), Zeros({kF32, {32, 33}})}});
  return cases;
}

const Registration kTranspose("transpose", {.reference = TransposeReference,
                                            .only_moves = true,
                                            .draw = DrawTranspose,
                                            .examples = TransposeExamples,
                                            .typical = TypicalTransposes});

using TransposeTest = OpTest;

constexpr const char* kSwap = "transpose {}";

std::string Permute(const Shape& perm) {
  return StrCat("transpose { perm: [", absl::StrJoin(perm, ","), "] }");
}

TEST_F(TransposeTest, SwapsRowsAndColumnsAroundTileEdges) {
  const std::vector<std::pair<int64_t, int64_t>> sizes = {
      {1, 1}, {1, 40}, {15, 17}, {16, 16}, {31, 33}, {64, 65}, {65, 63}, {127, 129}, {129, 32}};
  for (const auto [dtype, channels] : Formats({{kU8, 1},
                                               {kU8, 3},
                                               {kI8, 4},
                                               {kU8, 5},
                                               {kI16, 1},
                                               {kU16, 3},
                                               {kF16, 19},
                                               {kI32, 2},
                                               {kF32, 3}})) {
    for (const auto& [height, width] : sizes) {
      Add({kSwap}, {Random({dtype, {height, width, channels}})});
    }
  }
  for (const DataType dtype : {kF64, kI64, kBool}) Add({kSwap}, {Random({dtype, {33, 70}})});
  Add({kSwap}, {Random({kU8, {128, 257}, Quantization{0.5F, 3}})});
  Add({kSwap}, {Random({kU8, {3, 40, 50, 3}})});
  EXPECT_GT(Check().largest_batch, 1);
}

TEST_F(TransposeTest, ReadsUnalignedAndMirroredRows) {
  for (const auto [dtype, channels] : Formats({{kU8, 1}, {kU8, 3}, {kF32, 1}})) {
    const Array image = Random({dtype, {70, 150, channels}});
    for (const int64_t shift : {1, 2, 3, 5}) {
      Add({kSwap}, {WithGaps(image, 0, shift)});
      Add({StrCat("crop { x: ", shift, " y: 1 width: 133 height: 67 }"), kSwap}, {image});
    }
    for (const char* flip : {"flip { horizontal: true }", "flip { vertical: true }",
                             "flip { horizontal: true vertical: true }"}) {
      Add({flip, kSwap}, {image});
    }
    Add({kSwap}, {WithGaps(image, 1, 1)});
  }
  Check();
}

TEST_F(TransposeTest, MovesChannelsFirstAndLast) {
  for (const auto [dtype, channels] :
       Formats({{kU8, 3}, {kU8, 4}, {kU8, 19}, {kF16, 3}, {kF32, 2}, {kF32, 3}, {kF32, 5}})) {
    for (const int64_t width : {1, 16, 37, 1367}) {
      Add({Permute({2, 0, 1})}, {Random({dtype, {5, width, channels}})});
      Add({Permute({0, 2, 3, 1})}, {Random({dtype, {2, channels, 3, width}})});
    }
    Add({Permute({2, 0, 1})}, {WithGaps(Random({dtype, {9, 101, channels}}), 0, 1)});
  }
  Check();
}

TEST_F(TransposeTest, TakesEveryPermutation) {
  for (const DataType dtype : {kU8, kF32}) {
    const Array tensor = Random({dtype, {3, 17, 2, 19}});
    Shape perm = {0, 1, 2, 3};
    do {
      Add({Permute(perm)}, {tensor});
    } while (std::next_permutation(perm.begin(), perm.end()));
  }
  for (const DataType dtype : {kU8, kF64}) {
    Add({Permute({7, 5, 3, 1, 6, 4, 2, 0})}, {Random({dtype, {2, 3, 2, 3, 2, 3, 2, 3}})});
  }
  Add({Permute({0})}, {Random({kU8, {5}})});
  Check();
}

// Which kernel moves a view, and how, depends on coincidences among its strides.
TEST_F(TransposeTest, TakesAnyStrides) {
  std::mt19937 random(Seed());
  const auto one_of = [&](const Shape& values) { return values[random() % values.size()]; };
  for (const DataType dtype : Types({kU8})) {
    const Array memory = Random({dtype, {400000}});
    for (int i = 0; i < 400; ++i) {
      Shape shape = {one_of({1, 2, 3, 5}), one_of({1, 3, 4, 17}), one_of({2, 16, 35}),
                     one_of({1, 3, 33})};
      std::shuffle(shape.begin(), shape.end(), random);
      Shape perm = {0, 1, 2, 3};
      std::shuffle(perm.begin(), perm.end(), random);
      Shape strides(4);
      int64_t dense = 1;
      for (const int64_t axis : perm) {
        strides[axis] = one_of({dense, dense, dense, dense, dense + 1, 2 * dense, dense / 2, 1, 0});
        dense = std::max(dense, strides[axis] * shape[axis]);
      }
      std::shuffle(perm.begin(), perm.end(), random);
      const std::string flip = StrCat("flip { horizontal: ", one_of({0, 0, 1}), " }");
      Add({Permute(perm), flip}, {ViewOf(memory, shape, strides)});
    }
  }
  Check();
}

TEST_F(TransposeTest, TakesEmptyTensorsAndLongSides) {
  Add({Permute({2, 0, 1})}, {Zeros({kU8, {4, 0, 3}})});
  Add({kSwap}, {Zeros({kF32, {0, 20, 30, 3}})});
  Add({kSwap}, {Random({kU8, {17, 33001}})});
  Add({kSwap}, {Random({kU8, {66001, 2}})});
  Check();
}

// Joining two halves makes an intermediate that is in memory.
constexpr const char* kJoin = "name: 'square' inputs: ['a', 'b'] concat {}";

TEST_F(TransposeTest, TransposesASquareIntermediateInPlace) {
  for (const auto [dtype, channels] : Formats({{kU8, 3}, {kF32, 1}, {kF32, 4}})) {
    if (channels > 4) continue;
    for (const int64_t side : {2, 31, 32, 33, 64, 97, 130}) {
      Add({kJoin, kSwap},
          {Random({dtype, {1, side, channels}}), Random({dtype, {side - 1, side, channels}})});
    }
    Add({kJoin, kSwap},
        {Random({dtype, {1, 45, 45, channels}}), Random({dtype, {2, 45, 45, channels}})});
  }
  for (const Outcome& outcome : Check().outcomes) {
    EXPECT_EQ(outcome.kernels.back().name, "transpose_in_place");
  }
}

TEST_F(TransposeTest, InPlaceSavesATensorsMemory) {
  const Array row = Random({kF32, {1, 256}});
  Add({"add {}", "reshape { shape: [256, 256, 1] }", kSwap}, {Random({kF32, {256, 1}}), row});
  Add({"add {}", "reshape { shape: [255, 256, 1] }", kSwap}, {Random({kF32, {255, 1}}), row});
  const Report report = Check();
  const int64_t bytes = int64_t{256} * 256 * 4;
  EXPECT_LT(report.outcomes[0].device_bytes, bytes * 11 / 10);
  EXPECT_GT(report.outcomes[1].device_bytes, bytes * 19 / 10);
}

TEST_F(TransposeTest, LeavesASquareAloneThatSomethingElseReads) {
  const std::vector<Array> halves = {Random({kF32, {20, 40}}), Random({kF32, {20, 40}})};
  const std::string swap = "name: 'swapped' inputs: 'square' transpose {}";
  Add({kSwap}, {Random({kF32, {40, 40}})});
  Add({kJoin, swap, "inputs: ['swapped', 'square'] concat {}"}, halves);
  Add({kJoin, swap, "inputs: ['square', 'swapped'] concat {}"}, halves);
  Add({kJoin, "name: 'view' flip { vertical: true }", swap,
       "inputs: ['swapped', 'view'] concat {}"},
      halves);
  Add({.steps = {kJoin, swap}, .inputs = halves, .kept = {"square"}});
  for (const Outcome& outcome : Check().outcomes) {
    EXPECT_EQ(outcome.KernelNames().find("transpose_in_place"), std::string::npos);
  }
}

TEST(TransposeRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  ExpectRefused({
      {{Permute({0, 1})}, {image}, "perm"},
      {{Permute({0, 1, 1})}, {image}, "perm"},
      {{Permute({0, 1, 3})}, {image}, "perm"},
      {{kSwap, Permute({0, 1, -1})}, {image}, "perm", 1},
      {{kSwap}, {{kU8, {4}}}, "perm"},
      {{kSwap}, {{kU8, {1, 2, 3, 4, 5}}}, "perm"},
      {{kSwap}, {image, image}, "inputs"},
  });
}

}  // namespace
}  // namespace pixmill::test
