"""The daemon's table of operators."""

from .declaration import Contract, camel_case


def files(contract: Contract) -> dict[str, str]:
    declarations, entries = "", ""
    for op in contract.operators:
        function = f"{camel_case(op.name)}Operator()"
        declarations += f"Operator {function};\n"
        counts = f"{op.least_inputs}, {op.most_inputs or 'INT32_MAX'}"
        entries += f"  add({op.number}, {function}, {counts});\n"
    source = f"""// Generated from ops.proto.
#include "server/ops/operators.h"

#include <cstdint>

namespace pixmill {{

{declarations}
Operators AllOperators() {{
  Operators all;
  const auto add = [&all](int number, Operator op, int min_inputs, int max_inputs) {{
    op.min_inputs = min_inputs;
    op.max_inputs = max_inputs;
    all.emplace(static_cast<v1::Step::OpCase>(number), op);
  }};
{entries}  return all;
}}

}}  // namespace pixmill
"""
    return {"operators.cc": source}
