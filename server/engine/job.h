#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "server/engine/bindings.h"
#include "server/engine/engine.h"
#include "server/plan/planner.h"

namespace pixmill {

// One request on its way: admit, plan, decode, wait for kernels, run in a batch, encode, answer.
// Each stage hands the job to the next, so no thread waits for it, and the stage in hand owns it.
class Engine::Job : public std::enable_shared_from_this<Job> {
 public:
  Job(Engine& engine, Request request, Done done);
  ~Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  // Gives the bytes that the request is known by now to need.
  int64_t Start();

 private:
  using Stage = Status (Job::*)();

  // A stage either fails, or sees to it that the next one runs.
  Status Admit();
  Status StartAgain();
  Status GatherInputs();
  Status MakePlanner();
  Status PlanNext();
  Status AwaitPrograms();
  Status AfterDevice();
  Status Collect();

  void Continue(Stage stage);
  void ContinueOnHostThread(Stage stage);
  Status ChooseStation();
  void SetLoad(int64_t bytes);
  Status Reserve(int64_t more_bytes);
  void RunHostStages(const std::vector<HostStage>& stages, Metrics::Stage metric, Stage next);
  Status RunHostStage(const HostStage& stage);
  void Submit(std::vector<std::shared_ptr<Program>> programs);
  void OnOutcome(const Scheduler::Outcome& outcome);
  Status SurviveLoss(Scheduler::Loss loss);
  void StageEnded(Metrics::Stage stage, Duration duration);
  void Record(const Scheduler::Outcome& outcome);
  StatusOr<Reply> MakeReply();
  void LeaveStation();
  void Finish(StatusOr<Reply> result);

  Device& device() { return *station_->device; }

  Engine& engine_;
  Request request_;
  Done done_;
  Flow flow_;
  std::shared_ptr<Admission::Ticket> ticket_;
  int64_t admitted_bytes_ = 0;
  std::atomic<int64_t> peak_bytes_ = 0;
  Graph graph_;
  Bindings bindings_;
  int losses_ = 0;
  // It was running when a device was lost.
  bool suspect_ = false;

  // These start afresh after a loss.
  std::shared_ptr<Station> station_;
  int64_t load_ = 0;
  // On the station, when the decoder was chosen.
  int requests_in_flight_ = 0;
  std::unique_ptr<Planner> planner_;
  // Shared, since a hung driver keeps it.
  std::shared_ptr<Plan> plan_;
  v1::RunStats stats_;

  // For the host stages that are running side by side.
  std::mutex mutex_;
  size_t stages_left_ = 0;
  Status stage_error_;
};

}  // namespace pixmill
