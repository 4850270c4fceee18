"""Writes the recorded figures into the manual, between `<!-- benchmark NAME -->` and `<!-- end -->`."""

import re
import statistics
from collections.abc import Callable
from pathlib import Path

from zoo import catalog, chart, markdown, results
from zoo.markdown import ABSENT
from zoo.results import Part, Record

_PAGES = ("README.md", "docs/performance.md")
_CHART = "docs/benchmark.svg"
_MARKED = re.compile(r"(<!-- benchmark ([\w-]+) -->).*?(<!-- end -->)", re.S)
_HEADLINE_MODEL = "resnet50_keras2"
_SIDES = ("ours", "tf2onnx")

# A heading, and the field that it shows.
_COST = {"Result": "result", "Wall (s)": "seconds", "CPU (s)": "cpu_seconds", "Peak (MiB)": "peak_mib"}
_GRAPH = {"Nodes": "nodes", "Transpose": "transposes", "Cast": "casts", "Latency (ms)": "latency_ms"}


def render(root: Path) -> dict[Path, str]:
    """Returns what each file must hold to agree with the recorded figures."""
    parts = results.load(root)
    models = sorted(parts["peer"].records, key=lambda record: list(catalog.BY_NAME).index(record["model"]))
    tables = {
        "peer-means": _means(models),
        "peer-cost": _by_model(models, _COST, {"cp (s)": "cp_seconds"}),
        "peer-graphs": _by_model(models, _GRAPH, {"onnxslim removes": "slimmed"}),
        "scaling": _scaling(parts["scaling"]),
    } | {name: markdown.table(parts[name].records) for name in ("cp", "transformers", "flax", "hashes")}
    for name, table in tables.items():
        setup = parts[name.partition("-")[0]].setup.description
        has_setup = name not in ("peer-cost", "peer-graphs")  # The means above them state it.
        tables[name] = f"\n\n{table}\n\n" + (f"Measured on: {setup}.\n\n" if has_setup else "")
    texts = tables | _headlines(models)

    def fill(page: Path) -> str:
        return _MARKED.sub(lambda marked: marked[1] + texts[marked[2]] + marked[3], page.read_text())

    return {root / page: fill(root / page) for page in _PAGES} | {root / _CHART: chart.draw(_times(models))}


def write(root: Path) -> None:
    for path, text in render(root).items():
        results.replace_file(path, text)


def _is_tiny(record: Record) -> bool:
    return catalog.BY_NAME[record["model"]].architecture in catalog.TINY_ARCHITECTURES


def _ratios(models: list[Record], field: str, top: str, bottom: str) -> list[float]:
    """Compares only where both converters are right: a failed run's time and graph mean nothing."""
    fair = [m for m in models if not _is_tiny(m) and all(m[side]["result"] == "correct" for side in _SIDES)]
    return [m[top][field] / m[bottom][field] for m in fair]


def _means(models: list[Record]) -> str:
    ratios = {
        "Wall time, tf2onnx / ours": _ratios(models, "seconds", "tf2onnx", "ours"),
        "CPU time, tf2onnx / ours": _ratios(models, "cpu_seconds", "tf2onnx", "ours"),
        "Peak memory, tf2onnx / ours": _ratios(models, "peak_mib", "tf2onnx", "ours"),
        "Nodes, ours / tf2onnx": _ratios(models, "nodes", "ours", "tf2onnx"),
        "Inference latency, ours / tf2onnx": _ratios(models, "latency_ms", "ours", "tf2onnx"),
    }
    return markdown.table(markdown.summaries(ratios))


def _headlines(models: list[Record]) -> dict[str, str]:
    """Returns the cells of the README's table."""

    def mean(field: str, top: str, bottom: str, show: Callable[[float], str]) -> str:
        ratios = _ratios(models, field, top, bottom)
        return show(statistics.geometric_mean(ratios)) if ratios else ABSENT

    cells = {
        "count": str(len(_ratios(models, "seconds", *_SIDES))),
        "time": mean("seconds", "tf2onnx", "ours", "{:.0f}".format),
        "memory": mean("peak_mib", "tf2onnx", "ours", "{:.0f}".format),
        "nodes": mean("nodes", "ours", "tf2onnx", "{:.2f}".format),
        "latency": mean("latency_ms", "ours", "tf2onnx", "{:.2f}".format),
    }
    headline = next((record for record in models if record["model"] == _HEADLINE_MODEL), None)
    for side in _SIDES:
        run = headline[side] if headline else None
        cells[f"resnet-{side}"] = f"{_cell(run['seconds'])} s, {_cell(run['peak_mib'])} MiB" if run else ABSENT
    return cells


def _by_model(models: list[Record], paired: dict[str, str], single: dict[str, str]) -> str:
    rows = [
        {"Model": model["model"]}
        | {title: " / ".join(_cell(model[side].get(field)) for side in _SIDES) for title, field in paired.items()}
        | {title: _cell(model.get(field)) for title, field in single.items()}
        for model in models
    ]
    return markdown.table(rows)


def _scaling(part: Part) -> str:
    runs = {record["model"]: record["ours"] | record for record in part.records}
    small, large = catalog.GRAPH_SIZES
    columns = {title: field for title, field in _COST.items() if field != "cpu_seconds"} | {"cp (s)": "cp_seconds"}
    rows = []
    for model in (model for model in catalog.SCALING if model.name in runs):
        run = runs[model.name]
        base = runs.get(f"{model.architecture}_{small}") if model.variant == str(large) else None
        growth = f"{run['seconds'] / base['seconds']:.1f}" if base else ABSENT
        cells = {title: _cell(run.get(field)) for title, field in columns.items()}
        rows.append({"Model": model.name} | cells | {f"Time / time at {small:,} nodes": growth})
    return markdown.table(rows)


def _times(models: list[Record]) -> chart.Times:
    return {
        model["model"]: {
            "cp": (model["cp_seconds"], True),
            "tf2onnx-cpp": (model["ours"]["seconds"], model["ours"]["result"] == "correct"),
            "tf2onnx": (model["tf2onnx"]["seconds"], model["tf2onnx"]["result"] == "correct"),
        }
        for model in models
        if not _is_tiny(model)
    }


def _cell(value: str | float | None) -> str:
    if value is None:
        return ABSENT
    return markdown.number(value) if isinstance(value, float) else str(value)
