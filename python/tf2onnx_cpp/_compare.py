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


def _storable(value: Any) -> Any:
    """An .npz file holds text as bytes, not as objects."""
    array = np.asarray(value)
    if array.dtype != object:
        return array
    return np.array([each.encode() if isinstance(each, str) else each for each in array.flat], bytes).reshape(
        array.shape
    )


def compare(pairs: Sequence[tuple[Any, Any]], flags: Sequence[str]) -> list[Verdict]:
    """Takes pairs of an actual and an expected array, and flags of the command."""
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
