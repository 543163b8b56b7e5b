#include "server/engine/engine.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include <future>
#include <numeric>
#include <semaphore>

#include "absl/strings/str_join.h"
#include "server/engine/scheduler.h"
#include "server/ops/operators.h"
#include "server/plan/work.h"
#include "tests/support/op_tester.h"

namespace pixmill {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr char kSum[] = R"(steps { inputs: ["x", "y"] add {} })";

// `x` and `y` are UINT8 vectors of this length that count up from 0, unless `text` gives them.
Request MakeRequest(const std::string& text, int length = 4) {
  Request request;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &request.message));
  std::vector<uint8_t> values(length);
  std::iota(values.begin(), values.end(), 0);
  for (const char* name : {"x", "y"}) {
    if (request.message.inputs().contains(name)) continue;
    v1::Tensor& input = (*request.message.mutable_inputs())[name];
    input.set_dtype(v1::Tensor::UINT8);
    input.add_shape(length);
    request.data[name] = HostBytes::Adopt(values);
  }
  return request;
}

std::string Held(const char* name, const std::string& handle) {
  return StrCat(" inputs { key: '", name, "' value { handle: '", handle, "' } }");
}

std::vector<int> ValuesOf(const StatusOr<Reply>& reply) {
  const auto bytes = reply.value().data[0].span();
  return {bytes.begin(), bytes.end()};
}

class EngineTest : public testing::Test {
 protected:
  // `devices` contexts on the one device.
  void Start(EngineOptions options, int devices = 1) {
    PrepareDrivers();
    options.device.programs.folder = test::ProgramFolder();
    const std::vector<DeviceInfo> infos(devices, SelectDevices(test::DeviceSelection())->front());
    engine_ =
        Engine::Start(infos, *TuningTable::Load({}), options, AllOperators(), metrics_).value();
  }

  std::future<StatusOr<Reply>> Send(Request request) {
    const auto promise = std::make_shared<std::promise<StatusOr<Reply>>>();
    auto future = promise->get_future();
    engine_->Run(std::move(request),
                 [promise](StatusOr<Reply> reply) { promise->set_value(std::move(reply)); });
    return future;
  }

  std::string Keep(int device = 0) {
    Request request = MakeRequest(StrCat(kSum, " outputs { keep: true }"));
    request.device = device;
    return engine_->RunAndWait(std::move(request)).value().message.outputs(0).handle();
  }

  Device& device(int index) { return *engine_->fleet().worker(index)->device; }

  Metrics metrics_;
  std::unique_ptr<Engine> engine_;
};

