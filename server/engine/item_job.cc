#include "server/engine/item_job.h"

namespace pixmill {
namespace {

// Its job, planner and plan.
constexpr int64_t kItemOverhead = 32 << 10;

}  // namespace

ItemJob::ItemJob(Engine& engine, std::shared_ptr<BatchCall> call, int item, Inputs inputs)
    : Job(engine, {call->flow(), call->StopConditionFor(item), call->device(), call->is_warm_up(),
                   call->usage()}),
      call_(std::move(call)),
      item_(item) {
  inputs_ = std::move(inputs);
}

Status ItemJob::Admit() {
  RETURN_IF_ERROR(options().stop_condition.Check(Clock::now()));
  RETURN_IF_ERROR(call_->CheckWindow());
  RETURN_IF_ERROR(ReserveOnArrival(kItemOverhead + inputs_.copied_bytes()));
  graph_ = call_->graph();
  draw_key_ = DrawKeyOf(call_->message().draws(), item_);
  RETURN_IF_ERROR(ChooseWorker());
  return GatherInputs();
}

void ItemJob::SetUpPlanner() {
  planner_->set_largest(call_->largest());
  planner_->set_cache(&engine().item_plans(),
                      StrCat(call_->graph_number(), " ", worker_->index, " "));
  if (call_->size() < WayPolicy::kManyItems) return Job::SetUpPlanner();
  planner_->set_way_chooser(worker_->ways->ChooserForMany());
}

Status ItemJob::SetOutputDestinations() {
  if (!planner_->sizes_known()) return OkStatus();
  ASSIGN_OR_RETURN(rows_, call_->RowsOf(item_, planner_->output_bytes(), *worker_));
  pixmill::SetOutputDestinations(rows_, *planner_, *plan_, *worker_);
  return OkStatus();
}

void ItemJob::Submit(DeviceWork work) {
  work.bulk = true;
  if (!std::exchange(awaited_, false)) return Job::Submit(std::move(work));
  call_->Gather(item_, worker_, std::move(work));
}

Status ItemJob::Deliver() {
  ItemResult result{.placements = planner_->placements(),
                    .report = planner_->report(call_->message()),
                    .stats = std::move(stats_),
                    .sizes_to_pad = planner_->sizes_to_pad()};
  for (size_t i = 0; i < graph_->outputs.size(); ++i) {
    Tensor& output = result.outputs.emplace_back(planner_->tensor(graph_->outputs[i]));
    if (graph_->outputs[i].keep) {
      output.host.reset();
      continue;
    }
    output.held.reset();
    if (i < rows_.size() && rows_[i]) {
      std::vector<BlockCopy> none;
      Place(output, *rows_[i], none);
      output.host = rows_[i]->bytes();
    } else if (output.host) {
      ASSIGN_OR_RETURN(output.host, OutsideRegions(*output.host));
    }
  }
  ReleaseResources();
  Report(std::move(result));
  return OkStatus();
}

void ItemJob::Report(StatusOr<ItemResult> result) {
  rows_.clear();
  ticket_.reset();
  call_->OnItemEnded(item_, awaited_, std::move(result));
}

}  // namespace pixmill
