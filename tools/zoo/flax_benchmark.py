"""Compares each Flax model with the same network from Keras."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from zoo import catalog, check, measure, process
from zoo.catalog import Model
from zoo.markdown import Cells
from zoo.measure import Conversion, Settings

ATTENTION_OPSET = 23


@dataclass(frozen=True)
class Side:
    conversion: Conversion
    copy_seconds: float


@dataclass(frozen=True)
class Pair:
    architecture: str
    opset: int
    sides: list[Side]  # Flax, then Keras.

    @property
    def correct(self) -> bool:
        return all(side.conversion.correct for side in self.sides)


# Each has a format, and a side's figure.
_COLUMNS: dict[str, tuple[str, Callable[[Side], float]]] = {
    "Wall (s)": (".3f", lambda side: side.conversion.run.seconds),
    "Time / cp": (".2f", lambda side: side.conversion.run.seconds / side.copy_seconds),
    "Peak (MiB)": (".0f", lambda side: side.conversion.run.peak_bytes / 2**20),
    "Nodes": (".0f", lambda side: side.conversion.ops.total()),
    "Latency (ms)": (".1f", lambda side: 1000 * (side.conversion.latency or 0)),
}


def against_twin(model: Model, settings: Settings) -> Pair:
    sides = [_measured(each, settings) for each in (model, catalog.keras_twin(model))]
    pair = Pair(model.architecture, settings.opset, sides)
    if pair.correct:
        times = check.latencies([side.conversion.path for side in sides], settings.zoo / model.name)
        for side, seconds in zip(sides, times, strict=True):
            side.conversion.latency = seconds
    return pair


def table(pairs: list[Pair]) -> list[Cells]:
    """A cell reads "Flax / Keras = ratio". A pair that is not correct has no figures."""
    rows = []
    for pair in pairs:
        if pair.correct:
            cells = [_cell(spec, *map(figure, pair.sides)) for spec, figure in _COLUMNS.values()]
        else:
            cells = [" / ".join(side.conversion.verdict.status for side in pair.sides)] * len(_COLUMNS)
        rows.append({"Model": pair.architecture, "Opset": str(pair.opset)} | dict(zip(_COLUMNS, cells, strict=True)))
    return rows


def _measured(model: Model, settings: Settings) -> Side:
    row = measure.against_copy(model, replace(settings, scratch=settings.scratch / model.name))
    assert row.ours is not None
    assert row.copy is not None
    process.log(f"{model.name} at opset {settings.opset}: {row.ours.verdict.status} ({row.ours.verdict.detail})")
    return Side(row.ours, row.copy.seconds)


def _cell(spec: str, flax: float, keras: float) -> str:
    return f"{flax:{spec}} / {keras:{spec}} = {flax / keras:.2f}"
