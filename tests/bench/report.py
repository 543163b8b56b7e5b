"""The lines of the table, and their Markdown form."""

import enum
from dataclasses import dataclass, field
from typing import Any


class Verdict(enum.StrEnum):
    MET = "met"
    MISSED = "MISSED"
    # No target, or not the hardware, size or peer that the target speaks of.
    NOT_JUDGED = "-"
    NOT_BUILT = "not built"
    WRONG = "WRONG"
    ERROR = "ERROR"


@dataclass
class Line:
    work: str
    pixmill: str = "-"
    launches: int | None = None
    peer: str = "-"
    result: str = "-"
    target: str = "-"
    verdict: Verdict = Verdict.NOT_JUDGED
    # pixmill's speed over its yardstick's; a row's summary is made of these.
    ratio: float | None = None
    # Unrounded measurements, for --json.
    details: dict[str, Any] = field(default_factory=dict)


TABLE_HEAD = (
    "| Row | Work | pixmill | Launches | Peer | Ratio or share of copy | Target | Verdict |\n"
    "|---|---|---|---|---|---|---|---|"
)


def judge(*conditions: bool | None) -> Verdict:
    """None stands for a condition that could not be measured."""
    if any(condition is not None and not condition for condition in conditions):
        return Verdict.MISSED
    return Verdict.NOT_JUDGED if None in conditions or not conditions else Verdict.MET


def at_least(value: float | None, bound: float) -> bool | None:
    return None if value is None else value >= bound


def micros_text(micros: float) -> str:
    return f"{micros:,.0f} µs"


def table_line(name: str, line: Line) -> str:
    launches = "-" if line.launches is None else str(line.launches)
    cells = [name, line.work, line.pixmill, launches, line.peer, line.result, line.target]
    escaped = (" ".join(cell.split()).replace("|", "\\|") for cell in cells)
    return f"| {' | '.join(escaped)} | {line.verdict.value} |"
