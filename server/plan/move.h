// Makes a strided view dense, with whichever kernel keeps both its loads and its stores wide.
#pragma once

#include "server/plan/pixel_program.h"

namespace pixmill {

// One launch, which also applies `program` and stores a `dtype`. If `source` is the last view of
// a square intermediate that is being transposed, the result takes its place.
View RecordMove(PlanBuilder& builder, View source, const PixelProgram& program, DataType dtype);

}  // namespace pixmill
