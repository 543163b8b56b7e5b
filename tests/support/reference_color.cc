#include "tests/support/reference_color.h"

#include <algorithm>
#include <cmath>

#include "tests/support/reference_image.h"

namespace pixmill::test {

Array WithPlanes(const Array& input, const std::function<void(Planes&)>& change) {
  Array images = AsImages(input);
  const int64_t channels = images.desc.shape[3];
  const int64_t pixels = Width(images) * Height(images);
  for (int64_t n = 0; n < images.desc.shape[0]; ++n) {
    Planes planes(channels < 3 ? 1 : 3, std::vector<double>(pixels));
    const auto each = [&](const auto& visit) {
      for (int64_t c = 0; c < std::ssize(planes); ++c) {
        for (int64_t i = 0; i < pixels; ++i) {
          visit(planes[c][i], images.values[(n * pixels + i) * channels + c]);
        }
      }
    };
    each([](double& in_plane, double in_image) { in_plane = in_image; });
    change(planes);
    each([](double in_plane, double& in_image) { in_image = in_plane; });
  }
  Array output{input.desc, std::move(images.values)};
  return IsFloat(input.desc.dtype) ? Inexact(std::move(output), input) : output;
}

double GreyAt(const Planes& planes, size_t pixel, bool bytes) {
  if (planes.size() == 1) return planes[0][pixel];
  const double r = planes[0][pixel];
  const double g = planes[1][pixel];
  const double b = planes[2][pixel];
  return bytes ? std::floor((19595 * r + 38470 * g + 7471 * b) / 65536 + 0.5)
               : 0.2989 * r + 0.587 * g + 0.114 * b;
}

double Enhanced(double base, double value, double factor, bool bytes) {
  if (!bytes) return std::clamp(base + factor * (value - base), 0.0, 1.0);
  // Pillow rounds the product, and then the sum, to a float.
  const double product = Stored(kF32, Stored(kF32, factor) * (value - base));
  return std::floor(std::clamp(Stored(kF32, base + product), 0.0, 255.0));
}

Array ColorImage(const TensorDesc& desc) {
  return Arbitrary(desc, 0, IsFloat(desc.dtype) ? 1 : 255);
}

std::vector<Case> OnColorImages(const std::string& step) {
  std::vector<PixelFormat> formats = {{kU8, 3}, {kU8, 1}, {kF32, 4}};
  if (WideSweep()) {
    formats.clear();
    for (const DataType dtype : {kU8, kF16, kBf16, kF32}) {
      for (const int64_t channels : {1, 2, 3, 4}) formats.push_back({dtype, channels});
    }
  }
  std::vector<Case> cases;
  for (const auto& [dtype, channels] : formats) {
    // Narrow ranges differ from image to image, as their measures must.
    const double white = IsFloat(dtype) ? 1 : 255;
    Array two = Arbitrary({dtype, {2, 37, 67, channels}}, 0.3 * white, 0.9 * white);
    const Array dark = Arbitrary({dtype, {37, 67, channels}}, 0.1 * white, 0.4 * white);
    std::ranges::copy(dark.values, two.values.begin());
    cases.push_back({{step}, {two}});
    cases.push_back({{step}, {ColorImage({dtype, {1, 1, channels}})}});
    cases.push_back({{step}, {Zeros({dtype, {0, 4, 5, channels}})}});
  }
  const Array image = ColorImage({kU8, {33, 70, 3}});
  cases.push_back({{step}, {ColorImage({kU8, {40, 50}})}});
  cases.push_back({{step}, {WithGaps(image, 0, 1)}});
  cases.push_back({{step}, {WithGaps(image, 2, 1)}});
  cases.push_back({{"flip { horizontal: true }", step, "crop { x: 3 y: 1 width: 65 height: 30 }",
                    "flip { vertical: true }"},
                   {image}});
  cases.push_back({{"crop { x: 0 y: 1 width: 70 height: 32 }", step}, {image}});
  cases.push_back({{"transpose {}", step}, {image}});
  return cases;
}

}  // namespace pixmill::test
