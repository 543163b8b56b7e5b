#include "pixmill/client/geometry.h"

#include <cmath>

#include "opencv2/imgproc.hpp"

namespace pixmill::client {
namespace {

// OpenCV answers such points with a matrix that is no use, and no error.
bool IsDegenerate(const Corners& points) {
  constexpr double kSmallestSine = 1e-6;
  for (size_t i = 0; i < points.size(); ++i) {
    const cv::Point2d a = points[(i + 1) % 4] - points[i];
    const cv::Point2d b = points[(i + 2) % 4] - points[i];
    if (!(std::abs(a.cross(b)) > kSmallestSine * cv::norm(a) * cv::norm(b))) return true;
  }
  return false;
}

}  // namespace

cv::Matx23d Rotation(double degrees, cv::Point2f center, double scale) {
  return cv::getRotationMatrix2D(center, degrees, scale);
}

absl::StatusOr<cv::Matx33d> Homography(const Corners& source, const Corners& target) {
  if (IsDegenerate(source) || IsDegenerate(target)) {
    return absl::InvalidArgumentError(
        "three of the four points lie on one line, or are not finite");
  }
  return cv::Matx33d(cv::getPerspectiveTransform(source.data(), target.data()));
}

absl::StatusOr<cv::Matx33d> Homography(const Corners& source, cv::Size size) {
  if (size.width < 2 || size.height < 2) {
    return absl::InvalidArgumentError("an image needs sides of 2 or more to have four corners");
  }
  const auto right = static_cast<float>(size.width - 1);
  const auto bottom = static_cast<float>(size.height - 1);
  return Homography(source, Corners{{{0, 0}, {right, 0}, {right, bottom}, {0, bottom}}});
}

}  // namespace pixmill::client
