// What the references of the operators that adjust colours share.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tests/support/op_tester.h"

namespace pixmill::test {

// One image's colours without its alpha: one plane, or three, each row-major.
using Planes = std::vector<std::vector<double>>;

// Changes each image's planes, and keeps its alpha. Bytes must be exact.
Array WithPlanes(const Array& input, const std::function<void(Planes&)>& change);

// Pillow's for bytes, and torchvision's for floats.
double GreyAt(const Planes& planes, size_t pixel, bool bytes);
double Enhanced(double base, double value, double factor, bool bytes);

// Over all levels for bytes, and from 0 to 1 for floats.
Array ColorImage(const TensorDesc& desc);
// The step on each kind of image that takes another path through a kernel.
std::vector<Case> OnColorImages(const std::string& step);

}  // namespace pixmill::test
