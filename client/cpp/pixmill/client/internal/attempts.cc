#include "pixmill/client/internal/attempts.h"

#include <algorithm>
#include <random>
#include <utility>

#include "pixmill/client/error.h"
#include "pixmill/client/internal/request_id.h"
#include "pixmill/client/transport.h"

namespace pixmill::client::internal {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kFirstBackoff{4};
constexpr milliseconds kLongestBackoff{500};

// A longer time would overflow the clock.
milliseconds Bounded(milliseconds time) {
  constexpr milliseconds kLongest = std::chrono::years(100);
  return std::clamp(time, milliseconds(0), kLongest);
}

// So that calls which failed together do not come back together.
Clock::duration Jittered(Clock::duration wait) {
  thread_local std::minstd_rand random(std::random_device{}());
  return wait + wait * std::uniform_int_distribution(0, 50)(random) / 100;
}

void AddOnce(const std::string& name, std::vector<std::string>& names) {
  if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(name);
}

void AddInput(const v1::Tensor& tensor, Affinity& affinity) {
  if (tensor.has_handle()) affinity.handles.push_back(tensor.handle());
  if (tensor.has_shared()) AddOnce(tensor.shared().region(), affinity.regions);
}

template <typename Request>
Affinity OfInputsAndOutputs(const Request& request) {
  Affinity affinity;
  for (const auto& [name, tensor] : request.inputs()) AddInput(tensor, affinity);
  for (const v1::Output& output : request.outputs()) {
    if (output.has_shared()) AddOnce(output.shared().region(), affinity.regions);
    affinity.writes_shared |= output.has_shared();
    affinity.home |= output.keep();
  }
  return affinity;
}

}  // namespace

Affinity Affinity::Of(const v1::RunRequest& request) { return OfInputsAndOutputs(request); }

Affinity Affinity::Of(const v1::BatchRequest& request) {
  Affinity affinity = OfInputsAndOutputs(request);
  for (const v1::ItemInput& input : request.item_inputs()) {
    for (const v1::Tensor& tensor : input.tensors()) AddInput(tensor, affinity);
    AddInput(input.stacked(), affinity);
    if (input.files().has_shared()) AddOnce(input.files().shared().region(), affinity.regions);
  }
  return affinity;
}

void Affinity::Add(const Affinity& other) {
  handles.insert(handles.end(), other.handles.begin(), other.handles.end());
  for (const std::string& region : other.regions) AddOnce(region, regions);
  home |= other.home;
  writes_shared |= other.writes_shared;
}

absl::StatusOr<std::string> Region::IdOn(const ChannelPtr& channel, const Replicas& replicas,
                                         Time deadline) {
  const std::lock_guard lock(mutex_);
  if (channel_ == channel && !stale_) return id_;
  if (absl::Status status = UnregisterLocked(replicas, deadline); !status.ok()) return status;

  grpc::ClientContext context;
  replicas.Configure(context, deadline);
  v1::RegisterRegionRequest request;
  request.set_key(key_);
  request.set_size(bytes_);
  v1::RegisterRegionResponse response;
  const grpc::Status status = channel->stub->RegisterRegion(&context, request, &response);
  if (!status.ok()) return replicas.StatusOf(status, context, *channel);
  channel_ = channel;
  id_ = response.region();
  stale_ = false;
  return id_;
}

void Region::MarkStale(const std::string& id) {
  const std::lock_guard lock(mutex_);
  stale_ |= id == id_;
}

void Region::Unregister(const Replicas& replicas, Time deadline) {
  const std::lock_guard lock(mutex_);
  UnregisterLocked(replicas, deadline).IgnoreError();  // The daemon's idle limit ends it anyway.
}

absl::Status Region::UnregisterLocked(const Replicas& replicas, Time deadline) {
  if (channel_ == nullptr) return absl::OkStatus();
  stale_ = true;
  grpc::ClientContext context;
  replicas.Configure(context, deadline);
  v1::UnregisterRegionRequest request;
  request.set_region(id_);
  v1::UnregisterRegionResponse response;
  const grpc::Status answer = channel_->stub->UnregisterRegion(&context, request, &response);
  absl::Status status = replicas.StatusOf(answer, context, *channel_);
  // A daemon on this host that refuses connections is gone.
  const bool gone = absl::IsNotFound(status) || (absl::IsUnavailable(status) && channel_->down());
  if (!status.ok() && !gone) return status;
  channel_ = nullptr;
  return absl::OkStatus();
}

void Regions::Add(const std::string& name, std::shared_ptr<Region> region) {
  const std::lock_guard lock(mutex_);
  by_name_[name] = std::move(region);
}

void Regions::Remove(const std::string& name) {
  const std::lock_guard lock(mutex_);
  by_name_.erase(name);
}

