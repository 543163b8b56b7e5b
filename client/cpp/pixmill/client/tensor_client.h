// The daemon's calls on the contract's own messages. It needs no OpenCV; client.h adds cv::Mat.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pixmill/client/error.h"
#include "pixmill/client/tensor.h"
#include "pixmill/v1/service.pb.h"

namespace pixmill::client {

inline constexpr char kDefaultAddress[] = "127.0.0.1:50051";

struct ClientOptions {
  // For each call that sets none of its own. Unset waits for ever.
  std::optional<std::chrono::milliseconds> timeout;
};

struct CallOptions {
  std::optional<std::chrono::milliseconds> timeout;
};

// Calls block, and any number of threads may make them at once. Copies share one connection, which
// opens on first use and again after a break. While no daemon answers, calls are UNAVAILABLE.
class TensorClient {
 public:
  // `address` is HOST:PORT or unix:PATH.
  explicit TensorClient(const std::string& address = kDefaultAddress,
                        const ClientOptions& options = {});

  absl::StatusOr<v1::RunResponse> Run(const v1::RunRequest& request,
                                      const CallOptions& options = {}) const;

  // Keeps a tensor in the daemon until it is released or has long been unused. It travels in
  // pieces, so it may be larger than a request.
  absl::StatusOr<Handle> Upload(const v1::Tensor& tensor, const CallOptions& options = {}) const;
  absl::StatusOr<v1::Tensor> DownloadTensor(const Handle& handle,
                                            const CallOptions& options = {}) const;
  // Unknown handles are ignored.
  absl::Status Release(const std::vector<Handle>& handles, const CallOptions& options = {}) const;

  absl::StatusOr<v1::DescribeResponse> Describe(const CallOptions& options = {}) const;

 private:
  struct Connection;
  std::shared_ptr<const Connection> connection_;
};

}  // namespace pixmill::client
