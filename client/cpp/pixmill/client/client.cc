#include "pixmill/client/client.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace pixmill::client {

Input::Input(const Handle& handle) { value_.emplace<v1::Tensor>().set_handle(handle.id); }

absl::StatusOr<v1::Tensor> Input::AsTensor() const {
  if (const auto* mat = std::get_if<cv::Mat>(&value_)) return ToTensor(*mat);
  return std::get<v1::Tensor>(value_);
}

absl::StatusOr<v1::RunRequest> MakeRequest(const Steps& steps, const Inputs& inputs) {
  v1::RunRequest request;
  request.mutable_steps()->Add(steps.begin(), steps.end());
  for (const auto& [name, input] : inputs) {
    auto tensor = input.AsTensor();
    if (!tensor.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("input \"", absl::CEscape(name), "\": ", tensor.status().message()));
    }
    (*request.mutable_inputs())[name] = *std::move(tensor);
  }
  return request;
}

absl::StatusOr<cv::Mat> Client::Run(const Steps& steps, const Inputs& inputs,
                                    const CallOptions& options) const {
  const auto request = MakeRequest(steps, inputs);
  if (!request.ok()) return request.status();
  const auto response = Run(*request, options);
  if (!response.ok()) return response.status();
  if (response->outputs().empty()) return absl::DataLossError("the response has no output");
  return ToMat(response->outputs(0));
}

absl::StatusOr<cv::Mat> Client::Run(std::string_view steps_json, const Inputs& inputs,
                                    const CallOptions& options) const {
  const auto steps = ParseSteps(steps_json);
  if (!steps.ok()) return steps.status();
  return Run(*steps, inputs, options);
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
