#include "server/engine/job.h"

#include <algorithm>

#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

// The workspace also takes a batch's tables.
constexpr int64_t kTableAllowance = 1 << 20;

Status NoSharedMemory() {
  return absl::UnimplementedError("shared: shared memory is not built yet");
}

int64_t Micros(Duration duration) {
  return std::chrono::round<std::chrono::microseconds>(duration).count();
}

}  // namespace

Engine::Job::Job(Engine& engine, Request request, Done done)
    : engine_(engine),
      lane_(engine.lanes_[request.device].get()),
      request_(std::move(request)),
      done_(std::move(done)) {
  ++lane_->jobs;
  const std::lock_guard lock(engine_.mutex_);
  ++engine_.jobs_;
}

Engine::Job::~Job() {
  --lane_->jobs;
  const std::lock_guard lock(engine_.mutex_);
  if (--engine_.jobs_ == 0) engine_.idle_.notify_all();
}

void Engine::Job::Continue(Stage stage) {
  Status status;
  try {
    status = (this->*stage)();
  } catch (const std::bad_alloc&) {
    status = NoHostMemory();
  }
  if (!status.ok()) Finish(status);
}

void Engine::Job::ContinueOnHostThread(Stage stage) {
  engine_.host_threads_.Post([self = shared_from_this(), stage] { self->Continue(stage); });
}

void Engine::Job::Finish(StatusOr<Reply> result) {
  // The client may act on the answer at once, so what the request held is free by then.
  planner_.reset();
  plan_ = {};
  inputs_.clear();
  if (done_) std::exchange(done_, nullptr)(std::move(result));
}

StatusOr<Tensor> Engine::Job::ReadInput(const std::string& name, const v1::Tensor& message) {
  if (message.has_handle()) return engine_.handles_.Find(message.handle());
  if (message.has_shared()) return NoSharedMemory();
  return ParseTensor(message, request_.data[name], engine_.limits_);
}

Status Engine::Job::ReadInputs() {
  const v1::RunRequest& message = request_.message;
  if (!message.pipeline().empty()) {
    if (!message.steps().empty()) return BadRequest("pipeline is in place of steps: set only one");
    return MakeError(absl::StatusCode::kNotFound, Reason::kUnknownPipeline,
                     StrCat("pipeline ", Quote(message.pipeline()), " is not loaded"));
  }
  if (!v1::RunRequest::Priority_IsValid(message.priority())) {
    return BadRequest("priority ", message.priority(), " is unknown");
  }
  if (std::ranges::any_of(message.outputs(), &v1::Output::has_shared)) {
    return Within("outputs", NoSharedMemory());
  }

  // A map has no order of its own, and the same request should always fail the same way.
  std::vector<std::string> names;
  for (const auto& input : message.inputs()) names.push_back(input.first);
  std::ranges::sort(names);
  ASSIGN_OR_RETURN(graph_, ResolveGraph(message, names, engine_.operators_, engine_.limits_));
  for (const std::string& name : names) {
    StatusOr<Tensor> input = ReadInput(name, message.inputs().at(name));
    if (!input.ok()) return Within(StrCat("input ", Quote(name)), input.status());
    inputs_.push_back(*std::move(input));
  }
  request_.data.clear();

  // Go where the largest held input is.
  const auto largest = std::ranges::max_element(inputs_, {}, [](const Tensor& input) {
    return input.held != nullptr ? input.desc.bytes() : -1;
  });
  if (largest != inputs_.end() && largest->held != nullptr) {
    --lane_->jobs;
    lane_ = engine_.lanes_[engine_.DeviceOf(*largest->held)].get();
    ++lane_->jobs;
  }
  const bool scattered = std::ranges::any_of(inputs_, [&](const Tensor& input) {
    return input.held != nullptr && input.held->memory() != &device().memory();
  });
  if (!scattered) return PlanNext();
  ContinueOnHostThread(&Job::FetchForeignInputs);
  return OkStatus();
}

Status Engine::Job::FetchForeignInputs() {
  for (Tensor& input : inputs_) {
    if (input.held == nullptr || input.held->memory() == &device().memory()) continue;
    ASSIGN_OR_RETURN(const HostBytes bytes, device().pinned().Allocate(input.desc.bytes()));
    RETURN_IF_ERROR(engine_.device(engine_.DeviceOf(*input.held)).Read(*input.held, 0, bytes));
    input.host = bytes;
    input.held = nullptr;
  }
  return PlanNext();
}

Status Engine::Job::PlanNext() {
  if (planner_ == nullptr) {
    planner_ = std::make_unique<Planner>(std::move(graph_), std::move(inputs_), engine_.limits_);
  }
  ASSIGN_OR_RETURN(plan_, planner_->Next(device().traits()));
  const DeviceMemory::Caps& caps = device().memory().caps();
  int64_t workspace = plan_.workspace_bytes;
  for (const Buffer& buffer : plan_.buffers) {
    if (buffer.place == Buffer::Place::kPacked || buffer.place == Buffer::Place::kResult)
      workspace += buffer.bytes;
  }
  if (plan_.device_bytes > caps.total_bytes ||
      workspace > caps.buffer_bytes - std::min(kTableAllowance, caps.buffer_bytes / 16)) {
    return OverLimit("the request needs ", plan_.device_bytes,
                     " bytes at once, over max-device-bytes (", caps.total_bytes,
                     ") or the device's largest buffer (", caps.buffer_bytes, ")");
  }
  stats_.set_device_bytes(std::max(stats_.device_bytes(), plan_.device_bytes));
  RunHostStages(plan_.before, Metrics::Stage::kDecode, &Job::AwaitPrograms);
  return OkStatus();
}

