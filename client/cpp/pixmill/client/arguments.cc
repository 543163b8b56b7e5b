#include "pixmill/client/arguments.h"

namespace pixmill::client {

Parameter Uniform(double low, double high) {
  v1::Parameter parameter;
  parameter.mutable_uniform()->set_low(low);
  parameter.mutable_uniform()->set_high(high);
  return parameter;
}

Parameter LogUniform(double low, double high) {
  v1::Parameter parameter;
  parameter.mutable_log_uniform()->set_low(low);
  parameter.mutable_log_uniform()->set_high(high);
  return parameter;
}

Parameter Normal(double mean, double stddev) {
  v1::Parameter parameter;
  parameter.mutable_normal()->set_mean(mean);
  parameter.mutable_normal()->set_stddev(stddev);
  return parameter;
}

Parameter Choice(const std::vector<double>& values) {
  v1::Parameter parameter;
  parameter.mutable_choice()->mutable_values()->Add(values.begin(), values.end());
  return parameter;
}

Parameter PerItem(const std::vector<double>& values) {
  v1::Parameter parameter;
  parameter.mutable_per_item()->mutable_values()->Add(values.begin(), values.end());
  return parameter;
}

}  // namespace pixmill::client
