"""The original model, as `verify` runs it in TensorFlow."""

import abc
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from ._state import split_ports
from ._value_map import Port, Tensor, UsageError

Arrays = dict[str, Any]
Recorder = Callable[[Tensor, Any], None]
Run = Callable[[Arrays], Arrays]


class Reference(abc.ABC):
    """Arrays go by the ONNX model's names, and have the original's layout."""

    noun = "TensorFlow node"

    def __init__(self, inputs: Sequence[Port], outputs: Sequence[Port], own_inputs: Collection[str]) -> None:
        self.inputs, self.outputs, self.state = split_ports(inputs, outputs, own_inputs)

    def first_state(self) -> Arrays:
        """The saved values by the NAME of their state. What is missing starts from zeros."""
        return {}

    def step_of(self, tensor: Tensor | str) -> float | None:
        """The quantization step of a tensor, or of the output with this name."""
        return None

    @abc.abstractmethod
    def start(self, watched: Collection[Tensor], record: Recorder) -> Run:
        """Loads the model afresh. Each run goes on from the one before, and records the watched tensors in an order in
        which they can be computed. It returns the outputs, and the new state if TensorFlow shows that."""


def for_tensorflow(array: Any, dtype: Any) -> Any:
    """ONNX models hold complex numbers as pairs."""
    return array[..., 0] + 1j * array[..., 1] if dtype.is_complex else array


def pair(ports: Sequence[Port], known: Mapping[str, Any], what: str, find: Callable[[Port], Any]) -> dict[str, Any]:
    """What stands for each port in the original: one of its own inputs or outputs, or else what `find` gives."""
    paired = {}
    for port in ports:
        found = known[port.source_name] if port.source_name in known and not port.is_parsed else find(port)
        if found is None and len(ports) == len(known) == 1 and port.tensor is None and not port.is_parsed:
            found = next(iter(known.values()))
        if found is None and (port.tensor or port.is_parsed):
            raise UsageError(f"cannot verify this model: TensorFlow cannot be cut at its {what} {port.name!r}")
        if found is None:
            raise UsageError(
                f"the ONNX model's {what} {port.name!r} is not among the original's, {sorted(known)}; "
                "if flags renamed it or cut the model there, give --value-map"
            )
        paired[port.name] = found
    return paired
