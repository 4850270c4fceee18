"""Tables and numbers, as the benchmarks print them and the manual shows them."""

import statistics
from collections.abc import Mapping, Sequence

ABSENT = "-"

Cells = dict[str, str]  # One row, by column heading.


def table(rows: Sequence[Cells]) -> str:
    if not rows:
        return ""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def number(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"


def summaries(ratios: Mapping[str, Sequence[float]]) -> list[Cells]:
    """Returns a row for each ratio that has any values."""
    return [
        {
            "Ratio": name,
            "Geometric mean": f"{statistics.geometric_mean(values):.2f}",
            "Lowest": f"{min(values):.2f}",
            "Highest": f"{max(values):.2f}",
            "Models": str(len(values)),
        }
        for name, values in ratios.items()
        if values
    ]
