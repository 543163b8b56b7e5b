#include "server/metrics/breakdown.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <mutex>

namespace pixmill {

std::vector<double> LatencyBuckets() {
  return {25e-6, 50e-6, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01,
          0.025, 0.05,  0.1,  0.25,   0.5,  1,    2.5,    5,    10};
}

struct Breakdown::Families {
  Families(prometheus::Registry& registry, const std::string& label_name)
      : label(label_name),
        requests(Counters(registry, "requests_total", "Requests answered")),
        items(Counters(registry, "items_total", "Single requests and items that succeeded")),
        device_seconds(Counters(registry, "device_seconds_total", "Shares of batches' time")),
        codec_seconds(Counters(registry, "codec_seconds_total", "Time of the host's codecs")),
        durations(prometheus::BuildHistogram()
                      .Name(StrCat("pixmill_", label, "_request_duration_seconds"))
                      .Help(StrCat("Time from arrival to answer, by ", label, "."))
                      .Register(registry)) {}

  prometheus::Family<prometheus::Counter>& Counters(prometheus::Registry& registry,
                                                    const char* name, const char* help) const {
    return prometheus::BuildCounter()
        .Name(StrCat("pixmill_", label, "_", name))
        .Help(StrCat(help, ", by ", label, "."))
        .Register(registry);
  }

  const std::string label;
  prometheus::Family<prometheus::Counter>& requests;
  prometheus::Family<prometheus::Counter>& items;
  prometheus::Family<prometheus::Counter>& device_seconds;
  prometheus::Family<prometheus::Counter>& codec_seconds;
  prometheus::Family<prometheus::Histogram>& durations;
};

// One value's series, which exist for as long as it does, so that rate() sees a first increase.
class Breakdown::Row {
 public:
  Row(Families& families, const std::string& value)
      : families_(families),
        items_(families.items.Add({{families.label, value}})),
        device_seconds_(families.device_seconds.Add({{families.label, value}})),
        codec_seconds_(families.codec_seconds.Add({{families.label, value}})),
        durations_(families.durations.Add({{families.label, value}}, LatencyBuckets())) {
    using enum absl::StatusCode;
    for (const absl::StatusCode code :
         {kOk, kCancelled, kUnknown, kInvalidArgument, kDeadlineExceeded, kNotFound,
          kResourceExhausted, kFailedPrecondition, kInternal, kUnavailable, kUnauthenticated}) {
      requests_[code] = &families.requests.Add(
          {{families.label, value}, {"code", absl::StatusCodeToString(code)}});
    }
  }
  ~Row() {
    for (const auto& [code, counter] : requests_) families_.requests.Remove(counter);
    families_.items.Remove(&items_);
    families_.device_seconds.Remove(&device_seconds_);
    families_.codec_seconds.Remove(&codec_seconds_);
    families_.durations.Remove(&durations_);
  }
  Row(const Row&) = delete;
  Row& operator=(const Row&) = delete;

  void Count(const RequestTotals& request) {
    device_seconds_.Increment(Seconds(request.device_time));
    codec_seconds_.Increment(Seconds(request.codec_time));
    if (request.is_trial) return;
    requests_.at(requests_.contains(request.code) ? request.code : absl::StatusCode::kUnknown)
        ->Increment();
    items_.Increment(static_cast<double>(request.items));
    durations_.Observe(Seconds(request.duration));
  }

 private:
  Families& families_;
  // The codes that the contract names, and UNKNOWN for any other.
  std::map<absl::StatusCode, prometheus::Counter*> requests_;
  prometheus::Counter& items_;
  prometheus::Counter& device_seconds_;
  prometheus::Counter& codec_seconds_;
  prometheus::Histogram& durations_;
};

Breakdown::Breakdown(prometheus::Registry& registry, const std::string& label,
                     const std::vector<std::string>& fixed)
    : families_(std::make_unique<Families>(registry, label)) {
  fixed_[kUnknown] = std::make_shared<Row>(*families_, kUnknown);
  for (const std::string& value : fixed) fixed_[value] = std::make_shared<Row>(*families_, value);
}

Breakdown::~Breakdown() = default;

void Breakdown::SetNames(const std::set<std::string>& names) {
  const std::unique_lock lock(mutex_);
  // A name keeps the series that it has, whichever others come.
  std::erase_if(named_, [&](const auto& entry) {
    return !names.contains(entry.first) || entry.second == other_;
  });
  for (const std::string& name : names) {
    if (named_.contains(name)) continue;
    const bool has_room = named_.size() < kMostNames;
    if (!has_room && other_ == nullptr) other_ = std::make_shared<Row>(*families_, kOther);
    named_[name] = has_room ? std::make_shared<Row>(*families_, name) : other_;
  }
  if (named_.size() <= kMostNames) other_.reset();
}

void Breakdown::Count(std::string_view value, const RequestTotals& request) {
  const std::shared_lock lock(mutex_);
  for (const Rows* rows : {&named_, &fixed_}) {
    if (const auto found = rows->find(value); found != rows->end()) {
      return found->second->Count(request);
    }
  }
  fixed_.at(kUnknown)->Count(request);
}

}  // namespace pixmill
