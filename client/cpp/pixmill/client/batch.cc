#include "pixmill/client/batch.h"

#include "absl/strings/str_cat.h"
#include "pixmill/client/internal/item_packer.h"
#include "pixmill/client/internal/layout.h"
#include "pixmill/client/internal/session.h"

namespace pixmill::client {
namespace {

absl::StatusOr<v1::BatchRequest> RequestFor(v1::RunRequest work,
                                            const std::vector<SharedBytes>& shared_outputs) {
  v1::BatchRequest request;
  request.set_id(work.id());
  request.set_pipeline(work.pipeline());
  request.set_priority(work.priority());
  *request.mutable_draws() = work.draws();
  request.set_report_draws(work.report_draws());
  request.set_report_placements(work.report_placements());
  request.mutable_inputs()->swap(*work.mutable_inputs());
  request.mutable_steps()->Swap(work.mutable_steps());
  request.mutable_outputs()->Swap(work.mutable_outputs());
  if (!shared_outputs.empty() && request.outputs().empty()) request.add_outputs();
  if (std::ssize(shared_outputs) > request.outputs_size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("there are ", shared_outputs.size(), " shared_outputs for ",
                     request.outputs_size(), request.outputs_size() == 1 ? " output" : " outputs"));
  }
  for (int i = 0; i < std::ssize(shared_outputs); ++i) {
    *request.mutable_outputs(i)->mutable_shared() = shared_outputs[i].span();
  }
  return request;
}

absl::StatusOr<v1::BatchResponse> Send(const TensorClient& client, const v1::BatchRequest& request,
                                       const CallOptions& options) {
  if (absl::Status status = internal::CheckSize(request); !status.ok()) return status;
  internal::WarnOnce(internal::LayoutWarning(request));
  v1::BatchResponse response;
  const auto run = [&](const internal::Attempts& attempts, grpc::ClientContext& context) {
    if (!attempts.renames())
      return attempts.channel()->stub->RunBatch(&context, request, &response);
    v1::BatchRequest renamed = request;
    attempts.Rename(renamed);
    return attempts.channel()->stub->RunBatch(&context, renamed, &response);
  };
  const auto channel = client.session()->Call(internal::Affinity::Of(request), options, run);
  if (!channel.ok()) return channel.status();
  return response;
}

// Of a request that the daemon has taken.
int64_t ItemCount(const v1::BatchRequest& request) {
  if (request.item_inputs().empty()) return 0;
  const v1::ItemInput& input = request.item_inputs(0);
  if (!input.stacked().shape().empty()) return input.stacked().shape(0);
  return input.has_files() ? input.files().sizes_size() : input.tensors_size();
}

absl::StatusOr<Batch> BatchOf(v1::BatchResponse response, int64_t items,
                              const std::map<int, absl::Status>& unread) {
  Batch batch{.stats = response.stats(),
              .reports = {response.reports().begin(), response.reports().end()},
              .batch_draws = {response.batch_draws().begin(), response.batch_draws().end()}};
  for (v1::BatchOutput& output : *response.mutable_outputs()) {
    batch.outputs.push_back(std::move(output));
  }
  for (const v1::ItemError& failed : response.errors()) {
    batch.errors[failed.item()] = StatusOf(failed.error());
  }
  for (const auto& [item, why] : unread) {
    // Steps that decode nothing may have made a row of the empty file that stood in for it.
    if (!batch.errors.contains(item)) return why;
    batch.errors[item] = why;
  }
  for (int item = 0; item < items; ++item) {
    if (!batch.errors.contains(item)) batch.indices.push_back(item);
  }
  return batch;
}

}  // namespace

absl::StatusOr<Batch> RunBatch(const TensorClient& client, const std::vector<Graph>& outputs,
                               ItemInputs items, const BatchOptions& options) {
  std::map<std::string, v1::Tensor> placeholders;
  for (const auto& [name, each] : items) placeholders.try_emplace(name);
  auto work = BuildRequest(outputs, std::move(placeholders));
  if (!work.ok()) return work.status();
  return RunBatch(client, *std::move(work), std::move(items), options);
}

absl::StatusOr<Batch> RunBatch(const TensorClient& client, v1::RunRequest work, ItemInputs items,
                               const BatchOptions& options) {
  if (options.call.seed) work.mutable_draws()->set_seed(*options.call.seed);
  auto request = RequestFor(std::move(work), options.shared_outputs);
  if (!request.ok()) return request.status();
  internal::ItemPacker packer(options.shared_input);
  for (auto& [name, each] : items) {
    request->mutable_inputs()->erase(name);
    v1::ItemInput& input = *request->add_item_inputs();
    input.set_name(name);
    if (absl::Status status = packer.Pack(std::move(each), input); !status.ok()) return status;
  }
  auto response = Send(client, *request, options.call);
  if (!response.ok()) return response.status();
  return BatchOf(*std::move(response), ItemCount(*request), packer.unread());
}

}  // namespace pixmill::client
