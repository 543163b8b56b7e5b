// An operator may offer a way to do a step on the device that can find, as it runs, that it cannot.
// The request is then planned again, and all its remaining steps take the host's way.
#pragma once

#include <cstdint>
#include <functional>

namespace pixmill {

enum class Way { kHost, kDevice };

struct Offer {
  // The operator's field number in pixmill.v1.Step.
  int op = 0;
  // In proportion to the step's time, among steps of that operator. 0 if only the host can do it.
  int64_t effort = 0;
};

struct Choice {
  int step = -1;
  Offer offer;
  Way way = Way::kHost;
};

// Asked once for each step that can go either way.
using WayChooser = std::function<Way(const Offer&)>;

}  // namespace pixmill
