#include "pixmill/client/client.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace pixmill::client {
namespace {

absl::StatusOr<std::map<std::string, v1::Tensor>> TensorsOf(const Inputs& inputs) {
  std::map<std::string, v1::Tensor> tensors;
  for (const auto& [name, input] : inputs) {
    auto tensor = input.AsTensor();
    if (!tensor.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("input \"", absl::CEscape(name), "\": ", tensor.status().message()));
    }
    tensors[name] = *std::move(tensor);
  }
  return tensors;
}

absl::StatusOr<cv::Mat> FirstOutput(const TensorClient& client,
                                    absl::StatusOr<v1::RunRequest> request,
                                    const CallOptions& options) {
  if (!request.ok()) return request.status();
  if (options.seed) request->mutable_draws()->set_seed(*options.seed);  // Spares Run() a copy.
  const auto response = client.Run(*request, options);
  if (!response.ok()) return response.status();
  if (response->outputs().empty()) return absl::DataLossError("the response has no output");
  return ToMat(response->outputs(0));
}

}  // namespace

Input::Input(const Handle& handle) { value_.emplace<v1::Tensor>().set_handle(handle.id); }

absl::StatusOr<v1::Tensor> Input::AsTensor() const {
  if (const auto* mat = std::get_if<cv::Mat>(&value_)) return ToTensor(*mat);
  return std::get<v1::Tensor>(value_);
}

absl::StatusOr<v1::RunRequest> MakeRequest(const Steps& steps, const Inputs& inputs) {
  auto tensors = TensorsOf(inputs);
  if (!tensors.ok()) return tensors.status();
  v1::RunRequest request;
  request.mutable_steps()->Add(steps.begin(), steps.end());
  for (auto& [name, tensor] : *tensors) (*request.mutable_inputs())[name] = std::move(tensor);
  return request;
}

absl::StatusOr<v1::RunRequest> MakeGraphRequest(const std::vector<Graph>& outputs,
                                                const Inputs& inputs) {
  auto tensors = TensorsOf(inputs);
  if (!tensors.ok()) return tensors.status();
  return BuildRequest(outputs, *std::move(tensors));
}

absl::StatusOr<cv::Mat> Client::Run(const Steps& steps, const Inputs& inputs,
                                    const CallOptions& options) const {
  return FirstOutput(*this, MakeRequest(steps, inputs), options);
}

absl::StatusOr<cv::Mat> Client::Run(const Graph& graph, const Inputs& inputs,
                                    const CallOptions& options) const {
  return FirstOutput(*this, MakeGraphRequest({graph}, inputs), options);
}

absl::StatusOr<cv::Mat> Client::Run(std::string_view steps_json, const Inputs& inputs,
                                    const CallOptions& options) const {
  const auto steps = ParseSteps(steps_json);
  if (!steps.ok()) return steps.status();
  return Run(*steps, inputs, options);
}

absl::StatusOr<OwnedHandle> Client::Hold(const cv::Mat& mat, const CallOptions& options) const {
  const auto tensor = ToTensor(mat);
  if (!tensor.ok()) return tensor.status();
  return Hold(*tensor, options);
}

absl::StatusOr<Handle> Client::Upload(const cv::Mat& mat, const CallOptions& options) const {
  const auto tensor = ToTensor(mat);
  if (!tensor.ok()) return tensor.status();
  return Upload(*tensor, options);
}

absl::StatusOr<cv::Mat> Client::Download(const Handle& handle, const CallOptions& options) const {
  const auto tensor = DownloadTensor(handle, options);
  if (!tensor.ok()) return tensor.status();
  return ToMat(*tensor);
}

}  // namespace pixmill::client
