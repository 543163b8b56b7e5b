// The parts of the client library and of the command that need no daemon.
#include "pixmill/client/client.h"

#include <numeric>
#include <string>
#include <vector>

#include "client/cli/load.h"
#include "client/cli/request.h"
#include "common/npy.h"
#include "gmock/gmock.h"
#include "google/protobuf/util/message_differencer.h"
#include "gtest/gtest.h"
#include "opencv2/core.hpp"
#include "pixmill/client/transport.h"

namespace pixmill::client {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

cv::Mat Counting(const std::vector<int>& sizes, int type) {
  cv::Mat mat(sizes, type);
  std::iota(mat.data, mat.data + mat.total() * mat.elemSize(), uchar{0});
  return mat;
}

std::string BytesOf(const cv::Mat& mat) {
  const cv::Mat dense = mat.clone();
  return {dense.ptr<char>(), dense.total() * dense.elemSize()};
}

v1::Tensor Bytes(const std::vector<int64_t>& shape, size_t length) {
  v1::Tensor tensor = FileTensor(std::string(length, 'x'));
  tensor.mutable_shape()->Assign(shape.begin(), shape.end());
  return tensor;
}

template <typename T>
std::string Refusal(const absl::StatusOr<T>& result) {
  EXPECT_EQ(result.status().code(), absl::StatusCode::kInvalidArgument);
  return std::string(result.status().message());
}

TEST(MatTest, EveryTypeComesBackAsItWent) {
  const std::pair<int, v1::Tensor::DataType> types[] = {
      {CV_8U, v1::Tensor::UINT8},    {CV_8S, v1::Tensor::INT8},    {CV_16U, v1::Tensor::UINT16},
      {CV_16S, v1::Tensor::INT16},   {CV_32S, v1::Tensor::INT32},  {CV_16F, v1::Tensor::FLOAT16},
      {CV_32F, v1::Tensor::FLOAT32}, {CV_64F, v1::Tensor::FLOAT64}};
  for (const auto& [depth, dtype] : types) {
    for (int channels = 1; channels <= 4; ++channels) {
      const cv::Mat mat = Counting({5, 7}, CV_MAKETYPE(depth, channels));
      const v1::Tensor tensor = ToTensor(mat).value();
      EXPECT_EQ(tensor.dtype(), dtype);
      EXPECT_EQ(tensor.shape_size(), channels == 1 ? 2 : 3);
      const cv::Mat back = ToMat(tensor).value();
      EXPECT_EQ(back.type(), mat.type());
      EXPECT_EQ(back.size(), mat.size());
      EXPECT_EQ(BytesOf(back), BytesOf(mat));
    }
  }
}

TEST(MatTest, AWindowSendsOnlyItsOwnElements) {
  const v1::Tensor window = ToTensor(Counting({4, 4}, CV_8U)(cv::Rect(1, 2, 2, 2))).value();
  EXPECT_THAT(window.data(), ElementsAre(9, 10, 13, 14));

  const cv::Mat block = Counting({4, 5, 6}, CV_16UC2)({{1, 3}, {0, 5}, {2, 5}});
  const v1::Tensor tensor = ToTensor(block).value();
  EXPECT_THAT(tensor.shape(), ElementsAre(2, 5, 3, 2));
  EXPECT_EQ(tensor.data(), BytesOf(block));
}

TEST(MatTest, TheLastAxisIsChannelsOnlyWhereItLooksSoOrIsSaidToBe) {
  const cv::Mat planes = ToMat(Bytes({3, 8, 9}, 216)).value();
  EXPECT_EQ(planes.dims, 3);
  EXPECT_EQ(planes.channels(), 1);
  EXPECT_EQ(ToMat(Bytes({3, 8, 9}, 216), LastAxis::kChannels).value().channels(), 9);
  EXPECT_EQ(ToMat(Bytes({8, 9, 3}, 216), LastAxis::kDimension).value().dims, 3);
  EXPECT_EQ(ToMat(Bytes({2, 4, 9, 3}, 216)).value().dims, 4);
  EXPECT_THAT(Refusal(ToMat(Bytes({1, 513}, 513), LastAxis::kChannels)), HasSubstr("512"));
}

TEST(MatTest, LowRanksAndEmptyAxesHaveAForm) {
  EXPECT_EQ(ToMat(Bytes({}, 1)).value().size(), cv::Size(1, 1));
  EXPECT_EQ(ToMat(Bytes({6}, 6)).value().size(), cv::Size(1, 6));
  EXPECT_TRUE(ToMat(Bytes({0, 6}, 0)).value().empty());
  EXPECT_THAT(ToTensor(cv::Mat(0, 6, CV_8U)).value().shape(), ElementsAre(0, 6));
  EXPECT_THAT(ToTensor(Counting({6, 1}, CV_32F), {6}).value().shape(), ElementsAre(6));
}

TEST(MatTest, WhatCannotBeConvertedIsRefused) {
  EXPECT_THAT(Refusal(MakeRequest({}, {{"x", cv::Mat()}})), HasSubstr("input \"x\""));
  EXPECT_THAT(Refusal(ToTensor(Counting({6, 1}, CV_8U), {7})), HasSubstr("7 bytes"));
  EXPECT_THAT(Refusal(ToMat(Bytes({2, 3}, 5))), HasSubstr("6 bytes"));
  EXPECT_THAT(Refusal(ToMat(Bytes({-2, -3}, 6))), HasSubstr("negative"));
  EXPECT_THAT(Refusal(ToMat(Bytes({1LL << 32, 1LL << 32}, 0))), HasSubstr("too large"));
  EXPECT_THAT(Refusal(ToMat(Bytes({0, 1LL << 31}, 0))), HasSubstr("too long"));
  EXPECT_THAT(Refusal(ToMat(v1::Tensor())), HasSubstr("dtype"));
  v1::Tensor label = Bytes({1}, 8);
  label.set_dtype(v1::Tensor::INT64);
  EXPECT_THAT(Refusal(ToMat(label)), HasSubstr("no cv::Mat holds INT64"));
  EXPECT_THAT(Refusal(ToMat(Input(Handle{"h"}).AsTensor().value())), HasSubstr("handle"));
}

TEST(JsonTest, ReadsStepsWhateverTheEditorAdded) {
  const Steps steps =
      ParseSteps("\xEF\xBB\xBF\r\n[{\"resize\": {\"shorter_side\": 256}},\r\n{\"flip\": {}}]\r\n")
          .value();
  ASSERT_EQ(steps.size(), 2);
  EXPECT_EQ(steps[0].resize().shorter_side(), 256);
  EXPECT_TRUE(steps[1].has_flip());
  EXPECT_EQ(ParseRequest(R"({"priority": "HIGH"})").value().priority(), v1::RunRequest::HIGH);
}

TEST(JsonTest, NamesWhatIsMisspelt) {
  EXPECT_THAT(Refusal(ParseSteps(R"([{"resize": {"widht": 3}}])")), HasSubstr("widht"));
  EXPECT_THAT(Refusal(ParseSteps(R"([{"resize": {"filter": "LINAER"}}])")), HasSubstr("LINAER"));
  EXPECT_THAT(Refusal(ParseSteps(R"({"flip": {}})")), HasSubstr("array"));
  EXPECT_THAT(Refusal(ParseRequest("")), HasSubstr("array"));
  EXPECT_FALSE(ParseSteps(R"([{"flip": {}})").ok());
}

TEST(ErrorTest, AStatusCarriesTheReasonAndTheStep) {
  v1::Error sent;
  sent.set_code(3);
  sent.set_message("cut short");
  sent.set_reason(v1::Error::BAD_IMAGE);
  sent.set_step(0);
  EXPECT_TRUE(absl::IsInvalidArgument(StatusOf(sent)));
  EXPECT_EQ(ErrorOf(StatusOf(sent)).DebugString(), sent.DebugString());
  EXPECT_FALSE(ErrorOf(absl::UnavailableError("gone")).has_step());
}

TEST(TransportTest, TellsLocalAddressesFromOthers) {
  for (const char* local : {"127.0.0.1:1", "127.8.9.1:1", "localhost:1", "dns:///LocalHost:1",
                            "[::1]:1", "ipv6:[::1]:1", "0.0.0.0:1", "unix:/a/b"}) {
    EXPECT_TRUE(IsLocalAddress(local)) << local;
  }
  for (const char* other :
       {"192.0.2.1:1", "127.example.com:1", "localhost.example.com:1", "[2001:db8::1]:1", ""}) {
    EXPECT_FALSE(IsLocalAddress(other)) << other;
  }
}

std::string Npy(const std::string& descr, const std::string& shape, size_t data_bytes) {
  const std::string header =
      "{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + "}\n";
  return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header +
         std::string(data_bytes, 'x');
}

