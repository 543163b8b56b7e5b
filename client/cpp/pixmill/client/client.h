// pixmill for programs that use OpenCV.
//
//   const pixmill::client::Client client("127.0.0.1:50051");
//   absl::StatusOr<cv::Mat> turned = client.Run(R"([{"transpose": {}}])", {{"image", image}});
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "absl/status/statusor.h"
#include "opencv2/core/mat.hpp"
#include "pixmill/client/batch.h"
#include "pixmill/client/geometry.h"
#include "pixmill/client/graph.h"
#include "pixmill/client/json.h"
#include "pixmill/client/mat.h"
#include "pixmill/client/shared_memory.h"
#include "pixmill/client/stream.h"
#include "pixmill/client/tensor_client.h"

namespace pixmill::client {

// One input of a request: pixels, a tensor that the daemon holds, or any Tensor message.
class Input {
 public:
  // NOLINTBEGIN(google-explicit-constructor): so that a call reads {{"x", mat}, {"w", handle}}.
  Input(cv::Mat mat) : value_(std::move(mat)) {}
  Input(v1::Tensor tensor) : value_(std::move(tensor)) {}
  Input(const Handle& handle);
  Input(const OwnedHandle& handle) : Input(handle ? *handle : Handle()) {}
  // NOLINTEND(google-explicit-constructor)

  absl::StatusOr<v1::Tensor> AsTensor() const;

 private:
  std::variant<cv::Mat, v1::Tensor> value_;
};

using Inputs = std::map<std::string, Input>;

// A request to which the caller can add outputs, an id or a priority.
absl::StatusOr<v1::RunRequest> MakeRequest(const Steps& steps, const Inputs& inputs);

// The same for graphs, with an output for each.
absl::StatusOr<v1::RunRequest> MakeGraphRequest(const std::vector<Graph>& outputs,
                                                const Inputs& inputs);

class Client : public TensorClient {
 public:
  using TensorClient::Hold;
  using TensorClient::Run;
  using TensorClient::TensorClient;
  using TensorClient::Upload;

  // The last step's output, as ToMat() gives it.
  absl::StatusOr<cv::Mat> Run(const Steps& steps, const Inputs& inputs,
                              const CallOptions& options = {}) const;
  absl::StatusOr<cv::Mat> Run(std::string_view steps_json, const Inputs& inputs,
                              const CallOptions& options = {}) const;
  absl::StatusOr<cv::Mat> Run(const Graph& graph, const Inputs& inputs,
                              const CallOptions& options = {}) const;

  absl::StatusOr<OwnedHandle> Hold(const cv::Mat& mat, const CallOptions& options = {}) const;
  absl::StatusOr<Handle> Upload(const cv::Mat& mat, const CallOptions& options = {}) const;
  absl::StatusOr<cv::Mat> Download(const Handle& handle, const CallOptions& options = {}) const;
};

}  // namespace pixmill::client
