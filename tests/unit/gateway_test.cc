// The gateway as a front end uses it. This program links no gRPC.
#include "server/gateway/gateway.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <future>

#include "server/ops/operators.h"

namespace pixmill {
namespace {

// Its one pipeline, "flat", reshapes the input x.
class OnePipeline : public PipelineCatalog {
 public:
  Status Expand(Request& request) const override {
    if (request.message.pipeline() != "flat") return absl::NotFoundError("no such pipeline");
    request.message.clear_pipeline();
    v1::Step& step = *request.message.add_steps();
    step.add_inputs("x");
    step.mutable_reshape()->add_shape(-1);
    return OkStatus();
  }
  Status Expand(BatchRequest& request) const override { return Expand(request.common); }
  std::vector<v1::PipelineInfo> Describe() const override {
    v1::PipelineInfo info;
    info.set_name("flat");
    return {info};
  }
  std::map<std::string, std::string> Faults() const override { return {}; }
};

class GatewayTest : public testing::Test {
 protected:
  static constexpr int64_t kRoom = 1 << 20;

  GatewayTest() { SetTokens("first\nsecond\n"); }
  ~GatewayTest() override { std::filesystem::remove(token_file_); }

  static std::unique_ptr<Engine> StartEngine(Metrics& metrics) {
    PrepareDrivers();
    const char* selection = std::getenv("PIXMILL_DEVICE");
    EngineOptions options;
    options.device.limits.max_queued_bytes = kRoom;
    return Engine::Start(SelectDevices(selection != nullptr ? selection : "auto").value(),
                         *TuningTable::Load({}), options, AllOperators(), metrics)
        .value();
  }

  void SetTokens(const char* text) {
    std::ofstream(token_file_) << text;
    ASSERT_TRUE(tokens_.Load().ok());
  }

  StatusOr<Reply> RunPipeline(const char* name) {
    Request request;
    request.message.set_pipeline(name);
    v1::Tensor& x = (*request.message.mutable_inputs())["x"];
    x.set_dtype(v1::Tensor::UINT8);
    for (const int size : {2, 3}) x.add_shape(size);
    request.data["x"] = HostBytes::Adopt(std::vector<uint8_t>(6, 7));
    const auto reply = std::make_shared<std::promise<StatusOr<Reply>>>();
    gateway_.Run(std::move(request), {.method = "Run"},
                 [reply](StatusOr<Reply> result) { reply->set_value(std::move(result)); });
    return reply->get_future().get();
  }

