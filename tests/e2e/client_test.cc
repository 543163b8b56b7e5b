// The C++ client against a real daemon, with OpenCV as the oracle.
#include <deque>
#include <future>
#include <memory>

#include "gmock/gmock.h"
#include "opencv2/imgproc.hpp"
#include "tests/e2e/client_support.h"

namespace pixmill::client {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

class ClientTest : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    daemon_ = std::make_unique<Daemon>(
        std::vector<std::string>{kSharing, "--max-request-bytes=16000000"});
  }
  static void TearDownTestSuite() { daemon_.reset(); }

  static inline std::unique_ptr<Daemon> daemon_;
  const Client client_ = daemon_->Connect();
};

TEST_F(ClientTest, TransposesAWindowOfAMat) {
  for (const int type : {CV_8UC3, CV_32FC1}) {
    const cv::Mat window = Noise({90, 70}, type)(cv::Rect(3, 5, 41, 67));
    EXPECT_TRUE(Near(client_.Run(kTranspose, {{"x", window}}), window.t()));
  }
}

TEST_F(ClientTest, ProbesAFile) {
  const auto file = client_.Run(R"([{"encode": {}}])", {{"x", Noise({20, 30}, CV_16UC4)}});
  ASSERT_TRUE(file.ok()) << file.status();
  const auto info = client_.Probe(std::string(file->datastart, file->dataend));
  ASSERT_TRUE(info.ok()) << info.status();
  EXPECT_EQ(info->format(), "PNG");
  EXPECT_EQ(info->width() * info->height(), 600);
  EXPECT_EQ(info->depth(), 16);
  EXPECT_TRUE(info->has_alpha());
  EXPECT_THAT(client_.Probe("%PDF-1.7").status().ToString(), HasSubstr("is PDF"));
}

TEST_F(ClientTest, MessagesMayPassGrpcsDefaultLimit) {
  const cv::Mat large = Noise({1200, 1100}, CV_32F);
  EXPECT_TRUE(Near(client_.Run(kTranspose, {{"x", large}}), large.t()));
}

TEST_F(ClientTest, WarpsAsOpenCvDoes) {
  cv::Mat image;  // Smooth, since OpenCV rounds coordinates to 1/32 of a pixel.
  cv::resize(Noise({6, 8}, CV_8UC3), image, {128, 96});
  const cv::Matx33d matrix(0.9, 0.2, -4, -0.15, 1.1, 6, 0.0008, -0.0005, 1);
  for (const int rows : {2, 3}) {
    cv::Mat expected;
    (rows == 2 ? cv::warpAffine : cv::warpPerspective)(image, expected,
                                                       cv::Mat(matrix).rowRange(0, rows), {100, 80},
                                                       cv::INTER_LINEAR, cv::BORDER_REPLICATE, {});
    Steps steps(1);
    v1::Warp& warp = *steps[0].mutable_warp();
    warp.mutable_matrix()->Add(matrix.val, matrix.val + 3 * rows);
    warp.set_width(100);
    warp.set_height(80);
    warp.mutable_sampling()->set_border(v1::Sampling::REPLICATE);
    EXPECT_TRUE(Near(client_.Run(steps, {{"x", image}}), expected, 2)) << rows;
  }
}

TEST_F(ClientTest, AGraphReturnsSeveralOutputs) {
  const cv::Mat a = Noise({20, 30}, CV_8UC3);
  const cv::Mat b = Noise({20, 30}, CV_8UC3);
  const auto steps = ParseSteps(R"([{"inputs": ["a", "b"], "name": "less", "subtract": {}},
                                    {"inputs": ["less", "a"], "concat": {"axis": 1}}])");
  v1::RunRequest request = MakeRequest(steps.value(), {{"a", a}, {"b", b}}).value();
  request.add_outputs();
  request.add_outputs()->set_name("less");
  const v1::RunResponse response = client_.Run(request).value();
  cv::Mat joined;
  cv::hconcat(cv::Mat(a - b), a, joined);
  ASSERT_EQ(response.outputs_size(), 2);
  EXPECT_TRUE(Near(ToMat(response.outputs(0)), joined));
  EXPECT_TRUE(Near(ToMat(response.outputs(1)), a - b));
}

TEST_F(ClientTest, ConvolvesFourDimensionalMatsWithHeldWeights) {
  const cv::Mat image = Noise({13, 17}, CV_32F);
  const cv::Mat kernel = Noise({3, 3}, CV_32F) / 2048;
  cv::Mat expected;
  cv::filter2D(image, expected, -1, kernel, {-1, -1}, 5, cv::BORDER_CONSTANT);
  const auto got = client_.Run(
      R"([{"inputs": ["x", "w", "b"], "conv2d": {"algorithm": "WINOGRAD_2X2", "pads": [1,1,1,1]}}])",
      {{"x", image.reshape(1, {1, 1, 13, 17})},
       {"w", client_.Upload(kernel.reshape(1, {1, 1, 3, 3})).value()},
       {"b", ToTensor(cv::Mat(1, 1, CV_32F, 5.0), {1}).value()}});
  EXPECT_TRUE(Near(got, expected.reshape(1, {1, 1, 13, 17}), 1e-3));
}

