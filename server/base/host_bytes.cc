#include "server/base/host_bytes.h"

#include <algorithm>
#include <cstdlib>

namespace pixmill {

StatusOr<HostBytes> HostBytes::OnHeap(int64_t size) {
  auto* data = static_cast<uint8_t*>(std::malloc(std::max<int64_t>(size, 1)));
  if (data == nullptr) {
    return absl::ResourceExhaustedError(StrCat("no host memory for ", size, " bytes"));
  }
  return HostBytes(std::shared_ptr<uint8_t>(data, std::free), size);
}

}  // namespace pixmill
