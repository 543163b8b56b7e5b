// The Prometheus series. Every label value comes from the daemon, never from a client.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "server/base/clock.h"
#include "server/base/status.h"
#include "server/metrics/breakdown.h"
#include "server/metrics/stage.h"

namespace pixmill {

// Thread-safe. Devices are numbered from 0 in the order of AddDevice().
class Metrics {
 public:
  enum class Protocol { kGrpc, kHttp };
  enum class Direction { kReceived, kSent, kUploaded, kDownloaded };

  // The labels of a request that brings its own steps, and of one whose token has no name.
  static constexpr char kOwnSteps[] = "(steps)";
  static constexpr char kUnnamedToken[] = "(unnamed)";
  // A value that was not declared counts as Breakdown::kUnknown.
  struct RequestLabels {
    std::string_view method;
    std::string_view pipeline;
    std::string_view token;
  };

  struct DeviceState {
    bool healthy = false;
    int64_t queue_depth = 0;
    int64_t programs = 0;
    int64_t workspace_bytes = 0;
    int64_t slab_bytes = 0;
    int64_t held_bytes = 0;
    int64_t pinned_bytes = 0;
    int64_t limit_bytes = 0;
    int64_t held_limit_bytes = 0;
    double busy_seconds = 0;
  };
  struct EngineState {
    int64_t handles = 0;
    int64_t regions = 0;
    int64_t region_bytes = 0;
    int64_t queued_bytes = 0;
    int64_t queued_limit_bytes = 0;
    int64_t plans_reused = 0;
    int64_t plans_made = 0;
  };

  Metrics();
  ~Metrics();
  Metrics(const Metrics&) = delete;
  Metrics& operator=(const Metrics&) = delete;

  // Only before any other call.
  void AddDevice(int index, const std::string& name);

  void SetPipelineNames(const std::set<std::string>& names);
  void SetTokenNames(const std::set<std::string>& names);
  void RequestEnded(const RequestLabels& labels, const RequestTotals& totals);
  void OversizedRequest(Protocol protocol);
  void ItemsEnded(int64_t succeeded, int64_t failed);
  void StageEnded(Stage stage, Duration duration);
  void BytesMoved(Direction direction, int64_t bytes);
  void BatchRan(int size, int launches);
  void ProgramBuilt(const std::string& outcome, Duration duration);
  void ImagesDecoded(int on_host, int on_device);
  void ImagesEncoded(int on_host, int on_device);
  void DeviceLost(int device);
  void SetDeviceState(int device, const DeviceState& state);
  void SetEngineState(const EngineState& state);
  void SetConnections(int64_t connections);
  void SetHttpConnections(int64_t connections);
  void HttpAnswered(int status);
  void SetPipelines(int serving, int broken);

  // In Prometheus's text format.
  std::string Page() const;

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace pixmill
