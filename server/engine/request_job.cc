#include "server/engine/request_job.h"

#include <algorithm>
#include <set>

#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

int64_t ArrivalBytes(const Request& request) {
  int64_t bytes = OverheadBytes(request.message) + request.unread_bytes;
  for (const auto& [name, data] : request.data) bytes += data.size();
  return bytes;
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
    data = data.Keeping(ticket);
  }
  ticket->ForceResize(bytes);
  reply.charge = ticket;
}

}  // namespace

RequestJob::RequestJob(Engine& engine, Request request, Engine::Done done)
    : Job(engine, {FlowOf(request), request.stop_condition, request.device, request.warm_up,
                   request.usage}),
      request_(std::move(request)),
      done_(std::move(done)) {}

Status RequestJob::Admit() {
  RETURN_IF_ERROR(CheckRequest(request_));
  RETURN_IF_ERROR(ReserveOnArrival(ArrivalBytes(request_)));
  RETURN_IF_ERROR(CheckDraws(request_.message.draws(), 1));
  draw_key_ = DrawKeyOf(request_.message.draws(), 0);

  const Limits& limits = engine().limits();
  const std::vector<std::string> names = InputNames(request_);
  ASSIGN_OR_RETURN(Graph graph,
                   ResolveGraph(request_.message, names, engine().operators(), limits));
  graph_number_ = engine().request_plans().GraphNumber(request_.message, names);
  ASSIGN_OR_RETURN(inputs_, Inputs::Find(request_, graph, engine(), regions_));
  ASSIGN_OR_RETURN(spans_, FindOutputSpans(request_, engine(), regions_, graph));
  graph_ = std::make_shared<const Graph>(std::move(graph));
  RETURN_IF_ERROR(CheckOverlaps(spans_, inputs_));
  RETURN_IF_ERROR(regions_.Check());
  RETURN_IF_ERROR(ChooseWorker());
  if (const auto read_data = std::exchange(request_.read_data, nullptr)) {
    RETURN_IF_ERROR(read_data(device().host_allocator(), request_.data));
  }
  RETURN_IF_ERROR(inputs_.Accept(request_, limits));
  return GatherInputs();
}

void RequestJob::SetUpPlanner() {
  planner_->set_cache(&engine().request_plans(), StrCat(graph_number_, " ", worker_->index, " "));
  Job::SetUpPlanner();
}

Status RequestJob::CheckSpanSizes() const {
  for (size_t i = 0; i < spans_.size(); ++i) {
    const TensorDesc& desc = result(i).desc;
    if (!spans_[i] || spans_[i]->size >= desc.bytes()) continue;
    return InOutputSpan(i, BadRequest("size is ", spans_[i]->size, ", but ", ToString(desc),
                                      " needs ", desc.bytes()));
  }
  return OkStatus();
}

Status RequestJob::SetOutputDestinations() {
  // Until every size is known, one span could still prove too small, and none may be written.
  if (regions_.empty() || !planner_->sizes_known()) return OkStatus();
  RETURN_IF_ERROR(CheckSpanSizes());
  pixmill::SetOutputDestinations(spans_, *planner_, *plan_, *worker_);
  return OkStatus();
}

Status RequestJob::Deliver() {
  for (size_t i = 0; i < spans_.size() && !may_block_; ++i) {
    if (!spans_[i] || !spans_[i]->on_device() || IsInPlace(result(i), *spans_[i])) continue;
    may_block_ = true;
    DeliverOnHostThread();
    return OkStatus();
  }
  ASSIGN_OR_RETURN(Reply reply, MakeReply());
  ReleaseResources();
  ChargeUntilSent(reply, ticket_);
  Answer(std::move(reply));
  return OkStatus();
}

StatusOr<HostBytes> RequestJob::InlineBytes(size_t output) {
  if (spans_[output] || IsKept(output)) return HostBytes();
  return OutsideRegions(result(output).host.value_or(HostBytes()));
}

Status RequestJob::AddHandles(v1::RunResponse& response) {
  HandleTable& handles = engine().handles();
  const std::string& owner = request_.caller.owner;
  for (int i = 0; i < response.outputs_size(); ++i) {
    if (!IsKept(i)) continue;
    const StatusOr<std::string> handle = handles.Add(owner, result(i).desc, result(i).held);
    if (!handle.ok()) {
      for (const auto& made : response.outputs()) handles.Release(owner, made.handle());
      return handle.status();
    }
    response.mutable_outputs(i)->set_handle(*handle);
  }
  return OkStatus();
}

StatusOr<Reply> RequestJob::MakeReply() {
  // Nobody would learn of its handles, or release them.
  if (std::ranges::any_of(graph_->outputs, &Graph::Output::keep)) {
    RETURN_IF_ERROR(options().stop_condition.Check(Clock::now()));
  }
  RETURN_IF_ERROR(CheckSpanSizes());
  Reply reply;
  std::vector<BlockCopy> copies;
  for (size_t i = 0; i < spans_.size(); ++i) {
    v1::Tensor& message = *reply.message.add_outputs();
    Describe(result(i).desc, message);
    message.set_name(graph_->outputs[i].name);
    ASSIGN_OR_RETURN(reply.data.emplace_back(), InlineBytes(i));
    if (!spans_[i]) continue;
    Place(result(i), *spans_[i], copies);
    *message.mutable_shared() = request_.message.outputs(static_cast<int>(i)).shared();
    message.mutable_shared()->set_size(result(i).desc.bytes());
  }
  RETURN_IF_ERROR(worker_->Copy(std::move(copies)));
  RETURN_IF_ERROR(regions_.Check());
  RETURN_IF_ERROR(AddHandles(reply.message));

  reply.message.set_id(request_.message.id());
  for (const Placement& placement : planner_->placements()) {
    Describe(placement, *reply.message.add_placements());
  }
  if (auto report = planner_->report(request_.message)) {
    *reply.message.mutable_report() = *std::move(report);
  }
  *reply.message.mutable_stats() = std::move(stats_);
  return reply;
}

void RequestJob::Answer(StatusOr<Reply> reply) {
  // The client may act on the answer at once, so what the request held is free by then.
  spans_.clear();
  regions_ = {};
  request_.data.clear();
  request_.read_data = nullptr;
  ticket_.reset();
  if (done_) std::exchange(done_, nullptr)(std::move(reply));
}

}  // namespace pixmill