TEST(NpyTest, ABadHeaderIsRefusedByCause) {
  EXPECT_THAT(ParseNpy(Npy("'<i2'", "(2, 3)", 12)).value().shape(), ElementsAre(2, 3));
  const std::pair<std::string, const char*> cases[] = {
      {Npy("'<i2'", "(2, 3)", 11), "12 bytes"},
      {Npy("'<i2'", "(2, 3)", 13), "12 bytes"},
      {Npy("'<u8'", "(1,)", 8), "'<u8'"},
      {Npy("'|O'", "(1,)", 8), "'|O'"},
      {Npy("''", "(1,)", 1), "no type"},
      {Npy("[('a', '<i2')]", "(1,)", 2), "plain array"},
      {Npy("'|u1'", "(-1, -1)", 1), "negative"},
      {Npy("'|u1'", "(4294967296, 4294967296)", 0), "too large"},
      {Npy("'|u1'", "(99999999999999999999,)", 0), "plain array"},
      {Npy("'|u1'", "(1 1)", 1), "plain array"},
      {Npy("'|u1'", "(1,1,1,1,1,1,1,1,1)", 1), "rank 9"},
      {std::string("\x93NUMPY\2\0\xFF\xFF\xFF\xFF{", 13), "cut short"},
      {std::string("\x93NUMPY\x09\0\0\0\0\0", 12), "version 9"},
      {"GIF89a", "not a .npy"}};
  for (const auto& [file, cause] : cases) {
    EXPECT_THAT(Refusal(ParseNpy(file)), HasSubstr(cause));
  }
}

