// Single elements on the host, for the few numbers that parameterise a kernel.
#pragma once

#include <cstdint>

#include "server/base/tensor.h"

namespace pixmill {

double LoadElement(DataType dtype, const uint8_t* at);
// Rounds half to even and saturates, as the contract's operators do.
void StoreElement(DataType dtype, double value, uint8_t* at);

}  // namespace pixmill
