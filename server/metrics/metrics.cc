#include "server/metrics/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <mutex>
#include <vector>

#include "server/metrics/process.h"

namespace pixmill {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Gauge;
using prometheus::Histogram;

}  // namespace

struct Metrics::Series {
  Family<Counter>& Counters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }
  Family<Gauge>& Gauges(const char* name, const char* help) {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry);
  }
  Family<Histogram>& Histograms(const char* name, const char* help) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
  }

  prometheus::Registry registry;
  Histogram& request_duration =
      Histograms("pixmill_request_duration_seconds", "Time from a request's arrival to its answer.")
          .Add({}, LatencyBuckets());
  Histogram& batch_size =
      Histograms("pixmill_batch_size", "Requests in each batch that ran.")
          .Add({}, Histogram::BucketBoundaries{1, 2, 4, 8, 16, 32, 64, 128, 256, 512});
  Counter& launches = Counters("pixmill_kernel_launches_total", "Kernel launches.").Add({});
  Family<Counter>& builds =
      Counters("pixmill_program_builds_total", "Kernels compiled, loaded from disk, or failed.");
  Counter& build_seconds =
      Counters("pixmill_program_build_seconds_total", "Time spent building kernels.").Add({});
  Gauge& handles = Gauges("pixmill_handles", "Tensors held by handle.").Add({});
  Gauge& regions = Gauges("pixmill_regions", "Shared memory regions registered.").Add({});
  Gauge& region_bytes = Gauges("pixmill_region_bytes", "Shared memory registered.").Add({});
  Gauge& queued = Gauges("pixmill_queued_bytes", "Host memory of accepted requests.").Add({});
  Gauge& queued_limit =
      Gauges("pixmill_queued_limit_bytes", "The cap on accepted requests' memory.").Add({});
  Gauge& connections = Gauges("pixmill_connections", "Open gRPC connections.").Add({});
  Gauge& http_connections = Gauges("pixmill_http_connections", "Open HTTP connections.").Add({});
  Family<Counter>& http_responses =
      Counters("pixmill_http_responses_total", "Answers on the HTTP port, by status.");
  Family<Gauge>& pipelines = Gauges("pixmill_pipelines", "Pipelines served, and broken files.");
  Family<Counter>& decoded = Counters("pixmill_images_decoded_total", "Image files, by decoder.");
  Counter& decoded_on_host = decoded.Add({{"decoder", "host"}});
  Counter& decoded_on_device = decoded.Add({{"decoder", "device"}});
  Family<Counter>& encoded = Counters("pixmill_images_encoded_total", "Image files, by encoder.");
  Counter& encoded_on_host = encoded.Add({{"encoder", "host"}});
  Counter& encoded_on_device = encoded.Add({{"encoder", "device"}});
  Family<Counter>& items = Counters("pixmill_items_total", "Items of answered batch calls.");
  Counter& items_succeeded = items.Add({{"outcome", "ok"}});
  Counter& items_failed = items.Add({{"outcome", "failed"}});
  Family<Counter>& plans = Counters("pixmill_item_plans_total", "Plans for batch calls' items.");
  Counter& plans_reused = plans.Add({{"outcome", "reused"}});
  Counter& plans_made = plans.Add({{"outcome", "made"}});
  Family<Gauge>& healthy = Gauges("pixmill_device_healthy", "0 while the device is being rebuilt.");
  Family<Counter>& losses =
      Counters("pixmill_device_losses_total", "Times that the device was lost or hung.");
  Family<Gauge>& held_limit = Gauges("pixmill_held_limit_bytes", "The cap on held tensors.");
  Family<Gauge>& device_info = Gauges("pixmill_device_info", "The devices in use.");
  Family<Gauge>& queue_depth = Gauges("pixmill_queue_depth", "Requests waiting for a queue.");
  Family<Gauge>& programs = Gauges("pixmill_programs", "Compiled kernels in memory.");
  Family<Gauge>& memory = Gauges("pixmill_device_memory_bytes", "Device memory reserved, by use.");
  Family<Gauge>& memory_limit =
      Gauges("pixmill_device_memory_limit_bytes", "The cap on device memory.");
  Family<Gauge>& held = Gauges("pixmill_held_bytes", "The part of the slabs that tensors fill.");
  Family<Gauge>& pinned = Gauges("pixmill_pinned_memory_bytes", "Pinned host memory reserved.");
  Family<Counter>& busy = Counters("pixmill_device_busy_seconds_total",
                                   "Time during which the device had a batch in flight.");

  Family<Counter>& oversized =
      Counters("pixmill_oversized_requests_total", "Requests over max-request-bytes.");
  Counter& oversized_grpc = oversized.Add({{"protocol", "grpc"}});
  Counter& oversized_http = oversized.Add({{"protocol", "http"}});
  Breakdown by_method{registry,
                      "method",
                      {"Run", "RunStream", "RunBatch", "ModelInfer", "ModelStreamInfer", "HTTP"}};
  Breakdown by_pipeline{registry, "pipeline", {kOwnSteps}};
  Breakdown by_token{registry, "token", {kUnnamedToken}};

  std::vector<Counter*> requests;  // By status code.
  std::vector<Histogram*> stages;
  std::vector<Counter*> flows;
  std::vector<std::string> devices;
  std::mutex device_state;
};

