// The move from pixels to planes, when steps or a change of type ride on it.
#pragma once

#include "server/plan/pixel_program.h"

namespace pixmill {

// Records it and gives true, if the move to the dense `output` is one.
bool RecordIfPlanes(PlanBuilder& builder, const View& source, const PixelProgram& program,
                    const View& output);

}  // namespace pixmill
