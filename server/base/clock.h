#pragma once

#include <chrono>

namespace pixmill {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = Clock::duration;

inline double Seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace pixmill
