#include "server/plan/plan_cache.h"

namespace pixmill {
namespace {

void AppendPart(const std::string& part, std::string& key) {
  absl::StrAppend(&key, part.size(), ":", part);
}

int64_t BytesOf(const Planner::Draft& draft) {
  const Plan& plan = draft.recording.plan;
  size_t bytes = sizeof(draft) + draft.slots.size() * sizeof(draft.slots[0]);
  bytes += draft.trail.Bytes();
  for (const Buffer& buffer : plan.buffers) bytes += sizeof(buffer) + buffer.host.size();
  for (const Launch& launch : plan.launches) {
    bytes += sizeof(launch) + launch.kernel.options.size();
    for (const Row& row : launch.rows) bytes += sizeof(row) + row.params.size();
  }
  return static_cast<int64_t>(bytes);
}

}  // namespace

uint64_t PlanCache::GraphNumber(const v1::RunRequest& request,
                                const std::vector<std::string>& input_names) {
  std::string key = StrCat(input_names.size(), " ", request.steps_size(), " ");
  for (const std::string& name : input_names) AppendPart(name, key);
  for (const v1::Step& step : request.steps()) AppendPart(step.SerializeAsString(), key);
  for (const v1::Output& output : request.outputs()) AppendPart(output.name(), key);
  if (const auto known = graphs_.Find(key)) return *known;
  const uint64_t number = next_graph_++;
  graphs_.Add(std::move(key), std::make_shared<uint64_t>(number), sizeof(number));
  return number;
}

std::shared_ptr<const Planner::Draft> PlanCache::Find(const std::string& key) {
  std::shared_ptr<const Planner::Draft> draft = drafts_.Find(key);
  ++(draft != nullptr ? hits_ : misses_);
  return draft;
}

void PlanCache::Add(std::string key, std::shared_ptr<const Planner::Draft> draft) {
  const int64_t bytes = BytesOf(*draft);
  drafts_.Add(std::move(key), std::move(draft), bytes);
}

}  // namespace pixmill