TEST(NpyTest, NoCutOrChangedByteGivesAnInconsistentTensor) {
  const std::string file = FormatNpy(Bytes({2, 3}, 6)).value();
  for (size_t at = 0; at < file.size(); ++at) {
    EXPECT_FALSE(ParseNpy(file.substr(0, at)).ok()) << at;
    for (const char byte : std::string("\0\xFF'\"(),9-}", 10)) {
      std::string changed = file;
      changed[at] = byte;
      const auto tensor = ParseNpy(changed);
      EXPECT_TRUE(!tensor.ok() || CheckDense(*tensor).ok()) << at;
    }
  }
}

TEST(RequestTest, ANameEndsAtTheFirstEqualsSignBeforeAnySlash) {
  EXPECT_THAT(cli::ParseNamedFile("x=d/a=b.png"), testing::FieldsAre("x", "d/a=b.png", ""));
  EXPECT_THAT(cli::ParseNamedFile("./a=b.png"), testing::FieldsAre("", "./a=b.png", ""));
  EXPECT_THAT(cli::ParseNamedFile("a.png"), testing::FieldsAre("", "a.png", ""));
}

TEST(RequestTest, AddedStepsAvoidTheUsersNames) {
  v1::RunRequest request = ParseRequest(R"([{"name": "out", "flip": {}}, {"flip": {}}])").value();
  cli::ImagePaths written;
  ASSERT_TRUE(
      cli::AddOutputs({{"", "a.png"}, {"", "b.PNG"}, {"out", "c.npy"}}, request, written).ok());
  std::vector<std::string> outputs;
  for (const v1::Output& output : request.outputs()) outputs.push_back(output.name());
  EXPECT_THAT(outputs, ElementsAre("out_.png", "out_.png_", "out"));
  EXPECT_THAT(request.steps(3).inputs(), ElementsAre("out_"));
}

TEST(TransportTest, ACallThatAProxyCutOffIsUnavailable) {
  const grpc::ClientContext context;
  for (const grpc::Status& cut :
       {grpc::Status(grpc::UNKNOWN, "No status received"),
        grpc::Status(grpc::UNKNOWN, "Stream removed"),
        grpc::Status(grpc::INTERNAL, "Received RST_STREAM with error code 2")}) {
    EXPECT_TRUE(absl::IsUnavailable(StatusOfCall(cut, context, "proxy:1"))) << cut.error_message();
  }
  EXPECT_TRUE(
      absl::IsInternal(StatusOfCall({grpc::INTERNAL, "the device failed"}, context, "a:1")));
}

