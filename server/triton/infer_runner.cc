#include "server/triton/infer_runner.h"

#include <grpcpp/support/proto_buffer_reader.h>

#include <algorithm>
#include <atomic>

#include "server/triton/batch_outputs.h"
#include "server/triton/models.h"

namespace pixmill::triton {
namespace {

// Decoded, a whole batch may be larger than the daemon's memory, so only some items run at once.
constexpr int64_t kWindowsInLimit = 8;
constexpr int64_t kLargestWindowBytes = int64_t{1} << 30;

}  // namespace

StatusOr<std::shared_ptr<const Pipeline>> FindModel(const PipelineSet& pipelines,
                                                    const std::string& name,
                                                    const std::string& version) {
  if (version.empty() || version == kModelVersion) return pipelines.Find(name);
  return MakeError(
      absl::StatusCode::kNotFound, Reason::kUnknownPipeline,
      StrCat("no model has version ", Quote(version), "; each has only ", kModelVersion));
}

class InferRunner::Call : public std::enable_shared_from_this<Call> {
 public:
  Call(InferRunner& runner, Caller caller, Patience patience, Done done);
  ~Call();

  int64_t Start(grpc::ByteBuffer& message);

 private:
  // What is let go before the answer, since the client may then reuse its shared memory.
  struct Batch {
    BatchInputs inputs;
    BatchOutputs outputs;
    std::shared_ptr<Admission::Ticket> ticket;
  };

  Status Prepare(grpc::ByteBuffer& message);
  StatusOr<SharedBytes> Borrow(v1::SharedSpan span) const;
  // Starts the items that there is room for, and answers once the last has ended.
  int64_t Advance();
  int64_t StartItem(int item);
  void OnItemDone(int item, StatusOr<Reply> reply);
  // The caller holds the mutex.
  void Fail(int item, const Status& status);
  StatusOr<InferResponse> Join();
  void Finish(StatusOr<InferResponse> response);

  InferRunner& runner_;
  Engine& engine_;
  const Time arrived_ = Clock::now();
  const Caller caller_;
  Patience patience_;
  Done done_;

  std::string id_;
  // Held to the end, so that a reload never splits a batch.
  std::shared_ptr<const Pipeline> model_;
  v1::RunRequest::Priority priority_ = v1::RunRequest::NORMAL;
  int device_ = 0;
  std::optional<Batch> batch_;
  int size_ = 0;

