#include "server/engine/batch_mix.h"

#include <algorithm>

#include "server/engine/job.h"
#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

// Stands where an item's position does, so that each batch of an epoch has its own draws. Users
// keep their seeds, so it must not change.
DrawKey DrawKeyOfBatch(const v1::Draws& draws, int items) {
  DrawKey key{draws.seed(), draws.epoch()};
  for (int item = 0; item < items; ++item) {
    key.position = Dice({.seed = key.position}, DrawKeyOf(draws, item).position, 0).Bits();
  }
  return key;
}

// Runs the steps that take the whole batch.
class MixJob final : public Job {
 public:
  struct Task {
    std::shared_ptr<const Graph> graph;
    Inputs inputs;
    DrawKey draw_key;
    OutputSpans spans;
    const RegionsInUse* regions = nullptr;
    BatchMix::Done done;
  };

  MixJob(Engine& engine, const Request& request, int device, Task task)
      : Job(engine,
            {FlowOf(request), request.stop_condition, device, request.warm_up, request.usage}),
        message_bytes_(OverheadBytes(request.message)),
        task_(std::move(task)) {}

 private:
  Status Admit() override {
    graph_ = task_.graph;
    inputs_ = std::exchange(task_.inputs, {});
    draw_key_ = task_.draw_key;
    RETURN_IF_ERROR(options().stop_condition.Check(Clock::now()));
    RETURN_IF_ERROR(ReserveOnArrival(message_bytes_));
    RETURN_IF_ERROR(ChooseWorker());
    return GatherInputs();
  }

  const RegionsInUse& regions() const override { return *task_.regions; }

  Status SetOutputDestinations() override {
    if (!planner_->sizes_known()) return OkStatus();
    // BatchMix::Join() refuses a span that is too small.
    for (size_t i = 0; i < task_.spans.size(); ++i) {
      std::optional<Span>& span = task_.spans[i];
      if (span && span->size < planner_->tensor(graph_->outputs[i]).desc.bytes()) span.reset();
    }
    pixmill::SetOutputDestinations(task_.spans, *planner_, *plan_, *worker_);
    return OkStatus();
  }

  void Submit(DeviceWork work) override {
    work.bulk = true;
    Job::Submit(std::move(work));
  }

  Status Deliver() override {
    v1::RunRequest asking;
    asking.set_report_draws(true);
    ItemResult result{.report = planner_->report(asking), .stats = std::move(stats_)};
    for (const Graph::Output& output : graph_->outputs) {
      result.outputs.push_back(planner_->tensor(output));
    }
    ReleaseResources();
    End(std::move(result));
    return OkStatus();
  }

  void Fail(const Status& status) override { End(status); }

  void End(StatusOr<ItemResult> result) {
    task_.spans.clear();
    ticket_.reset();
    std::exchange(task_.done, nullptr)(std::move(result));
  }

  const int64_t message_bytes_;
  Task task_;
};

void AddLaterStats(const v1::RunStats& later, v1::RunStats& all) {
  all.set_launches(all.launches() + later.launches());
  all.set_queue_micros(all.queue_micros() + later.queue_micros());
  all.set_kernel_micros(all.kernel_micros() + later.kernel_micros());
  all.set_device_bytes(all.device_bytes() + later.device_bytes());
  all.mutable_kernels()->MergeFrom(later.kernels());
}

}  // namespace

BatchMix::BatchMix(Engine& engine, const Request& request, const RegionsInUse& regions,
                   SplitGraph split, OutputSpans spans, int items)
    : engine_(engine),
      request_(request),
      regions_(regions),
      split_(std::make_shared<const SplitGraph>(std::move(split))),
      spans_(std::move(spans)),
      items_(items),
      stacks_(items, engine.limits()) {}

OutputSpans BatchMix::Picked(bool mixed) const {
  OutputSpans picked;
  for (size_t i = 0; i < spans_.size(); ++i) {
    if (split_->is_mixed[i] == mixed) picked.push_back(spans_[i]);
  }
  return picked;
}

OutputSpans BatchMix::RowsOf(int item, const std::vector<int64_t>& row_bytes,
                             const DeviceWorker& worker) {
  const size_t own = split_->own_outputs();
  OutputSpans rows = stacks_.RowsOf(item, std::span(row_bytes).subspan(own), worker);
  rows.insert(rows.begin(), own, std::nullopt);
  return rows;
}

