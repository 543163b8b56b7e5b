#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "server/engine/engine.h"
#include "server/plan/planner.h"

namespace pixmill {

// One request on its way: plan, decode, wait for kernels, run in a batch, encode, answer. Each
// stage hands the job to the next, so no thread waits for it, and the stage in hand owns it.
class Engine::Job : public std::enable_shared_from_this<Job> {
 public:
  Job(Engine& engine, Request request, Done done);
  ~Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  void Start() { Continue(&Job::ReadInputs); }

 private:
  using Stage = Status (Job::*)();

  // A stage either fails, or sees to it that the next one runs.
  Status ReadInputs();
  Status FetchForeignInputs();
  Status PlanNext();
  Status AwaitPrograms();
  Status AfterDevice();
  Status Collect();

  void Continue(Stage stage);
  void ContinueOnHostThread(Stage stage);
  StatusOr<Tensor> ReadInput(const std::string& name, const v1::Tensor& message);
  void RunHostStages(const std::vector<HostStage>& stages, Metrics::Stage metric, Stage next);
  Status RunHostStage(const HostStage& stage);
  void Submit(std::vector<std::shared_ptr<Program>> programs);
  void Record(const Scheduler::Outcome& outcome);
  Reply MakeReply();
  void Finish(StatusOr<Reply> result);

  Device& device() { return *lane_->device; }

  Engine& engine_;
  Lane* lane_;
  Request request_;
  Done done_;
  Graph graph_;
  std::vector<Tensor> inputs_;
  std::unique_ptr<Planner> planner_;
  Plan plan_;
  v1::RunStats stats_;

  // For the host stages that are running side by side.
  std::mutex mutex_;
  size_t stages_left_ = 0;
  Status stage_error_;
};

}  // namespace pixmill
