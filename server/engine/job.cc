#include "server/engine/job.h"

#include <algorithm>
#include <set>

#include "server/base/checked.h"

namespace pixmill {
namespace {

// The workspace also takes a batch's tables.
constexpr int64_t kTableAllowance = 1 << 20;
// What a request's call, graph and plan take, and how much more than on the wire its steps do.
constexpr int64_t kRequestOverhead = 32 << 10;
constexpr int64_t kParsedPerWireByte = 16;
constexpr int kMostLosses = 4;

int64_t Micros(Duration duration) {
  return std::chrono::round<std::chrono::microseconds>(duration).count();
}

int64_t ArrivalBytes(const Request& request) {
  int64_t bytes = kRequestOverhead + request.unread_bytes +
                  kParsedPerWireByte * static_cast<int64_t>(request.message.ByteSizeLong());
  for (const auto& [name, data] : request.data) bytes += data.size();
  return bytes;
}

// Decoded images, constants and downloads, and as much again as goes into an encoder.
int64_t HostBytesOf(const Plan& plan) {
  int64_t bytes = 0;
  for (const Buffer& buffer : plan.buffers) {
    const bool made_on_host = buffer.from_host && buffer.step >= 0;
    const bool downloaded = buffer.download && buffer.destination.size() == 0;
    bytes = SaturatingAdd(bytes, SaturatingMultiply(buffer.bytes, made_on_host + downloaded));
  }
  for (const HostStage& stage : plan.after) {
    bytes = SaturatingAdd(bytes, plan.buffers[stage.input].bytes);
  }
  return bytes;
}

Status CheckFits(const Plan& plan, const DeviceMemory::Caps& caps) {
  int64_t workspace = plan.workspace_bytes;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.place == Buffer::Place::kPacked || buffer.place == Buffer::Place::kResult) {
      workspace += buffer.bytes;
    }
  }
  if (plan.device_bytes <= caps.total_bytes &&
      workspace <= caps.buffer_bytes - std::min(kTableAllowance, caps.buffer_bytes / 16)) {
    return OkStatus();
  }
  return OverLimit("the request needs ", plan.device_bytes,
                   " bytes at once, over max-device-bytes (", caps.total_bytes,
                   ") or the device's largest buffer (", caps.buffer_bytes, ")");
}

void Describe(const Placement& placement, v1::Placement& message) {
  message.set_step(placement.step);
  message.set_input_width(static_cast<int32_t>(placement.input_width));
  message.set_input_height(static_cast<int32_t>(placement.input_height));
  message.set_scale_x(placement.scale_x);
  message.set_scale_y(placement.scale_y);
  message.set_offset_x(placement.offset_x);
  message.set_offset_y(placement.offset_y);
}

// A client that does not read its answers keeps their bytes counted.
void ChargeUntilSent(Reply& reply, const std::shared_ptr<Admission::Ticket>& ticket) {
  auto bytes = static_cast<int64_t>(reply.message.ByteSizeLong());
  std::set<const uint8_t*> counted;  // An output may be asked for many times.
  for (HostBytes& data : reply.data) {
    if (data.size() == 0) continue;
    if (counted.insert(data.data()).second || data.size() <= kLargestCopiedOutput)
      bytes += data.size();
    const auto both = std::make_shared<std::pair<HostBytes, std::shared_ptr<void>>>(data, ticket);
    data = {std::shared_ptr<uint8_t>(both, data.data()), data.size()};
  }
  ticket->Settle(bytes);
  reply.charge = ticket;
}

}  // namespace

Engine::Job::Job(Engine& engine, Request request, Done done)
    : engine_(engine),
      request_(std::move(request)),
      done_(std::move(done)),
      flow_{request_.caller.client, FlowPriority(request_.message.priority())},
      ticket_(engine.admission_->Issue(flow_)) {
  const std::lock_guard lock(engine_.mutex_);
  ++engine_.jobs_;
}

