// Matrices for Graph::Warp(). Points are (x, y), and pixel centres lie on integers.
#pragma once

#include <array>

#include "absl/status/statusor.h"
#include "opencv2/core/types.hpp"

namespace pixmill::client {

using Corners = std::array<cv::Point2f, 4>;

// Anticlockwise about a point.
cv::Matx23d Rotation(double degrees, cv::Point2f center, double scale = 1);

// Takes four points to four others. Three on one line are an error.
absl::StatusOr<cv::Matx33d> Homography(const Corners& source, const Corners& target);

// Takes four points, clockwise from the top left, to the corner pixels of an image of `size`.
absl::StatusOr<cv::Matx33d> Homography(const Corners& source, cv::Size size);

}  // namespace pixmill::client
