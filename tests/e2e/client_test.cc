// The C++ client against a real daemon, with OpenCV as the oracle.
#include "pixmill/client/client.h"

#include <arpa/inet.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <deque>
#include <filesystem>
#include <future>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "opencv2/imgproc.hpp"

namespace pixmill::client {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

constexpr char kSharing[] = "--allow-shared-memory";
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
  explicit Daemon(std::vector<std::string> arguments = {}, const std::string& address = "") {
    {
      const Port grpc_port;
      const Port http_port;
      address_ = address.empty() ? grpc_port.address() : address;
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

  void Kill() {
    if (pid_ <= 0) return;
    kill(pid_, SIGKILL);
    waitpid(std::exchange(pid_, -1), nullptr, 0);
  }

  const std::string& address() const { return address_; }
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

v1::RunRequest Transposing(const Input& input) {
  return MakeRequest(ParseSteps(kTranspose).value(), {{"x", input}}).value();
}

absl::StatusOr<cv::Mat> MatOf(const absl::StatusOr<v1::RunResponse>& response) {
  return response.ok() ? ToMat(response->outputs(0)) : response.status();
}

absl::StatusOr<cv::Mat> MatIn(const Slot& slot, const absl::StatusOr<v1::RunResponse>& response) {
  if (!response.ok()) return response.status();
  v1::Tensor tensor = response->outputs(0);
  const std::span<char> bytes = slot.output.BytesOf(tensor).value();
  tensor.set_data(bytes.data(), bytes.size());
  return ToMat(tensor);
}

testing::AssertionResult TransposesThrough(const SharedRing& ring, const Client& client) {
  const cv::Mat image = Noise({20, 30}, CV_8UC3);
  const auto slot = ring.Acquire();
  v1::RunRequest request = Transposing(image);
  EXPECT_TRUE(slot->Attach(request).ok());
  return Near(MatIn(*slot, client.Run(request)), image.t());
}

int OwnSharedObjects() {
  const std::string start = "pixmill-" + std::to_string(getpid()) + "-";
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/dev/shm")) {
    count += entry.path().filename().string().starts_with(start) ? 1 : 0;
  }
  return count;
}

constexpr RingOptions kRing{.slots = 3, .input_bytes = 2000, .output_bytes = 2000};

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

TEST(ReplicaTest, HandlesAndRegionsStayWithTheirReplicaUntilItDies) {
  Daemon daemons[] = {Daemon({kSharing}), Daemon({kSharing})};
  const Client client(daemons[0].address() + "," + daemons[1].address(),
                      {.timeout = 120s, .connections = 2, .retry = {.outage = 50ms}});
  const cv::Mat image = Noise({20, 30}, CV_8UC3);
  const SharedRing ring = SharedRing::Create(client, kRing).value();
  std::vector<Handle> held;
  for (int i = 0; i < 6; ++i) {
    EXPECT_TRUE(Near(client.Run(kTranspose, {{"x", image}}), image.t()));
    v1::RunRequest request = Transposing(client.Upload(image).value());
    request.add_outputs()->set_keep(true);
    held.push_back({client.RunAsync(request).get().value().outputs(0).handle()});
    EXPECT_TRUE(Near(client.Run(kTranspose, {{"x", held[i]}}), image));
    EXPECT_TRUE(TransposesThrough(ring, client));
  }

  Daemon& home = daemons[daemons[0].Connect().Download(held[0]).ok() ? 0 : 1];
  for (const Handle& handle : held) EXPECT_TRUE(home.Connect().Download(handle).ok());
  home.Kill();
  EXPECT_TRUE(TransposesThrough(ring, client));
  EXPECT_TRUE(absl::IsUnavailable(client.Download(held[0]).status()));
  const Handle again = client.Upload(image).value();
  EXPECT_TRUE(Near(client.Download(again), image));
  const auto mixed = client.Run(Graph(again).Subtract(held[0]), {});
  EXPECT_TRUE(absl::IsFailedPrecondition(mixed.status())) << mixed.status();
  for (Daemon& daemon : daemons) daemon.Kill();
}

TEST(ReplicaTest, LargeCallsInFlightOutliveTheirDaemon) {
  // It takes requests and never runs them.
  Daemon first({kSharing, "--batch-delay-us=60000000"});
  const Client client(first.address(), {.timeout = 120s, .retry = {.budget = 60s, .outage = 60s}});
  const SharedRing ring = SharedRing::Create(client, kRing).value();
  const cv::Mat large = Noise({1200, 1500}, CV_8UC3);
  const cv::Mat small = Noise({20, 30}, CV_8UC3);
  const auto slot = ring.Acquire();
  v1::RunRequest shared = Transposing(small);
  ASSERT_TRUE(slot->Attach(shared).ok());

  auto blocking = std::async(std::launch::async, [&] { return client.Run(Transposing(large)); });
  auto asynchronous = client.RunAsync(Transposing(large));
  Stream stream(client);
  stream.Send(Transposing(large));
  stream.Send(shared);
  ASSERT_EQ(asynchronous.wait_for(300ms), std::future_status::timeout);
  first.Kill();
  Daemon second({kSharing}, first.address());
  EXPECT_TRUE(Near(MatOf(blocking.get()), large.t()));
  EXPECT_TRUE(Near(MatOf(asynchronous.get()), large.t()));
  EXPECT_TRUE(Near(MatOf(*stream.Receive()), large.t()));
  EXPECT_TRUE(Near(MatIn(*slot, *stream.Receive()), small.t()));
  second.Kill();
}

TEST(BatchTest, AStopOrAStreamsEndCancels) {
  Daemon daemon({"--batch-delay-us=60000000"});
  const Client client = daemon.Connect();
  const v1::RunRequest request = Transposing(Noise({4, 4}, CV_8UC3));
  std::stop_source stop;
  auto asynchronous = client.RunAsync(request, {.stop = stop.get_token()});
  auto blocking = std::async(std::launch::async,
                             [&] { return client.Run(request, {.stop = stop.get_token()}); });
  {
    Stream stream(client, {.timeout = 50ms});
    stream.Send(request);
    EXPECT_TRUE(absl::IsDeadlineExceeded(stream.Receive()->status()));
  }
  Stream(client).Send(request);
  stop.request_stop();
  EXPECT_TRUE(absl::IsCancelled(asynchronous.get().status()));
  EXPECT_TRUE(absl::IsCancelled(blocking.get().status()));

  EXPECT_THAT(std::string(SharedRing::Create(client, kRing).status().message()),
              HasSubstr(kSharing));
  EXPECT_EQ(OwnSharedObjects(), 0);
  daemon.Kill();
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
  // No wait, however long, applies to a daemon that never answered.
  const Client client(closed.address(), {.connections = 3, .retry = {.budget = 1h, .outage = 1h}});
  const cv::Mat mat = Noise({2, 2}, CV_8U);
  Stream stream(client);
  stream.Send({});
  for (const absl::Status& status :
       {client.Describe().status(), client.Run(kTranspose, {{"x", mat}}).status(),
        client.Upload(mat).status(), client.Download({"h"}).status(), client.Release({}),
        client.RunAsync({}).get().status(), stream.Receive()->status(),
        SharedMemory::Create(client, 1).status()}) {
    EXPECT_TRUE(absl::IsUnavailable(status)) << status;
    EXPECT_THAT(std::string(status.message()),
                HasSubstr("no daemon answers at " + closed.address()));
  }
}

TEST(NoDaemonTest, AWrongOptionFailsEveryCall) {
  const Port closed;
  const std::pair<Client, const char*> cases[] = {
      {Client(closed.address() + ","), "empty"},
      {Client(closed.address(), {.connections = 0}), "connections"},
      {Client(closed.address(), {.token = "two\nlines"}), "printable"},
      {Client(closed.address(), {.tls = TlsOptions{.ca_file = "absent.pem"}}), "absent.pem"},
      {Client(closed.address(), {.tls = TlsOptions{.key_file = "alone.key"}}), "together"}};
  for (const auto& [client, cause] : cases) {
    for (const absl::Status& status :
         {client.Describe().status(), client.RunAsync({}).get().status()}) {
      EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
      EXPECT_THAT(std::string(status.message()), HasSubstr(cause));
    }
  }
}

}  // namespace
}  // namespace pixmill::client
