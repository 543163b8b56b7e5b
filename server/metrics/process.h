#pragma once

#include <prometheus/metric_family.h>

#include <vector>

namespace pixmill {

// The process_* series that Prometheus's own libraries export; prometheus-cpp has none. What /proc
// does not tell is left out.
std::vector<prometheus::MetricFamily> CollectProcessSeries();

}  // namespace pixmill