TEST(GraphTest, EachMethodSetsItsOperatorsFields) {
  const Graph x = Graph::Input("x");
  const std::pair<Graph, std::string> cases[] = {
      {x.Decode({v1::ConvertColor::BGR, v1::Tensor::UINT16, true}),
       R"("decode": {"color": "BGR", "dtype": "UINT16", "ignore_orientation": true})"},
      {x.Encode(v1::Encode::JPEG, 70), R"("encode": {"format": "JPEG", "quality": 70})"},
      {x.Resize(v1::Resize::AREA, {1, 2, 3, v1::Resize::COVER, {4}}),
       R"("resize": {"filter": "AREA", "width": 1, "height": 2, "shorter_side": 3, "fit": "COVER",
                     "fill": [4]})"},
      {x.ResizeTo(x, v1::Resize::AREA), R"("resize": {"filter": "AREA"})"},
      {x.Crop(1, 2), R"("crop": {"width": 1, "height": 2, "center": true})"},
      {x.Crop(1, 2, {.y = 3, .fill = {4}}),
       R"("crop": {"width": 1, "height": 2, "y": 3, "fill": [4]})"},
      {x.CropTo(x, {4}), R"("crop": {"fill": [4]})"},
      {x.Warp({1, 2, 3, 4, 5, 6}, {7, 8, true, {v1::Sampling::CUBIC, v1::Sampling::REFLECT, {9}}}),
       R"("warp": {"matrix": [1, 2, 3, 4, 5, 6], "width": 7, "height": 8, "inverse": true,
                   "sampling": {"interpolation": "CUBIC", "border": "REFLECT", "border_value": [9]}})"},
      {x.WarpBy(x), R"("warp": {"sampling": {"interpolation": "LINEAR", "border": "CONSTANT"}})"},
      {x.Remap(x), R"("remap": {"sampling": {"interpolation": "LINEAR", "border": "CONSTANT"}})"},
      {x.Flip({.vertical = true}), R"("flip": {"vertical": true})"},
      {x.Transpose({1, 0}), R"("transpose": {"perm": [1, 0]})"},
      {x.Reshape({-1, 2}), R"("reshape": {"shape": [-1, 2]})"},
      {x.Concat({x}, {1, true, Quantization{2, 3}}),
       R"("concat": {"axis": 1, "stack": true, "quantization": {"scale": 2, "zero_point": 3}})"},
      {x.Add(x, {v1::Tensor::INT8, v1::Arithmetic::WRAP}),
       R"("add": {"dtype": "INT8", "overflow": "WRAP"})"},
      {x.Subtract(x), R"("subtract": {"overflow": "SATURATE"})"},
      {x.Multiply(x), R"("multiply": {"overflow": "SATURATE"})"},
      {x.AbsDiff(x), R"("abs_diff": {"overflow": "SATURATE"})"},
      {x.Normalize({2, {3}, {4}}),
       R"("normalize": {"scale": 2, "mean": [3], "stddev": [4], "dtype": "FLOAT32"})"},
      {x.Convert(v1::Tensor::INT8, Quantization{2}),
       R"("convert": {"dtype": "INT8", "quantization": {"scale": 2}})"},
      {x.ConvertColor(v1::ConvertColor::NV12, v1::ConvertColor::RGB,
                      {v1::ConvertColor::BT709, true}),
       R"("convert_color": {"source": "NV12", "target": "RGB", "yuv_matrix": "BT709",
                            "full_range": true})"},
      {x.Filter2d({1, 2, 1}, 3),
       R"("filter2d": {"kernel": [1, 2, 1], "kernel_width": 3, "border": "REFLECT_101"})"},
      {x.Conv2d(x, x,
                {{1, 2}, {3}, {4, 5}, 6, v1::Conv2d::RELU, v1::Conv2d::NHWC, v1::Conv2d::DIRECT}),
       R"("conv2d": {"pads": [1, 2, 1, 2], "strides": [3, 3], "dilations": [4, 5], "groups": 6,
                     "activation": "RELU", "layout": "NHWC", "algorithm": "DIRECT",
                     "precision": "FULL"})"}};
  for (const auto& [graph, json] : cases) {
    v1::Step step = BuildRequest({graph}, {{"x", {}}}).value().steps(0);
    step.clear_name();
    step.clear_inputs();
    EXPECT_TRUE(google::protobuf::util::MessageDifferencer::Equals(
        step, ParseSteps("[{" + json + "}]").value()[0]))
        << step.DebugString();
  }
}

