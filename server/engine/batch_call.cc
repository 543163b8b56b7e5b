#include "server/engine/batch_call.h"

#include <algorithm>

#include "server/base/checked.h"
#include "server/engine/item_job.h"
#include "server/plan/mixing.h"

namespace pixmill {
namespace {

constexpr int64_t kWindowsInLimit = 8;
constexpr int64_t kLargestWindowBytes = int64_t{1} << 30;
constexpr int kMixRetryMilliseconds = 20;
// What is kept of each item until the call ends.
constexpr int64_t kBytesPerItem = 768;
// One thread plans this much at a time, which takes it a few milliseconds. Smaller chunks answer
// sooner, but their threads contend for locks, and take up to half as much CPU time again.
constexpr size_t kChunkItems = 128;
// A random graph is planned for each item, which takes about twice as long.
constexpr size_t kRandomChunkItems = 64;
// A graph with more tensors than this, such as a network, has fewer items in a chunk.
constexpr size_t kUsualTensors = 20;
constexpr int64_t kChunkBytes = 8 << 20;

}  // namespace

BatchCall::BatchCall(Engine& engine, BatchRequest request, Engine::BatchDone done)
    : engine_(engine),
      in_flight_(engine),
      request_(std::move(request)),
      done_(std::move(done)),
      window_bytes_(
          std::min(kLargestWindowBytes, engine.limits().max_queued_bytes / kWindowsInLimit)) {}

Status BatchCall::Prepare() try {
  Request& common = request_.common;
  RETURN_IF_ERROR(CheckRequest(common));
  if (std::ranges::any_of(common.message.outputs(), &v1::Output::keep)) {
    return BadRequest("outputs: a batch's outputs cannot be kept");
  }
  // The bytes so far are counted anew, at the priority that is now known.
  const int64_t input_bytes = request_.ticket != nullptr ? request_.ticket->bytes() : 0;
  request_.ticket.reset();
  request_.ticket = engine_.IssueTicket(common.caller, flow().priority);
  Admission::Ticket& ticket = *request_.ticket;
  RETURN_IF_ERROR(ticket.Resize(input_bytes + OverheadBytes(common.message)));

  const Limits& limits = engine_.limits();
  ASSIGN_OR_RETURN(const std::vector<std::string> names, BatchItems::Names(request_));
  ASSIGN_OR_RETURN(Graph graph, ResolveGraph(common.message, names, engine_.operators(), limits));
  ASSIGN_OR_RETURN(const int64_t list_bytes,
                   BatchItems::BytesToList(request_, engine_.batching().max_batch_size));
  RETURN_IF_ERROR(ticket.Resize(ticket.bytes() + list_bytes));
  ASSIGN_OR_RETURN(items_, BatchItems::Find(request_, graph, engine_, regions_));
  size_ = items_->size();
  RETURN_IF_ERROR(CheckDraws(message().draws(), size_));
  RETURN_IF_ERROR(
      ticket.Resize(ticket.bytes() + size_ * kBytesPerItem * std::ssize(graph.outputs)));
  ASSIGN_OR_RETURN(OutputSpans spans, FindOutputSpans(common, engine_, regions_, graph));
  RETURN_IF_ERROR(items_->CheckOverlaps(spans));
  RETURN_IF_ERROR(regions_.Check());
  if (size_ > 1) RETURN_IF_ERROR(items_->ShareCommonInputs(ticket));
  ASSIGN_OR_RETURN(const std::shared_ptr<DeviceWorker> worker,
                   WorkerFor(items_->common(), regions_, common.device, engine_.fleet()));
  device_ = worker->index;
  prepare_run_ = [this, graph = std::move(graph), names, spans = std::move(spans)] {
    for (int item = 0; item < size_; ++item) waiting_.insert(waiting_.end(), item);
    wave_ = {.size = kMostItems};
    return PrepareRows(graph, names, spans);
  };
  RETURN_IF_ERROR(prepare_run_());
  ASSIGN_OR_RETURN(largest_, LargestSizes::For(*graph_, std::move(request_.largest)));
  return OkStatus();
} catch (const std::bad_alloc&) {
  return NoHostMemory();
}

Status BatchCall::PrepareRows(Graph graph, std::vector<std::string> input_names,
                              OutputSpans spans) {
  if (std::ranges::any_of(message().steps(), MixesRows)) {
    const auto common_inputs = static_cast<int>(items_->common().all().size());
    ASSIGN_OR_RETURN(SplitGraph split, SplitAtMixing(graph, common_inputs));
    mix_.emplace(engine_, request_.common, regions_, std::move(split), std::move(spans), size_);
    graph_ = mix_->item_graph();
    spans = mix_->OwnSpans();
    // The items' plans depend on where the graph is cut.
    input_names.push_back(StrCat(common_inputs));
  } else {
    graph_ = std::make_shared<const Graph>(std::move(graph));
  }
  graph_number_ = engine_.item_plans().GraphNumber(message(), input_names);
  rows_.emplace(*graph_, std::move(spans), size_, engine_.limits(), mix_.has_value());
  return OkStatus();
}

int64_t BatchCall::Start() {
  if (const Status status = Prepare(); !status.ok()) {
    Answer(status);
    return 0;
  }
  Lock lock(mutex_);
  const int64_t input_bytes = request_.ticket->bytes();
  if (rows_->joins() || !largest().empty()) {
    StartMeasuring();
    return input_bytes;
  }
  std::vector<Chunk> chunks = NextWave();
  const Chunk first = std::move(chunks.front());
  chunks.erase(chunks.begin());
  Post(std::move(chunks), &BatchCall::StartItems);
  lock.unlock();
  StartItems(first);
  lock.lock();
  return input_bytes + running_bytes_;
}

StopCondition BatchCall::StopConditionFor(int item) const {
  const StopCondition& own = request_.common.stop_condition;
  return {own.deadline, [this, item] {
            const auto& cancelled = request_.common.stop_condition.cancelled;
            return item >= first_dropped_ || (cancelled && cancelled());
          }};
}

std::vector<BatchCall::Chunk> BatchCall::NextWave() {
  const int fitted = wave_.put_back > 0 ? wave_.size - wave_.put_back : 2 * wave_.size;
  const int size = std::min(
      {std::max(fitted, 1), engine_.batching().max_batch_size, static_cast<int>(waiting_.size())});
  wave_ = {.size = size, .awaited = size, .lone = size == 1 && running_.empty()};
  std::vector<Chunk> chunks = TakeChunks(waiting_, size);
  for (const Chunk& chunk : chunks) {
    for (const int item : chunk) running_[item] = 0;
  }
  return chunks;
}

std::vector<BatchCall::Chunk> BatchCall::TakeChunks(std::set<int>& items, int count) const {
  const size_t tensors = std::max(graph_->input_count + graph_->nodes.size(), kUsualTensors);
  const size_t chunk_items =
      CeilDiv((graph_->is_random ? kRandomChunkItems : kChunkItems) * kUsualTensors, tensors);
  std::vector<Chunk> chunks;
  int64_t bytes = 0;
  for (int i = 0; i < count; ++i) {
    if (chunks.empty() || chunks.back().size() == chunk_items || bytes >= kChunkBytes) {
      chunks.emplace_back();
      bytes = 0;
    }
    const int item = items.extract(items.begin()).value();
    chunks.back().push_back(item);
    bytes += items_->BytesOf(item);
  }
  return chunks;
}

void BatchCall::Post(std::vector<Chunk> chunks, void (BatchCall::*work)(const Chunk&)) {
  for (Chunk& chunk : chunks) {
    int64_t bytes = 0;
    for (const int item : chunk) bytes += items_->BytesOf(item);
    engine_.host_threads().Post(
        flow(), bytes,
        [self = shared_from_this(), work, chunk = std::move(chunk)] { (*self.*work)(chunk); });
  }
}

void BatchCall::StartMeasuring() {
  std::set<int> items = waiting_;
  std::vector<Chunk> chunks = TakeChunks(items, size_);
  measuring_.chunks_left = chunks.size();
  measuring_.row_bytes.assign(rows_->joins() && !request_.only_placements ? size_ : 0, {});
  Post(std::move(chunks), &BatchCall::MeasureItems);
}

void BatchCall::MeasureItems(const Chunk& chunk) {
  std::vector<ItemSizes> sizes;
  try {
    const auto ticket = engine_.IssueTicket(request_.common.caller, flow().priority);
    for (const int item : chunk) {
      if (!request_.common.stop_condition.Check(Clock::now()).ok()) break;
      sizes.push_back(MeasureItem(graph_, items_->InputsOf(item),
                                  DrawKeyOf(message().draws(), item), largest(), engine_.limits(),
                                  *ticket));
    }
  } catch (const std::bad_alloc&) {
    sizes.clear();
  }
  Lock lock(mutex_);
  auto& row_bytes = measuring_.row_bytes;
  if (sizes.size() < chunk.size()) row_bytes.clear();
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (!measuring_.has_guessed) largest_.Add(sizes[i].to_pad);
    if (!sizes[i].row_bytes) row_bytes.clear();
    if (!row_bytes.empty()) row_bytes[chunk[i]] = *std::move(sizes[i].row_bytes);
  }
  if (--measuring_.chunks_left > 0) return;
  measuring_.has_guessed = true;
  if (largest_.Update().value_or(false) && !row_bytes.empty()) return StartMeasuring();
  if (!row_bytes.empty()) {
    if (const Status room = rows_->Expect(std::move(row_bytes)); !room.ok()) Fail(room);
  }
  Advance(lock);
}

