// What libjpeg alone makes of a file, for the host's own decoders to match.
#pragma once

#include <random>
#include <string>

#include "tests/support/sample_images.h"

namespace pixmill::samples {

struct LibjpegResult {
  bool refused = false;
  std::string message;
  // RGB.
  File pixels;
};
LibjpegResult DecodeWithLibjpeg(const File& file);

// A sound file as a progressive one, with random bands, bits, order and restart markers. Unless it
// is `complete`, the last scans are left out.
File WithRandomScans(const File& file, bool complete, std::mt19937& random);

// DecodeJpeg() leaves a short scan to libjpeg, but counts the bytes that follow it.
inline File Padded(const File& file) { return file + File(8192, 'x'); }

}  // namespace pixmill::samples