Engine::Job::~Job() {
  const std::lock_guard lock(engine_.mutex_);
  if (--engine_.jobs_ == 0) engine_.idle_.notify_all();
}

int64_t Engine::Job::Start() {
  Continue(&Job::Admit);
  return peak_bytes_;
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
  engine_.host_threads_.Post(flow_, load_,
                             [self = shared_from_this(), stage] { self->Continue(stage); });
}

void Engine::Job::SetLoad(int64_t bytes) { station_->load += bytes - std::exchange(load_, bytes); }

Status Engine::Job::Reserve(int64_t more_bytes) {
  RETURN_IF_ERROR(ticket_->Resize(SaturatingAdd(ticket_->bytes(), more_bytes)));
  peak_bytes_ = ticket_->bytes();
  return OkStatus();
}

void Engine::Job::LeaveStation() {
  planner_.reset();
  plan_.reset();
  if (station_ == nullptr) return;
  SetLoad(0);
  --station_->requests;
  station_.reset();
}

void Engine::Job::Finish(StatusOr<Reply> result) {
  if (!result.ok()) {
    // Blank pages in place of a file explain a failure to decode it.
    if (Status shrunk = bindings_.CheckRegions(); !shrunk.ok()) result = shrunk;
    if (station_ != nullptr) station_->scheduler->Suspect(result.status());
  }
  // The client may act on the answer at once, so what the request held is free by then.
  LeaveStation();
  bindings_ = {};
  request_.data.clear();
  request_.read_data = nullptr;
  if (result.ok()) ChargeUntilSent(*result, ticket_);
  ticket_.reset();
  if (done_) std::exchange(done_, nullptr)(std::move(result));
}

Status Engine::Job::ChooseStation() {
  const Fleet& fleet = *engine_.fleet_;
  if (request_.device) station_ = fleet.station(*request_.device);
  if (station_ == nullptr) {
    // Moving a held input crosses the bus twice.
    ASSIGN_OR_RETURN(station_, fleet.LeastLoaded([&](const Station& station) {
      return fleet.size() == 1 ? 0 : SaturatingMultiply(2, bindings_.BytesMissingOn(station));
    }));
  }
  ++station_->requests;
  SetLoad(admitted_bytes_);
  return OkStatus();
}

Status Engine::Job::Admit() {
  const v1::RunRequest& message = request_.message;
  if (!message.pipeline().empty()) {
    if (!message.steps().empty()) return BadRequest("pipeline is in place of steps: set only one");
    return MakeError(absl::StatusCode::kNotFound, Reason::kUnknownPipeline,
                     StrCat("pipeline ", Quote(message.pipeline()), " is not loaded"));
  }
  if (!v1::RunRequest::Priority_IsValid(message.priority())) {
    return BadRequest("priority ", message.priority(), " is unknown");
  }
  RETURN_IF_ERROR(request_.patience.Check(Clock::now()));
  admitted_bytes_ = ArrivalBytes(request_);
  RETURN_IF_ERROR(Reserve(admitted_bytes_));

  const Limits& limits = engine_.limits_;
  ASSIGN_OR_RETURN(
      graph_, ResolveGraph(message, Bindings::InputNames(request_), engine_.operators_, limits));
  ASSIGN_OR_RETURN(bindings_,
                   Bindings::Find(request_, graph_, engine_.handles_, engine_.regions_, limits));
  RETURN_IF_ERROR(ChooseStation());
  if (const auto read_data = std::exchange(request_.read_data, nullptr)) {
    RETURN_IF_ERROR(read_data(device().host_allocator(), request_.data));
  }
  RETURN_IF_ERROR(bindings_.Accept(request_, limits));
  return GatherInputs();
}

Status Engine::Job::StartAgain() {
  RETURN_IF_ERROR(request_.patience.Check(Clock::now()));
  // The next suspect in line may have cost the new context already.
  if (!ChooseStation().ok()) return SurviveLoss(Scheduler::Loss::kBeforeRunning);
  return GatherInputs();
}