StatusOr<bool> BatchCall::PrepareToRunAgain() try {
  RETURN_IF_ERROR(failure_);
  ASSIGN_OR_RETURN(const bool changed, largest_.Update());
  if (!changed) return false;
  request_.ticket->ForceResize(request_.ticket->bytes() - rows_->host_bytes());
  rows_.reset();
  errors_.clear();
  RETURN_IF_ERROR(prepare_run_());
  return true;
} catch (const std::bad_alloc&) {
  return NoHostMemory();
}

void BatchCall::StartItems(const Chunk& chunk) {
  std::vector<StatusOr<Inputs>> inputs;
  try {
    for (const int item : chunk) inputs.push_back(items_->InputsOf(item));
    if (const auto worker = engine_.fleet().worker(device_)) {
      Inputs::CopyTogether(inputs, *worker);
    }
  } catch (const std::bad_alloc&) {
    inputs.resize(chunk.size(), NoHostMemory());
  }
  for (size_t i = 0; i < chunk.size(); ++i) {
    const int item = chunk[i];
    if (!inputs[i].ok()) {
      OnItemEnded(item, true, inputs[i].status());
      continue;
    }
    const int64_t bytes =
        std::make_shared<ItemJob>(engine_, shared_from_this(), item, *std::move(inputs[i]))
            ->Start();
    const Lock lock(mutex_);
    if (const auto found = running_.find(item); found != running_.end()) {
      running_bytes_ += bytes - std::exchange(found->second, bytes);
    }
  }
}

