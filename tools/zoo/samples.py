"""Inputs and TensorFlow's outputs, stored beside a model so that checking it needs no TensorFlow."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = dict[str, Array]

# An output must change with the input by at least this share of its size, far above the checker's tolerance.
_MIN_SENSITIVITY = 0.02


@dataclass(frozen=True)
class Sample:
    inputs: Tensors
    outputs: Tensors
    steps: int = 0  # How far a quantized output may be off.


def save(folder: Path, samples: list[Sample]) -> None:
    """Stores the samples. The first is the one that latency is measured on, and the last has several rows."""
    _require_telling(samples[-1])
    for index, sample in enumerate(samples):
        arrays: dict[str, Any] = {"steps": sample.steps}
        arrays |= {f"input/{name}": value for name, value in sample.inputs.items()}
        arrays |= {f"output/{name}": value for name, value in sample.outputs.items()}
        np.savez(folder / f"sample{index}.npz", **arrays)


def load(folder: Path) -> list[Sample]:
    samples = []
    for path in sorted(folder.glob("sample*.npz")):
        with np.load(path) as arrays:
            samples.append(Sample(_under("input/", arrays), _under("output/", arrays), int(arrays["steps"])))
    if not samples:
        raise FileNotFoundError(f"{folder} holds no recorded outputs; delete it to have it rebuilt")
    return samples


def _under(prefix: str, arrays: Any) -> Tensors:
    return {key.removeprefix(prefix): arrays[key] for key in arrays.files if key.startswith(prefix)}


def _require_telling(sample: Sample) -> None:
    """Rejects outputs that a wrong conversion could match: vanished, saturated, or the same for every input."""
    for name, output in sample.outputs.items():
        values = output.astype(np.float64)
        size = np.sqrt(np.mean(values**2))
        sensitivity = np.sqrt(np.mean((values[0] - values[1]) ** 2)) / size
        summary = f"{name}: RMS {size:.3g}, largest {np.abs(values).max():.3g}, sensitivity {sensitivity:.3g}"
        print(summary)
        if not (1e-4 < size < 1e4 and sensitivity > _MIN_SENSITIVITY):
            raise ValueError(f"badly conditioned output {summary}")
