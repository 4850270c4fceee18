"""Runs a .keras or .h5 file."""

import collections
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from . import _tracing
from ._reference import Arrays, Recorder, Reference, Run, for_tensorflow, pair
from ._value_map import Port, Tensor, UsageError


def _load(path: Path) -> Any:
    try:
        return tf.keras.models.load_model(path, compile=False)
    except (TypeError, ValueError) as error:
        try:
            import tf_keras
        except ImportError:
            raise error from None
        return tf_keras.models.load_model(path, compile=False)


def _tensors(result: Any) -> list[Any]:
    return [value for value in tf.nest.flatten(result) if value is not None]


def _observe_layers(model: Any, observe: Callable[[tuple[str, ...], Any], None]) -> None:
    """`observe` gets the names of a layer and of the models around it, and its result."""
    path: list[str] = []
    seen = set()

    def wrap(layer: Any) -> None:
        original = layer.call

        def call(*arguments: Any, **keywords: Any) -> Any:
            path.append(layer.name)
            result = original(*arguments, **keywords)
            observe(tuple(path), result)
            path.pop()
            return result

        object.__setattr__(layer, "call", call)

    pending = [model]
    while pending:
        outer = pending.pop()
        # Keras 3 also has operations that are not layers.
        for layer in (*getattr(outer, "layers", ()), *getattr(outer, "operations", ())):
            if id(layer) not in seen:
                seen.add(id(layer))
                wrap(layer)
                pending.append(layer)


class KerasReference(Reference):
    noun = "Keras layer"

    def __init__(self, path: Path, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
        self._path = path
        traced = _tracing.trace_keras(_load(path), None)
        super().__init__(inputs, outputs, traced.input_names)

        def positions(names: Sequence[str]) -> dict[str, int]:
            return {name: position for position, name in enumerate(names)}

        self._feeds = pair(self.inputs, positions(traced.input_names), "input", lambda port: None)
        self._fetches = pair(self.outputs, positions(traced.concrete({})[1]), "output", lambda port: port.tensor)
        if missing := [name for i, name in enumerate(traced.input_names) if i not in self._feeds.values()]:
            raise UsageError(f"the ONNX model lacks the inputs {missing}")

    def start(self, watched: Collection[Tensor], record: Recorder) -> Run:
        model = _load(self._path)
        traced = _tracing.trace_keras(model, None)
        cuts = [each for each in self._fetches.values() if isinstance(each, Tensor)]
        wanted = {
            ((*(caller.name for caller in each.callers), each.node.name), each.call, each.output): each
            for each in (*watched, *cuts)
        }
        calls: collections.Counter[tuple[str, ...]] = collections.Counter()
        inner_results = {}

        def observe(path: tuple[str, ...], result: Any) -> None:
            for output, value in enumerate(_tensors(result)):
                tensor = wanted.get((path, calls[path], output))
                if tensor is None or not isinstance(value, tf.Tensor):
                    continue
                inner_results[tensor] = value = np.asarray(value)
                if tensor in watched:
                    record(tensor, value)
            calls[path] += 1

        if wanted:
            _observe_layers(model, observe)

        def run(feeds: Arrays) -> Arrays:
            calls.clear()
            flat = tf.nest.flatten(traced.signature)
            for name, position in self._feeds.items():
                flat[position] = tf.constant(for_tensorflow(feeds[name], flat[position].dtype), flat[position].dtype)
            results = _tensors(traced.function(*tf.nest.pack_sequence_as(traced.signature, flat)))
            return {
                name: inner_results[source] if isinstance(source, Tensor) else np.asarray(results[source])
                for name, source in self._fetches.items()
            }

        return run
