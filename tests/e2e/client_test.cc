// The C++ client against a real daemon, with OpenCV as the oracle.
#include "pixmill/client/client.h"

#include <arpa/inet.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <future>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "opencv2/imgproc.hpp"

namespace pixmill::client {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

constexpr char kTranspose[] = R"([{"transpose": {}}])";

// Holds a loopback port that refuses connections.
class Port {
 public:
  Port() : fd_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    sockaddr_in local{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof local;
    EXPECT_EQ(bind(fd_, reinterpret_cast<sockaddr*>(&local), size), 0);
    EXPECT_EQ(getsockname(fd_, reinterpret_cast<sockaddr*>(&local), &size), 0);
    address_ = "127.0.0.1:" + std::to_string(ntohs(local.sin_port));
  }
  ~Port() { close(fd_); }

  const std::string& address() const { return address_; }

 private:
  int fd_;
  std::string address_;
};

class Daemon {
 public:
  explicit Daemon(std::vector<std::string> arguments = {}) {
    {
      const Port grpc_port;
      const Port http_port;
      address_ = grpc_port.address();
      arguments.insert(arguments.begin(), {PIXMILLD, "--listen", address_, "--metrics-listen",
                                           http_port.address(), "--cache-dir", CACHE_DIR});
    }
    std::vector<char*> argv(arguments.size() + 1);
    for (size_t i = 0; i < arguments.size(); ++i) argv[i] = arguments[i].data();
    pid_ = vfork();
    if (pid_ == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);  // A test that crashes leaves no daemon behind.
      execv(argv[0], argv.data());
      _exit(127);
    }
    EXPECT_TRUE(AwaitAnswer()) << "pixmilld did not start";
  }

  ~Daemon() {
    if (pid_ <= 0) return;
    int status = -1;
    kill(pid_, SIGTERM);
    waitpid(pid_, &status, 0);
    EXPECT_EQ(status, 0);
  }

  Client Connect() const { return Client(address_, {.timeout = 120s}); }

 private:
  bool AwaitAnswer() {
    for (int attempt = 0; attempt < 3000 && pid_ > 0; ++attempt) {
      if (Connect().Describe().ok()) return true;
      if (waitpid(pid_, nullptr, WNOHANG) != 0) pid_ = -1;
      std::this_thread::sleep_for(20ms);
    }
    return false;
  }

  std::string address_;
  pid_t pid_;
};

cv::Mat Noise(const std::vector<int>& sizes, int type) {
  cv::Mat mat(sizes, type);
  cv::randu(mat, cv::Scalar::all(0), cv::Scalar::all(256));  // OpenCV's generator has a fixed seed.
  return mat;
}

testing::AssertionResult Near(const absl::StatusOr<cv::Mat>& got, const cv::Mat& expected,
                              double tolerance = 0) {
  if (!got.ok()) return testing::AssertionFailure() << got.status();
  if (got->size != expected.size || got->type() != expected.type()) {
    return testing::AssertionFailure() << "got " << got->size << " of type " << got->type();
  }
  const double difference = cv::norm(*got, expected, cv::NORM_INF);
  return testing::AssertionResult(difference <= tolerance) << "they differ by " << difference;
}

class ClientTest : public testing::Test {
 protected:
  static void SetUpTestSuite() { daemon_ = std::make_unique<Daemon>(); }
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

TEST(BatchTest, ABadRequestFailsAloneAmongOthers) {
  // The batch closes when its three good requests are in.
  const Daemon daemon({"--batch-delay-us", "5000000", "--max-batch-size", "3"});
  const Client client = daemon.Connect();
  const Steps steps = ParseSteps(R"([{"decode": {}}, {"transpose": {}}])").value();
  std::vector<cv::Mat> images;
  std::vector<v1::RunRequest> requests;
  for (int i = 0; i < 4; ++i) {
    images.push_back(Noise({40 + i, 50 - i}, CV_8UC3));
    const cv::Mat png = client.Run(R"([{"encode": {}}])", {{"x", images[i]}}).value();
    const size_t length = i == 1 ? png.total() / 2 : png.total();  // Its header is still whole.
    requests.push_back(MakeRequest(steps, {{"x", FileTensor({png.ptr<char>(), length})}}).value());
  }
  std::vector<std::future<absl::StatusOr<v1::RunResponse>>> calls(4);
  for (int i = 0; i < 4; ++i) {
    calls[i] = std::async(std::launch::async, [&, i] { return daemon.Connect().Run(requests[i]); });
  }
  EXPECT_EQ(ErrorOf(calls[1].get().status()).reason(), v1::Error::BAD_IMAGE);
  for (const int i : {0, 2, 3}) {
    const v1::RunResponse response = calls[i].get().value();
    EXPECT_TRUE(Near(ToMat(response.outputs(0)), images[i].t()));
    EXPECT_EQ(response.stats().batch_size(), 3);
  }
}

TEST(BatchTest, ACallEndsAtItsTimeout) {
  const Daemon daemon({"--batch-delay-us", "1000000"});
  const auto late =
      daemon.Connect().Run(kTranspose, {{"x", Noise({4, 4}, CV_8UC3)}}, {.timeout = 50ms});
  EXPECT_TRUE(absl::IsDeadlineExceeded(late.status())) << late.status();
}

TEST(NoDaemonTest, EveryCallSaysSo) {
  const Port closed;
  const Client client(closed.address());
  const cv::Mat mat = Noise({2, 2}, CV_8U);
  for (const absl::Status& status :
       {client.Describe().status(), client.Run(kTranspose, {{"x", mat}}).status(),
        client.Upload(mat).status(), client.Download({"h"}).status(), client.Release({})}) {
    EXPECT_TRUE(absl::IsUnavailable(status)) << status;
    EXPECT_THAT(std::string(status.message()),
                HasSubstr("no daemon answers at " + closed.address()));
  }
}

}  // namespace
}  // namespace pixmill::client
