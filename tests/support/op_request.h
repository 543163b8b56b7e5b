// A Case in the planner's terms.
#pragma once

#include <memory>

#include "server/plan/planner.h"
#include "tests/support/op_tester.h"

namespace pixmill::test {

std::string InputName(size_t index);
std::string Summary(const Case& described);

// Its first output is the last step's. Its inputs are described, but have no data.
StatusOr<v1::RunRequest> RequestOf(const Case& source);

struct PlannedCase {
  // The planner points into both.
  v1::RunRequest request;
  Operators operators;
  std::optional<Planner> planner;
};
StatusOr<std::unique_ptr<PlannedCase>> StartPlanning(const Case& source, const Limits& limits = {});
// Of a CPU.
DeviceTraits DefaultTraits();

Status RunHostStages(Plan& plan, const std::vector<HostStage>& stages);

}  // namespace pixmill::test
