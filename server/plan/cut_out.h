#pragma once

#include <optional>

#include "server/plan/builder.h"

namespace pixmill {

// `view` is of a dense [H,W,C] image. If it shows a smaller rectangle of it, in any orientation,
// gives that, and changes the view to show the same elements of a dense copy of the rectangle.
std::optional<Rectangle> CutOut(const Shape& image, View& view);

}  // namespace pixmill