Metrics::Metrics() : series_(std::make_unique<Series>()) {
  // Every series exists from the start, so that rate() sees its first increase.
  auto& requests = series_->Counters("pixmill_requests_total", "Requests answered, by status.");
  for (int code = 0; code <= static_cast<int>(absl::StatusCode::kUnauthenticated); ++code) {
    series_->requests.push_back(
        &requests.Add({{"code", absl::StatusCodeToString(static_cast<absl::StatusCode>(code))}}));
  }
  auto& stages = series_->Histograms("pixmill_stage_duration_seconds",
                                     "Time that a request, or its batch, spent in each stage.");
  for (const char* stage : kStageNames) {
    series_->stages.push_back(&stages.Add({{"stage", stage}}, LatencyBuckets()));
  }
  auto& flows = series_->Counters("pixmill_bytes_total",
                                  "Bytes from and to clients, and to and from devices.");
  for (const char* direction : {"received", "sent", "uploaded", "downloaded"}) {
    series_->flows.push_back(&flows.Add({{"flow", direction}}));
  }
  for (const char* outcome : {"compiled", "loaded", "failed"}) {
    series_->builds.Add({{"outcome", outcome}});
  }
  for (const int status : {200, 400, 401, 404, 405, 408, 413, 431, 499, 500, 503}) {
    series_->http_responses.Add({{"status", StrCat(status)}});
  }
  SetPipelines(0, 0);
  series_->Gauges("pixmill_build_info", "The daemon's version.")
      .Add({{"version", PIXMILL_VERSION}})
      .Set(1);
}

Metrics::~Metrics() = default;

void Metrics::AddDevice(int index, const std::string& name) {
  series_->devices.push_back(StrCat(index));
  series_->device_info.Add({{"device", StrCat(index)}, {"name", name}}).Set(1);
  series_->losses.Add({{"device", StrCat(index)}});
}

void Metrics::SetPipelineNames(const std::set<std::string>& names) {
  series_->by_pipeline.SetNames(names);
}

void Metrics::SetTokenNames(const std::set<std::string>& names) {
  series_->by_token.SetNames(names);
}

void Metrics::RequestEnded(const RequestLabels& labels, const RequestTotals& totals) {
  if (!totals.is_trial) {
    series_->requests.at(static_cast<size_t>(totals.code))->Increment();
    series_->request_duration.Observe(Seconds(totals.duration));
  }
  series_->by_method.Count(labels.method, totals);
  series_->by_pipeline.Count(labels.pipeline, totals);
  series_->by_token.Count(labels.token, totals);
}