TEST(GraphTest, AStepThatSeveralNeedRunsOnceUnderANameOfItsOwn) {
  const Graph turned = Graph::Input("step0").Transpose();
  const Graph less = turned.Subtract(Handle{"h"});
  const auto request = BuildRequest({less.Concat({turned, less}), turned}, {{"step0", {}}}).value();
  ASSERT_EQ(request.steps_size(), 3);
  EXPECT_THAT(request.steps(0).inputs(), ElementsAre("step0"));
  EXPECT_EQ(request.inputs().at(request.steps(1).inputs(1)).handle(), "h");
  EXPECT_THAT(request.steps(2).inputs(), ElementsAre("step1", "step0_", "step1"));
  EXPECT_EQ(request.outputs(0).name(), request.steps(2).name());
  EXPECT_EQ(request.outputs(1).name(), "step0_");
}

TEST(GraphTest, WhatCannotBeARequestIsRefusedByCause) {
  const Graph x = Graph::Input("x");
  EXPECT_THAT(Refusal(BuildRequest({x.Transpose()})), HasSubstr("\"x\" was not given"));
  EXPECT_THAT(Refusal(BuildRequest({x.Transpose()}, {{"x", {}}, {"y", {}}})),
              HasSubstr("\"y\" is not in"));
  EXPECT_THAT(Refusal(BuildRequest({x}, {{"x", {}}})), HasSubstr("no step"));
  EXPECT_THAT(Refusal(BuildRequest({x.Add(ToTensor(cv::Mat()))}, {{"x", {}}})),
              HasSubstr("cv::Mat"));
}

TEST(GeometryTest, AHomographyTakesCornersToCornersOrIsRefused) {
  const cv::Matx33d matrix =
      Homography({{{9, 4}, {110, 12}, {120, 90}, {3, 80}}}, cv::Size(60, 40)).value();
  const cv::Vec3d corner = matrix * cv::Vec3d(120, 90, 1);
  EXPECT_NEAR(corner[0] / corner[2], 59, 1e-6);
  EXPECT_NEAR(corner[1] / corner[2], 39, 1e-6);
  for (const cv::Point2f last : {cv::Point2f(5, 5), cv::Point2f(0, 0), cv::Point2f(NAN, 1)}) {
    EXPECT_THAT(Refusal(Homography({{{0, 0}, {9, 0}, {9, 9}, last}}, cv::Size(9, 9))),
                HasSubstr("one line"));
  }
}

TEST(SharedBytesTest, NothingOutsideThemIsHandedOut) {
  std::string memory(100, 0);
  v1::SharedSpan span;
  span.set_size(100);
  const SharedBytes part = SharedBytes(memory.data(), span).Part(40, 1000);
  EXPECT_THAT(Refusal(part.AsTensor(v1::Tensor::INT16, {31})), HasSubstr("62 bytes"));
  v1::Tensor tensor = part.AsTensor(v1::Tensor::INT16, {30}).value();
  EXPECT_EQ(part.BytesOf(tensor).value().data(), &memory[40]);
  for (const int64_t offset : {int64_t{39}, int64_t{41}, INT64_MAX}) {
    tensor.mutable_shared()->set_offset(offset);
    EXPECT_FALSE(part.BytesOf(tensor).ok()) << offset;
  }
}

TEST(LoadTest, PercentilesAreByNearestRank) {
  cli::LoadResult result;
  EXPECT_EQ(result.PercentileMs(50), 0);
  result.latencies_ms.resize(200);
  std::iota(result.latencies_ms.begin(), result.latencies_ms.end(), 1.0F);
  EXPECT_EQ(result.PercentileMs(50), 100);
  EXPECT_EQ(result.PercentileMs(99), 198);
  result.latencies_ms.resize(3);
  EXPECT_EQ(result.PercentileMs(50), 2);
  EXPECT_EQ(result.PercentileMs(99), 3);
}

}  // namespace
}  // namespace pixmill::client