Status Engine::Job::RunHostStage(const HostStage& stage) try {
  Buffer& output = plan_.buffers[stage.output];
  ASSIGN_OR_RETURN(output.host,
                   stage.run(plan_.buffers[stage.input].host, device().host_allocator()));
  output.bytes = output.host.size();
  return OkStatus();
} catch (const std::bad_alloc&) {
  return NoHostMemory();
}

void Engine::Job::RunHostStages(const std::vector<HostStage>& stages, Metrics::Stage metric,
                                Stage next) {
  // The last stage to end moves on and replaces the plan, so read nothing of it after posting.
  const size_t count = stages_left_ = stages.size();
  if (count == 0) return Continue(next);
  const HostStage* first = stages.data();
  for (size_t i = 0; i < count; ++i) {
    engine_.host_threads_.Post([this, self = shared_from_this(), stage = first + i, metric, next] {
      const Time start = Clock::now();
      const Status status = AtStep(stage->step, stage->op_name, RunHostStage(*stage));
      engine_.metrics_.StageEnded(metric, Clock::now() - start);
      {
        const std::lock_guard lock(mutex_);
        if (!status.ok() && (stage_error_.ok() || stage->step < StepOf(stage_error_))) {
          stage_error_ = status;
        }
        if (--stages_left_ > 0) return;
      }
      if (!stage_error_.ok()) return Finish(stage_error_);
      Continue(next);
    });
  }
}

Status Engine::Job::AwaitPrograms() {
  if (!UsesDevice(plan_)) return AfterDevice();
  RETURN_IF_ERROR(AllocateHeld(plan_, device()));
  device().programs().Get(KernelsOf(plan_), [this, self = shared_from_this(),
                                             start = Clock::now()](ProgramCache::Result programs) {
    engine_.metrics_.StageEnded(Metrics::Stage::kCompile, Clock::now() - start);
    if (!programs.ok()) return Finish(programs.status());
    Submit(*std::move(programs));
  });
  return OkStatus();
}

void Engine::Job::Submit(std::vector<std::shared_ptr<Program>> programs) {
  lane_->scheduler->Submit({
      .plan = &plan_,
      .programs = std::move(programs),
      .done =
          [this, self = shared_from_this()](const StatusOr<Scheduler::Outcome>& outcome) {
            if (!outcome.ok()) return Finish(outcome.status());
            Record(*outcome);
            Continue(&Job::AfterDevice);
          },
  });
}

void Engine::Job::Record(const Scheduler::Outcome& outcome) {
  const PhaseTimes& times = outcome.batch.times;
  Metrics& metrics = engine_.metrics_;
  metrics.StageEnded(Metrics::Stage::kQueue, outcome.waited);
  metrics.StageEnded(Metrics::Stage::kUpload, times.upload);
  metrics.StageEnded(Metrics::Stage::kKernels, times.kernels);
  metrics.StageEnded(Metrics::Stage::kDownload, times.download);
  stats_.set_batch_size(std::max(stats_.batch_size(), outcome.batch_size));
  stats_.set_launches(stats_.launches() + outcome.batch.launches);
  stats_.set_queue_micros(stats_.queue_micros() + Micros(outcome.waited));
  stats_.set_kernel_micros(stats_.kernel_micros() + Micros(times.kernels));
  for (const Launch& launch : plan_.launches) stats_.add_kernels(launch.kernel.name);
}

Status Engine::Job::AfterDevice() {
  RunHostStages(plan_.after, Metrics::Stage::kEncode, &Job::Collect);
  return OkStatus();
}

Status Engine::Job::Collect() {
  RETURN_IF_ERROR(planner_->Collect(plan_));
  if (planner_->done()) {
    Finish(MakeReply());
  } else {
    ContinueOnHostThread(&Job::PlanNext);
  }
  return OkStatus();
}

Reply Engine::Job::MakeReply() {
  Reply reply;
  reply.message.set_id(request_.message.id());
  for (const Graph::Output& output : planner_->graph().outputs) {
    const Tensor& tensor = planner_->tensor(output);
    v1::Tensor& message = *reply.message.add_outputs();
    Describe(tensor.desc, message);
    message.set_name(output.name);
    if (output.keep) message.set_handle(engine_.handles_.Add(tensor.desc, tensor.held));
    reply.data.push_back(output.keep ? HostBytes() : tensor.host.value_or(HostBytes()));
  }
  for (const Placement& placement : planner_->placements()) {
    v1::Placement& message = *reply.message.add_placements();
    message.set_step(placement.step);
    message.set_input_width(static_cast<int32_t>(placement.input_width));
    message.set_input_height(static_cast<int32_t>(placement.input_height));
    message.set_scale_x(placement.scale_x);
    message.set_scale_y(placement.scale_y);
    message.set_offset_x(placement.offset_x);
    message.set_offset_y(placement.offset_y);
  }
  stats_.set_device(device().info().name);
  stats_.set_batch_size(std::max(stats_.batch_size(), 1));
  *reply.message.mutable_stats() = std::move(stats_);
  return reply;
}

}  // namespace pixmill
