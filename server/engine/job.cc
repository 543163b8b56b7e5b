#include "server/engine/job.h"

#include <algorithm>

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

// Decoded images, constants and downloads, the codecs' own memory, and as much again as goes into
// an encoder or a small prefix.
int64_t HostBytesOf(const Plan& plan) {
  int64_t bytes = SaturatingAdd(plan.decoder_bytes, plan.encoder_bytes);
  for (const Buffer& buffer : plan.buffers) {
    const bool made_on_host = buffer.from_host && buffer.step >= 0;
    const bool downloaded = buffer.download && buffer.destination.size() == 0;
    bytes = SaturatingAdd(bytes, SaturatingMultiply(buffer.bytes, made_on_host + downloaded));
  }
  for (const HostStage& stage : plan.after) {
    bytes = SaturatingAdd(bytes, plan.buffers[stage.input].bytes);
  }
  for (const Prefix& prefix : plan.prefixes) {
    bytes = SaturatingAdd(bytes, std::min(plan.buffers[prefix.bytes].bytes, kLargestPacked));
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

}  // namespace

int64_t OverheadBytes(const google::protobuf::MessageLite& message) {
  return kRequestOverhead + kParsedPerWireByte * static_cast<int64_t>(message.ByteSizeLong());
}

Status CheckRequest(const Request& request) {
  const v1::RunRequest& message = request.message;
  if (!message.pipeline().empty()) {
    if (!message.steps().empty()) return BadRequest("pipeline is in place of steps: set only one");
    return MakeError(absl::StatusCode::kNotFound, Reason::kUnknownPipeline,
                     StrCat("pipeline ", Quote(message.pipeline()), " is not loaded"));
  }
  if (!v1::RunRequest::Priority_IsValid(message.priority())) {
    return BadRequest("priority ", message.priority(), " is unknown");
  }
  return request.stop_condition.Check(Clock::now());
}

StatusOr<std::shared_ptr<DeviceWorker>> WorkerFor(const Inputs& inputs, const RegionsInUse& regions,
                                                  std::optional<int> preferred,
                                                  const Fleet& fleet) {
  if (const DeviceBlock* lent = regions.device_memory()) {
    if (std::shared_ptr<DeviceWorker> worker = fleet.WorkerOf(*lent)) return worker;
    return DeviceLost();
  }
  if (auto worker = preferred ? fleet.worker(*preferred) : nullptr) return worker;
  // Moving a held input crosses the bus twice.
  return fleet.LeastLoaded([&](const DeviceWorker& worker) {
    return fleet.size() == 1 ? 0 : SaturatingMultiply(2, inputs.BytesMissingOn(worker));
  });
}

Job::Job(Engine& engine, Options options)
    : ticket_(engine.IssueTicket({.client = options.flow.client}, options.flow.priority)),
      engine_(engine),
      in_flight_(engine),
      options_(std::move(options)) {}

int64_t Job::Start() {
  Continue(&Job::Admit);
  return peak_bytes_;
}

void Job::Continue(Continuation next) {
  Status status;
  try {
    status = (this->*next)();
  } catch (const std::bad_alloc&) {
    status = NoHostMemory();
  }
  if (!status.ok()) EndWith(status);
}

void Job::ContinueOnHostThread(Continuation next) {
  engine_.host_threads().Post(options_.flow, load_,
                              [self = shared_from_this(), next] { self->Continue(next); });
}

void Job::SetLoad(int64_t bytes) { worker_->load += bytes - std::exchange(load_, bytes); }

StatusOr<HostBytes> Job::OutsideRegions(const HostBytes& bytes) {
  if (!regions().Contain(bytes)) return bytes;
  RETURN_IF_ERROR(Reserve(bytes.size()));
  return CopyOf(bytes, HostBytes::OnHeap);
}

Status Job::Reserve(int64_t more_bytes) {
  RETURN_IF_ERROR(ticket_->Resize(SaturatingAdd(ticket_->bytes(), more_bytes)));
  peak_bytes_ = ticket_->bytes();
  return OkStatus();
}

Status Job::ReserveOnArrival(int64_t bytes) {
  admitted_bytes_ = bytes;
  return Reserve(bytes);
}

void Job::LeaveWorker() {
  planner_.reset();
  plan_.reset();
  if (worker_ == nullptr) return;
  SetLoad(0);
  --worker_->requests;
  worker_.reset();
}

void Job::ReleaseResources() {
  LeaveWorker();
  inputs_ = {};
}

void Job::EndWith(Status error) {
  // Blank pages in place of a file explain a failure to decode it.
  if (Status gone = regions().Check(); !gone.ok()) error = gone;
  if (worker_ != nullptr) worker_->scheduler->Suspect(error);
  ReleaseResources();
  Fail(error);
}

Status Job::ChooseWorker() {
  ASSIGN_OR_RETURN(worker_, WorkerFor(inputs_, regions(), options_.device, engine_.fleet()));
  ++worker_->requests;
  SetLoad(admitted_bytes_);
  return OkStatus();
}

Status Job::StartAgain() {
  RETURN_IF_ERROR(options_.stop_condition.Check(Clock::now()));
  RETURN_IF_ERROR(regions().Check());
  // The next suspect in line may have cost the new context already.
  if (!ChooseWorker().ok()) return SurviveLoss(DeviceLoss::kBeforeRunning);
  return GatherInputs();
}

Status Job::GatherInputs() {
  RETURN_IF_ERROR(Reserve(inputs_.BytesToCopyFor(*worker_)));
  if (inputs_.BytesMissingOn(*worker_) == 0) return MakePlanner();
  ContinueOnHostThread(&Job::MakePlanner);
  return OkStatus();
}

Status Job::MakePlanner() {
  ASSIGN_OR_RETURN(std::vector<Tensor> inputs, inputs_.Tensors(*worker_, engine_.fleet()));
  planner_ = std::make_unique<Planner>(graph_, std::move(inputs), engine_.limits(), draw_key_);
  SetUpPlanner();
  return PlanNext();
}

void Job::SetUpPlanner() {
  requests_in_flight_ = worker_->requests;
  planner_->set_way_chooser(worker_->ways->ChooserAt(*requests_in_flight_));
}

Status Job::PlanNext() {
  const int64_t opening_bytes = planner_->BytesToOpenFiles();
  if (opening_bytes > 0) RETURN_IF_ERROR(Reserve(opening_bytes));
  ASSIGN_OR_RETURN(Plan plan, planner_->Next(device().traits()));
  if (opening_bytes > 0) ticket_->ForceResize(ticket_->bytes() - opening_bytes);
  plan_ = std::make_shared<Plan>(std::move(plan));
  RETURN_IF_ERROR(CheckFits(*plan_, device().memory().caps()));
  RETURN_IF_ERROR(SetOutputDestinations());
  RETURN_IF_ERROR(Reserve(HostBytesOf(*plan_)));
  work_bytes_ = WorkOf(*plan_, device().traits());
  SetLoad(kRequestOverhead + work_bytes_);
  stats_.set_device_bytes(std::max(stats_.device_bytes(), plan_->device_bytes));
  RunHostStages(plan_->before, Stage::kDecode, &Job::AwaitPrograms);
  return OkStatus();
}

Status Job::RunHostStage(const HostStage& stage) try {
  Buffer& output = plan_->buffers[stage.output];
  ASSIGN_OR_RETURN(output.host,
                   stage.run(plan_->buffers[stage.input].host, device().host_allocator()));
  output.bytes = output.host.size();
  return OkStatus();
} catch (const std::bad_alloc&) {
  return NoHostMemory();
}

void Job::RunHostStages(const std::vector<HostStage>& stages, Stage metric, Continuation next) {
  // The last stage to end moves on and replaces the plan, so read nothing of it after posting.
  const size_t count = stages_left_ = stages.size();
  if (count == 0) return Continue(next);
  const Time posted = Clock::now();
  const HostStage* first = stages.data();
  for (size_t i = 0; i < count; ++i) {
    const HostStage* stage = first + i;
    const int64_t bytes = plan_->buffers[stage->input].bytes + plan_->buffers[stage->output].bytes;
    engine_.host_threads().Post(
        options_.flow, bytes, [this, self = shared_from_this(), stage, metric, next, posted] {
          const Time start = Clock::now();
          StageEnded(Stage::kHostQueue, start - posted);
          Status status = options_.stop_condition.Check(start);
          if (status.ok()) {
            status = AtStep(stage->step, stage->op_name, RunHostStage(*stage));
            const Duration time = Clock::now() - start;
            StageEnded(metric, time);
            if (options_.usage != nullptr) options_.usage->AddCodecTime(time);
            if (status.ok()) worker_->ways->StageRan(*stage, time);
          }
          {
            const std::lock_guard lock(mutex_);
            if (!status.ok() && (stage_error_.ok() || stage->step < StepOf(stage_error_))) {
              stage_error_ = status;
            }
            if (--stages_left_ > 0) return;
          }
          if (!stage_error_.ok()) return EndWith(stage_error_);
          Continue(next);
        });
  }
}

Status Job::AwaitPrograms() {
  if (plan_->decoder_bytes > 0) ticket_->ForceResize(ticket_->bytes() - plan_->decoder_bytes);
  if (!UsesDevice(*plan_)) return AfterDevice();
  if (device().memory().lost()) return SurviveLoss(DeviceLoss::kBeforeRunning);
  RETURN_IF_ERROR(AllocateHeld(*plan_, device()));
  // The job may be answered, and let go of its worker, before this call returns.
  const std::shared_ptr<DeviceWorker> worker = worker_;
  worker->device->programs().Get(
      KernelsOf(*plan_),
      [this, self = shared_from_this(), start = Clock::now()](ProgramCache::Result programs) {
        StageEnded(Stage::kCompile, Clock::now() - start);
        OnPrograms(std::move(programs));
      },
      [this] { return options_.stop_condition.Check(Clock::now()); });
  return OkStatus();
}

void Job::OnPrograms(ProgramCache::Result programs) {
  if (!programs.ok()) {
    const bool lost = device().memory().lost();
    return OnOutcome({programs.status(), lost ? DeviceLoss::kBeforeRunning : DeviceLoss::kNone});
  }
  Submit({
      .plan = plan_,
      .programs = *std::move(programs),
      .kind = graph_->is_random ? graph_->random_kind : BatchKind(*plan_),
      .varies = graph_->is_random,
      .bytes = work_bytes_,
      .flow = options_.flow,
      .stop_condition = &options_.stop_condition,
      .alone = suspect_,
      .warm_up = options_.warm_up,
      .done = [self = shared_from_this()](const auto& outcome) { self->OnOutcome(outcome); },
  });
}

void Job::Submit(DeviceWork work) {
  const std::shared_ptr<DeviceWorker> worker = worker_;
  worker->scheduler->Submit({&work, 1});
}

void Job::OnOutcome(const WorkOutcome& outcome) {
  if (options_.usage != nullptr) options_.usage->AddDeviceTime(outcome.device_time);
  if (outcome.status.ok()) {
    Record(outcome);
    return Continue(&Job::AfterDevice);
  }
  // The log is to say where a request was when its time ran out.
  AddToUsage(Stage::kQueue, outcome.waited);
  AddToUsage(Stage::kKernels, outcome.batch.times.kernels);
  const bool lost = outcome.loss != DeviceLoss::kNone;
  if (Status status = lost ? SurviveLoss(outcome.loss) : outcome.status; !status.ok()) {
    EndWith(status);
  }
}

Status Job::SurviveLoss(DeviceLoss loss) {
  if (loss == DeviceLoss::kHung) {
    regions().Abandon();
    RETURN_IF_ERROR(regions().Check());
  }
  if (loss != DeviceLoss::kBeforeRunning && std::exchange(suspect_, true)) {
    return absl::InternalError("this request made a device fail twice; do not send it again");
  }
  if (++losses_ > kMostLosses) return DeviceLost();
  LeaveWorker();
  stats_.Clear();
  ticket_->ForceResize(admitted_bytes_);
  engine_.fleet().WhenHealthy(
      [self = shared_from_this()] { self->ContinueOnHostThread(&Job::StartAgain); });
  return OkStatus();
}

void Job::StageEnded(Stage stage, Duration duration) {
  if (!options_.warm_up) engine_.metrics().StageEnded(stage, duration);
  AddToUsage(stage, duration);
}

void Job::AddToUsage(Stage stage, Duration duration) {
  if (options_.usage == nullptr) return;
  const Duration total(stage_times_[static_cast<size_t>(stage)] += duration.count());
  options_.usage->RaiseStage(stage, total);
}

void Job::Record(const WorkOutcome& outcome) {
  const PhaseTimes& times = outcome.batch.times;
  StageEnded(Stage::kQueue, outcome.waited);
  if (times.upload) StageEnded(Stage::kUpload, *times.upload);
  StageEnded(Stage::kKernels, times.kernels);
  if (times.download) StageEnded(Stage::kDownload, *times.download);
  if (requests_in_flight_) {
    const Duration time = outcome.waited + times.upload.value_or(Duration{}) + times.kernels;
    worker_->ways->BatchRan(*plan_, *requests_in_flight_, time);
  }
  stats_.set_batch_size(std::max(stats_.batch_size(), outcome.batch_size));
  stats_.set_launches(stats_.launches() + outcome.batch.launches);
  stats_.set_queue_micros(stats_.queue_micros() + Micros(outcome.waited));
  stats_.set_kernel_micros(stats_.kernel_micros() + Micros(times.kernels));
  for (const Launch& launch : plan_->launches) stats_.add_kernels(launch.kernel.name);
}

Status Job::AfterDevice() {
  if (!plan_->after.empty() && Planner::AnyAttemptFailed(*plan_)) return Collect();
  RunHostStages(plan_->after, Stage::kEncode, &Job::Collect);
  return OkStatus();
}

Status Job::Collect() {
  if (plan_->encoder_bytes > 0) ticket_->ForceResize(ticket_->bytes() - plan_->encoder_bytes);
  RETURN_IF_ERROR(planner_->Collect(*plan_));
  if (!planner_->done()) {
    ContinueOnHostThread(&Job::PlanNext);
    return OkStatus();
  }
  if (!options_.warm_up) {
    engine_.metrics().ImagesDecoded(planner_->files_read(Way::kHost),
                                    planner_->files_read(Way::kDevice));
    engine_.metrics().ImagesEncoded(planner_->files_written(Way::kHost),
                                    planner_->files_written(Way::kDevice));
  }
  stats_.set_device(device().info().name);
  stats_.set_batch_size(std::max(stats_.batch_size(), 1));
  return Deliver();
}

}  // namespace pixmill
