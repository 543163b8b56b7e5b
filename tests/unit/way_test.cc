// Falling back from the device's way, and results whose length a kernel reports.
#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include <future>

#include "server/engine/engine.h"
#include "server/ops/operators.h"
#include "server/plan/move.h"
#include "server/plan/wire_tensor.h"
#include "tests/support/op_tester.h"

namespace pixmill {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr char kText[] = "abcdefgh";
constexpr char kFromHost[] = "host";
constexpr char kHead[] = R"(steps { inputs: ["text", "length", "failed"] concat {} })";

// It stands in Concat's place. On the device, kernels copy its three inputs, and the copies are its
// bytes, their length and whether it failed. The host's way gives kFromHost.
Operator HeadOperator() {
  return {.min_inputs = 3,
          .max_inputs = 3,
          .open_ended = true,
          .infer = [](const v1::Step&, std::span<const Argument>,
                      const Limits&) -> StatusOr<TensorDesc> {
            return TensorDesc{DataType::kUint8, {0}};
          },
          .lower = [](const v1::Step&, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) -> StatusOr<Value> {
            if (builder.way() == Way::kHost) {
              const auto run = [](const HostBytes&, const HostAllocator&) {
                return HostBytes::Adopt(std::vector(kFromHost, std::end(kFromHost) - 1));
              };
              return Value(output, builder.AddStageAfter(inputs[0].Whole(builder), run));
            }
            const auto copy = [&](int i) {
              return RecordMove(builder, inputs[i].Strided(builder), {}, inputs[i].desc().dtype);
            };
            builder.AddAttempt(copy(2));
            const View bytes = copy(0);
            return Value(output, builder.AddPrefix(bytes, copy(1)));
          },
          .effort = [](const v1::Step&,
                       std::span<const Argument> inputs) { return inputs[0].desc.bytes(); }};
}

std::string TextOf(const HostBytes& bytes) { return {bytes.span().begin(), bytes.span().end()}; }

template <typename T>
void AddInput(const char* name, DataType dtype, std::vector<T> values, Request& request) {
  Describe({dtype, {std::ssize(values)}}, (*request.message.mutable_inputs())[name]);
  request.data[name] = HostBytes::Adopt(std::move(values));
}

Request RequestOn(const std::string& text, const std::string& steps) {
  Request request;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(steps, &request.message));
  AddInput("text", DataType::kUint8, std::vector(text.begin(), text.end()), request);
  return request;
}

class WayTest : public testing::Test {
 protected:
  void Start(WaySettings ways = {}) {
    PrepareDrivers();
    EngineOptions options{.ways = std::move(ways)};
    options.device.programs.folder = test::ProgramFolder();
    Operators operators = AllOperators();
    operators[v1::Step::kConcat] = HeadOperator();
    engine_ = Engine::Start({SelectDevices(test::DeviceSelection())->front()},
                            *TuningTable::Load({}), options, operators, metrics_)
                  .value();
  }

  StatusOr<Reply> Run(int32_t length, int32_t failed, const std::string& steps = kHead,
                      const std::string& text = kText) {
    Request request = RequestOn(text, steps);
    AddInput("length", DataType::kInt32, std::vector{length}, request);
    AddInput("failed", DataType::kInt32, std::vector{failed}, request);
    return engine_->RunAndWait(std::move(request));
  }

  BatchReply RunBatch(const std::vector<int32_t>& lengths, const std::vector<int32_t>& failed) {
    BatchRequest request{.common = RequestOn(kText, kHead)};
    for (const auto& [name, values] : {std::pair{"length", lengths}, {"failed", failed}}) {
      ItemInput& input = request.item_inputs.emplace_back();
      input.message.set_name(name);
      Describe({DataType::kInt32, {std::ssize(values), 1}}, *input.message.mutable_stacked());
      input.data = {HostBytes::Adopt(values)};
    }
    const auto promise = std::make_shared<std::promise<StatusOr<BatchReply>>>();
    engine_->RunBatch(std::move(request), [promise](StatusOr<BatchReply> reply) {
      promise->set_value(std::move(reply));
    });
    return promise->get_future().get().value();
  }

  Engine& engine() { return *engine_; }

 private:
  Metrics metrics_;
  std::unique_ptr<Engine> engine_;
};

TEST_F(WayTest, OnlyTheBytesThatAKernelReportsAreReturned) {
  Start();
  for (const int length : {0, 3, 8}) {
    const Reply reply = Run(length, 0).value();
    EXPECT_EQ(TextOf(reply.data.at(0)), std::string(kText, length));
    EXPECT_THAT(reply.message.outputs(0).shape(), ElementsAre(length));
  }
  const std::string large(4 * kLargestPacked, 'x');
  EXPECT_EQ(TextOf(Run(70'001, 0, kHead, large).value().data.at(0)), large.substr(0, 70'001));
}

TEST_F(WayTest, ALengthBeyondItsBufferIsAnError) {
  Start();
  for (const int length : {9, -1}) {
    const Status error = Run(length, 0).status();
    EXPECT_TRUE(absl::IsInternal(error)) << error;
    EXPECT_THAT(std::string(error.message()), HasSubstr("in a buffer of 8"));
  }
}

TEST_F(WayTest, AFailedAttemptIsPlannedAgainWhateverLengthItReports) {
  Start();
  EXPECT_EQ(TextOf(Run(1000, 256).value().data.at(0)), kFromHost);
  EXPECT_EQ(TextOf(Run(2, 0).value().data.at(0)), "ab");
}

TEST_F(WayTest, LaterStepsReadWhatEitherWayGave) {
  Start();
  const std::string steps =
      StrCat(kHead, " steps { reshape { shape: [2, -1] } } steps { transpose { perm: [1, 0] } }");
  EXPECT_EQ(TextOf(Run(6, 0, steps).value().data.at(0)), "adbecf");
  EXPECT_EQ(TextOf(Run(6, 1, steps).value().data.at(0)), "hsot");
}

TEST_F(WayTest, ASettingKeepsAnOperatorOnTheHost) {
  Start({{v1::Step::kConcat, WaySetting::kHost}});
  const Reply reply = Run(3, 0).value();
  EXPECT_EQ(TextOf(reply.data.at(0)), kFromHost);
  EXPECT_EQ(reply.message.stats().launches(), 0);
}

TEST_F(WayTest, ABatchsItemsHaveTheirOwnLengthsAndFallBackAlone) {
  Start();
  for (const bool cached : {false, true}) {
    const int64_t misses = engine().item_plans().misses();
    const BatchReply reply = RunBatch({2, 7, 0, 9, 5}, {0, 1, 0, 0, 0});
    EXPECT_THAT(reply.message.outputs(0).file_sizes(), ElementsAre(2, 4, 0, 5));
    std::string joined;
    for (const HostBytes& piece : reply.data.at(0)) joined += TextOf(piece);
    EXPECT_EQ(joined, "abhostabcde");
    EXPECT_THAT(reply.errors, ElementsAre(testing::Key(3)));
    EXPECT_EQ(engine().item_plans().misses() == misses, cached);
  }
}

}  // namespace
}  // namespace pixmill
