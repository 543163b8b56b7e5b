// Parameters and seeds, through the C++ client.
#include <utility>
#include <vector>

#include "opencv2/imgproc.hpp"
#include "tests/e2e/client_support.h"

namespace pixmill::client {
namespace {

class DrawsTest : public testing::Test {
 protected:
  static void SetUpTestSuite() { daemon_ = new Daemon(); }
  static void TearDownTestSuite() { delete daemon_; }

  // On ones, it gives the parameter itself.
  static Graph Gain(const Parameter& gain) { return Graph::Input("x").Gamma(1).Vary("gain", gain); }

  static std::vector<float> FloatsOf(const v1::Tensor& tensor) {
    const cv::Mat mat = ToMat(tensor).value();
    return {mat.ptr<float>(), mat.ptr<float>() + mat.total() * mat.channels()};
  }

  std::vector<float> Rows(v1::RunRequest work, const CallOptions& call = {}) const {
    const Items ones = Items::Tensors(std::vector(3, ToTensor(one_).value()));
    const auto batch = RunBatch(client_, std::move(work), {{"x", ones}}, {.call = call});
    return FloatsOf(batch.value().outputs.at(0).tensor());
  }

  v1::RunRequest RequestFor(const Parameter& gain) const {
    return MakeGraphRequest({Gain(gain)}, {{"x", one_}}).value();
  }

  static inline Daemon* daemon_ = nullptr;
  const Client client_ = daemon_->Connect();
  const cv::Mat one_ = cv::Mat::ones(1, 1, CV_32F);
};

TEST_F(DrawsTest, EachRowReportsThePlacementOfItsDraws) {
  const Graph crop =
      Graph::Input("x").Crop(2, 2, {.x = 0}).Vary("x", PerItem({1, 4})).WithLayout(v1::Step::CHW);
  const cv::Mat planes(std::vector{3, 5, 6}, CV_8U, cv::Scalar(0));
  v1::RunRequest work = MakeGraphRequest({crop}, {{"x", planes}}).value();
  work.set_report_placements(true);
  const Items items = Items::Tensors(std::vector(2, ToTensor(planes).value()));
  const Batch batch = RunBatch(client_, std::move(work), {{"x", items}}).value();
  ASSERT_EQ(batch.reports.size(), 2U);
  EXPECT_EQ(batch.reports[0].outputs(0).input_width(), 6);
  EXPECT_EQ(batch.reports[0].outputs(0).matrix(2), -1);
  EXPECT_EQ(batch.reports[1].outputs(0).matrix(2), -4);
}

TEST_F(DrawsTest, GeneratedMethodsReachTheirOperators) {
  const cv::Mat image = Noise({20, 30}, CV_8UC3);
  const Graph x = Graph::Input("x");
  cv::Mat expected;
  cv::GaussianBlur(image, expected, {5, 5}, 1.5);
  EXPECT_TRUE(Near(client_.Run(x.GaussianBlur(1.5, {.size = 5}), {{"x", image}}), expected, 1));
  cv::transform(image, expected, cv::Matx14f(0.5, 0.25, 0, 3));
  EXPECT_TRUE(Near(client_.Run(x.ColorMatrix({0.5, 0.25, 0}, {.offset = {3}}), {{"x", image}}),
                   expected, 1));
  cv::multiply(image, image, expected, 1 / 255.0);
  EXPECT_TRUE(Near(client_.Run(x.Gamma(2), {{"x", image}}), expected, 1));
  cv::reduce(image, expected, 0, cv::REDUCE_AVG, CV_32F);
  EXPECT_TRUE(
      Near(client_.Run(x.Mean({.axes = {0}, .keep_axes = true}), {{"x", image}}), expected, 1e-3));
}

TEST_F(DrawsTest, EveryKindOfCallGivesAnItemTheSameDraw) {
  const v1::RunRequest request = RequestFor(Uniform(1, 2));
  const std::vector<float> rows = Rows(request, {.seed = 7});
  EXPECT_NE(rows[0], rows[1]);
  EXPECT_NE(rows, Rows(request));
  const cv::Mat first = one_ * rows[0];
  EXPECT_TRUE(Near(client_.Run(Gain(Uniform(1, 2)), {{"x", one_}}, {.seed = 7}), first));
  EXPECT_TRUE(Near(MatOf(client_.Run(request, {.seed = 7})), first));
  EXPECT_TRUE(Near(MatOf(client_.RunAsync(request, {.seed = 7}).get()), first));
  Stream stream(client_, {.seed = 7});
  for (const float row : rows) {
    stream.Send(request);
    EXPECT_TRUE(Near(MatOf(*stream.Receive()), one_ * row));
  }
}

TEST_F(DrawsTest, ARequestsOwnDrawsAreKept) {
  v1::RunRequest request = RequestFor(Uniform(1, 2));
  const std::vector<float> rows = Rows(request, {.seed = 7});
  request.mutable_draws()->set_seed(7);
  request.mutable_draws()->add_positions(2);
  Stream stream(client_, {.seed = 8});
  stream.Send(request);
  EXPECT_TRUE(Near(MatOf(*stream.Receive()), one_ * rows[2]));
  for (const int position : {1, 0}) request.mutable_draws()->add_positions(position);
  EXPECT_EQ(Rows(request), std::vector(rows.rbegin(), rows.rend()));
}

TEST_F(DrawsTest, AStepAppliesWithItsProbability) {
  const Graph x = Graph::Input("x");
  const Graph doubled = x.Gamma(1, {.gain = 2});
  EXPECT_TRUE(Near(client_.Run(doubled.WithProbability(0), {{"x", one_}}), one_));
  EXPECT_TRUE(Near(client_.Run(doubled.WithProbability(1), {{"x", one_}}), one_ * 2, 1e-4));
  EXPECT_FALSE(BuildRequest({x.WithProbability(1).Gamma(1)}).ok());
}

TEST(ParameterTest, EachConstructorSetsItsSource) {
  EXPECT_EQ(Uniform(1, 2).ShortDebugString(), "uniform { low: 1 high: 2 }");
  EXPECT_EQ(LogUniform(1, 2).ShortDebugString(), "log_uniform { low: 1 high: 2 }");
  EXPECT_EQ(Normal(1, 2).ShortDebugString(), "normal { mean: 1 stddev: 2 }");
  EXPECT_EQ(Choice({1, 2}).ShortDebugString(), "choice { values: 1 values: 2 }");
  EXPECT_EQ(PerItem({1, 2}).ShortDebugString(), "per_item { values: 1 values: 2 }");
}

}  // namespace
}  // namespace pixmill::client
