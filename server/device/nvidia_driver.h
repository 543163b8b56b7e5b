// Container toolkits and some installers bring NVIDIA's OpenCL library without the .icd file that
// tells the ICD loader of it.
#pragma once

#include <vector>

#include "server/device/opencl.h"

namespace pixmill {

// Appends that library's platforms unless they are in `platforms` already, or the user has chosen
// the drivers with OCL_ICD_VENDORS. They come last, so that no other device's index changes.
void AddUnlistedNvidia(std::vector<cl::Platform>& platforms);

}  // namespace pixmill