Status BatchCall::CheckWindow() {
  const Lock lock(mutex_);
  return running_bytes_ < window_bytes_ ? OkStatus() : TryLater(1, "the batch's window is full");
}

StatusOr<OutputSpans> BatchCall::RowsOf(int item, const std::vector<int64_t>& row_bytes,
                                        const DeviceWorker& worker) {
  const Lock lock(mutex_);
  if (!(mix_ ? mix_->HaveRoomFor(row_bytes) : rows_->HaveRoomFor(row_bytes))) {
    if (oversized_.value_or(item) != item) return TryLater(1, "the rows may not fit");
    oversized_ = item;
  }
  return mix_ ? mix_->RowsOf(item, row_bytes, worker) : rows_->RowsOf(item, row_bytes);
}

void BatchCall::Gather(int item, std::shared_ptr<DeviceWorker> worker, DeviceWork work) {
  Lock lock(mutex_);
  gathered_.try_emplace(item, std::move(worker), std::move(work));
  --wave_.awaited;
  Advance(lock);
}

void BatchCall::OnItemEnded(int item, bool awaited, StatusOr<ItemResult> result) {
  Lock lock(mutex_);
  running_bytes_ -= running_.extract(item).mapped();
  if (awaited) --wave_.awaited;
  if (oversized_ == item) oversized_.reset();
  RecordResult(item, std::move(result));
  Advance(lock);
}

void BatchCall::RecordResult(int item, StatusOr<ItemResult> result) {
  if (item >= first_dropped_) return;
  Admission::Ticket& ticket = *request_.ticket;
  const Status error = result.status();
  if (error.ok()) {
    // It would not stack with the others, and all will run again.
    if (!largest_.Add(result->sizes_to_pad)) return;
    if (request_.only_placements) {
      for (Tensor& output : result->outputs) {
        output.desc = {.shape = {0}};
        output.host.reset();
      }
    }
    if (const Status taken = mix_ ? mix_->TakeRows(item, *result) : OkStatus(); !taken.ok()) {
      return Fail(taken);
    }
    const int64_t before = rows_->host_bytes();
    if (const Status added = rows_->Add(item, *std::move(result)); !added.ok()) return Fail(added);
    const int64_t more = rows_->host_bytes() - before;
    if (more > 0) ticket.ForceResize(ticket.bytes() + more);
  } else if (IsItemFault(error) && request_.all_or_nothing) {
    Fail(size_ > 1 ? Within(StrCat("item ", item), error) : error, item);
  } else if (IsItemFault(error)) {
    errors_[item] = error;
  } else if (RetryAfterOf(error) && !wave_.lone) {
    waiting_.insert(item);
    ++wave_.put_back;
  } else if (const int64_t limit = engine_.limits().max_queued_bytes;
             RetryAfterOf(error) && size_ > 1 && ticket.bytes() > limit / 3) {
    // The batch is in its own way, so a retry would end as this did.
    Fail(OverLimit("the batch's inputs and outputs take too much of max-queued-bytes (", limit,
                   "); send smaller batches"));
  } else {
    Fail(error);
  }
}

