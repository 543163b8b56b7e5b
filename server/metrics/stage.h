#pragma once

#include <array>

namespace pixmill {

// The parts of a request's time, in the order that it meets them.
enum class Stage { kHostQueue, kDecode, kCompile, kQueue, kUpload, kKernels, kDownload, kEncode };

// As metrics and the log call them, in the same order.
inline constexpr std::array kStageNames = {"host_queue", "decode",  "compile",  "queue",
                                           "upload",     "kernels", "download", "encode"};

}  // namespace pixmill
