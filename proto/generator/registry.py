"""The daemon's table of operators."""

from .declaration import Contract, camel_case


def files(contract: Contract) -> dict[str, str]:
    declarations, entries = "", ""
    for op in contract.operators:
        function = f"{camel_case(op.name)}Operator()"
        declarations += f"Operator {function};\n"
        counts = f"{op.least_inputs}, {op.most_inputs or 'INT32_MAX'}"
        images = sum(1 << position for position in op.images)
        motion = "InPlace" if op.in_place else "nullptr"
        entries += f"  add({op.number}, {function}, {counts}, {images}, {motion});\n"
    source = f"""// Generated from ops.proto.
#include "server/ops/operators.h"

#include <cstdint>

#include "server/plan/motion.h"

namespace pixmill {{

{declarations}
Operators AllOperators() {{
  Operators all;
  const auto add = [&all](int number, Operator op, int min_inputs, int max_inputs,
                          unsigned images, decltype(Operator::motion) motion) {{
    op.min_inputs = min_inputs;
    op.max_inputs = max_inputs;
    op.images = images;
    if (motion != nullptr) op.motion = motion;
    all.emplace(static_cast<v1::Step::OpCase>(number), op);
  }};
{entries}  return all;
}}

}}  // namespace pixmill
"""
    return {"operators.cc": source}
