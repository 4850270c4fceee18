"""Turns measurements into what the benchmark prints, and into the records that it keeps.

A cell with two figures reads "ours / tf2onnx's".
"""

from collections.abc import Callable, Mapping

from zoo import markdown, peer
from zoo.catalog import GRAPH_SIZES, TINY_ARCHITECTURES
from zoo.markdown import ABSENT, Cells
from zoo.measure import Conversion, Row
from zoo.results import Record

OURS = "tf2onnx-cpp"
_MAX_DETAIL = 240

_Column = Callable[[Conversion], str]
_RowColumns = Mapping[str, Callable[[Row], str]]


def _count(op: str | None) -> _Column:
    return lambda c: str(c.ops[op] if op else c.ops.total()) if c.ops else ABSENT


def _over_copy(row: Row) -> float | None:
    return row.ours.run.seconds / row.copy.seconds if row.ours and not row.ours.failed and row.copy else None


_COST: dict[str, _Column] = {
    "Result": lambda c: c.verdict.status,
    "Wall (s)": lambda c: markdown.number(c.run.seconds),
    "CPU (s)": lambda c: markdown.number(c.run.cpu_seconds),
    "Peak (MiB)": lambda c: f"{c.run.peak_bytes / 2**20:.0f}",
}
_GRAPH: dict[str, _Column] = {"Nodes": _count(None)} | {op: _count(op) for op in ("Transpose", "Cast", "Loop")}
_LOAD: dict[str, _Column] = {"Load": lambda c: f"{c.run.load:.1f}"}
_LATENCY: dict[str, _Column] = {"Latency (ms)": lambda c: f"{c.latency * 1000:.3f}" if c.latency else ABSENT}
_AGREEMENT: dict[str, _Column] = {"Against TensorFlow": lambda c: c.verdict.detail if c.correct else ABSENT}
_AGAINST_COPY: dict[str, Callable[[Row], str]] = {
    "cp (s)": lambda row: markdown.number(row.copy.seconds) if row.copy else ABSENT,
    "Ours / cp": lambda row: f"{ratio:.2f}" if (ratio := _over_copy(row)) else ABSENT,
}


def checks(rows: list[Row]) -> str:
    return _sections(_table(rows, _COST | _AGREEMENT | _GRAPH), _failures(rows))


def times(rows: list[Row]) -> str:
    return _sections(_table(rows, _COST | _LOAD, _AGAINST_COPY), _means(rows), _failures(rows))


def comparison(rows: list[Row]) -> str:
    converters = dict.fromkeys(name for row in rows for name, _ in _conversions(row))
    return _sections(
        f"Figures are for {' / '.join(converters)}.",
        _table(rows, _COST | _LOAD, _AGAINST_COPY),
        _table(rows, _AGREEMENT | _GRAPH | _LATENCY, {"onnxslim removes": _slimmed_share}),
        _means(rows),
        _disturbed(rows),
        _failures(rows),
    )


def scaling(rows: list[Row]) -> str:
    """Adds how the time grows from the smaller to the larger graph of each shape."""
    seconds = {row.model.name: row.ours.run.seconds for row in rows if row.ours and not row.ours.failed}
    small, large = GRAPH_SIZES

    def growth(row: Row) -> str:
        base = seconds.get(f"{row.model.architecture}_{small}")
        grown = seconds.get(row.model.name) if row.model.variant == str(large) else None
        return f"{grown / base:.1f}x" if base and grown else ABSENT

    extras = _AGAINST_COPY | {f"Time against {small:,} nodes": growth}
    return _sections(_table(rows, _COST | _LOAD | {"Nodes": _count(None)}, extras), _failures(rows))


def against_copy(rows: list[Row]) -> list[Cells]:
    large = [row for row in rows if row.model.architecture not in TINY_ARCHITECTURES]
    groups = {"Wall time, ours / cp": rows, "The same, without the tiny networks": large}
    return markdown.summaries({name: list(filter(None, map(_over_copy, group))) for name, group in groups.items()})


def record(row: Row) -> Record:
    fields = {
        "model": row.model.name,
        "ours": row.ours and _figures(row.ours),
        peer.NAME: row.theirs and _figures(row.theirs),
        "cp_seconds": row.copy and _rounded(row.copy.seconds),
        "slimmed": None if row.slimmed_share is None else _slimmed_share(row),
    }
    return {name: value for name, value in fields.items() if value is not None}


def _figures(conversion: Conversion) -> Record:
    run, ops = conversion.run, conversion.ops
    figures = {
        "result": conversion.verdict.status,
        "seconds": _rounded(run.seconds),
        "cpu_seconds": _rounded(run.cpu_seconds),
        "peak_mib": round(run.peak_bytes / 2**20),
    }
    if ops:
        figures |= {"nodes": ops.total(), "transposes": ops["Transpose"], "casts": ops["Cast"]}
    if conversion.latency:
        figures["latency_ms"] = _rounded(1000 * conversion.latency)
    return figures


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def _slimmed_share(row: Row) -> str:
    return ABSENT if row.slimmed_share is None else f"{row.slimmed_share:.1%}"


def _conversions(row: Row) -> list[tuple[str, Conversion]]:
    return [(name, conversion) for name, conversion in ((OURS, row.ours), (peer.NAME, row.theirs)) if conversion]


def _means(rows: list[Row]) -> str:
    """Compares only where both converters are right: a failed run's time and graph mean nothing."""
    pairs = [(r.ours, r.theirs) for r in rows if r.ours and r.theirs and r.ours.correct and r.theirs.correct]
    ratios = {
        f"Wall time, {peer.NAME} / ours": [b.run.seconds / a.run.seconds for a, b in pairs],
        f"CPU time, {peer.NAME} / ours": [b.run.cpu_seconds / a.run.cpu_seconds for a, b in pairs],
        f"Peak memory, {peer.NAME} / ours": [b.run.peak_bytes / a.run.peak_bytes for a, b in pairs],
        f"Nodes, ours / {peer.NAME}": [a.ops.total() / b.ops.total() for a, b in pairs],
        f"Latency, ours / {peer.NAME}": [a.latency / b.latency for a, b in pairs if a.latency and b.latency],
    }
    return markdown.table(markdown.summaries(ratios) + against_copy(rows))


def _disturbed(rows: list[Row]) -> str:
    """Names the peer's runs that waited for a processor, as their wall time flatters us."""
    names = [r.model.name for r in rows if r.theirs and r.theirs.run.seconds > 1.1 * r.theirs.run.cpu_seconds]
    if not names:
        return ""
    return f"{peer.NAME} ran on a busy machine; use --remeasure-peer for: {', '.join(names)}."


def _failures(rows: list[Row]) -> str:
    failures = [
        {"Model": row.model.name, "Converter": name, "Result": c.verdict.status, "Cause": _code(c.verdict.detail)}
        for row in rows
        for name, c in _conversions(row)
        if c.failed
    ]
    return markdown.table(failures)


def _code(text: str) -> str:
    return "`" + text[:_MAX_DETAIL].replace("`", "'").replace("|", r"\|") + "`"


def _table(rows: list[Row], columns: dict[str, _Column], extras: _RowColumns | None = None) -> str:
    lines = [
        {"Model": row.model.name}
        | {title: " / ".join(column(each) for _, each in _conversions(row)) for title, column in columns.items()}
        | {title: extra(row) for title, extra in (extras or {}).items()}
        for row in rows
    ]
    return markdown.table(lines)


def _sections(*sections: str) -> str:
    return "\n\n".join(filter(None, sections))
