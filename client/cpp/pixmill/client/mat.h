// Copies between cv::Mat and the contract's Tensor. Channels keep their order: pixmill decodes to
// RGB unless told otherwise, where OpenCV's habit is BGR.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "opencv2/core/mat.hpp"
#include "pixmill/v1/tensor.pb.h"

namespace pixmill::client {

// The shape is the Mat's sizes, then its channels if it has several. It need not be continuous.
absl::StatusOr<v1::Tensor> ToTensor(const cv::Mat& mat);

// The same elements under another shape, such as a bias of rank 1, which no Mat has.
absl::StatusOr<v1::Tensor> ToTensor(const cv::Mat& mat, const std::vector<int64_t>& shape);

// What becomes of a tensor's last axis in a Mat.
enum class LastAxis {
  kAuto,  // Channels for [H,W,C] with C up to 4, so that [3,224,224] keeps three dimensions.
  kChannels,
  kDimension,
};

// The Mat owns its bytes. With fewer than two dimensions it is one column. Quantization is dropped.
absl::StatusOr<cv::Mat> ToMat(const v1::Tensor& tensor, LastAxis last_axis = LastAxis::kAuto);

}  // namespace pixmill::client
