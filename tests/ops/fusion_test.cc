#include <rapidcheck.h>

#include <future>
#include <map>
#include <set>

#include "absl/strings/str_split.h"
#include "server/engine/engine.h"
#include "server/ops/operators.h"
#include "tests/support/op_registry.h"
#include "tests/support/op_request.h"
#include "tests/support/random_graph.h"

namespace pixmill::test {
namespace {

constexpr int kBatchSize = 3;
// Each has that operator among others. Compiling their kernels takes nearly all of the time, so
// `./dev.sh test-full` tries another seed.
constexpr int kGraphsPerOperator = 1;

std::vector<v1::Step::OpCase> RegisteredCases() {
  std::vector<v1::Step::OpCase> cases;
  for (const auto& [op_case, op] : RegisteredOps()) cases.push_back(op_case);
  return cases;
}

StatusOr<std::unique_ptr<Engine>> StartEngine(const BatchPolicy& batching, Metrics& metrics) {
  PrepareDrivers();
  ASSIGN_OR_RETURN(const std::vector<DeviceInfo> devices, SelectDevices(DeviceSelection()));
  ASSIGN_OR_RETURN(const TuningTable tuning, TuningTable::Load({}));
  return Engine::Start({devices.front()}, tuning,
                       {{.programs = {.max_programs = 4096, .folder = ProgramFolder()}}, batching},
                       AllOperators(), metrics);
}

// A step whose output is asked for cannot be fused with the next.
Case Unfused(Case graph) {
  for (size_t i = 0; i + 1 < graph.steps.size(); ++i) graph.kept.push_back(StrCat("s", i));
  return graph;
}

std::future<StatusOr<Reply>> Send(Engine& engine, const Case& graph) {
  Request request{RequestOf(graph).value()};
  for (v1::Output& output : *request.message.mutable_outputs()) output.set_keep(false);
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    request.data[InputName(i)] = HostBytes::Adopt(ToBytes(graph.inputs[i]));
  }
  const auto reply = std::make_shared<std::promise<StatusOr<Reply>>>();
  auto answered = reply->get_future();
  engine.Run(std::move(request), [reply](auto result) { reply->set_value(std::move(result)); });
  return answered;
}

Reply Await(std::future<StatusOr<Reply>> answer) {
  StatusOr<Reply> reply = answer.get();
  if (!reply.ok()) RC_FAIL(reply.status().ToString());
  return *std::move(reply);
}

void AssertSameBytes(const char* how, const Reply& reply, const Reply& lone) {
  if (std::ranges::equal(reply.data[0].span(), lone.data[0].span())) return;
  const auto values = [](const Reply& of) {
    const auto dtype = static_cast<DataType>(of.message.outputs(0).dtype());
    return FromBytes({dtype, {of.data[0].size() / SizeOf(dtype)}}, of.data[0].span());
  };
  RC_FAIL(StrCat(how, ", the bits differ. ", Mismatch(values(reply), values(lone))));
}

TEST(FusionTest, NeitherFusionNorBatchingChangesABit) {
  Metrics metrics[2];
  const auto eager = StartEngine({}, metrics[0]);
  const auto batching =
      StartEngine({.max_batch_size = kBatchSize, .delay = std::chrono::minutes(1)}, metrics[1]);
  ASSERT_TRUE(eager.ok()) << eager.status();
  ASSERT_TRUE(batching.ok()) << batching.status();

  const std::vector<v1::Step::OpCase> ops = RegisteredCases();
  const size_t graphs = ops.size() * (WideSweep() ? 20 : kGraphsPerOperator);
  std::map<v1::Step::OpCase, int> steps_run;
  size_t graphs_run = 0;
  int launches_saved = 0;
  const auto property = [&] {
    const Pick pick = [](int count) {
      return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0, count));
    };
    // The size counts the graphs, and stays while one is shrunk.
    const int turn = *rc::gen::withSize([](int size) { return rc::gen::just(size); });
    const v1::Step::OpCase featured = ops[turn % ops.size()];
    StatusOr<Case> drawn =
        RandomGraph(pick, {.longest_side = 70, .every_variant = WideSweep()}, featured);
    // This fails the test, unless it happens while shrinking.
    if (!drawn.ok()) RC_DISCARD(StrCat(OpName(featured), ": ", drawn.status().ToString()));
    const Case graph = *std::move(drawn);
    RC_LOG() << Summary(graph);

    std::mt19937 random(pick(1000));
    std::vector<Case> batch;
    for (int i = 0; i < kBatchSize; ++i) {
      for (Array& input : batch.emplace_back(graph).inputs) {
        if (input.values != Zeros(input.desc).values) continue;
        input = IsFloat(input.desc.dtype) ? RandomArray(random, input.desc, -3, 40)
                                          : RandomArray(random, input.desc, -20, 270);
      }
    }
    auto unfused_answer = Send(**eager, Unfused(batch.back()));
    std::vector<Reply> lone;
    for (const Case& each : batch) lone.push_back(Await(Send(**eager, each)));
    const Reply unfused = Await(std::move(unfused_answer));
    AssertSameBytes("unfused", unfused, lone.back());
    const int launches = lone.back().message.stats().kernels_size();
    launches_saved += unfused.message.stats().kernels_size() - launches;