Status BatchMix::TakeRows(int item, ItemResult& result) {
  if (result.report) MatchPlacements(*split_, *result.report);
  const auto first = result.outputs.begin() + static_cast<ptrdiff_t>(split_->own_outputs());
  std::vector<Tensor> rows(std::make_move_iterator(first),
                           std::make_move_iterator(result.outputs.end()));
  result.outputs.erase(first, result.outputs.end());
  return stacks_.Add(item, std::move(rows));
}

Status BatchMix::Run(Inputs common, int device, Done done) try {
  rows_ = stacks_.rows();
  ASSIGN_OR_RETURN(std::vector<Tensor> stacks, stacks_.Join(engine_.fleet()));
  for (Tensor& stack : stacks) {
    common.all().push_back({"rows to mix", std::make_shared<HeldTensor>(std::move(stack))});
  }
  MixJob::Task task{.graph = {split_, &split_->whole_batch},
                    .inputs = std::move(common),
                    .draw_key = DrawKeyOfBatch(request_.message.draws(), items_),
                    .spans = Picked(true),
                    .regions = &regions_,
                    .done = std::move(done)};
  std::make_shared<MixJob>(engine_, request_, device, std::move(task))->Start();
  return OkStatus();
} catch (const std::bad_alloc&) {
  return NoHostMemory();
}

Status BatchMix::CheckOutputs(const BatchRows& own, const ItemResult& mixed) const {
  std::vector<int64_t> needed;
  const std::vector<int64_t> own_needed = own.RoomNeeded();
  auto own_bytes = own_needed.begin();
  auto tensor = mixed.outputs.begin();
  for (const bool is_mixed : split_->is_mixed) {
    if (!is_mixed) {
      needed.push_back(*own_bytes++);
      continue;
    }
    const TensorDesc& desc = tensor++->desc;
    if (desc.rank() == 0 || desc.shape[0] != rows_) {
      return BadRequest("outputs[", needed.size(), "] is ", ToString(desc.shape), ", but needs ",
                        rows_, " rows: from mix_up or cut_mix on, steps take the whole batch, ",
                        "and must keep its first axis");
    }
    needed.push_back(desc.bytes() / rows_ * items_);
  }
  return CheckRoomForBatch(spans_, needed, engine_.limits());
}

Status BatchMix::Deliver(size_t output, const Tensor& tensor, v1::Tensor& message,
                         std::vector<HostBytes>& pieces) const {
  Describe(tensor.desc, message);
  if (!spans_[output]) {
    pieces.push_back(tensor.host.value_or(HostBytes()));
    if (regions_.Contain(pieces[0])) {
      ASSIGN_OR_RETURN(pieces[0], CopyOf(pieces[0], HostBytes::OnHeap));
    }
    return OkStatus();
  }
  *message.mutable_shared() = request_.message.outputs(static_cast<int>(output)).shared();
  message.mutable_shared()->set_size(tensor.desc.bytes());
  std::vector<BlockCopy> copies;
  Place(tensor, *spans_[output], copies);
  if (copies.empty()) return OkStatus();
  const std::shared_ptr<DeviceWorker> worker = engine_.fleet().WorkerOf(*copies.front().to);
  return worker != nullptr ? worker->Copy(std::move(copies)) : DeviceLost();
}

StatusOr<BatchReply> BatchMix::Join(BatchRows& own, std::optional<ItemResult> mixed) {
  if (mixed) RETURN_IF_ERROR(CheckOutputs(own, *mixed));
  google::protobuf::RepeatedPtrField<v1::Output> wanted;
  for (int i = 0; i < request_.message.outputs_size(); ++i) {
    if (!split_->is_mixed[i]) *wanted.Add() = request_.message.outputs(i);
  }
  ASSIGN_OR_RETURN(BatchReply reply, own.Join(wanted, engine_.fleet()));

  auto& outputs = *reply.message.mutable_outputs();
  size_t next = 0;
  for (int i = 0; i < std::ssize(spans_); ++i) {
    if (!split_->is_mixed[i]) continue;
    v1::Tensor& message = *outputs.Add()->mutable_tensor();
    message.set_name(split_->whole_batch.outputs[next].name);
    std::vector<HostBytes>& pieces = *reply.data.emplace(reply.data.begin() + i);
    if (mixed) {
      RETURN_IF_ERROR(Deliver(i, mixed->outputs[next], message, pieces));
    } else {
      message.add_shape(0);
    }
    std::rotate(outputs.pointer_begin() + i, outputs.pointer_end() - 1, outputs.pointer_end());
    ++next;
  }
  if (mixed) {
    reply.message.mutable_batch_draws()->Swap(mixed->report->mutable_draws());
    AddLaterStats(mixed->stats, *reply.message.mutable_stats());
  }
  return reply;
}

}  // namespace pixmill