  const std::filesystem::path token_file_ = StrCat(testing::TempDir(), "tokens-", getpid());
  Tokens tokens_{token_file_};
  Metrics metrics_;
  const std::unique_ptr<Engine> engine_ = StartEngine(metrics_);
  const OnePipeline pipelines_{};
  Gateway gateway_{*engine_, &tokens_, pipelines_};
};

TEST_F(GatewayTest, LetsInOnlyATokenThatIsStillInTheFile) {
  for (const char* header : {"", "first", "Basic first", "Bearer ", "Bearer third"}) {
    EXPECT_TRUE(absl::IsUnauthenticated(gateway_.Identify({.authorization = header}).status()));
  }
  const Caller first = gateway_.Identify({.authorization = "bearer  first "}).value();
  const Caller second = gateway_.Identify({.authorization = "Bearer second"}).value();
  EXPECT_NE(first.client, second.client);
  EXPECT_FALSE(first.local);
  SetTokens("second\n");
  EXPECT_TRUE(absl::IsUnauthenticated(gateway_.Recheck(first)));
  EXPECT_EQ(gateway_.Recheck(second), OkStatus());
}

TEST_F(GatewayTest, TakesATokensNameOnlyAfterItsPrefix) {
  SetTokens("first \t name=web-1\nsecond\n");
  EXPECT_EQ(gateway_.Identify({.authorization = "Bearer first"})->token_name, "web-1");
  EXPECT_EQ(gateway_.Identify({.authorization = "Bearer second"})->token_name, "");
  for (const char* line : {"Bearer secret", "a name=", "a name=(b)", "a name=b secret"}) {
    std::ofstream(token_file_) << line;
    const Status refusal = tokens_.Load().status();
    EXPECT_TRUE(absl::IsInvalidArgument(refusal)) << line;
    EXPECT_THAT(std::string(refusal.message()), testing::Not(testing::HasSubstr("secret")));
  }
}

TEST_F(GatewayTest, CountsAResultThatCameTooLateAsItsClientSawIt) {
  using std::chrono::seconds;
  const Time now = Clock::now();
  const Time arrived = now - seconds(100);
  const auto gone = [] { return true; };
  const Status cancelled = absl::CancelledError();
  gateway_.Ended({.stop_condition = {now}, .arrived = arrived}, OkStatus());
  gateway_.Ended({.stop_condition = {now + seconds(10)}, .arrived = arrived}, cancelled);
  gateway_.Ended({.stop_condition = {now + seconds(10), gone}, .arrived = arrived}, OkStatus());
  gateway_.Ended({.stop_condition = {now + seconds(900)}, .arrived = arrived}, cancelled);
  gateway_.Ended({.stop_condition = {.cancelled = gone}}, OkStatus());
  gateway_.Ended({.stop_condition = {now, gone}, .arrived = arrived}, BadRequest("its own fault"));
  const std::string page = metrics_.Page();
  for (const char* count :
       {"\"DEADLINE_EXCEEDED\"} 3", "\"CANCELLED\"} 2", "\"INVALID_ARGUMENT\"} 1", "\"OK\"} 0"}) {
    EXPECT_THAT(page, testing::HasSubstr(StrCat("pixmill_requests_total{code=", count, "\n")));
  }
}

TEST(MetricsTest, NamesPastTheLimitShareASeriesUntilThereIsRoom) {
  using testing::HasSubstr;
  Metrics metrics;
  std::set<std::string> names;
  for (size_t i = 0; i < Breakdown::kMostNames; ++i) names.insert(StrCat("m", i));
  metrics.SetTokenNames(names);
  names.insert({"a", "z"});
  metrics.SetTokenNames(names);
  const auto items_of = [](const char* token, int count) {
    return HasSubstr(StrCat("pixmill_token_items_total{token=\"", token, "\"} ", count, "\n"));
  };
  for (const char* token : {"a", "z", "m99", "stranger"}) {
    metrics.RequestEnded({.token = token}, {.items = 1});
  }
  EXPECT_THAT(metrics.Page(),
              testing::AllOf(items_of("(other)", 2), items_of("m99", 1), items_of("(unknown)", 1)));
  metrics.SetTokenNames({"a", "m99"});
  EXPECT_THAT(metrics.Page(), testing::AllOf(items_of("a", 0), items_of("m99", 1),
                                             testing::Not(HasSubstr("(other)")),
                                             testing::Not(HasSubstr("\"m98\""))));
}

TEST(RequestIdsTest, ComeFromEitherHeaderOrAreRandom) {
  const std::string trace = "4bf92f3577b34da6a3ce929d0e0e4736";
  const std::string traceparent = StrCat("00-", trace, "-00f067aa0ba902b7-01");
  EXPECT_EQ(RequestIds::From("", traceparent).id, trace);
  EXPECT_EQ(RequestIds::From("mine", traceparent).id, "mine");
  EXPECT_EQ(RequestIds::From("mine", traceparent).trace_id, trace);
  EXPECT_EQ(RequestIds::From("a\r\nb\xff", "").id, "a??b?");
  EXPECT_EQ(RequestIds::From(std::string(5000, 'a'), "").id.size(), 128);
  for (const std::string& wrong : {traceparent.substr(1), traceparent.substr(0, 40),
                                   StrCat("00-", std::string(32, '0'), "-00f067aa0ba902b7-01")}) {
    EXPECT_EQ(RequestIds::From("", wrong).trace_id, "");
    EXPECT_NE(RequestIds::From("", wrong).id, RequestIds::From("", wrong).id);
  }
}

TEST_F(GatewayTest, AdmitsMessagesWhileThereIsRoom) {
  StatusOr<Gateway::Arrival> held = gateway_.Admit({}, kRoom * 2 / 3);
  ASSERT_TRUE(held.ok());
  EXPECT_TRUE(absl::IsResourceExhausted(gateway_.Admit({}, kRoom * 2 / 3).status()));
  held->ticket.reset();
  EXPECT_TRUE(gateway_.Admit({}, kRoom * 2 / 3).ok());
}

TEST_F(GatewayTest, RunsAndDescribesNamedPipelines) {
  EXPECT_THAT(RunPipeline("flat").value().message.outputs(0).shape(), testing::ElementsAre(6));
  EXPECT_TRUE(absl::IsNotFound(RunPipeline("other").status()));
  EXPECT_THAT(gateway_.Describe().pipelines(), testing::ElementsAre("flat"));
}

}  // namespace
}  // namespace pixmill