void BatchCall::Fail(const Status& error, int first_dropped) {
  failure_ = error;
  first_dropped_ = first_dropped;
  waiting_.erase(waiting_.lower_bound(first_dropped), waiting_.end());
}

void BatchCall::SubmitGathered(Lock& lock) {
  // They differ only if a device was lost meanwhile.
  std::map<std::shared_ptr<DeviceWorker>, std::vector<DeviceWork>> by_worker;
  for (auto& [item, ready] : std::exchange(gathered_, {})) {
    by_worker[ready.first].push_back(std::move(ready.second));
  }
  lock.unlock();
  for (auto& [worker, works] : by_worker) worker->scheduler->Submit(works);
  lock.lock();
}

void BatchCall::Advance(Lock& lock) {
  if (wave_.awaited == 0 && !gathered_.empty()) SubmitGathered(lock);
  if (wave_.awaited > 0 || measuring_.chunks_left > 0 || answering_) return;
  if (!waiting_.empty()) {
    // The next wave is planned while the device runs this one, if there is room for both.
    const bool has_room = wave_.put_back == 0 && !wave_.lone &&
                          running_bytes_ <= window_bytes_ / 2 &&
                          std::ssize(running_) <= 2 * int64_t{engine_.batching().max_batch_size};
    if (running_.empty() || has_room) Post(NextWave(), &BatchCall::StartItems);
    return;
  }
  if (!running_.empty()) return;
  const StatusOr<bool> again = PrepareToRunAgain();
  if (again.value_or(false)) return StartMeasuring();
  failure_ = again.status();
  answering_ = true;
  lock.unlock();
  if (failure_.ok() && mix_ && mix_->has_work() && !request_.only_placements) {
    engine_.host_threads().Post(flow(), 0, [self = shared_from_this()] { self->MixAndAnswer(); });
  } else if (failure_.ok() && rows_->JoinMayBlock()) {
    engine_.host_threads().Post(flow(), 0,
                                [self = shared_from_this()] { self->Answer(self->Join()); });
  } else {
    Answer(Join());
  }
}

void BatchCall::MixAndAnswer() {
  const auto done = [self = shared_from_this()](StatusOr<ItemResult> mixed) {
    self->engine_.host_threads().Post(self->flow(), 0, [self, mixed = std::move(mixed)]() mutable {
      self->Answer(mixed.ok() ? self->Join(*std::move(mixed)) : mixed.status());
    });
  };
  if (const Status started = mix_->Run(items_->common(), device_, done); !started.ok()) {
    Answer(started);
  }
}

StatusOr<BatchReply> BatchCall::Join(std::optional<ItemResult> mixed) try {
  RETURN_IF_ERROR(failure_);
  RETURN_IF_ERROR(regions_.Check());
  ASSIGN_OR_RETURN(BatchReply reply, mix_ ? mix_->Join(*rows_, std::move(mixed))
                                          : rows_->Join(message().outputs(), engine_.fleet()));
  RETURN_IF_ERROR(regions_.Check());
  reply.message.set_id(request_.common.message.id());
  reply.message.mutable_largest()->Assign(largest().begin(), largest().end());
  reply.errors = std::move(errors_);
  if (!is_warm_up()) {
    engine_.metrics().ItemsEnded(size_ - std::ssize(reply.errors), std::ssize(reply.errors));
  }

  // A client that does not read its answers keeps their bytes counted.
  int64_t inline_bytes = 0;
  for (std::vector<HostBytes>& pieces : reply.data) {
    for (HostBytes& piece : pieces) {
      inline_bytes += piece.size();
      piece = piece.Keeping(request_.ticket);
    }
  }
  request_.ticket->ForceResize(inline_bytes + kBytesPerItem * std::ssize(reply.errors) +
                               static_cast<int64_t>(reply.message.ByteSizeLong()));
  reply.charge = request_.ticket;
  return reply;
} catch (const std::bad_alloc&) {
  return NoHostMemory();
}

void BatchCall::Answer(StatusOr<BatchReply> reply) {
  // The rows that other calls hold, unlike handles, go by themselves.
  if (mix_ && absl::IsResourceExhausted(reply.status()) && !RetryAfterOf(reply.status())) {
    reply = TryLater(kMixRetryMilliseconds, StrCat("the rows to mix: ", reply.status().message()));
  }
  // The client may act on the answer at once, so what the call held is free by then.
  prepare_run_ = nullptr;
  rows_.reset();
  mix_.reset();
  items_.reset();
  regions_ = {};
  request_.item_inputs.clear();
  request_.common.data.clear();
  request_.ticket.reset();
  std::exchange(done_, nullptr)(std::move(reply));
}

}  // namespace pixmill