    std::vector<std::future<StatusOr<Reply>>> answers;
    for (const Case& each : batch) answers.push_back(Send(**batching, each));
    for (int i = 0; i < kBatchSize; ++i) {
      const Reply reply = Await(std::move(answers[i]));
      RC_ASSERT(reply.message.stats().batch_size() == (launches > 0 ? kBatchSize : 1));
      AssertSameBytes("in a batch", reply, lone[i]);
    }
    ++graphs_run;
    const v1::RunRequest request = RequestOf(graph).value();
    for (const v1::Step& step : request.steps()) ++steps_run[step.op_case()];
  };
  const std::string parameters = StrCat("seed=", Seed(), " max_success=", graphs,
                                        " max_size=", graphs - 1, " max_discard_ratio=0");
  std::printf("PIXMILL_SEED=%u\n", Seed());
  setenv("RC_PARAMS", parameters.c_str(), /*replace=*/1);
  ASSERT_TRUE(rc::check(property));
  EXPECT_EQ(graphs_run, graphs);
  for (const v1::Step::OpCase op : ops) EXPECT_GE(steps_run[op], kGraphsPerOperator) << OpName(op);
  EXPECT_GT(launches_saved, graphs / 2);
}

int64_t GroupsOf(const Plan& plan) {
  int64_t groups = 0;
  for (const Launch& launch : plan.launches) {
    for (const Row& row : launch.rows) groups += row.groups;
  }
  return groups;
}

TEST(FusionTest, PreprocessingIsAtMostTwoLaunches) {
  for (const char* filter : {"NEAREST", "LINEAR", "CUBIC", "AREA", "LANCZOS_ANTIALIAS"}) {
    const StatusOr<Plan> plan = PlanOf(
        {{StrCat("resize { shorter_side: 256 filter: ", filter, " }"),
          "crop { center: true width: 224 height: 224 }",
          "normalize { mean: [1, 2, 3] stddev: [4, 5, 6] }", "transpose { perm: [2, 0, 1] }"},
         {Zeros({kU8, {300, 400, 3}})}});
    ASSERT_TRUE(plan.ok()) << plan.status();
    EXPECT_LE(plan->launches.size(), 2U) << filter;
  }
}

TEST(FusionTest, ACropAfterAResizeComputesOnlyTheWindow) {
  for (const char* filter : {"LINEAR", "CUBIC_ANTIALIAS"}) {
    Case graph{{StrCat("resize { width: 2000 height: 2000 filter: ", filter, " }")},
               {Zeros({kU8, {100, 100, 3}})}};
    const Plan whole = PlanOf(graph).value();
    graph.steps.emplace_back("crop { x: 701 y: 903 width: 100 height: 100 }");
    const Plan window = PlanOf(graph).value();
    EXPECT_LT(GroupsOf(window) * 100, GroupsOf(whole)) << filter;
    EXPECT_LT(window.device_bytes * 100, whole.device_bytes) << filter;
  }
}

// A size, or any other of a client's numbers, would give some option hundreds of values.
TEST(FusionTest, BuildOptionsComeFromSmallSets) {
  std::mt19937 random(Seed());
  const Pick pick = [&](int count) { return static_cast<int>(random() % count); };
  std::map<std::string, std::set<std::string>> values;
  const std::vector<v1::Step::OpCase> ops = RegisteredCases();
  for (size_t i = 0; i < 2000; ++i) {
    const Case graph =
        RandomGraph(pick, {.longest_side = 1000, .every_variant = true}, ops[i % ops.size()])
            .value();
    const Plan plan = PlanOf(graph).value();
    for (const Launch& launch : plan.launches) {
      const KernelSpec& kernel = launch.kernel;
      values[kernel.name + " group"].insert(StrCat(kernel.group_size));
      for (const absl::string_view option :
           absl::StrSplit(kernel.options, ' ', absl::SkipEmpty())) {
        const std::pair<std::string, std::string> parts = absl::StrSplit(option, '=');
        values[kernel.name + " " + parts.first].insert(parts.second);
      }
    }
  }
  EXPECT_GT(values.size(), 50U);
  EXPECT_LT(values.size(), 15 * ops.size());
  for (const auto& [option, seen] : values) {
    // The most is a type: any of the eleven, or none.
    EXPECT_LE(seen.size(), 12U) << option << " is " << testing::PrintToString(seen);
  }
}

}  // namespace
}  // namespace pixmill::test