  std::mutex mutex_;
  std::vector<Reply> replies_;
  // By item, what each one that runs counts against max-queued-bytes.
  std::map<int, int64_t> running_;
  int64_t running_bytes_ = 0;
  int64_t response_bytes_ = 0;
  int next_ = 0;
  // Whether some thread is in Advance(), or is about to be.
  bool advancing_ = true;
  // The first item that failed. Those after it are dropped.
  std::atomic<int> failed_ = kLargestBatch;
  Status failure_;
};

InferRunner::Call::Call(InferRunner& runner, Caller caller, Patience patience, Done done)
    : runner_(runner),
      engine_(runner.gateway_.engine()),
      caller_(std::move(caller)),
      patience_(std::move(patience)),
      done_(std::move(done)) {
  const std::lock_guard lock(runner_.mutex_);
  ++runner_.calls_;
}

InferRunner::Call::~Call() {
  const std::lock_guard lock(runner_.mutex_);
  if (--runner_.calls_ == 0) runner_.idle_.notify_all();
}

StatusOr<SharedBytes> InferRunner::Call::Borrow(v1::SharedSpan span) const {
  ASSIGN_OR_RETURN(*span.mutable_region(), runner_.regions_.Resolve(caller_, span.region()));
  ASSIGN_OR_RETURN(Span lent, engine_.regions().Lend(caller_, span));
  return SharedBytes{std::move(span), std::move(lent)};
}

Status InferRunner::Call::Prepare(grpc::ByteBuffer& message) try {
  grpc::ByteBuffer taken;
  taken.Swap(&message);
  const auto length = static_cast<int>(taken.Length());
  engine_.metrics().BytesMoved(Metrics::Flow::kReceived, length);
  ASSIGN_OR_RETURN(const std::shared_ptr<Station> station, engine_.fleet().LeastLoaded());
  device_ = station->index;
  const HostAllocator pinned = station->device->host_allocator();
  grpc::ProtoBufferReader stream(&taken);
  if (!stream.status().ok()) return BadRequest("the message cannot be read");
  ASSIGN_OR_RETURN(const InferRequest request, ParseInferRequest(stream, length, pinned));

  const inference::ModelInferRequest& fields = request.message;
  RETURN_IF_ERROR(CheckId(fields.id()));
  id_ = fields.id();
  ASSIGN_OR_RETURN(model_,
                   FindModel(runner_.pipelines_, fields.model_name(), fields.model_version()));
  ASSIGN_OR_RETURN(priority_, PriorityOf(fields.parameters()));
  ASSIGN_OR_RETURN(const Time deadline, DeadlineOf(fields.parameters(), arrived_));
  patience_.deadline = std::min(patience_.deadline, deadline);

  auto ticket = engine_.IssueTicket(caller_, FlowPriority(priority_));
  RETURN_IF_ERROR(ticket->Resize(length));
  const HostAllocator counted = [&](int64_t size) -> StatusOr<HostBytes> {
    RETURN_IF_ERROR(ticket->Resize(ticket->bytes() + size));
    return pinned(size);
  };
  const BorrowShared borrow = [this](v1::SharedSpan span) { return Borrow(std::move(span)); };
  ASSIGN_OR_RETURN(BatchInputs inputs, BatchInputs::Read(request, model_->info(), borrow, counted));
  ASSIGN_OR_RETURN(BatchOutputs outputs, BatchOutputs::Read(fields, *model_, inputs, borrow));
  size_ = inputs.size();
  replies_.resize(size_);
  if (size_ == 1) ticket->Settle(0);  // The item's own ticket counts all of it.
  batch_ = {std::move(inputs), std::move(outputs), std::move(ticket)};
  return OkStatus();
} catch (const std::bad_alloc&) {
  return NoHostMemory();
}

int64_t InferRunner::Call::Start(grpc::ByteBuffer& message) {
  if (const Status status = Prepare(message); !status.ok()) {
    Finish(status);
    return 0;
  }
  const int64_t input_bytes = batch_->ticket->bytes();
  return input_bytes + Advance();
}

int64_t InferRunner::Call::StartItem(int item) {
  Request request{.caller = caller_, .device = device_};
  request.patience = {patience_.deadline, [this, item] {
                        return failed_ < item || (patience_.cancelled && patience_.cancelled());
                      }};
  request.message.set_priority(priority_);
  batch_->inputs.Fill(item, request);
  batch_->outputs.Fill(item, request);
  if (const Status status = model_->Expand(request); !status.ok()) {
    OnItemDone(item, status);
    return 0;
  }
  return engine_.Run(std::move(request), [self = shared_from_this(), item](StatusOr<Reply> reply) {
    self->OnItemDone(item, std::move(reply));
  });
}

int64_t InferRunner::Call::Advance() {
  const int64_t window =
      std::min(kLargestWindowBytes, engine_.limits().max_queued_bytes / kWindowsInLimit);
  std::unique_lock lock(mutex_);
  while (next_ < size_ && failure_.ok() && (running_.empty() || running_bytes_ < window)) {
    const int item = next_++;
    running_[item] = 0;
    lock.unlock();
    const int64_t bytes = StartItem(item);
    lock.lock();
    if (running_.contains(item)) running_bytes_ += running_[item] = bytes;
  }
  advancing_ = false;
  if (!running_.empty()) return running_bytes_;
  lock.unlock();
  Finish(Join());
  return 0;
}

void InferRunner::Call::Fail(int item, const Status& status) {
  if (item >= failed_) return;
  failed_ = item;
  failure_ = status;
}

void InferRunner::Call::OnItemDone(int item, StatusOr<Reply> reply) {
  const Limits& limits = engine_.limits();
  std::unique_lock lock(mutex_);
  running_bytes_ -= running_.extract(item).mapped();
  if (reply.ok()) {
    for (const HostBytes& data : reply->data) response_bytes_ += data.size();
    replies_[item] = *std::move(reply);
    if (response_bytes_ > limits.max_response_bytes) {
      Fail(item, OverLimit("the batch's outputs are over max-response-bytes (",
                           limits.max_response_bytes, "); send smaller batches"));
    }
  } else if (RetryAfterOf(reply.status()) &&
             response_bytes_ + batch_->ticket->bytes() > limits.max_queued_bytes / 3) {
    // The batch is in its own way, so a retry would end as this did.
    Fail(item, OverLimit("the batch's inputs and outputs take too much of max-queued-bytes (",
                         limits.max_queued_bytes, "); send smaller batches"));
  } else {
    Fail(item, size_ > 1 ? Within(StrCat("item ", item), reply.status()) : reply.status());
  }

  const bool more = next_ < size_ && failure_.ok();
  if (advancing_ || (!more && !running_.empty())) return;
  advancing_ = true;
  lock.unlock();
  if (more || batch_->outputs.JoinCopies()) {
    runner_.threads_.Post([self = shared_from_this()] { self->Advance(); });
  } else {
    Advance();
  }
}

StatusOr<InferResponse> InferRunner::Call::Join() try {
  RETURN_IF_ERROR(failure_);
  ASSIGN_OR_RETURN(InferResponse response, batch_->outputs.Join(replies_));
  response.message.set_model_name(model_->info().name());
  response.message.set_model_version(kModelVersion);
  response.message.set_id(id_);
  return response;
} catch (const std::bad_alloc&) {
  return NoHostMemory();
}

void InferRunner::Call::Finish(StatusOr<InferResponse> response) {
  if (response.ok()) {
    runner_.statistics_.Succeeded(model_->info().name(), Clock::now() - arrived_, replies_);
  } else if (model_ != nullptr) {
    runner_.statistics_.Failed(model_->info().name(), Clock::now() - arrived_);
  }
  batch_.reset();
  replies_.clear();
  model_.reset();
  runner_.gateway_.Ended(id_, response.status(), arrived_);
  std::exchange(done_, nullptr)(id_, std::move(response));
}

InferRunner::InferRunner(Gateway& gateway, const PipelineSet& pipelines,
                         const NamedRegions& regions, Statistics& statistics)
    : gateway_(gateway),
      pipelines_(pipelines),
      regions_(regions),
      statistics_(statistics),
      threads_(std::max(2, UsableCores() / 4)) {}

InferRunner::~InferRunner() {
  std::unique_lock lock(mutex_);
  idle_.wait(lock, [this] { return calls_ == 0; });
}

int64_t InferRunner::Start(grpc::ByteBuffer& message, const Caller& caller,
                           const Patience& patience, Done done) {
  return std::make_shared<Call>(*this, caller, patience, std::move(done))->Start(message);
}

}  // namespace pixmill::triton
