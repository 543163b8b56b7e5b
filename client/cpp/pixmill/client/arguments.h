// What the methods of Graph take, beside numbers and the generated option structs.
#pragma once

#include <initializer_list>
#include <iterator>
#include <utility>
#include <vector>

#include "pixmill/v1/ops.pb.h"

namespace pixmill::client {

struct Quantization {
  float scale = 1;
  int zero_point = 0;
};

// 6 or 9 values, row by row: a list, a cv::Matx23d or a cv::Matx33d.
struct Matrix {
  // NOLINTBEGIN(google-explicit-constructor): so that Warp() takes each as it is.
  Matrix(std::initializer_list<double> list) : values(list) {}
  Matrix(std::vector<double> list) : values(std::move(list)) {}
  template <typename Matx, typename = decltype(Matx::val)>
  Matrix(const Matx& matx) : values(std::begin(matx.val), std::end(matx.val)) {}
  // NOLINTEND(google-explicit-constructor)

  std::vector<double> values;
};

// For Graph::Vary(): a number that differs from item to item. A draw depends only on the seed, the
// epoch and the item's position.
using Parameter = v1::Parameter;

// Drawn from low up to high. An integer is drawn with both ends included.
Parameter Uniform(double low, double high);
// Drawn so that its logarithm is uniform. Both ends are above 0.
Parameter LogUniform(double low, double high);
Parameter Normal(double mean, double stddev);
// One of these, each as likely.
Parameter Choice(const std::vector<double>& values);
// The entry at the item's position.
Parameter PerItem(const std::vector<double>& values);

}  // namespace pixmill::client
