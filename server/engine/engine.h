// Runs requests on devices. It knows the contract's messages, but nothing of gRPC.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <vector>

#include "server/engine/admission.h"
#include "server/engine/batch_request.h"
#include "server/engine/fair_pool.h"
#include "server/engine/fleet.h"
#include "server/engine/forecast.h"
#include "server/engine/handle_table.h"
#include "server/engine/region_table.h"
#include "server/engine/request.h"
#include "server/plan/plan_cache.h"

namespace pixmill {

inline Priority ToPriority(v1::RunRequest::Priority priority) {
  if (priority == v1::RunRequest::LOW) return Priority::kLow;
  return priority == v1::RunRequest::HIGH ? Priority::kHigh : Priority::kNormal;
}

inline Flow FlowOf(const Request& request) {
  return {request.caller.client, ToPriority(request.message.priority())};
}

// Thread-safe.
class Engine {
 public:
  using Done = std::function<void(StatusOr<Reply>)>;
  using BatchDone = std::function<void(StatusOr<BatchReply>)>;

  // The engine's destructor waits for as long as one of these lives.
  class InFlight {
   public:
    explicit InFlight(Engine& engine);
    ~InFlight();
    InFlight(const InFlight&) = delete;
    InFlight& operator=(const InFlight&) = delete;

   private:
    Engine& engine_;
  };

  // `metrics` must outlive the engine.
  static StatusOr<std::unique_ptr<Engine>> Start(const std::vector<DeviceInfo>& devices,
                                                 const TuningTable& tuning,
                                                 const EngineOptions& options, Operators operators,
                                                 Metrics& metrics);
  // Waits for the requests in flight.
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  // Plans on the caller's thread and does not wait for a device, a codec or a compiler. Calls
  // `done` exactly once, on any thread, and `done` must not block. Gives the bytes that the request
  // counts against max-queued-bytes, as far as they are known.
  int64_t Run(Request request, Done done);
  // Likewise. It plans the first few items on the caller's thread.
  int64_t RunBatch(BatchRequest request, BatchDone done);
  // Calls `start`, which may call Run(), on a thread that watches an idle device, or else at once.
  // A thread that has slept plans a small request five times slower.
  void OnWarmThread(std::function<void()> start);
  // Run(), and wait.
  StatusOr<Reply> RunAndWait(Request request);
  // Runs it on each device in turn, so that its kernels are compiled and its constants in place.
  // Gives the first error, or the last reply.
  StatusOr<Reply> WarmUp(const Request& request);
  StatusOr<BatchReply> WarmUp(const BatchRequest& request);

  // From dense bytes on the host. Each device gets its copy when a request there first needs it.
  static std::shared_ptr<HeldTensor> MakeConstant(Tensor tensor);

  // For bytes that a front end gathers before it has a request.
  std::shared_ptr<Admission::Ticket> IssueTicket(const Caller& caller,
                                                 Priority priority = Priority::kNormal) {
    return admission_->Issue({caller.client, priority});
  }

  // For shutting down: batches no longer wait to fill.
  void StopDelaying() { fleet_->StopDelaying(); }
  // Brings the gauges up to date, before a scrape.
  void ReportState();

  // As counted against max-queued-bytes.
  int64_t queued_bytes() const { return admission_->used(); }
  int64_t sure_room() const { return admission_->sure_room(); }
  Fleet& fleet() { return *fleet_; }
  HandleTable& handles() { return handles_; }
  RegionTable& regions() { return regions_; }
  FairPool& host_threads() { return host_threads_; }
  PlanCache& item_plans() { return item_plans_; }
  PlanCache& request_plans() { return request_plans_; }
  const Operators& operators() const { return operators_; }
  Metrics& metrics() { return metrics_; }
  // As the flags gave them, with the defaults filled in, and lowered to what every device allows.
  const Limits& limits() const { return limits_; }
  const BatchPolicy& batching() const { return batching_; }

 private:
  Engine(const EngineOptions& options, Operators operators, Metrics& metrics);

  Limits limits_;
  BatchPolicy batching_;
  Operators operators_;
  Metrics& metrics_;
  std::shared_ptr<Admission> admission_;
  Forecast forecast_;
  HandleTable handles_;
  RegionTable regions_;
  // Apart, so that single requests, which may never come again, do not push out a data set's plans.
  PlanCache item_plans_{56 << 20};
  PlanCache request_plans_{7 << 20};

  std::mutex mutex_;
  std::condition_variable idle_;
  int in_flight_ = 0;

  // What has threads comes last, so that it stops first.
  FairPool host_threads_;
  std::unique_ptr<Fleet> fleet_;
  std::unique_ptr<Ticker> expiry_;
};

}  // namespace pixmill
