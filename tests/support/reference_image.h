// What the references of operators on images share. An image here is [N,H,W,C].
#pragma once

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "pixmill/v1/ops.pb.h"
#include "tests/support/array.h"

namespace pixmill::test {

// From [H,W] or [H,W,C], and back.
Array AsImages(Array input);
Array WithRank(Array images, int rank);

int64_t Height(const Array& image);
int64_t Width(const Array& image);
TensorDesc Sized(const Array& image, int64_t width, int64_t height);

// Half to even.
int64_t Round(double value);
int64_t Floor(double value);

// Saturates exact values without rounding them, and gives them the contract's tolerance.
Array Inexact(Array output, const Array& input);

double FillOf(const google::protobuf::RepeatedField<double>& fill, const Array& image,
              int64_t channel);
// The pixel that index `i` reads, or -1 for the border value.
int64_t Bordered(int64_t i, int64_t size, v1::Sampling::Border border);
Array Window(const Array& image, int64_t x, int64_t y, int64_t width, int64_t height,
             const google::protobuf::RepeatedField<double>& fill);

// Source indices along one axis, as Bordered() gives them, with their weights.
using Taps = std::vector<std::pair<int64_t, double>>;

double Tent(double x);
double Keys(double x, double a);
Taps TapsAround(double at, v1::Sampling::Interpolation interpolation, int64_t size,
                v1::Sampling::Border border);
double Weighted(const Array& image, int64_t n, const Taps& rows, const Taps& columns,
                int64_t channel, double outside);
// Index i along the axis becomes the sum of taps[i], unrounded. The border value is 0.
Array FilteredAlong(const Array& image, int axis, const std::vector<Taps>& taps);

// Of one of Pillow's smooth filters, for an output that covers `step` pixels around `centre`.
Taps PillowTaps(v1::Resize::Filter filter, double centre, double step, int64_t size);
// FilteredAlong() as Pillow does it for UINT8: weights of 22 fractional bits, and halves round up.
Array PillowPass(const Array& image, int axis, std::vector<Taps> taps);
// The axes in the order of the passes that take the image to this size.
std::array<int, 2> PassAxes(v1::Resize::PassOrder order, const Array& image, int64_t width,
                            int64_t height);

}  // namespace pixmill::test
