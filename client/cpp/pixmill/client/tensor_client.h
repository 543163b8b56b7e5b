// The daemon's calls on the contract's own messages. It needs no OpenCV; client.h adds cv::Mat.
#pragma once

#include <functional>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pixmill/client/error.h"
#include "pixmill/client/options.h"
#include "pixmill/client/tensor.h"
#include "pixmill/v1/service.pb.h"

namespace pixmill::client {

namespace internal {
class Session;
}

inline constexpr char kDefaultAddress[] = "127.0.0.1:50051";

// Any number of threads may make calls at once. Copies share their connections, which open on first
// use and again after a break. While no daemon answers, calls are UNAVAILABLE; a wrong address or
// option makes them INVALID_ARGUMENT. The last copy's end waits for the calls in flight.
//
// Calls take turns over the healthy replicas. Those that make or use a handle or shared memory all
// take one connection to one replica, for as long as it lasts.
class TensorClient {
 public:
  using Callback = std::function<void(absl::StatusOr<v1::RunResponse>)>;

  // `address` is HOST:PORT or unix:PATH, or several with commas between. Each address of a DNS name
  // is a replica too.
  explicit TensorClient(const std::string& address = kDefaultAddress,
                        const ClientOptions& options = {});

  absl::StatusOr<v1::RunResponse> Run(const v1::RunRequest& request,
                                      const CallOptions& options = {}) const;

  // These copy the request and return. They wait for the daemon only to choose the replica for
  // handles, or to register shared memory again. `done` runs once, on a thread of the client's: it
  // may start calls, but must not wait for an asynchronous one.
  void RunAsync(const v1::RunRequest& request, const CallOptions& options, Callback done) const;
  std::future<absl::StatusOr<v1::RunResponse>> RunAsync(const v1::RunRequest& request,
                                                        const CallOptions& options = {}) const;

  // Keeps a tensor in the daemon until it is released or has long been unused. It travels in
  // pieces, so it may be larger than a request.
  absl::StatusOr<Handle> Upload(const v1::Tensor& tensor, const CallOptions& options = {}) const;
  absl::StatusOr<v1::Tensor> DownloadTensor(const Handle& handle,
                                            const CallOptions& options = {}) const;
  // Unknown handles are ignored.
  absl::Status Release(const std::vector<Handle>& handles, const CallOptions& options = {}) const;

  // Upload(), for a handle that releases itself.
  absl::StatusOr<OwnedHandle> Hold(const v1::Tensor& tensor, const CallOptions& options = {}) const;
  // The same for a handle at hand, such as a kept output's.
  OwnedHandle Own(Handle handle) const;

  absl::StatusOr<v1::DescribeResponse> Describe(const CallOptions& options = {}) const;
  // What the bytes of an image file hold, without decoding them.
  absl::StatusOr<v1::ProbeResponse> Probe(std::string file, const CallOptions& options = {}) const;

  // For the library's other parts.
  const std::shared_ptr<internal::Session>& session() const { return session_; }

 private:
  std::shared_ptr<internal::Session> session_;
};

}  // namespace pixmill::client
