#include "pixmill/client/tensor_client.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "pixmill/client/transport.h"
#include "pixmill/v1/service.grpc.pb.h"

namespace pixmill::client {
namespace {

constexpr size_t kUploadPieceBytes = size_t{1} << 20;

v1::Tensor DescriptionOf(const v1::Tensor& tensor) {
  v1::Tensor description;
  description.set_dtype(tensor.dtype());
  *description.mutable_shape() = tensor.shape();
  *description.mutable_strides() = tensor.strides();
  if (tensor.has_quantization()) *description.mutable_quantization() = tensor.quantization();
  return description;
}

}  // namespace

struct TensorClient::Connection {
  // `call` makes one whole call on the context that it is given, and returns its grpc::Status.
  template <typename Function>
  absl::Status Call(const CallOptions& options, const Function& call) const {
    grpc::ClientContext context;
    if (const auto timeout = options.timeout ? options.timeout : defaults.timeout) {
      // A longer time would overflow the clock.
      constexpr std::chrono::milliseconds kLongest = std::chrono::years(100);
      context.set_deadline(std::chrono::system_clock::now() + std::min(*timeout, kLongest));
    }
    const grpc::Status status = call(&context);
    return StatusOfCall(status, context, address);
  }

  std::string address;
  ClientOptions defaults;
  std::unique_ptr<v1::Pixmill::Stub> stub;
};

TensorClient::TensorClient(const std::string& address, const ClientOptions& options)
    : connection_(std::make_shared<Connection>(
          Connection{address, options, v1::Pixmill::NewStub(OpenChannel(address))})) {}

absl::StatusOr<v1::RunResponse> TensorClient::Run(const v1::RunRequest& request,
                                                  const CallOptions& options) const {
  // gRPC aborts the process on a message that protobuf cannot write.
  if (const size_t bytes = request.ByteSizeLong(); bytes > std::numeric_limits<int>::max()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a request of ", bytes, " bytes is over protobuf's limit of 2 GiB; Upload its tensors"));
  }
  v1::RunResponse response;
  const absl::Status status = connection_->Call(options, [&](grpc::ClientContext* context) {
    return connection_->stub->Run(context, request, &response);
  });
  if (!status.ok()) return status;
  return response;
}

absl::StatusOr<Handle> TensorClient::Upload(const v1::Tensor& tensor,
                                            const CallOptions& options) const {
  if (tensor.has_handle() || tensor.has_shared()) {
    return absl::InvalidArgumentError("Upload takes a tensor whose bytes are in its data");
  }
  v1::UploadResponse response;
  const absl::Status status = connection_->Call(options, [&](grpc::ClientContext* context) {
    const auto writer = connection_->stub->Upload(context, &response);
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
  });
  if (!status.ok()) return status;
  return Handle{response.handle()};
}

absl::StatusOr<v1::Tensor> TensorClient::DownloadTensor(const Handle& handle,
                                                        const CallOptions& options) const {
  v1::DownloadRequest request;
  request.set_handle(handle.id);
  v1::Tensor tensor;
  const absl::Status status = connection_->Call(options, [&](grpc::ClientContext* context) {
    const auto reader = connection_->stub->Download(context, request);
    v1::DownloadResponse piece;
    for (bool first = true; reader->Read(&piece); first = false) {
      if (first) tensor = DescriptionOf(piece.tensor());
      tensor.mutable_data()->append(piece.tensor().data());
    }
    return reader->Finish();
  });
  if (!status.ok()) return status;
  if (const absl::Status whole = CheckDense(tensor); !whole.ok()) {
    return absl::DataLossError(absl::StrCat("the download is damaged: ", whole.message()));
  }
  return tensor;
}

absl::Status TensorClient::Release(const std::vector<Handle>& handles,
                                   const CallOptions& options) const {
  v1::ReleaseRequest request;
  for (const Handle& handle : handles) request.add_handles(handle.id);
  v1::ReleaseResponse response;
  return connection_->Call(options, [&](grpc::ClientContext* context) {
    return connection_->stub->Release(context, request, &response);
  });
}

absl::StatusOr<v1::DescribeResponse> TensorClient::Describe(const CallOptions& options) const {
  v1::DescribeResponse response;
  const absl::Status status = connection_->Call(options, [&](grpc::ClientContext* context) {
    return connection_->stub->Describe(context, v1::DescribeRequest(), &response);
  });
  if (!status.ok()) return status;
  return response;
}

}  // namespace pixmill::client