Status Engine::Job::GatherInputs() {
  RETURN_IF_ERROR(Reserve(bindings_.BytesToCopyFor(*station_)));
  if (bindings_.AllHeldOn(*station_)) return MakePlanner();
  ContinueOnHostThread(&Job::MakePlanner);
  return OkStatus();
}

Status Engine::Job::MakePlanner() {
  ASSIGN_OR_RETURN(std::vector<Tensor> inputs, bindings_.Inputs(*station_, *engine_.fleet_));
  planner_ = std::make_unique<Planner>(graph_, std::move(inputs), engine_.limits_);
  requests_in_flight_ = station_->requests;
  planner_->set_decoder_choice(station_->decoders->ChoiceAt(requests_in_flight_));
  return PlanNext();
}

Status Engine::Job::PlanNext() {
  ASSIGN_OR_RETURN(Plan plan, planner_->Next(device().traits()));
  plan_ = std::make_shared<Plan>(std::move(plan));
  RETURN_IF_ERROR(CheckFits(*plan_, device().memory().caps()));
  RETURN_IF_ERROR(bindings_.AimOutputs(*planner_, *plan_, *station_));
  RETURN_IF_ERROR(Reserve(HostBytesOf(*plan_)));
  SetLoad(kRequestOverhead + WorkOf(*plan_, device().traits()));
  stats_.set_device_bytes(std::max(stats_.device_bytes(), plan_->device_bytes));
  RunHostStages(plan_->before, Metrics::Stage::kDecode, &Job::AwaitPrograms);
  return OkStatus();
}