TEST_F(ClientTest, AHandleLastsUntilItIsReleased) {
  const cv::Mat large = Noise({1500, 1100}, CV_32F);  // Several pieces each way.
  const Handle held = client_.Upload(large).value();
  EXPECT_TRUE(Near(client_.Download(held), large));

  v1::RunRequest request = MakeRequest(ParseSteps(kTranspose).value(), {{"x", held}}).value();
  request.add_outputs()->set_keep(true);
  const Handle kept{client_.Run(request).value().outputs(0).handle()};
  EXPECT_TRUE(Near(daemon_->Connect().Download(kept), large.t()));

  ASSERT_TRUE(client_.Release({held, kept, {"never given"}}).ok());
  for (const absl::Status& status :
       {client_.Run(request).status(), client_.Download(kept).status()}) {
    EXPECT_TRUE(absl::IsNotFound(status)) << status;
    EXPECT_EQ(ErrorOf(status).reason(), v1::Error::UNKNOWN_HANDLE) << status;
  }
}

TEST_F(ClientTest, AnUploadKeepsItsQuantizationOrIsRefusedWhole) {
  v1::Tensor tensor = ToTensor(Noise({4, 4}, CV_8U)).value();
  tensor.mutable_quantization()->set_scale(0.5);
  EXPECT_EQ(client_.DownloadTensor(client_.Upload(tensor).value()).value().quantization().scale(),
            0.5);
  tensor.mutable_data()->resize(8 << 20);
  EXPECT_TRUE(absl::IsInvalidArgument(client_.Upload(tensor).status()));
}

TEST_F(ClientTest, HoldsTheTypesThatNoMatHas) {
  for (const auto dtype : {v1::Tensor::BFLOAT16, v1::Tensor::INT64, v1::Tensor::BOOL}) {
    v1::Tensor tensor = FileTensor({0, 1, 1, 0, 1, 0, 0, 1});
    tensor.set_dtype(dtype);
    tensor.set_shape(0, static_cast<int64_t>(8 / ElementBytes(dtype)));
    EXPECT_EQ(client_.DownloadTensor(*client_.Hold(tensor).value()).value().SerializeAsString(),
              tensor.SerializeAsString());
  }
}

TEST_F(ClientTest, AnErrorHasItsReasonAndStep) {
  const v1::Error image =
      ErrorOf(client_.Run(R"([{"decode": {}}])", {{"x", FileTensor("no image")}}).status());
  EXPECT_EQ(image.code(), static_cast<int>(absl::StatusCode::kInvalidArgument));
  EXPECT_EQ(image.reason(), v1::Error::BAD_IMAGE);
  EXPECT_TRUE(image.has_step());

  const v1::Error request =
      ErrorOf(client_
                  .Run(R"([{"transpose": {}}, {"transpose": {"perm": [0, 0]}}])",
                       {{"x", Noise({2, 2}, CV_8U)}})
                  .status());
  EXPECT_EQ(request.reason(), v1::Error::BAD_REQUEST);
  EXPECT_EQ(request.step(), 1);
  EXPECT_THAT(request.message(), HasSubstr("perm"));
}

TEST_F(ClientTest, AGraphDewarpsFourCornersAndSharesAStep) {
  cv::Mat image;
  cv::resize(Noise({6, 8}, CV_8UC3), image, {128, 96});
  const cv::Matx33d matrix =
      Homography({{{9, 4}, {110, 12}, {120, 90}, {3, 80}}}, cv::Size(60, 40)).value();
  cv::Mat page;
  cv::warpPerspective(image, page, matrix, {60, 40});
  const cv::Mat shade(page.size(), page.type(), cv::Scalar::all(9));

  const Graph flat = Graph::Input("x").Warp(matrix, {.width = 60, .height = 40});
  const Graph both = flat.Subtract(client_.Hold(shade).value()).Concat({flat}, {.axis = 1});
  cv::Mat expected;
  cv::hconcat(cv::Mat(page - shade), page, expected);
  EXPECT_TRUE(Near(client_.Run(both, {{"x", image}}), expected, 2));
}

