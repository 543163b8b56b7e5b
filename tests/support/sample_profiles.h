// ICC profiles, and files that carry them.
#pragma once

#include "tests/support/sample_images.h"

namespace pixmill::samples {

File SrgbProfile();
// Display P3's primaries.
File WideProfile(double gamma);
File GreyProfile(double gamma);
// Of RGB, or of CMYK if it has four channels.
File TableProfile(int channels);

// The profile must fit one segment.
File JpegWithProfile(const File& jpeg, const File& profile);
File PngWithProfile(const Image& image, const File& profile);

// lcms2's sRGB, in doubles and without its shortcuts, for the first three channels of each pixel.
std::vector<double> InSrgb(const File& profile, const Image& image);

}  // namespace pixmill::samples
