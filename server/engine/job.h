#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "server/engine/engine.h"
#include "server/engine/inputs.h"
#include "server/plan/planner.h"

namespace pixmill {

// What a call's bookkeeping and its parsed message take on the host, beside its tensors' bytes.
int64_t OverheadBytes(const google::protobuf::MessageLite& message);
// Refuses a priority that is unknown, a pipeline's name that is left, and a call given up on.
Status CheckRequest(const Request& request);
StatusOr<std::shared_ptr<DeviceWorker>> WorkerFor(const Inputs& inputs, const RegionsInUse& regions,
                                                  std::optional<int> preferred, const Fleet& fleet);

// One graph on one set of inputs, on its way: admit, plan, decode, wait for kernels, run in a
// batch, encode, deliver. Each part hands the job to the next, so no thread waits for it, and the
// part in hand owns it. A subclass says where the inputs come from and the outputs go.
class Job : public std::enable_shared_from_this<Job> {
 public:
  virtual ~Job() = default;
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  // Gives the bytes that the job is known by now to need.
  int64_t Start();

 protected:
  // A part of the job. It either fails, or sees to it that the next one runs.
  using Continuation = Status (Job::*)();

  struct Options {
    Flow flow;
    StopCondition stop_condition;
    // As in Request.
    std::optional<int> device;
    bool warm_up = false;
    std::shared_ptr<Usage> usage;
  };

  Job(Engine& engine, Options options);

  // The first part. It calls ReserveOnArrival(), sets `graph_` and `inputs_`, and then calls
  // ChooseWorker() and GatherInputs().
  virtual Status Admit() = 0;
  virtual const RegionsInUse& regions() const = 0;
  virtual void SetUpPlanner();
  // For each plan, before it runs.
  virtual Status SetOutputDestinations() = 0;
  virtual void Submit(DeviceWork work);
  // The last part, once the planner has every output. It calls ReleaseResources() before it
  // answers.
  virtual Status Deliver() = 0;
  // In place of that, after ReleaseResources().
  virtual void Fail(const Status& status) = 0;

  Status ReserveOnArrival(int64_t bytes);
  Status Reserve(int64_t more_bytes);
  // An output's bytes, copied if they are an input's in a region: its span is the client's again
  // before they are sent.
  StatusOr<HostBytes> OutsideRegions(const HostBytes& bytes);
  Status ChooseWorker();
  Status GatherInputs();
  void ContinueOnHostThread(Continuation next);
  void DeliverOnHostThread() { ContinueOnHostThread(&Job::Deliver); }
  // Frees all but the ticket.
  void ReleaseResources();

  Engine& engine() const { return engine_; }
  const Options& options() const { return options_; }
  Device& device() const { return *worker_->device; }

  // NOLINTBEGIN(*-non-private-member-variables-in-classes): subclasses supply parts too.
  std::shared_ptr<Admission::Ticket> ticket_;
  std::shared_ptr<const Graph> graph_;
  Inputs inputs_;
  DrawKey draw_key_;
  // These start afresh after a loss.
  std::shared_ptr<DeviceWorker> worker_;
  std::unique_ptr<Planner> planner_;
  // Shared, since a hung driver keeps it.
  std::shared_ptr<Plan> plan_;
  v1::RunStats stats_;
  // NOLINTEND(*-non-private-member-variables-in-classes)

 private:
  Status StartAgain();
  Status MakePlanner();
  Status PlanNext();
  Status AwaitPrograms();
  Status AfterDevice();
  Status Collect();

  void Continue(Continuation next);
  void SetLoad(int64_t bytes);
  void RunHostStages(const std::vector<HostStage>& stages, Stage metric, Continuation next);
  Status RunHostStage(const HostStage& stage);
  void OnPrograms(ProgramCache::Result programs);
  void OnOutcome(const WorkOutcome& outcome);
  Status SurviveLoss(DeviceLoss loss);
  void StageEnded(Stage stage, Duration duration);
  void AddToUsage(Stage stage, Duration duration);
  void Record(const WorkOutcome& outcome);
  void LeaveWorker();
  void EndWith(Status error);

  Engine& engine_;
  const Engine::InFlight in_flight_;
  const Options options_;
  int64_t admitted_bytes_ = 0;
  std::atomic<int64_t> peak_bytes_ = 0;
  int losses_ = 0;
  // It was running when a device was lost.
  bool suspect_ = false;
  int64_t load_ = 0;
  // WorkOf() the plan.
  int64_t work_bytes_ = 0;
  // On the worker, if the ways were chosen by that.
  std::optional<int> requests_in_flight_;
  std::array<std::atomic<Duration::rep>, kStageNames.size()> stage_times_{};

  // For the host stages that are running side by side.
  std::mutex mutex_;
  size_t stages_left_ = 0;
  Status stage_error_;
};

}  // namespace pixmill
