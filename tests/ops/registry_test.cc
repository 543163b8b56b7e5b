#include "server/ops/operators.h"
#include "tests/support/op_registry.h"
#include "tests/support/op_request.h"

namespace pixmill::test {
namespace {

TEST(RegistryTest, EveryOperatorHasRegisteredItsTests) {
  const google::protobuf::OneofDescriptor& declared =
      *v1::Step::descriptor()->FindOneofByName("op");
  for (int i = 0; i < declared.field_count(); ++i) {
    const auto op_case = static_cast<v1::Step::OpCase>(declared.field(i)->number());
    EXPECT_TRUE(RegisteredOps().contains(op_case))
        << "tests/ops/" << OpName(op_case) << "_test.cc must have a Registration";
  }
}

TEST(RegistryTest, EveryOperatorButACodecHasAReference) {
  const Operators operators = AllOperators();
  for (const auto& [op_case, registered] : RegisteredOps()) {
    const Operator& op = operators.at(op_case);
    const bool codec = op.reads == Operator::Reads::kFile || op.open_ended;
    EXPECT_TRUE(codec || op.lower == nullptr || registered.reference != nullptr) << OpName(op_case);
  }
}

TEST(RegistryTest, AnOperatorsExamplesUseIt) {
  for (const auto& [op_case, op] : RegisteredOps()) {
    const std::vector<Case> examples = op.examples();
    EXPECT_FALSE(examples.empty()) << OpName(op_case);
    for (const Case& example : examples) {
      const v1::RunRequest request = RequestOf(example).value();
      bool used = false;
      for (const v1::Step& step : request.steps()) used |= step.op_case() == op_case;
      EXPECT_TRUE(used) << Summary(example) << " has no " << OpName(op_case);
    }
  }
}

}  // namespace
}  // namespace pixmill::test
