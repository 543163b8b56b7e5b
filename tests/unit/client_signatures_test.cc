// The released methods of Graph and their options, which generating them must not change.
#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "pixmill/client/graph.h"

namespace pixmill::client {
namespace {

using Color = v1::ConvertColor::Color;
using DataType = v1::Tensor::DataType;
using Doubles = std::vector<double>;
using Floats = std::vector<float>;
using Ints = std::vector<int>;
using Scaling = std::optional<Quantization>;

// Compiles only if the method, or one of its overloads, has just these parameters.
template <typename... Parameters>
constexpr bool Takes(std::type_identity_t<Graph (Graph::*)(Parameters...) const> method) {
  return method != nullptr;
}

static_assert(Takes<const DecodeOptions&>(&Graph::Decode));
static_assert(Takes<v1::Encode::Format, int>(&Graph::Encode));
static_assert(Takes<v1::Resize::Filter, const ResizeOptions&>(&Graph::Resize));
static_assert(Takes<const Graph&, v1::Resize::Filter, const ResizeOptions&>(&Graph::ResizeTo));
static_assert(Takes<int, int, const CropOptions&>(&Graph::Crop));
static_assert(Takes<const Graph&, const Doubles&>(&Graph::CropTo));
static_assert(Takes<const Matrix&, const WarpOptions&>(&Graph::Warp));
static_assert(Takes<const Graph&, const WarpOptions&>(&Graph::WarpBy));
static_assert(Takes<const Graph&, const SamplingOptions&>(&Graph::Remap));
static_assert(Takes<const FlipOptions&>(&Graph::Flip));
static_assert(Takes<const Ints&>(&Graph::Transpose));
static_assert(Takes<const std::vector<int64_t>&>(&Graph::Reshape));
static_assert(Takes<const std::vector<Graph>&, const ConcatOptions&>(&Graph::Concat));
static_assert(Takes<const Graph&, const ArithmeticOptions&>(&Graph::Add));
static_assert(Takes<const Graph&, const ArithmeticOptions&>(&Graph::Subtract));
static_assert(Takes<const Graph&, const ArithmeticOptions&>(&Graph::Multiply));
static_assert(Takes<const Graph&, const ArithmeticOptions&>(&Graph::AbsDiff));
static_assert(Takes<const NormalizeOptions&>(&Graph::Normalize));
static_assert(Takes<DataType, Scaling>(&Graph::Convert));
static_assert(Takes<Color, Color, const YuvOptions&>(&Graph::ConvertColor));
static_assert(Takes<const Floats&, int, const Filter2dOptions&>(&Graph::Filter2d));
static_assert(
    Takes<const Graph&, const std::optional<Graph>&, const Conv2dOptions&>(&Graph::Conv2d));

// That these members have those types, and start the struct in this order.
template <typename... Types, typename Options, typename... Actual>
bool Start(Actual Options::*... members) {
  const Options options;
  const std::vector<const void*> places = {&(options.*members)...};
  return (std::is_same_v<Types, Actual> && ...) && places[0] == &options &&
         std::is_sorted(places.begin(), places.end());
}

TEST(SignaturesTest, OptionsKeepTheirMembersInOrder) {
  EXPECT_TRUE((Start<Color, DataType, bool>(&DecodeOptions::color, &DecodeOptions::dtype,
                                            &DecodeOptions::ignore_orientation)));
  EXPECT_TRUE((Start<int, int, int, v1::Resize::Fit, Doubles>(
      &ResizeOptions::width, &ResizeOptions::height, &ResizeOptions::shorter_side,
      &ResizeOptions::fit, &ResizeOptions::fill)));
  EXPECT_TRUE((Start<std::optional<int>, std::optional<int>, Doubles>(
      &CropOptions::x, &CropOptions::y, &CropOptions::fill)));
  EXPECT_TRUE((Start<v1::Sampling::Interpolation, v1::Sampling::Border, Doubles>(
      &SamplingOptions::interpolation, &SamplingOptions::border, &SamplingOptions::border_value)));
  EXPECT_TRUE((Start<int, int, bool, SamplingOptions>(
      &WarpOptions::width, &WarpOptions::height, &WarpOptions::inverse, &WarpOptions::sampling)));
  EXPECT_TRUE((Start<bool, bool>(&FlipOptions::horizontal, &FlipOptions::vertical)));
  EXPECT_TRUE((Start<int, bool, Scaling>(&ConcatOptions::axis, &ConcatOptions::stack,
                                         &ConcatOptions::quantization)));
  EXPECT_TRUE((Start<DataType, v1::Arithmetic::Overflow, Scaling>(
      &ArithmeticOptions::dtype, &ArithmeticOptions::overflow, &ArithmeticOptions::quantization)));
  EXPECT_TRUE((
      Start<float, Floats, Floats, DataType>(&NormalizeOptions::scale, &NormalizeOptions::mean,
                                             &NormalizeOptions::stddev, &NormalizeOptions::dtype)));
  EXPECT_TRUE(
      (Start<v1::ConvertColor::YuvMatrix, bool>(&YuvOptions::yuv_matrix, &YuvOptions::full_range)));
  EXPECT_TRUE(
      (Start<v1::Sampling::Border, DataType>(&Filter2dOptions::border, &Filter2dOptions::dtype)));
  EXPECT_TRUE((Start<Ints, Ints, Ints, int, v1::Conv2d::Activation, v1::Conv2d::Layout,
                     v1::Conv2d::Algorithm, v1::Conv2d::Precision>(
      &Conv2dOptions::padding, &Conv2dOptions::stride, &Conv2dOptions::dilation,
      &Conv2dOptions::groups, &Conv2dOptions::activation, &Conv2dOptions::layout,
      &Conv2dOptions::algorithm, &Conv2dOptions::precision)));
}

TEST(SignaturesTest, ACallWithoutOptionsKeepsItsDefaults) {
  const Graph x = Graph::Input();
  const std::pair<Graph, std::string> cases[] = {
      {x.Decode(), "decode { color: RGB dtype: UINT8 }"},
      {x.Encode(), "encode { format: PNG quality: 90 }"},
      {x.ResizeTo(x, v1::Resize::AREA), "resize { filter: AREA }"},
      {x.Crop(1, 2), "crop { width: 1 height: 2 center: true }"},
      {x.CropTo(x), "crop { }"},
      {x.Warp({1}), "warp { matrix: 1 sampling { interpolation: LINEAR border: CONSTANT } }"},
      {x.WarpBy(x), "warp { sampling { interpolation: LINEAR border: CONSTANT } }"},
      {x.Remap(x), "remap { sampling { interpolation: LINEAR border: CONSTANT } }"},
      {x.Flip({}), "flip { }"},
      {x.Transpose(), "transpose { }"},
      {x.Concat({x}), "concat { }"},
      {x.Add(x), "add { overflow: SATURATE }"},
      {x.Normalize({}), "normalize { scale: 1 dtype: FLOAT32 }"},
      {x.Convert(v1::Tensor::INT8), "convert { dtype: INT8 }"},
      {x.ConvertColor(v1::ConvertColor::RGB, v1::ConvertColor::BGR),
       "convert_color { source: RGB target: BGR yuv_matrix: BT601 }"},
      {x.Filter2d({1}, 1), "filter2d { kernel: 1 kernel_width: 1 border: REFLECT_101 }"},
      {x.Conv2d(x), "conv2d { layout: NCHW groups: 1 precision: FULL }"},
  };
  for (const auto& [graph, expected] : cases) {
    v1::Step step = BuildRequest({graph}, {{"input", {}}}).value().steps(0);
    step.clear_inputs();
    step.clear_name();
    EXPECT_EQ(step.ShortDebugString(), expected);
  }
}

}  // namespace
}  // namespace pixmill::client
