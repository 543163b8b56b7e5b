#include "pixmill/client/tensor_client.h"

#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "pixmill/client/internal/layout.h"
#include "pixmill/client/internal/session.h"

namespace pixmill::client {
namespace {

using grpc::ClientContext;
using internal::Attempts;

constexpr size_t kUploadPieceBytes = size_t{1} << 20;

v1::Tensor DescriptionOf(const v1::Tensor& tensor) {
  v1::Tensor description;
  description.set_dtype(tensor.dtype());
  *description.mutable_shape() = tensor.shape();
  *description.mutable_strides() = tensor.strides();
  if (tensor.has_quantization()) *description.mutable_quantization() = tensor.quantization();
  return description;
}

v1::RunRequest Seeded(v1::RunRequest request, uint64_t seed) {
  request.mutable_draws()->set_seed(seed);
  return request;
}

}  // namespace

TensorClient::TensorClient(const std::string& address, const ClientOptions& options)
    : session_(internal::Session::Open(address, options)) {}

absl::StatusOr<v1::RunResponse> TensorClient::Run(const v1::RunRequest& request,
                                                  const CallOptions& options) const {
  if (options.seed && *options.seed != request.draws().seed()) {
    return Run(Seeded(request, *options.seed), options);
  }
  internal::WarnOnce(internal::LayoutWarning(request));
  if (absl::Status status = internal::CheckSize(request); !status.ok()) return status;
  v1::RunResponse response;
  const auto run = [&](const Attempts& attempts, ClientContext& context) {
    if (!attempts.renames()) return attempts.channel()->stub->Run(&context, request, &response);
    v1::RunRequest renamed = request;
    attempts.Rename(renamed);
    return attempts.channel()->stub->Run(&context, renamed, &response);
  };
  const auto channel = session_->Call(internal::Affinity::Of(request), options, run);
  if (!channel.ok()) return channel.status();
  session_->RememberHandles(response, *channel);
  return response;
}

void TensorClient::RunAsync(const v1::RunRequest& request, const CallOptions& options,
                            Callback done) const {
  if (options.seed && *options.seed != request.draws().seed()) {
    return RunAsync(Seeded(request, *options.seed), options, std::move(done));
  }
  internal::WarnOnce(internal::LayoutWarning(request));
  auto encoded = internal::EncodedRequest::Of(request);
  if (!encoded.ok()) {
    return session_->At(internal::Clock::now(),
                        [done = std::move(done), status = encoded.status()] { done(status); });
  }
  session_->Start(
      *std::move(encoded), nullptr, options,
      [session = session_.get(), done = std::move(done)](const auto& bytes, const auto& channel) {
        done(session->Decode(bytes, channel));
      });
}

std::future<absl::StatusOr<v1::RunResponse>> TensorClient::RunAsync(
    const v1::RunRequest& request, const CallOptions& options) const {
  const auto promise = std::make_shared<std::promise<absl::StatusOr<v1::RunResponse>>>();
  auto future = promise->get_future();
  RunAsync(request, options, [promise](auto response) { promise->set_value(std::move(response)); });
  return future;
}

absl::StatusOr<Handle> TensorClient::Upload(const v1::Tensor& tensor,
                                            const CallOptions& options) const {
  if (tensor.has_handle() || tensor.has_shared()) {
    return absl::InvalidArgumentError("Upload takes a tensor whose bytes are in its data");
  }
  v1::UploadResponse response;
  const auto upload = [&](const Attempts& attempts, ClientContext& context) {
    const auto writer = attempts.channel()->stub->Upload(&context, &response);
    const std::string& data = tensor.data();
    v1::UploadRequest piece;
    *piece.mutable_tensor() = DescriptionOf(tensor);
    size_t sent = 0;
    do {
      piece.mutable_tensor()->mutable_data()->assign(data, sent, kUploadPieceBytes);
      if (!writer->Write(piece)) break;  // Finish() says why.
      sent += kUploadPieceBytes;
      piece.mutable_tensor()->Clear();
    } while (sent < data.size());
    writer->WritesDone();
    return writer->Finish();
  };
  const auto channel = session_->Call({.home = true}, options, upload);
  if (!channel.ok()) return channel.status();
  session_->replicas().Remember(response.handle(), *channel);
  return Handle{response.handle()};
}

absl::StatusOr<v1::Tensor> TensorClient::DownloadTensor(const Handle& handle,
                                                        const CallOptions& options) const {
  v1::DownloadRequest request;
  request.set_handle(handle.id);
  v1::Tensor tensor;
  const auto download = [&](const Attempts& attempts, ClientContext& context) {
    const auto reader = attempts.channel()->stub->Download(&context, request);
    v1::DownloadResponse piece;
    for (bool first = true; reader->Read(&piece); first = false) {
      if (first) tensor = DescriptionOf(piece.tensor());
      tensor.mutable_data()->append(piece.tensor().data());
    }
    return reader->Finish();
  };
  const auto channel = session_->Call({.handles = {handle.id}}, options, download);
  if (!channel.ok()) return channel.status();
  if (const absl::Status whole = CheckDense(tensor); !whole.ok()) {
    return absl::DataLossError(absl::StrCat("the download is damaged: ", whole.message()));
  }
  return tensor;
}

absl::Status TensorClient::Release(const std::vector<Handle>& handles,
                                   const CallOptions& options) const {
  std::map<internal::ChannelPtr, std::vector<std::string>> by_lane;
  for (const Handle& handle : handles) {
    by_lane[session_->replicas().ChannelOf(handle.id)].push_back(handle.id);
  }
  if (handles.empty()) by_lane[nullptr] = {};
  absl::Status status;
  for (const auto& [channel, ids] : by_lane) {
    v1::ReleaseRequest request;
    request.mutable_handles()->Add(ids.begin(), ids.end());
    const auto release = [&request](const Attempts& attempts, ClientContext& context) {
      v1::ReleaseResponse response;
      return attempts.channel()->stub->Release(&context, request, &response);
    };
    status.Update(session_->Call({.handles = ids}, options, release).status());
    for (const std::string& id : ids) session_->replicas().Forget(id);
  }
  return status;
}

absl::StatusOr<OwnedHandle> TensorClient::Hold(const v1::Tensor& tensor,
                                               const CallOptions& options) const {
  auto handle = Upload(tensor, options);
  if (!handle.ok()) return handle.status();
  return Own(*std::move(handle));
}

OwnedHandle TensorClient::Own(Handle handle) const {
  return {new Handle(std::move(handle)), [session = session_](const Handle* owned) {
            session->ReleaseSoon(owned->id);
            delete owned;
          }};
}

absl::StatusOr<v1::DescribeResponse> TensorClient::Describe(const CallOptions& options) const {
  v1::DescribeResponse response;
  const auto describe = [&](const Attempts& attempts, ClientContext& context) {
    return attempts.channel()->stub->Describe(&context, {}, &response);
  };
  const auto channel = session_->Call({}, options, describe);
  if (!channel.ok()) return channel.status();
  return response;
}

absl::StatusOr<v1::ProbeResponse> TensorClient::Probe(std::string file,
                                                      const CallOptions& options) const {
  v1::ProbeRequest request;
  request.set_file(std::move(file));
  v1::ProbeResponse response;
  const auto probe = [&](const Attempts& attempts, ClientContext& context) {
    return attempts.channel()->stub->Probe(&context, request, &response);
  };
  const auto channel = session_->Call({}, options, probe);
  if (!channel.ok()) return channel.status();
  return response;
}

}  // namespace pixmill::client