Status Engine::Job::RunHostStage(const HostStage& stage) try {
  Buffer& output = plan_->buffers[stage.output];
  ASSIGN_OR_RETURN(output.host,
                   stage.run(plan_->buffers[stage.input].host, device().host_allocator()));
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
  const Time posted = Clock::now();
  const HostStage* first = stages.data();
  for (size_t i = 0; i < count; ++i) {
    const HostStage* stage = first + i;
    const int64_t bytes = plan_->buffers[stage->input].bytes + plan_->buffers[stage->output].bytes;
    engine_.host_threads_.Post(
        flow_, bytes, [this, self = shared_from_this(), stage, metric, next, posted] {
          const Time start = Clock::now();
          StageEnded(Metrics::Stage::kHostQueue, start - posted);
          Status status = request_.patience.Check(start);
          if (status.ok()) {
            status = AtStep(stage->step, stage->op_name, RunHostStage(*stage));
            const Duration time = Clock::now() - start;
            StageEnded(metric, time);
            if (status.ok()) station_->decoders->StageRan(*stage, time);
          }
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
  if (!UsesDevice(*plan_)) return AfterDevice();
  if (device().memory().lost()) return SurviveLoss(Scheduler::Loss::kBeforeRunning);
  RETURN_IF_ERROR(AllocateHeld(*plan_, device()));
  // The job may be answered, and let go of its station, before this call returns.
  const std::shared_ptr<Station> station = station_;
  station->device->programs().Get(
      KernelsOf(*plan_),
      [this, self = shared_from_this(), start = Clock::now()](ProgramCache::Result programs) {
        StageEnded(Metrics::Stage::kCompile, Clock::now() - start);
        if (programs.ok()) return Submit(*std::move(programs));
        const auto loss =
            device().memory().lost() ? Scheduler::Loss::kBeforeRunning : Scheduler::Loss::kNone;
        OnOutcome({programs.status(), loss});
      },
      [this] { return request_.patience.Check(Clock::now()); });
  return OkStatus();
}

void Engine::Job::Submit(std::vector<std::shared_ptr<Program>> programs) {
  const std::shared_ptr<Station> station = station_;
  station->scheduler->Submit({
      .plan = plan_,
      .programs = std::move(programs),
      .flow = flow_,
      .patience = &request_.patience,
      .alone = suspect_,
      .warm_up = request_.warm_up,
      .done = [self = shared_from_this()](const auto& outcome) { self->OnOutcome(outcome); },
  });
}

void Engine::Job::OnOutcome(const Scheduler::Outcome& outcome) {
  if (outcome.status.ok()) {
    Record(outcome);
    return Continue(&Job::AfterDevice);
  }
  const bool lost = outcome.loss != Scheduler::Loss::kNone;
  if (Status status = lost ? SurviveLoss(outcome.loss) : outcome.status; !status.ok()) {
    Finish(status);
  }
}

Status Engine::Job::SurviveLoss(Scheduler::Loss loss) {
  if (loss == Scheduler::Loss::kHung) {
    bindings_.AbandonRegions();
    RETURN_IF_ERROR(bindings_.CheckRegions());
  }
  if (loss != Scheduler::Loss::kBeforeRunning && std::exchange(suspect_, true)) {
    return absl::InternalError("this request made a device fail twice; do not send it again");
  }
  if (++losses_ > kMostLosses) return DeviceLost();
  LeaveStation();
  stats_.Clear();
  ticket_->Settle(admitted_bytes_);
  engine_.fleet_->WhenHealthy(
      [self = shared_from_this()] { self->ContinueOnHostThread(&Job::StartAgain); });
  return OkStatus();
}

void Engine::Job::StageEnded(Metrics::Stage stage, Duration duration) {
  if (!request_.warm_up) engine_.metrics_.StageEnded(stage, duration);
}

void Engine::Job::Record(const Scheduler::Outcome& outcome) {
  const PhaseTimes& times = outcome.batch.times;
  StageEnded(Metrics::Stage::kQueue, outcome.waited);
  if (times.upload) StageEnded(Metrics::Stage::kUpload, *times.upload);
  StageEnded(Metrics::Stage::kKernels, times.kernels);
  if (times.download) StageEnded(Metrics::Stage::kDownload, *times.download);
  station_->decoders->BatchRan(*plan_, requests_in_flight_,
                               outcome.waited + times.upload.value_or(Duration{}) + times.kernels);
  stats_.set_batch_size(std::max(stats_.batch_size(), outcome.batch_size));
  stats_.set_launches(stats_.launches() + outcome.batch.launches);
  stats_.set_queue_micros(stats_.queue_micros() + Micros(outcome.waited));
  stats_.set_kernel_micros(stats_.kernel_micros() + Micros(times.kernels));
  for (const Launch& launch : plan_->launches) stats_.add_kernels(launch.kernel.name);
}

Status Engine::Job::AfterDevice() {
  RunHostStages(plan_->after, Metrics::Stage::kEncode, &Job::Collect);
  return OkStatus();
}

Status Engine::Job::Collect() {
  RETURN_IF_ERROR(planner_->Collect(*plan_));
  if (planner_->done()) {
    if (!request_.warm_up) {
      engine_.metrics_.ImagesDecoded(planner_->images_decoded(Decoder::kHost),
                                     planner_->images_decoded(Decoder::kDevice));
    }
    Finish(MakeReply());
  } else {
    ContinueOnHostThread(&Job::PlanNext);
  }
  return OkStatus();
}

StatusOr<Reply> Engine::Job::MakeReply() {
  // Nobody would learn of its handles, or release them.
  if (std::ranges::any_of(graph_.outputs, &Graph::Output::keep)) {
    RETURN_IF_ERROR(request_.patience.Check(Clock::now()));
  }
  if (const int64_t bytes = bindings_.BytesToCopyOut(*planner_); bytes > 0) {
    RETURN_IF_ERROR(Reserve(bytes));
  }
  ASSIGN_OR_RETURN(Reply reply, bindings_.Deliver(request_, *planner_, engine_.handles_));
  reply.message.set_id(request_.message.id());
  for (const Placement& placement : planner_->placements()) {
    Describe(placement, *reply.message.add_placements());
  }
  stats_.set_device(device().info().name);
  stats_.set_batch_size(std::max(stats_.batch_size(), 1));
  *reply.message.mutable_stats() = std::move(stats_);
  return reply;
}

}  // namespace pixmill
