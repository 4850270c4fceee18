"""Usage: chart.py OUTPUT.svg < DATA. Draws conversion times; runs in the peer's environment, which has matplotlib.

DATA is JSON: {program: {model: [seconds, whether the result is correct]}}.
"""

import json
import sys

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

_COLORS = {"tf2onnx-cpp": "#0072b2", "tf2onnx": "#d55e00", "cp": "#999999"}


def draw(times: dict[str, dict[str, tuple[float, bool]]], path: str) -> None:
    models = list(dict.fromkeys(model for by_model in times.values() for model in by_model))
    figure = Figure(figsize=(8, 1.3 + 0.26 * len(models)), layout="constrained")
    axes = figure.subplots()
    for program, by_model in times.items():
        for model, (seconds, correct) in by_model.items():
            axes.plot(seconds, models.index(model), "o" if correct else "x", color=_COLORS[program])
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("Wall time in seconds (log scale)")
    axes.set_yticks(range(len(models)), models)
    axes.set_ylim(len(models) - 0.5, -0.5)
    axes.grid(color="#e8e8e8")
    axes.spines[["top", "right"]].set_visible(False)
    keys = [(program, "o", _COLORS[program]) for program in times] + [("no correct model", "x", "black")]
    handles = [Line2D([], [], linestyle="", label=label, marker=marker, color=color) for label, marker, color in keys]
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fixed"}):  # Small and reproducible.
        figure.savefig(path, format="svg", metadata={"Date": None})


if __name__ == "__main__":
    draw(json.load(sys.stdin), sys.argv[1])
