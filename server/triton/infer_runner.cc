#include "server/triton/infer_runner.h"

#include <grpcpp/support/proto_buffer_reader.h>

#include <algorithm>

#include "server/triton/batch_outputs.h"
#include "server/triton/models.h"

namespace pixmill::triton {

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
  Call(InferRunner& runner, RequestRecord record, Done done);
  ~Call();

  int64_t Start(grpc::ByteBuffer& message);

 private:
  StatusOr<BatchRequest> Prepare(grpc::ByteBuffer& message);
  StatusOr<SharedBytes> Borrow(v1::SharedSpan span) const;
  void OnReply(StatusOr<BatchReply> reply);
  StatusOr<InferResponse> Join(BatchReply& reply);
  void Finish(StatusOr<InferResponse> response);

  InferRunner& runner_;
  Engine& engine_;
  RequestRecord record_;
  const Caller& caller_ = *record_.caller;
  Done done_;

  std::shared_ptr<const Pipeline> model_;
  Flow flow_;
  // Let go before the answer, since the client may then reuse its shared memory.
  std::optional<BatchOutputs> outputs_;
};

InferRunner::Call::Call(InferRunner& runner, RequestRecord record, Done done)
    : runner_(runner),
      engine_(runner.gateway_.engine()),
      record_(std::move(record)),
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

StatusOr<BatchRequest> InferRunner::Call::Prepare(grpc::ByteBuffer& message) try {
  grpc::ByteBuffer taken;
  taken.Swap(&message);
  const auto length = static_cast<int>(taken.Length());
  engine_.metrics().BytesMoved(Metrics::Direction::kReceived, length);
  ASSIGN_OR_RETURN(const std::shared_ptr<DeviceWorker> worker, engine_.fleet().LeastLoaded());
  const HostAllocator pinned = worker->device->host_allocator();
  grpc::ProtoBufferReader stream(&taken);
  if (!stream.status().ok()) return BadRequest("the message cannot be read");
  ASSIGN_OR_RETURN(const InferRequest request, ParseInferRequest(stream, length, pinned));

  const inference::ModelInferRequest& fields = request.message;
  RETURN_IF_ERROR(CheckId(fields.id()));
  record_.message_id = fields.id();
  if (!fields.model_name().empty()) record_.pipeline = fields.model_name();
  record_.usage = std::make_shared<Usage>();
  ASSIGN_OR_RETURN(model_,
                   FindModel(runner_.pipelines_, fields.model_name(), fields.model_version()));
  ASSIGN_OR_RETURN(const v1::RunRequest::Priority priority, PriorityOf(fields.parameters()));
  ASSIGN_OR_RETURN(const Time deadline, DeadlineOf(fields.parameters(), record_.arrived));
  const auto& [call_deadline, cancelled] = record_.stop_condition;
  BatchRequest batch{.common = {.caller = caller_,
                                .stop_condition = {std::min(call_deadline, deadline), cancelled},
                                .device = worker->index,
                                .usage = record_.usage},
                     .all_or_nothing = true};
  batch.common.message.set_priority(priority);
  ASSIGN_OR_RETURN(*batch.common.message.mutable_draws(), DrawsOf(fields.parameters()));
  flow_ = FlowOf(batch.common);

  const auto& ticket = batch.ticket = engine_.IssueTicket(caller_, flow_.priority);
  RETURN_IF_ERROR(ticket->Resize(length));
  const HostAllocator counted = [&](int64_t size) -> StatusOr<HostBytes> {
    RETURN_IF_ERROR(ticket->Resize(ticket->bytes() + size));
    return pinned(size);
  };
  const BorrowShared borrow = [this](v1::SharedSpan span) { return Borrow(std::move(span)); };
  ASSIGN_OR_RETURN(const BatchInputs inputs,
                   BatchInputs::Read(request, model_->info(), borrow, counted));
  ASSIGN_OR_RETURN(outputs_, BatchOutputs::Read(fields, *model_, inputs, borrow));
  inputs.Fill(batch);
  outputs_->Fill(batch);
  RETURN_IF_ERROR(model_->Expand(batch));
  return batch;
} catch (const std::bad_alloc&) {
  return NoHostMemory();
}

int64_t InferRunner::Call::Start(grpc::ByteBuffer& message) {
  StatusOr<BatchRequest> batch = Prepare(message);
  if (!batch.ok()) {
    Finish(batch.status());
    return 0;
  }
  return engine_.RunBatch(*std::move(batch), std::bind_front(&Call::OnReply, shared_from_this()));
}

void InferRunner::Call::OnReply(StatusOr<BatchReply> reply) {
  if (!reply.ok()) return Finish(outputs_->Explain(reply.status()));
  if (!outputs_->JoinCopies()) return Finish(Join(*reply));
  // A device's thread has no time for that.
  engine_.host_threads().Post(flow_, 0,
                              [self = shared_from_this(), reply = *std::move(reply)]() mutable {
                                self->Finish(self->Join(reply));
                              });
}

StatusOr<InferResponse> InferRunner::Call::Join(BatchReply& reply) try {
  ASSIGN_OR_RETURN(InferResponse response, outputs_->Join(reply));
  runner_.statistics_.Succeeded(model_->info().name(), Clock::now() - record_.arrived, reply,
                                *record_.usage);
  record_.items = std::ssize(reply.placements);
  reply = {};
  response.message.set_model_name(model_->info().name());
  response.message.set_model_version(kModelVersion);
  response.message.set_id(record_.message_id);
  return response;
} catch (const std::bad_alloc&) {
  return NoHostMemory();
}

void InferRunner::Call::Finish(StatusOr<InferResponse> response) {
  if (!response.ok() && model_ != nullptr) {
    runner_.statistics_.Failed(model_->info().name(), Clock::now() - record_.arrived);
  }
  outputs_.reset();
  model_.reset();
  runner_.gateway_.Ended(record_, response.status());
  std::exchange(done_, nullptr)(record_.message_id, std::move(response));
}

InferRunner::InferRunner(Gateway& gateway, const PipelineSet& pipelines,
                         const NamedRegions& regions, Statistics& statistics)
    : gateway_(gateway), pipelines_(pipelines), regions_(regions), statistics_(statistics) {}

InferRunner::~InferRunner() {
  std::unique_lock lock(mutex_);
  idle_.wait(lock, [this] { return calls_ == 0; });
}

int64_t InferRunner::Start(grpc::ByteBuffer& message, RequestRecord record, Done done) {
  return std::make_shared<Call>(*this, std::move(record), std::move(done))->Start(message);
}

}  // namespace pixmill::triton
