#include "tests/support/op_request.h"

#include <google/protobuf/text_format.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "server/device/tuning.h"
#include "server/ops/operators.h"
#include "server/plan/wire_tensor.h"

namespace pixmill::test {

std::string InputName(size_t index) {
  return index < 26 ? std::string(1, static_cast<char>('a' + index)) : StrCat("a", index);
}

std::string Summary(const Case& described) {
  constexpr size_t kMostInputs = 6;
  std::string text = StrCat(absl::StrJoin(described.steps, "; "), " on");
  for (size_t i = 0; i < std::min(described.inputs.size(), kMostInputs); ++i) {
    const Array& input = described.inputs[i];
    absl::StrAppend(&text, " ", ToString(input.desc), input.desc.quantization ? " quantized" : "",
                    input.strides.empty() ? "" : StrCat(" by ", ToString(input.strides)));
  }
  return text;
}

StatusOr<v1::RunRequest> RequestOf(const Case& source) {
  v1::RunRequest request;
  for (const std::string& step : source.steps) {
    if (!google::protobuf::TextFormat::ParseFromString(step, request.add_steps())) {
      return absl::InternalError(StrCat("the test's step does not parse: ", step));
    }
  }
  const bool takes_all = !source.steps.empty() && request.steps(0).inputs().empty();
  for (size_t i = 0; i < source.inputs.size(); ++i) {
    const Array& input = source.inputs[i];
    v1::Tensor& message = (*request.mutable_inputs())[InputName(i)];
    Describe(input.desc, message);
    for (const int64_t stride : input.strides) {
      message.add_strides(stride * SizeOf(input.desc.dtype));
    }
    if (takes_all) request.mutable_steps(0)->add_inputs(InputName(i));
  }
  request.add_outputs();
  for (const std::string& name : source.kept) {
    v1::Output& output = *request.add_outputs();
    output.set_name(name);
    output.set_keep(true);
  }
  return request;
}

StatusOr<std::unique_ptr<PlannedCase>> StartPlanning(const Case& source, const Limits& limits) {
  auto planned = std::make_unique<PlannedCase>();
  ASSIGN_OR_RETURN(planned->request, RequestOf(source));
  planned->request.set_report_placements(true);
  planned->operators = source.own_operators;
  planned->operators.merge(AllOperators());
  std::vector<std::string> names;
  std::vector<Tensor> inputs;
  for (const Array& input : source.inputs) {
    names.push_back(InputName(names.size()));
    ASSIGN_OR_RETURN(inputs.emplace_back(), ParseTensor(planned->request.inputs().at(names.back()),
                                                        HostBytes::Adopt(ToBytes(input)), limits));
  }
  ASSIGN_OR_RETURN(Graph graph, ResolveGraph(planned->request, names, planned->operators, limits));
  planned->planner.emplace(std::move(graph), std::move(inputs), limits);
  return planned;
}

Status RunHostStages(Plan& plan, const std::vector<HostStage>& stages) {
  for (const HostStage& stage : stages) {
    StatusOr<HostBytes> bytes = stage.run(plan.buffers[stage.input].host, HostBytes::OnHeap);
    RETURN_IF_ERROR(AtStep(stage.step, stage.op_name, bytes.status()));
    plan.buffers[stage.output].bytes = bytes->size();
    plan.buffers[stage.output].host = *std::move(bytes);
  }
  return OkStatus();
}

DeviceTraits DefaultTraits() { return {.tuning = TuningTable::Load({})->Lookup(false, "", "")}; }

StatusOr<Plan> PlanOf(const Case& planned) {
  ASSIGN_OR_RETURN(const std::unique_ptr<PlannedCase> started, StartPlanning(planned));
  return started->planner->Next(DefaultTraits());
}

void ExpectRefused(const Case& refused, const std::string& field, int step, Reason reason) {
  StatusOr<Plan> plan = PlanOf(refused);
  const Status status = plan.ok() ? RunHostStages(*plan, plan->before) : plan.status();
  SCOPED_TRACE(StrCat(Summary(refused), " gave \"", status.message(), "\""));
  EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
  EXPECT_EQ(ReasonOf(status), reason);
  EXPECT_EQ(StepOf(status), step);
  // What comes first is the step's number and its operator, whose name could pass for a field's.
  const absl::string_view cause = status.message().substr(status.message().find(':') + 1);
  EXPECT_TRUE(absl::StrContains(cause, field)) << "the message must name " << field;
}

void ExpectRefused(const std::vector<Refusal>& refusals) {
  for (const Refusal& refusal : refusals) {
    Case refused{refusal.steps};
    for (const TensorDesc& input : refusal.inputs) refused.inputs.push_back(Zeros(input));
    ExpectRefused(refused, refusal.field, refusal.step, refusal.reason);
  }
}

}  // namespace pixmill::test
