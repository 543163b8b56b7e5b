#include "server/engine/engine.h"

#include <algorithm>
#include <bit>
#include <future>

#include "server/base/host_memory.h"
#include "server/engine/batch_call.h"
#include "server/engine/request_job.h"
#include "server/plan/work.h"

namespace pixmill {
namespace {

Limits WithHostDefaults(Limits limits) {
  if (limits.max_queued_bytes == 0) limits.max_queued_bytes = UsableMemory() / 4;
  if (limits.max_region_bytes == 0) limits.max_region_bytes = UsableMemory() / 4;
  return limits;
}

// Requests with the same operators, and inputs of about one size, are taken to cost the same.
uint64_t KindOf(const Request& request, int64_t bytes) {
  auto kind = static_cast<uint64_t>(FlowOf(request).priority);
  const auto mix = [&kind](uint64_t value) { kind = (kind ^ value) * 0x100000001b3; };
  mix(std::bit_width(static_cast<uint64_t>(bytes)) / 2 << 8);
  for (const v1::Step& step : request.message.steps()) mix(step.op_case());
  return kind;
}

// A request's share of the time that its batches' kernels took.
double KernelSeconds(const Reply& reply) {
  const v1::RunStats& stats = reply.message.stats();
  return 1e-6 * static_cast<double>(stats.kernel_micros()) / std::max(stats.batch_size(), 1);
}

double KernelSeconds(const BatchReply& reply) {
  return 1e-6 * static_cast<double>(reply.message.stats().kernel_micros()) * reply.batches;
}

// Gives a `done` that also tells the forecast; or else refuses the request, and gives none.
template <typename Done>
Done WithForecast(Forecast& forecast, int devices, const Request& request, uint64_t kind,
                  Done done) {
  const Time deadline = request.stop_condition.deadline;
  if (deadline == Time::max()) return done;
  const Forecast::Request timed{request.caller.client, kind, Clock::now(), deadline};
  if (const Status admitted = forecast.Admit(timed); !admitted.ok()) {
    done(admitted);
    return nullptr;
  }
  return [&forecast, devices, timed, done = std::move(done)](auto reply) {
    const double kernel_seconds = reply.ok() ? KernelSeconds(*reply) / devices : 0;
    forecast.End(timed, reply.status(), kernel_seconds, Clock::now());
    done(std::move(reply));
  };
}

}  // namespace

Engine::Engine(const EngineOptions& options, Operators operators, Metrics& metrics)
    : limits_(WithHostDefaults(options.device.limits)),
      batching_(options.batching),
      operators_(std::move(operators)),
      metrics_(metrics),
      admission_(std::make_shared<Admission>(limits_.max_queued_bytes)),
      handles_(limits_.max_handles),
      regions_(options.allow_shared_memory, limits_),
      host_threads_(UsableCores()) {}

StatusOr<std::unique_ptr<Engine>> Engine::Start(const std::vector<DeviceInfo>& devices,
                                                const TuningTable& tuning,
                                                const EngineOptions& options, Operators operators,
                                                Metrics& metrics) {
  std::unique_ptr<Engine> engine(new Engine(options, std::move(operators), metrics));
  Engine* const self = engine.get();
  const auto on_change = [self] {
    self->handles_.Expire(Time::min());
    // Pinning and unpinning call the drivers of other devices, which may hang too.
    const std::lock_guard lock(self->mutex_);
    if (self->expiry_ != nullptr) self->expiry_->RunNow();
  };
  ASSIGN_OR_RETURN(engine->fleet_,
                   Fleet::Open(devices, tuning, options, engine->operators_, metrics, on_change));
  Limits& limits = engine->limits_;
  limits.max_device_bytes = limits.max_held_bytes = INT64_MAX;
  int64_t default_work = INT64_MAX;
  for (const std::shared_ptr<DeviceWorker>& worker : engine->fleet_->Healthy()) {
    const DeviceMemory::Caps& caps = worker->device->memory().caps();
    limits.max_tensor_bytes = std::min(limits.max_tensor_bytes, caps.buffer_bytes);
    limits.max_device_bytes = std::min(limits.max_device_bytes, caps.total_bytes);
    limits.max_held_bytes = std::min(limits.max_held_bytes, caps.held_bytes);
    default_work = std::min(default_work, DefaultMaxWork(worker->device->traits()));
  }
  if (limits.max_work == 0) limits.max_work = default_work;
  const Duration idle = std::chrono::seconds(limits.idle_seconds);
  const std::lock_guard lock(engine->mutex_);
  engine->expiry_ =
      std::make_unique<Ticker>(std::min<Duration>(idle / 8, std::chrono::minutes(1)), [self, idle] {
        self->handles_.Expire(Clock::now() - idle);
        self->regions_.Expire(Clock::now() - idle);
        self->regions_.FollowDevices(*self->fleet_);
      });
  return engine;
}

Engine::~Engine() {
  if (fleet_ != nullptr) StopDelaying();
  std::unique_lock lock(mutex_);
  idle_.wait(lock, [this] { return in_flight_ == 0; });
  const std::unique_ptr<Ticker> expiry = std::move(expiry_);
  lock.unlock();
}

Engine::InFlight::InFlight(Engine& engine) : engine_(engine) {
  const std::lock_guard lock(engine_.mutex_);
  ++engine_.in_flight_;
}

Engine::InFlight::~InFlight() {
  const std::lock_guard lock(engine_.mutex_);
  if (--engine_.in_flight_ == 0) engine_.idle_.notify_all();
}

int64_t Engine::Run(Request request, Done done) {
  done = WithForecast(forecast_, fleet_->size(), request, KindOf(request, request.unread_bytes),
                      std::move(done));
  if (!done) return 0;
  return std::make_shared<RequestJob>(*this, std::move(request), std::move(done))->Start();
}

int64_t Engine::RunBatch(BatchRequest request, BatchDone done) {
  const int64_t bytes = request.ticket != nullptr ? request.ticket->bytes() : 0;
  done = WithForecast(forecast_, fleet_->size(), request.common, ~KindOf(request.common, bytes),
                      std::move(done));
  if (!done) return 0;
  return std::make_shared<BatchCall>(*this, std::move(request), std::move(done))->Start();
}

void Engine::OnWarmThread(std::function<void()> start) {
  for (int i = 0; i < fleet_->size(); ++i) {
    const std::shared_ptr<DeviceWorker> worker = fleet_->worker(i);
    if (worker != nullptr && worker->scheduler->TryRunOnPollingThread(start)) return;
  }
  start();
}

StatusOr<Reply> Engine::RunAndWait(Request request) {
  const auto reply = std::make_shared<std::promise<StatusOr<Reply>>>();
  auto answered = reply->get_future();
  Run(std::move(request), [reply](StatusOr<Reply> result) { reply->set_value(std::move(result)); });
  return answered.get();
}

StatusOr<Reply> Engine::WarmUp(const Request& request) {
  StatusOr<Reply> reply = Reply{};
  for (int i = 0; i < fleet_->size() && reply.ok(); ++i) {
    Request copy = request;
    copy.device = i;
    copy.warm_up = true;
    reply = RunAndWait(std::move(copy));
  }
  return reply;
}

StatusOr<BatchReply> Engine::WarmUp(const BatchRequest& request) {
  StatusOr<BatchReply> reply = BatchReply{};
  for (int i = 0; i < fleet_->size() && reply.ok(); ++i) {
    BatchRequest copy = request;
    copy.common.device = i;
    copy.common.warm_up = true;
    const auto promised = std::make_shared<std::promise<StatusOr<BatchReply>>>();
    auto answered = promised->get_future();
    RunBatch(std::move(copy),
             [promised](StatusOr<BatchReply> result) { promised->set_value(std::move(result)); });
    reply = answered.get();
  }
  return reply;
}

std::shared_ptr<HeldTensor> Engine::MakeConstant(Tensor tensor) {
  return std::make_shared<HeldTensor>(std::move(tensor));
}

void Engine::ReportState() {
  fleet_->ReportState();
  metrics_.SetEngineState({.handles = handles_.size(),
                           .regions = regions_.size(),
                           .region_bytes = regions_.bytes(),
                           .queued_bytes = admission_->used(),
                           .queued_limit_bytes = limits_.max_queued_bytes,
                           .plans_reused = item_plans_.hits(),
                           .plans_made = item_plans_.misses()});
}

}  // namespace pixmill