TEST_F(EngineTest, ReadingAFilesHeaderCountsAgainstTheQueue) {
  const auto error_with = [&](int chunks) {
    Request request = MakeRequest(R"(steps { inputs: "x" decode {} })", 20 + 8 * chunks);
    // A WebP file of empty chunks and no image.
    std::ranges::fill(request.data["x"].span(), 0);
    std::ranges::copy(std::string_view("RIFF....WEBP"), request.data["x"].data());
    return std::string(engine_->RunAndWait(std::move(request)).status().message());
  };
  Start({.device = {.limits = {.max_queued_bytes = 16 << 20}}});
  EXPECT_THAT(error_with(1000), HasSubstr("WebP"));
  EXPECT_THAT(error_with(200'000), HasSubstr("max-queued-bytes"));
}

TEST_F(EngineTest, ABadRequestFailsAloneWhileItsNeighboursShareALaunch) {
  Start({.batching = {.max_batch_size = 2, .delay = std::chrono::hours(1)}});
  auto first = Send(MakeRequest(kSum, 100));
  EXPECT_EQ(ReasonOf(Send(MakeRequest(R"(steps { inputs: "x" decode {} })")).get().status()),
            Reason::kBadImage);
  const StatusOr<Reply> second = Send(MakeRequest(kSum, 70)).get();
  EXPECT_EQ(ValuesOf(first.get()).back(), 198);
  EXPECT_EQ(ValuesOf(second).back(), 138);
  EXPECT_EQ(second->message.stats().batch_size(), 2);
  EXPECT_EQ(second->message.stats().launches(), 1);
}

TEST_F(EngineTest, ARequestInFlightKeepsItsReleasedTensors) {
  Start({.batching = {.max_batch_size = 2, .delay = std::chrono::hours(1)}});
  auto other = Send(MakeRequest(kSum));
  const std::string handle = Keep();
  auto waiting = Send(MakeRequest(kSum + Held("x", handle) + Held("y", handle)));
  engine_->handles().Release("", handle);
  EXPECT_GT(device(0).memory().usage().held_bytes, 0);
  engine_->StopDelaying();
  EXPECT_THAT(ValuesOf(waiting.get()), ElementsAre(0, 4, 8, 12));
  EXPECT_EQ(device(0).memory().usage().held_bytes, 0);
}

TEST_F(EngineTest, HandlesOnDifferentDevicesMeetInOneRequest) {
  Start({}, 2);
  const std::string first = Keep(0);
  const std::string second = Keep(1);
  EXPECT_TRUE(engine_->handles().Find("", second).value()->On(device(1).memory()));
  EXPECT_THAT(
      ValuesOf(engine_->RunAndWait(MakeRequest(kSum + Held("x", first) + Held("y", second)))),
      ElementsAre(0, 4, 8, 12));
}

TEST_F(EngineTest, SmallResultsOfABatchComeBackInOneTransfer) {
  Start({.batching = {.max_batch_size = 2, .delay = std::chrono::hours(1)}});
  auto pending = Send(MakeRequest(kSum, 100));
  const Reply second = Send(MakeRequest(kSum, 100)).get().value();
  EXPECT_EQ(std::abs(second.data[0].data() - pending.get()->data[0].data()), kTensorAlignment);
}

TEST_F(EngineTest, AThreadThatWatchesAnIdleDeviceTakesAFunction) {
  Start({});
  const StopCondition stop_condition;
  std::promise<std::pair<std::thread::id, std::thread::id>> threads;
  auto answered = threads.get_future();
  Scheduler scheduler(device(0), {}, std::chrono::hours(1), metrics_, nullptr);
  std::function<void()> function = [&] {
    const auto done = [&threads, planner = std::this_thread::get_id()](const auto&) {
      threads.set_value({planner, std::this_thread::get_id()});
    };
    DeviceWork work{
        .plan = std::make_shared<Plan>(), .stop_condition = &stop_condition, .done = done};
    scheduler.Submit({&work, 1});
  };
  while (!scheduler.TryRunOnPollingThread(function)) std::this_thread::yield();
  const auto [planner, runner] = answered.get();
  EXPECT_NE(planner, std::this_thread::get_id());
  EXPECT_EQ(planner, runner);
}

TEST_F(EngineTest, AFunctionForThePollingThreadNeverTakesTheLastFreeThread) {
  Start({.device = {.queues = 1}});
  Scheduler scheduler(device(0), {}, std::chrono::hours(1), metrics_, nullptr);
  std::function<void()> function = [] {};
  for (int i = 0; i < 100; ++i) {
    ASSERT_FALSE(scheduler.TryRunOnPollingThread(function));
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

TEST_F(EngineTest, UrgentAnswersOvertakeABacklogOfOthers) {
  constexpr int kBacklog = 64;
  Start({});
  const StopCondition stop_condition;
  std::counting_semaphore<> may_answer(0);
  std::counting_semaphore<> urgent_answered(0);
  Scheduler scheduler(device(0), {.max_batch_size = 2, .delay = std::chrono::hours(1)}, {},
                      metrics_, nullptr);
  const auto run = [&](int count, Priority priority, const auto& done) {
    for (int i = 0; i < count; ++i) {
      DeviceWork work{.plan = std::make_shared<Plan>(),
                      .flow = {1, priority},
                      .stop_condition = &stop_condition,
                      .done = done};
      scheduler.Submit({&work, 1});
    }
    // The busy time stands still once the queues have handed their answers on.
    for (Duration before = Duration::min();
         scheduler.waiting() > 0 || before != scheduler.busy_time();) {
      before = scheduler.busy_time();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  };
  run(kBacklog, Priority::kLow, [&](const auto&) { may_answer.acquire(); });
  run(2, Priority::kHigh, [&](const auto&) { urgent_answered.release(); });
  may_answer.release(4);
  for (int i = 0; i < 2; ++i)
    EXPECT_TRUE(urgent_answered.try_acquire_for(std::chrono::seconds(10)));
  may_answer.release(kBacklog);
}

TEST_F(EngineTest, ASecondOfArithmeticFillsABatchHoweverFewItsBytes) {
  Start({});
  const DeviceTraits& traits = device(0).traits();
  Plan plan;
  plan.launches.push_back(
      {.rows = {{.groups = 1'000'000, .group_work = DefaultMaxWork(traits) / 9'000'000}}});
  EXPECT_GE(WorkOf(plan, traits), BatchPolicy().max_batch_bytes);
}

TEST_F(EngineTest, RepackedWeightsTakeNoRoomInABatch) {
  Start({});
  const auto held = [&](int64_t bytes, int step) {
    return Buffer{.bytes = bytes,
                  .step = step,
                  .held = *device(0).memory().Allocate(bytes),
                  .place = Buffer::Place::kHeld};
  };
  // An image, its result, and weights with the copy that is read in their place.
  Plan plan{.buffers = {held(1000, -1), held(2000, 0), held(40'000, -1), held(80'000, 0)}};
  plan.launches.push_back({.rows = {{.operands = {{0}, {1, 0, true}, {3}}}}});
  EXPECT_EQ(WorkOf(plan, device(0).traits()), 3000);
}

TEST_F(EngineTest, AClientOnAnotherHostCannotUseSharedMemory) {
  Start({.allow_shared_memory = true});
  Request request = MakeRequest(StrCat(kSum, " outputs { shared { region: 'r' } }"));
  EXPECT_EQ(ReasonOf(engine_->RunAndWait(request).status()), Reason::kUnknownRegion);
  request.caller.local = false;
  EXPECT_TRUE(absl::IsFailedPrecondition(engine_->RunAndWait(request).status()));
  EXPECT_TRUE(absl::IsFailedPrecondition(
      engine_->regions().Register(request.caller, {}, engine_->fleet()).status()));
}

TEST_F(EngineTest, SmallRequestsCannotAskForHugeTablesOrEndlessEncodes) {
  Start({.device = {.limits = {.max_tensor_bytes = 100 << 20}}});
  const auto repeated = [](const std::string& steps, int times) {
    return absl::StrJoin(std::vector(times, steps), " ");
  };
  const std::string image = "steps { inputs: 'x' name: 'i' reshape { shape: [1, -1] } }";
  for (const auto& [request, cause] : std::vector<std::pair<Request, std::string>>{
           {MakeRequest(image + "steps { resize { filter: LINEAR width: 2000000 height: 1 } }" +
                        "steps { resize { filter: LINEAR width: 2000001 height: 1 } }"),
            "weights and fills"},
           {MakeRequest("steps { inputs: 'x' reshape { shape: [0, 1, 1, 90000000] } } steps { warp "
                        "{ matrix: [1, 0, 0, 0, 1, 0] } }",
                        0),
            "weights and fills"},
           {MakeRequest(image + repeated("steps { inputs: 'i' encode {} }", 101), 1 << 20),
            "max-tensor-bytes"}}) {
    EXPECT_THAT(std::string(engine_->RunAndWait(request).status().message()), HasSubstr(cause));
  }
}

TEST_F(EngineTest, ARepeatedRequestReusesItsPlanWithItsOwnHeldWeights) {
  Start({});
  const std::string as_floats =
      "steps { convert { dtype: FLOAT32 } } steps { reshape { shape: [1, 1, 2, 2] } }";
  const auto weights_by = [&](const char* op) {
    const std::string steps =
        StrCat("steps { inputs: ['x', 'y'] ", op, " {} }", as_floats, "outputs { keep: true }");
    return engine_->RunAndWait(MakeRequest(steps)).value().message.outputs(0).handle();
  };
  const auto convolve = [&](const std::string& weights) {
    return ValuesOf(engine_->RunAndWait(MakeRequest(
        "steps { inputs: 'x' convert { dtype: FLOAT32 } }"
        "steps { name: 'image' reshape { shape: [1, 1, 2, 2] } }"
        "steps { inputs: ['image', 'y'] conv2d {} } steps { convert { dtype: UINT8 } }" +
        Held("y", weights))));
  };
  const std::string doubles = weights_by("add");
  const std::string squares = weights_by("multiply");
  for (int turn = 0; turn < 2; ++turn) EXPECT_THAT(convolve(doubles), ElementsAre(28));
  const int64_t hits = engine_->request_plans().hits();
  EXPECT_THAT(convolve(doubles), ElementsAre(28));
  EXPECT_EQ(engine_->request_plans().hits(), hits + 1);
  for (int turn = 0; turn < 2; ++turn) EXPECT_THAT(convolve(squares), ElementsAre(36));
  EXPECT_THAT(convolve(doubles), ElementsAre(28));
}

TEST_F(EngineTest, HeldFilesAreFetchedTogetherSoThatTheirPixelsNeedNotBeHeld) {
  Start({.device = {.limits = {.max_held_bytes = 20000}}});
  const std::string file =
      engine_
          ->RunAndWait(MakeRequest("steps { inputs: 'x' reshape { shape: [-1, 256] } } steps { "
                                   "encode {} } outputs { keep: true }",
                                   25600))
          .value()
          .message.outputs(0)
          .handle();
  const auto sum = engine_->RunAndWait(MakeRequest(
      StrCat("steps { inputs: 'x' name: 'a' decode {} } steps { inputs: 'y' name: 'b' decode {} }",
             "steps { inputs: ['a', 'b'] add {} }", Held("x", file), Held("y", file))));
  EXPECT_EQ(ValuesOf(sum).at(3 * 21), 42);
}

TEST_F(EngineTest, ManyMirroredInputsStillJoinInOneLaunch) {
  Start({});
  const auto joined =
      engine_->RunAndWait(MakeRequest("steps { inputs: 'x' reshape { shape: [2, 2] } } steps { "
                                      "name: 't' flip { horizontal: true } }"
                                      "steps { inputs: ['t', 't', 't', 't', 't'] concat {} }"));
  EXPECT_EQ(joined->message.stats().launches(), 1);
  EXPECT_THAT(ValuesOf(joined),
              ElementsAre(1, 0, 3, 2, 1, 0, 3, 2, 1, 0, 3, 2, 1, 0, 3, 2, 1, 0, 3, 2));
}

TEST_F(EngineTest, AWarmEngineNeitherCompilesNorGrows) {
  Start({.device = {.queues = 1}});
  const auto state_after_a_request = [&](int length) {
    EXPECT_TRUE(engine_->RunAndWait(MakeRequest(kSum, length)).ok());
    Device& device = this->device(0);
    return std::tuple(device.programs().size(), device.memory().usage().workspace_bytes,
                      device.pinned().reserved_bytes());
  };
  const auto warm = state_after_a_request(1000000);
  for (const int length : {99, 12345, 999999}) EXPECT_EQ(state_after_a_request(length), warm);
}

TEST_F(EngineTest, EachLimitIsRefusedByItsFlagsName) {
  Start({.device = {.limits = {.max_response_bytes = 1000,
                               .max_tensor_bytes = 1 << 20,
                               .max_steps = 2,
                               .max_device_bytes = 2 << 20,
                               .max_held_bytes = 10000}}});
  const std::string kept = StrCat(kSum, " outputs { keep: true }");
  for (
      const auto& [request, flag] : std::vector<std::pair<Request, std::string>>{
          {MakeRequest(kSum, 1001), "max-response-bytes"},
          {MakeRequest(kSum, 2 << 20), "max-tensor-bytes"},
          {MakeRequest(StrCat(kSum, kSum, kSum)), "max-steps"},
          {MakeRequest(kept, 1 << 20), "max-device-bytes"},
          {MakeRequest(kept, 20000), "max-held-bytes"},
          {MakeRequest(
               StrCat(
                   R"(steps { name: "s" inputs: ["x", "y"] add {} } outputs { name: "s" keep: true })",
                   kept),
               6000),
           "max-held-bytes"},
          {MakeRequest(StrCat(kSum, absl::StrJoin(std::vector<std::string>(5, " outputs {}"), ""))),
           "max-steps"},
          {MakeRequest(StrCat("steps { inputs: 'x' reshape { shape: 4 } name: '",
                              std::string(999, 'n'), "' }")),
           "max-response-bytes"}}) {
    const Status status = engine_->RunAndWait(request).status();
    EXPECT_EQ(ReasonOf(status), Reason::kOverLimit) << status;
    EXPECT_THAT(std::string(status.message()), HasSubstr(flag));
  }
  EXPECT_THAT(ValuesOf(engine_->RunAndWait(MakeRequest(kSum))), ElementsAre(0, 2, 4, 6));
}

}  // namespace
}  // namespace pixmill
