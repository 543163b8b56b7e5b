#include "pixmill/client/mat.h"

#include <algorithm>
#include <array>
#include <limits>
#include <string>

#include "absl/strings/str_cat.h"
#include "pixmill/client/tensor.h"

namespace pixmill::client {
namespace {

constexpr int kMaxMatDims = 32;

// Indexed by OpenCV's depth: CV_8U, CV_8S, CV_16U, CV_16S, CV_32S, CV_32F, CV_64F, CV_16F.
constexpr std::array<v1::Tensor::DataType, CV_DEPTH_MAX> kTypeOfDepth = {
    v1::Tensor::UINT8, v1::Tensor::INT8,    v1::Tensor::UINT16,  v1::Tensor::INT16,
    v1::Tensor::INT32, v1::Tensor::FLOAT32, v1::Tensor::FLOAT64, v1::Tensor::FLOAT16};

std::string DenseBytesOf(const cv::Mat& mat) {
  std::string bytes;
  if (mat.empty()) return bytes;
  bytes.reserve(mat.total() * mat.elemSize());
  const cv::Mat* arrays[] = {&mat, nullptr};
  uchar* run = nullptr;
  cv::NAryMatIterator runs(arrays, &run);
  for (size_t i = 0; i < runs.nplanes; ++i, ++runs) {
    bytes.append(reinterpret_cast<const char*>(run), runs.size * mat.elemSize());
  }
  return bytes;
}

}  // namespace

absl::StatusOr<v1::Tensor> ToTensor(const cv::Mat& mat) {
  std::vector<int64_t> shape(mat.size.p, mat.size.p + mat.dims);
  if (mat.channels() > 1) shape.push_back(mat.channels());
  return ToTensor(mat, shape);
}

absl::StatusOr<v1::Tensor> ToTensor(const cv::Mat& mat, const std::vector<int64_t>& shape) {
  if (mat.dims == 0) {
    return absl::InvalidArgumentError("the cv::Mat has no dimensions; did reading an image fail?");
  }
  v1::Tensor tensor;
  tensor.set_dtype(kTypeOfDepth[mat.depth()]);
  tensor.mutable_shape()->Add(shape.begin(), shape.end());
  tensor.set_data(DenseBytesOf(mat));
  if (absl::Status status = CheckDense(tensor); !status.ok()) return status;
  return tensor;
}

absl::StatusOr<cv::Mat> ToMat(const v1::Tensor& tensor, LastAxis last_axis) {
  if (absl::Status status = CheckDense(tensor); !status.ok()) return status;
  if (tensor.shape_size() > kMaxMatDims) {
    return absl::InvalidArgumentError(absl::StrCat("no cv::Mat has rank ", tensor.shape_size()));
  }
  std::vector<int> sizes;
  for (const int64_t size : tensor.shape()) {
    if (size > std::numeric_limits<int>::max()) {
      return absl::InvalidArgumentError(
          absl::StrCat("an axis of ", size, " is too long for a cv::Mat"));
    }
    sizes.push_back(static_cast<int>(size));
  }

  const bool like_image = sizes.size() == 3 && sizes[2] >= 1 && sizes[2] <= 4;
  int channels = 1;
  if (last_axis == LastAxis::kAuto ? like_image : last_axis == LastAxis::kChannels) {
    if (sizes.empty() || sizes.back() < 1 || sizes.back() > CV_CN_MAX) {
      return absl::InvalidArgumentError(
          absl::StrCat("a cv::Mat's channels need a last axis of 1 to ", CV_CN_MAX));
    }
    channels = sizes.back();
    sizes.pop_back();
  }
  if (sizes.size() < 2) sizes.resize(2, 1);

  const auto dtype = tensor.dtype() == v1::Tensor::BOOL ? v1::Tensor::UINT8 : tensor.dtype();
  const auto depth =
      std::find(kTypeOfDepth.begin(), kTypeOfDepth.end(), dtype) - kTypeOfDepth.begin();
  if (depth == CV_DEPTH_MAX) {
    return absl::InvalidArgumentError(absl::StrCat(
        "no cv::Mat holds ", v1::Tensor::DataType_Name(dtype), "; add a Convert step"));
  }
  cv::Mat mat(sizes, CV_MAKETYPE(static_cast<int>(depth), channels));
  std::copy(tensor.data().begin(), tensor.data().end(), reinterpret_cast<char*>(mat.data));
  return mat;
}

}  // namespace pixmill::client
