"""Runs a .keras or .h5 file."""

import collections
import importlib.util
import itertools
import json
import zipfile
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import tensorflow as tf

from . import _tracing
from ._reference import Arrays, Recorder, Reference, Run, for_tensorflow, pair
from ._value_map import Port, Tensor, UsageError


def _is_from_keras_3(path: Path) -> bool:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            version = json.loads(archive.read("metadata.json")).get("keras_version", "")
    else:
        with h5py.File(path) as file:
            version = file.attrs.get("keras_version", "")
    return not tf.compat.as_str(version).startswith(("1.", "2."))


def _loaders(path: Path) -> list[str]:
    """The Keras that wrote the file comes first. The other may read it too, but has another hard_sigmoid."""
    names = ["keras", "tf_keras"] if _is_from_keras_3(path) else ["tf_keras", "keras"]
    return [name for name in names if importlib.util.find_spec(name)]


def _operations(keras: Any) -> dict[str, type]:
    """Keras 3 writes operations such as `x[:, 1:]` to .h5, but finds their classes again only if it is given them."""
    if not hasattr(keras, "Operation"):
        return {}
    classes = (each for each in keras.Operation.__subclasses__() if each.__module__.startswith("keras.src.ops."))
    return {each.__name__: each for each in classes if not hasattr(keras.layers, each.__name__)}


def _load(path: Path) -> Any:
    errors = []
    is_h5 = not zipfile.is_zipfile(path)
    for name in _loaders(path):
        keras = importlib.import_module(name)
        try:
            model = keras.models.load_model(path, _operations(keras) if is_h5 else None, compile=False)
        except (TypeError, ValueError) as error:
            errors.append(error)
            continue
        # From .h5, Keras 3 gives a nested Normalization its weights, but goes on using a mean of 0 and a variance of 1.
        for layer in model._flatten_layers():
            if type(layer).__name__ == "Normalization":
                layer.finalize_state()
        return model
    raise errors[0]


def _tensors(result: Any) -> list[Any]:
    return [value for value in tf.nest.flatten(result) if value is not None]


def _names_by_layer(model: Any, inputs: Collection[str]) -> list[str]:
    """What `convert` calls the outputs of a file. `from_keras` takes the keys of a dictionary instead."""
    layers = [output._keras_history[0].name for output in model.outputs]
    if type(model).__name__ == "Sequential":
        layers = [model.layers[-1].name] * len(layers)
    names: list[str] = []
    for layer in layers:
        numbered = (name for i in itertools.count(1) if (name := f"{layer}_{i}") not in layers)
        names.append(next(x for x in itertools.chain([layer], numbered) if x not in names and x not in inputs))
    return names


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
        model = _load(path)
        traced = _tracing.trace_keras(model, None)
        super().__init__(inputs, outputs, traced.input_names)

        def positions(names: Sequence[str]) -> dict[str, int]:
            return {name: position for position, name in enumerate(names)}

        self._feeds = pair(self.inputs, positions(traced.input_names), "input", lambda port: None)
        namings = _names_by_layer(model, traced.input_names), traced.concrete({})[1]
        wanted = [port.source_name for port in self.outputs]
        names = max(namings, key=lambda each: (each == wanted, len(set(each) & set(wanted))))
        self._fetches = pair(self.outputs, positions(names), "output", lambda port: port.tensor)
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
        # The converter follows predict(), which traces. That can change a rounding, or the route of a mask.
        function = traced.function if wanted else tf.function(traced.function, autograph=False)

        def run(feeds: Arrays) -> Arrays:
            calls.clear()
            flat = tf.nest.flatten(traced.signature)
            for name, position in self._feeds.items():
                flat[position] = tf.constant(for_tensorflow(feeds[name], flat[position].dtype), flat[position].dtype)
            results = _tensors(function(*tf.nest.pack_sequence_as(traced.signature, flat)))
            return {
                name: inner_results[source] if isinstance(source, Tensor) else np.asarray(results[source])
                for name, source in self._fetches.items()
            }

        return run
