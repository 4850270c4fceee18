"""Has `tf2onnx-cpp compare` decide whether arrays match."""

import dataclasses
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ._command import ConversionError, program

_MISMATCH = 5


@dataclasses.dataclass
class Verdict:
    matches: bool
    description: str  # The actual array's type, and how far off it is.


@dataclasses.dataclass
class Tolerance:
    flags: Sequence[str]  # Of the command.
    steps: float = 0  # For quantized arrays. With 0, the flags apply to them too.


@dataclasses.dataclass
class Pair:
    actual: Any
    expected: Any
    step: float | None = None  # The distance between two neighbouring values, if they are quantized.


def _storable(value: Any) -> Any:
    """An .npz file holds text as bytes, not as objects."""
    array = np.asarray(value)
    if array.dtype != object:
        return array
    return np.array([each.encode() if isinstance(each, str) else each for each in array.flat], bytes).reshape(
        array.shape
    )


def _run_command(pairs: Sequence[tuple[Any, Any]], flags: Sequence[str]) -> list[Verdict]:
    if not pairs:
        return []
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, "actual.npz"), Path(folder, "expected.npz")]
        for path, arrays in zip(paths, zip(*pairs, strict=True), strict=True):
            np.savez(path, *map(_storable, arrays))
        done = subprocess.run([program(), "compare", *paths, *flags], capture_output=True, text=True)
    if done.returncode not in (0, _MISMATCH):
        raise ConversionError(done.stderr.strip(), done.returncode)
    lines = re.findall(r"^  (\w+) +arr_(\d+) (.*)", done.stdout, re.MULTILINE)
    verdicts = {int(index): Verdict(word == "ok", description) for word, index, description in lines}
    return [verdicts[index] for index in range(len(pairs))]


def compare(pairs: Sequence[Pair], tolerance: Tolerance) -> list[Verdict]:
    steps = {index: pair.step for index, pair in enumerate(pairs) if pair.step and tolerance.steps}
    plain = {index: (pair.actual, pair.expected) for index, pair in enumerate(pairs) if index not in steps}
    verdicts = dict(zip(plain, _run_command(list(plain.values()), tolerance.flags), strict=True))
    counted = [(np.rint(pairs[i].actual / step), np.rint(pairs[i].expected / step)) for i, step in steps.items()]
    for index, verdict in zip(steps, _run_command(counted, ["--rtol=0", f"--atol={tolerance.steps}"]), strict=True):
        _, shape_and_error = verdict.description.split("[", 1)
        description = f"{pairs[index].actual.dtype}[{shape_and_error} (in quantization steps)"
        verdicts[index] = Verdict(verdict.matches, description)
    return [verdicts[index] for index in range(len(pairs))]