void Metrics::OversizedRequest(Protocol protocol) {
  (protocol == Protocol::kGrpc ? series_->oversized_grpc : series_->oversized_http).Increment();
}

void Metrics::ItemsEnded(int64_t succeeded, int64_t failed) {
  series_->items_succeeded.Increment(static_cast<double>(succeeded));
  series_->items_failed.Increment(static_cast<double>(failed));
}

void Metrics::StageEnded(Stage stage, Duration duration) {
  series_->stages[static_cast<size_t>(stage)]->Observe(Seconds(duration));
}

void Metrics::BytesMoved(Direction direction, int64_t bytes) {
  series_->flows[static_cast<size_t>(direction)]->Increment(static_cast<double>(bytes));
}

void Metrics::BatchRan(int size, int launches) {
  series_->batch_size.Observe(size);
  series_->launches.Increment(launches);
}

void Metrics::ProgramBuilt(const std::string& outcome, Duration duration) {
  series_->builds.Add({{"outcome", outcome}}).Increment();
  series_->build_seconds.Increment(Seconds(duration));
}

void Metrics::ImagesDecoded(int on_host, int on_device) {
  if (on_host > 0) series_->decoded_on_host.Increment(on_host);
  if (on_device > 0) series_->decoded_on_device.Increment(on_device);
}

void Metrics::ImagesEncoded(int on_host, int on_device) {
  if (on_host > 0) series_->encoded_on_host.Increment(on_host);
  if (on_device > 0) series_->encoded_on_device.Increment(on_device);
}

void Metrics::DeviceLost(int device) {
  series_->losses.Add({{"device", series_->devices[device]}}).Increment();
}

void Metrics::SetDeviceState(int device, const DeviceState& state) {
  const std::lock_guard lock(series_->device_state);
  const prometheus::Labels::value_type label = {"device", series_->devices[device]};
  series_->queue_depth.Add({label}).Set(state.queue_depth);
  series_->programs.Add({label}).Set(state.programs);
  series_->memory.Add({label, {"use", "workspace"}}).Set(state.workspace_bytes);
  series_->memory.Add({label, {"use", "slabs"}}).Set(state.slab_bytes);
  series_->held.Add({label}).Set(state.held_bytes);
  series_->pinned.Add({label}).Set(state.pinned_bytes);
  series_->healthy.Add({label}).Set(state.healthy ? 1 : 0);
  if (!state.healthy) return;
  series_->memory_limit.Add({label}).Set(state.limit_bytes);
  series_->held_limit.Add({label}).Set(state.held_limit_bytes);
  Counter& busy = series_->busy.Add({label});
  busy.Increment(state.busy_seconds - busy.Value());
}

void Metrics::SetEngineState(const EngineState& state) {
  series_->handles.Set(state.handles);
  series_->regions.Set(state.regions);
  series_->region_bytes.Set(state.region_bytes);
  series_->queued.Set(state.queued_bytes);
  series_->queued_limit.Set(state.queued_limit_bytes);
  const std::lock_guard lock(series_->device_state);
  const auto raise = [](Counter& counter, int64_t total) {
    counter.Increment(static_cast<double>(total) - counter.Value());
  };
  raise(series_->plans_reused, state.plans_reused);
  raise(series_->plans_made, state.plans_made);
}

void Metrics::SetConnections(int64_t connections) { series_->connections.Set(connections); }

void Metrics::SetHttpConnections(int64_t connections) {
  series_->http_connections.Set(connections);
}

void Metrics::HttpAnswered(int status) {
  series_->http_responses.Add({{"status", StrCat(status)}}).Increment();
}

void Metrics::SetPipelines(int serving, int broken) {
  series_->pipelines.Add({{"state", "serving"}}).Set(serving);
  series_->pipelines.Add({{"state", "broken"}}).Set(broken);
}

std::string Metrics::Page() const {
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(series_->registry.Collect()) +
         serializer.Serialize(CollectProcessSeries());
}

}  // namespace pixmill
