"""Compares arrays by the rules of `tf2onnx-cpp verify`."""

import dataclasses
from typing import Any

import numpy as np


def as_in_onnx(value: Any) -> Any:
    """Complex numbers become pairs, and text becomes str."""
    array = np.asarray(value)
    if array.dtype.kind == "c":
        return np.stack([array.real, array.imag], -1)
    if array.dtype.kind in "OSU":
        texts = [each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in array.flat]
        return np.array(texts, object).reshape(array.shape)
    return array


def type_text(array: Any) -> str:
    return f"{'string' if array.dtype == object else array.dtype}[{','.join(map(str, array.shape))}]"


@dataclasses.dataclass
class Tolerance:
    relative: float | None = None
    absolute: float | None = None

    def limits(self, dtype: Any) -> tuple[float, float]:
        relative, absolute = (1e-2, 1e-2) if dtype.itemsize == 2 else (1e-3, 1e-4)
        return (
            relative if self.relative is None else self.relative,
            absolute if self.absolute is None else self.absolute,
        )

    def compare(self, actual: Any, expected: Any) -> tuple[bool, str]:
        """Whether they match, and by how much."""
        if actual.shape != expected.shape or actual.dtype != expected.dtype:
            return False, f"expected {type_text(expected)}"
        parts = []
        if actual.dtype.kind == "f":
            wrong = ~np.isclose(actual, expected, *self.limits(actual.dtype), equal_nan=True)
            with np.errstate(invalid="ignore"):
                errors = np.abs(actual.astype(np.float64) - expected)
            errors = np.where(np.isnan(errors), np.where(wrong, np.inf, 0), errors)
            parts.append(f"largest error {errors.max(initial=0):.3g}")
        else:
            wrong = np.asarray(actual != expected)
        if wrong.any():
            index = np.unravel_index(np.argmax(wrong), wrong.shape)
            parts.append(
                f"{wrong.sum()} of {wrong.size} values differ; at [{','.join(map(str, index))}] "
                f"it is {actual.item(*index)!r}, not {expected.item(*index)!r}"
            )
        return not wrong.any(), "; ".join(parts) or "equal"