TEST_F(ClientTest, AsynchronousCallsEachGetTheirOwnAnswer) {
  const Client client(daemon_->address(), {.connections = 3});
  std::vector<cv::Mat> images;
  std::vector<std::future<absl::StatusOr<v1::RunResponse>>> calls;
  for (int i = 0; i < 40; ++i) {
    calls.push_back(client.RunAsync(Transposing(images.emplace_back(Noise({9, 5 + i}, CV_8UC3)))));
  }
  EXPECT_TRUE(absl::IsInvalidArgument(client.RunAsync({}).get().status()));
  for (int i = 0; i < 40; ++i) EXPECT_TRUE(Near(MatOf(calls[i].get()), images[i].t()));
}

TEST_F(ClientTest, AClientsEndWaitsForItsCalls) {
  bool answered = false;
  daemon_->Connect().RunAsync(Transposing(Noise({9, 5}, CV_8UC3)), {},
                              [&](const auto& response) { answered = response.ok(); });
  EXPECT_TRUE(answered);
}

TEST_F(ClientTest, AnOwnedHandleIsReleasedWithItsLastCopy) {
  const cv::Mat mat = Noise({4, 4}, CV_8U);
  Handle bare;
  {
    const OwnedHandle copy = [&] { return daemon_->Connect().Hold(mat).value(); }();
    bare = *copy;
    EXPECT_TRUE(Near(client_.Download(bare), mat));
  }
  EXPECT_TRUE(absl::IsNotFound(client_.Download(bare).status()));
}

TEST_F(ClientTest, AStreamAnswersInOrderAndARequestFailsAlone) {
  Stream stream(Client(daemon_->address(), {.connections = 2}));
  std::vector<cv::Mat> images;
  for (int i = 0; i < 12; ++i) {
    // The daemon takes no message as large as the fifth.
    images.push_back(Noise({i == 4 ? 3000 : 9, i == 4 ? 2000 : 5 + i}, CV_8UC3));
    ASSERT_TRUE(stream.Send(i == 2 ? v1::RunRequest() : Transposing(images[i])));
  }
  stream.Close();
  EXPECT_FALSE(stream.Send({}));
  for (int i = 0; i < 12; ++i) {
    const auto answer = stream.Receive().value();
    if (i == 2) {
      EXPECT_EQ(ErrorOf(answer.status()).reason(), v1::Error::BAD_REQUEST);
    } else if (i == 4) {
      EXPECT_TRUE(absl::IsResourceExhausted(answer.status())) << answer.status();
    } else {
      EXPECT_TRUE(Near(MatOf(answer), images[i].t())) << i;
    }
  }
  EXPECT_FALSE(stream.Receive().has_value());
}

TEST_F(ClientTest, AFullStreamHoldsItsSenderUntilAnAnswerIsTaken) {
  const v1::RunRequest request = Transposing(Noise({20, 30}, CV_8UC3));
  for (const StreamOptions& options :
       {StreamOptions{.max_requests = 2}, StreamOptions{.max_bytes = 3000}}) {
    Stream stream(client_, options);
    stream.Send(request);
    EXPECT_FALSE(stream.full());
    stream.Send(request);
    auto third = std::async(std::launch::async, [&] { return stream.Send(request); });
    EXPECT_EQ(third.wait_for(100ms), std::future_status::timeout);
    EXPECT_TRUE(stream.Receive()->ok());
    EXPECT_TRUE(third.get());
  }
}

TEST_F(ClientTest, ARingFeedsAStreamAndLeavesNothingBehind) {
  {
    const SharedRing ring = SharedRing::Create(client_, kRing).value();
    EXPECT_EQ(OwnSharedObjects(), 1);
    Stream stream(client_);
    std::deque<std::pair<std::shared_ptr<const Slot>, cv::Mat>> sent;
    for (int i = 0; i < 10; ++i) {
      while (auto slot = ring.TryAcquire()) {
        const cv::Mat frame = Noise({20, 30}, CV_8UC3);
        frame.copyTo(cv::Mat(20, 30, CV_8UC3, slot->input.data()));
        v1::RunRequest request =
            Transposing(slot->input.AsTensor(v1::Tensor::UINT8, {20, 30, 3}).value());
        ASSERT_TRUE(slot->Attach(request).ok());
        stream.Send(request);
        sent.emplace_back(std::move(slot), frame);
      }
      ASSERT_EQ(std::ssize(sent), kRing.slots);
      EXPECT_TRUE(Near(MatIn(*sent.front().first, *stream.Receive()), sent.front().second.t()));
      sent.pop_front();
    }
    v1::RunRequest large = Transposing(Noise({30, 30}, CV_8UC3));
    EXPECT_THAT(std::string(ring.Acquire()->Attach(large).message()), HasSubstr("2700 bytes"));
  }
  EXPECT_EQ(OwnSharedObjects(), 0);
}

}  // namespace
}  // namespace pixmill::client
