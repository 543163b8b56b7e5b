// Files of every kind that makes a decoder spend time or memory in a way of its own.
#pragma once

#include <string>
#include <vector>

#include "tests/support/sample_images.h"

namespace pixmill::samples {

struct NamedFile {
  std::string name;
  File file;
};

// Each has about `side` squared pixels: square, as wide and as tall as its format allows.
std::vector<NamedFile> CostlyFiles(int side);

// A flat lossless image that declares so many groups of prefix codes, and uses them all.
File WebpOfManyCodes(int groups);

// A small image followed by so many empty chunks. One before them poses as a file's header, whose
// first chunk would cover the rest.
File WebpOfManyChunks(int chunks);

}  // namespace pixmill::samples
