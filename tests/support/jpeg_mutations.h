// Damaged JPEG files.
#pragma once

#include <random>

#include "tests/support/sample_images.h"

namespace pixmill::test {

// A baseline JPEG with a few bytes changed, added or lost; mostly in its scan, never in its size.
samples::File Mutated(samples::File file, std::mt19937& random);

}  // namespace pixmill::test
