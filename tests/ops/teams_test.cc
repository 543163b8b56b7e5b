// Whether a batch takes a launch's TeamKernel. A kernel that reads its bytes as signed stands in
// for one, so that the result shows which ran.
#include <google/protobuf/text_format.h>

#include <deque>

#include "server/engine/batch_runner.h"
#include "server/engine/handle_table.h"
#include "server/ops/operators.h"
#include "server/plan/memory.h"
#include "server/plan/planner.h"
#include "tests/support/op_tester.h"

namespace pixmill::test {
namespace {

class TeamKernelTest : public OpTest {
 protected:
  void SetUp() override {
    ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString("steps { convert { dtype: INT32 } }",
                                                              &request_));
  }

  // Of one byte, which is 200 or -56.
  Tensor Held(DataType dtype) {
    auto block = device().memory().Allocate(PaddedSize(1)).value();
    EXPECT_TRUE(device().Write(*block, 0, HostBytes::Adopt(std::vector<uint8_t>{200})).ok());
    const std::string handle = handles_.Add("", {dtype, {1}}, std::move(block)).value();
    return *handles_.Find("", handle).value()->Anywhere();
  }

  Planner& PlannerFor(const Tensor& input) {
    return planners_.emplace_back(ResolveGraph(request_, {"x"}, operators_, {}).value(),
                                  std::vector{input}, Limits());
  }

  // Runs one batch in which inputs are the common operand, and gives the first request's result.
  double FirstResult(const std::vector<Tensor>& inputs, int64_t least_groups) {
    const KernelSpec as_signed =
        PlannerFor(Held(DataType::kInt8)).Next(traits()).value().launches.at(0).kernel;
    planners_.clear();
    std::deque<Plan> plans;
    std::vector<Plan*> batch;
    for (const Tensor& input : inputs) {
      batch.push_back(&plans.emplace_back(PlannerFor(input).Next(traits()).value()));
      batch.back()->launches.at(0).for_teams = {as_signed, 2, /*common_operand=*/1, least_groups};
    }
    const auto programs = device().programs().Ask(KernelsOf(plans[0])).get().value();
    EXPECT_TRUE(RunBatch(batch, programs, device(), device().queues().front()).ok());
    Planner& first = planners_[0];
    EXPECT_TRUE(first.Collect(plans[0]).ok());
    const Tensor& output = first.tensor(first.graph().outputs[0]);
    return FromBytes(output.desc, output.host.value_or(HostBytes()).span()).At({0});
  }

 private:
  const Operators operators_ = AllOperators();
  v1::RunRequest request_;
  HandleTable handles_{100};
  std::deque<Planner> planners_;
};

TEST_F(TeamKernelTest, RunsOnlyForEnoughRowsWithAnOperandInCommon) {
  const Tensor one = Held(DataType::kUint8);
  const Tensor other = Held(DataType::kUint8);
  EXPECT_EQ(FirstResult({one, one}, 1), -56);
  EXPECT_EQ(FirstResult({one, one}, 2), 200);
  EXPECT_EQ(FirstResult({one, other}, 1), 200);
  EXPECT_EQ(FirstResult({one}, 1), 200);
}

}  // namespace
}  // namespace pixmill::test