std::shared_ptr<Region> Regions::Find(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

Attempts::Attempts(Replicas& replicas, Regions& regions, Affinity affinity,
                   const CallOptions& options)
    : replicas_(replicas),
      affinity_(std::move(affinity)),
      stop_(options.stop),
      request_id_(options.request_id.empty() ? NewRequestId() : options.request_id) {
  if (const auto timeout = options.timeout ? options.timeout : replicas.options().timeout) {
    deadline_ = Clock::now() + Bounded(*timeout);
  }
  for (const std::string& name : affinity_.regions) {
    if (auto region = regions.Find(name)) uses_.push_back({name, std::move(region), ""});
  }
}

absl::Status Attempts::Prepare() {
  channel_ = nullptr;
  if (!replicas_.problem().ok()) return replicas_.problem();
  if (stop_.stop_requested()) return absl::CancelledError();
  if (absl::Status status = CheckRequestId(request_id_); !status.ok()) return status;
  if (absl::Status status = ChooseChannel(); !status.ok()) return status;
  for (Use& use : uses_) {
    auto id = use.region->IdOn(channel_, replicas_, deadline_);
    if (!id.ok()) return id.status();
    use.id = *std::move(id);
  }
  return absl::OkStatus();
}

absl::Status Attempts::ChooseChannel() {
  for (const std::string& handle : affinity_.handles) {
    const ChannelPtr channel = replicas_.ChannelOf(handle);
    if (channel == nullptr) continue;
    if (channel_ != nullptr && channel_ != channel) {
      return absl::FailedPreconditionError(
          "the request's handles are on different replicas, since one failed; upload them again");
    }
    channel_ = channel;
  }
  tied_by_handle_ = channel_ != nullptr;
  if (tied_by_handle_) return absl::OkStatus();
  const bool free = !affinity_.home && affinity_.handles.empty() && affinity_.regions.empty();
  auto channel = free ? replicas_.Any() : replicas_.Home(deadline_);
  if (channel.ok()) channel_ = *channel;
  return channel.status();
}

void Attempts::Configure(grpc::ClientContext& context) const {
  replicas_.Configure(context, deadline_);
  context.AddMetadata(kRequestIdHeader, request_id_);
}

bool Attempts::renames() const {
  return std::any_of(uses_.begin(), uses_.end(), [](const Use& use) { return use.id != use.name; });
}

template <typename Message>
void Attempts::RenameSpan(Message& message) const {
  if (!message.has_shared()) return;
  for (const Use& use : uses_) {
    if (message.shared().region() == use.name) message.mutable_shared()->set_region(use.id);
  }
}

template <typename Request>
void Attempts::RenameInputsAndOutputs(Request& request) const {
  for (auto& [name, tensor] : *request.mutable_inputs()) RenameSpan(tensor);
  for (v1::Output& output : *request.mutable_outputs()) RenameSpan(output);
}

void Attempts::Rename(v1::RunRequest& request) const { RenameInputsAndOutputs(request); }

void Attempts::Rename(v1::BatchRequest& request) const {
  RenameInputsAndOutputs(request);
  for (v1::ItemInput& input : *request.mutable_item_inputs()) {
    for (v1::Tensor& tensor : *input.mutable_tensors()) RenameSpan(tensor);
    if (input.has_stacked()) RenameSpan(*input.mutable_stacked());
    if (input.has_files()) RenameSpan(*input.mutable_files());
  }
}

Outcome Attempts::OutcomeOf(const grpc::Status& status, const grpc::ClientContext& context) const {
  if (status.ok()) return {};
  return {replicas_.StatusOf(status, context, *channel_), DaemonAnswered(context), request_id_};
}

bool Attempts::CanRepeat(const Outcome& outcome) const {
  // A lost attempt may yet write, and only a region of our own can be made safe from it.
  return outcome.settled || !affinity_.writes_shared || uses_.size() == affinity_.regions.size();
}

std::optional<Time> Attempts::EndAttempt(Outcome& outcome) {
  const std::optional<Time> next = NextAttempt(outcome);
  const bool unreached = absl::IsUnavailable(outcome.status) && !outcome.settled;
  if (!next && !outcome.status.ok() && !outcome.request_id.empty() && !unreached &&
      !stop_.stop_requested()) {
    outcome.status = WithRequestId(outcome.status, outcome.request_id);
  }
  return next;
}

std::optional<Time> Attempts::NextAttempt(Outcome& outcome) {
  if (outcome.status.ok()) {
    replicas_.NoteAnswer();
    return std::nullopt;
  }
  const v1::Error error = ErrorOf(outcome.status);
  const bool unavailable = absl::IsUnavailable(outcome.status);
  const bool region_lost = error.reason() == v1::Error::UNKNOWN_REGION && !uses_.empty();
  const bool abandoned =
      absl::IsCancelled(outcome.status) || absl::IsDeadlineExceeded(outcome.status);
  if (region_lost || (affinity_.writes_shared && (abandoned || !outcome.settled))) {
    for (const Use& use : uses_) use.region->MarkStale(use.id);
  }
  if (unavailable) replicas_.Leave(channel_);
  if (!unavailable && !abandoned) replicas_.NoteAnswer();
  if (stop_.stop_requested()) {
    outcome.status = absl::CancelledError("the call was cancelled");
    return std::nullopt;
  }

  const Time now = Clock::now();
  if (failures_++ == 0) first_failure_ = now;
  const bool hinted = absl::IsResourceExhausted(outcome.status) && error.retry_after_ms() > 0;
  // We did not cancel it, so a replica did as it stopped.
  const bool lost = unavailable || absl::IsCancelled(outcome.status);
  if (!(hinted || lost || region_lost) || !CanRepeat(outcome)) return std::nullopt;
  if (unavailable && OutageIsTooLong(now)) return std::nullopt;
  const milliseconds backoff =
      std::min(kFirstBackoff * (1 << std::min(failures_ - 1, 16)), kLongestBackoff);
  const Time next = now + Jittered(hinted ? milliseconds(error.retry_after_ms()) : backoff);
  const Time last = first_failure_ + Bounded(replicas_.options().retry.budget);
  return next < std::min(last, deadline_) ? std::optional(next) : std::nullopt;
}

// gRPC notices a daemon's return only while a call waits, so each call gets one pause.
bool Attempts::OutageIsTooLong(Time now) {
  Time since = replicas_.DownSince();
  if (tied_by_handle_ && channel_->down()) since = std::min(since, first_failure_);
  return failures_ > 1 && since <= now - Bounded(replicas_.options().retry.outage);
}

}  // namespace pixmill::client::internal
