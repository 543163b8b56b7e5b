// The C++ client's batch call.
#include <fstream>
#include <future>

#include "gmock/gmock.h"
#include "tests/e2e/client_support.h"

namespace pixmill::client {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

constexpr size_t kImageBytes = size_t{20} * 30 * 3;

std::string Refusal(const absl::StatusOr<Batch>& batch) { return batch.status().ToString(); }

class RunBatchTest : public testing::Test {
 protected:
  static void SetUpTestSuite() { daemon_ = new Daemon({kSharing}); }
  static void TearDownTestSuite() { delete daemon_; }

  v1::Tensor Image(int index) const { return ToTensor(images_[index]).value(); }

  std::string Png(int index) const {
    return client_.Run(BuildRequest({Graph(Image(index)).Encode()}).value())->outputs(0).data();
  }

  // The bytes of these images, transposed and stacked.
  std::string Turned(const std::vector<int>& indices) const {
    std::string bytes;
    for (const int index : indices) bytes += ToTensor(cv::Mat(images_[index].t()))->data();
    return bytes;
  }

  static inline Daemon* daemon_ = nullptr;
  const Client client_ = daemon_->Connect();
  const std::vector<cv::Mat> images_ = {Noise({20, 30}, CV_8UC3), Noise({20, 30}, CV_8UC3)};
  const Graph turn_ = Graph::Input("x").Transpose();
  const Graph decode_and_turn_ = Graph::Input("x").Decode().Transpose();
};

TEST_F(RunBatchTest, JoinedRowsComeWithTheirCounts) {
  const cv::Mat part = images_[1].colRange(0, 4);
  const v1::Tensor narrow = ToTensor(part.clone()).value();
  const Batch batch =
      RunBatch(client_, {turn_.JoinRows()}, {{"x", Items::Tensors({Image(0), narrow, Image(1)})}})
          .value();
  EXPECT_THAT(batch.outputs.at(0).row_counts(), ElementsAre(30, 4, 30));
  EXPECT_THAT(batch.outputs[0].tensor().shape(), ElementsAre(64, 20, 3));
  EXPECT_EQ(batch.outputs[0].tensor().data(),
            Turned({0}) + ToTensor(cv::Mat(part.t()))->data() + Turned({1}));
}

TEST_F(RunBatchTest, ABadFileHasAnErrorAndNoRow) {
  const Batch batch =
      RunBatch(client_, {decode_and_turn_}, {{"x", Items::Files({Png(1), "junk", "", Png(0)})}})
          .value();
  EXPECT_THAT(batch.outputs.at(0).tensor().shape(), ElementsAre(2, 30, 20, 3));
  EXPECT_EQ(batch.outputs[0].tensor().data(), Turned({1, 0}));
  EXPECT_THAT(batch.indices, ElementsAre(0, 3));
  ASSERT_THAT(batch.errors, ElementsAre(Key(1), Key(2)));
  EXPECT_EQ(ErrorOf(batch.errors.at(1)).reason(), v1::Error::BAD_IMAGE);
}

TEST_F(RunBatchTest, ReadsFilesInlineOrIntoSharedMemory) {
  const std::filesystem::path folder = testing::TempDir() + "batch-" + std::to_string(getpid());
  std::filesystem::create_directories(folder);
  for (const int index : {0, 1}) std::ofstream(folder / std::to_string(index)) << Png(index);
  const Items paths = Items::Paths({folder / "absent", folder / "0", folder, folder / "1"});
  const SharedMemory memory = SharedMemory::Create(client_, 1 << 16).value();
  for (const SharedBytes& room : {SharedBytes(), memory.bytes()}) {
    const Batch batch =
        RunBatch(client_, {decode_and_turn_}, {{"x", paths}}, {.shared_input = room}).value();
    EXPECT_EQ(batch.outputs.at(0).tensor().data(), Turned({0, 1}));
    EXPECT_THAT(batch.indices, ElementsAre(1, 3));
    EXPECT_TRUE(absl::IsNotFound(batch.errors.at(0)));
    EXPECT_THAT(batch.errors.at(2).ToString(), HasSubstr("directory"));
  }
  EXPECT_EQ(std::string(memory.bytes().data(), 4), "\x89PNG");

  const ItemInputs absent = {{"x", Items::Paths({folder / "absent"})}};
  const Batch none = RunBatch(client_, {decode_and_turn_}, absent).value();
  EXPECT_TRUE(none.indices.empty());
  EXPECT_THAT(none.errors, ElementsAre(Key(0)));
  EXPECT_THAT(Refusal(RunBatch(client_, {Graph::Input("x").Reshape({-1})}, absent)),
              HasSubstr("absent"));
  std::filesystem::remove_all(folder);
}

TEST_F(RunBatchTest, TakesTensorsHandlesAndStacksAndGivesSeveralOutputs) {
  const OwnedHandle held = client_.Hold(Image(1)).value();
  const cv::Mat amounts = (cv::Mat_<uint8_t>(2, 1) << 3, 200);
  const Graph less = Graph::Input("x").Subtract(Graph::Input("amount"));
  const Batch batch = RunBatch(client_, {turn_, less.Encode()},
                               {{"x", Items::Tensors({Image(0), Input(held).AsTensor().value()})},
                                {"amount", Items::Stacked(ToTensor(amounts).value())}})
                          .value();
  EXPECT_THAT(batch.indices, ElementsAre(0, 1));
  EXPECT_EQ(batch.outputs.at(0).tensor().data(), Turned({0, 1}));
  const v1::BatchOutput& files = batch.outputs.at(1);
  ASSERT_EQ(files.file_sizes_size(), 2);
  const v1::Tensor second = FileTensor(files.tensor().data().substr(files.file_sizes(0)));
  EXPECT_TRUE(Near(client_.Run(Graph(second).Decode(), {}), images_[1] - cv::Scalar::all(200)));
}

TEST_F(RunBatchTest, TakesStepsWithAnInputThatAllItemsShare) {
  const auto steps = ParseSteps(R"([{"inputs": ["x", "y"], "abs_diff": {}}])").value();
  const Batch batch = RunBatch(client_, MakeRequest(steps, {{"y", images_[1]}}).value(),
                               {{"x", Items::Tensors({Image(0), Image(1)})}})
                          .value();
  cv::Mat difference;
  cv::absdiff(images_[0], images_[1], difference);
  EXPECT_EQ(batch.outputs.at(0).tensor().data(),
            ToTensor(difference)->data() + std::string(kImageBytes, '\0'));
}

TEST_F(RunBatchTest, WhatIsNoItemsFaultFailsTheCall) {
  const ItemInputs two = {{"x", Items::Tensors({Image(0), Image(1)})}};
  const SharedMemory memory = SharedMemory::Create(client_, kImageBytes).value();
  const SharedBytes& small = memory.bytes();
  EXPECT_THAT(
      ErrorOf(RunBatch(client_, {turn_}, two, {.shared_outputs = {small}}).status()).needed_bytes(),
      ElementsAre(2 * kImageBytes));
  EXPECT_THAT(Refusal(RunBatch(client_, {turn_}, two, {.shared_input = small})),
              HasSubstr("shared_input has 1800"));
  EXPECT_THAT(Refusal(RunBatch(client_, {turn_}, two, {.shared_outputs = {small, small}})),
              HasSubstr("2 shared_outputs for 1 output"));
  EXPECT_THAT(Refusal(RunBatch(client_, {turn_}, {})), HasSubstr("\"x\" was not given"));
  EXPECT_TRUE(
      absl::IsInvalidArgument(RunBatch(client_, {turn_}, {{"x", Items::Tensors({})}}).status()));
  const v1::Tensor other = ToTensor(Noise({2, 3}, CV_8UC3)).value();
  EXPECT_TRUE(absl::IsInvalidArgument(
      RunBatch(client_, {turn_}, {{"x", Items::Tensors({Image(0), other})}}).status()));
}

TEST_F(RunBatchTest, OutlivesItsDaemonWithItsSharedMemory) {
  Daemon first({kSharing, "--batch-delay-us=60000000"});  // It takes requests and never runs them.
  const Client client(first.address(), {.timeout = 120s, .retry = {.budget = 60s, .outage = 60s}});
  const SharedMemory memory = SharedMemory::Create(client, 1 << 16).value();
  const SharedBytes rows = memory.bytes().Part(1 << 15, 1 << 15);
  const ItemInputs items = {{"x", Items::Files({Png(0), Png(1)})},
                            {"zero", Items::Tensors({FileTensor({0}), FileTensor({0})})}};
  const Graph graph = decode_and_turn_.Add(Graph::Input("zero"));
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      RunBatch(client, {graph}, items, {.call = {.timeout = 50ms}}).status()));
  auto answer = std::async(std::launch::async, [&] {
    return RunBatch(client, {graph}, items,
                    {.shared_input = memory.bytes().Part(0, 1 << 15), .shared_outputs = {rows}});
  });
  ASSERT_EQ(answer.wait_for(300ms), std::future_status::timeout);
  first.Kill();
  const Daemon second({kSharing}, first.address());
  const Batch batch = answer.get().value();
  const std::span<char> bytes = rows.BytesOf(batch.outputs.at(0).tensor()).value();
  EXPECT_EQ(std::string(bytes.begin(), bytes.end()), Turned({0, 1}));
}

TEST_F(RunBatchTest, GoesToTheReplicaThatHoldsItsItems) {
  const Daemon other;
  const Client client(daemon_->address() + "," + other.address(), {.timeout = 120s});
  const OwnedHandle held = client.Hold(Image(1)).value();
  const ItemInputs items = {{"x", Items::Tensors({Input(held).AsTensor().value()})}};
  for (int turn = 0; turn < 4; ++turn) {
    EXPECT_EQ(RunBatch(client, {turn_}, items).value().outputs.at(0).tensor().data(), Turned({1}));
  }
}

}  // namespace
}  // namespace pixmill::client
