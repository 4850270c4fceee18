"""Runs a TFLite model in TensorFlow's interpreter."""

import collections
import contextlib
import copy
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np
import tensorflow as tf
from tensorflow.lite.python import schema_py_generated as tflite

from ._reference import Arrays, Recorder, Reference, Run, pair
from ._state import tflite_values
from ._value_map import Port, Tensor

_UNSIGNED_OFFSET = 128


def _listed(indices: Any) -> list[int]:
    return [] if indices is None else [int(index) for index in indices]


def _with_main_graph(model: Any, graph: Any) -> bytes:
    edited = copy.copy(model)
    edited.subgraphs, edited.signatureDefs = [graph, *model.subgraphs[1:]], None
    builder = flatbuffers.Builder()
    builder.Finish(edited.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _cut(graph: Any, inputs: Collection[int], outputs: Collection[int]) -> Any:
    """Drops the operators that make the new inputs, and those that then lack an operand."""
    cut = copy.copy(graph)
    cut.inputs, cut.outputs, cut.operators = list(inputs), list(outputs), []
    absent = set(_listed(graph.inputs)) - set(inputs)
    for op in graph.operators or ():
        if absent.intersection(_listed(op.inputs)) or set(inputs).intersection(_listed(op.outputs)):
            absent |= set(_listed(op.outputs)) - set(inputs)
        else:
            cut.operators.append(op)
    return cut


def _invoke(interpreter: Any, feeds: Mapping[int, Any], resets_layers: bool = False) -> None:
    for index, value in feeds.items():
        interpreter.resize_tensor_input(index, np.shape(value))
    interpreter.allocate_tensors()
    if resets_layers:
        interpreter.reset_all_variables()  # Those of LSTM, RNN and SVDF ops.
    for index, value in feeds.items():
        interpreter.set_tensor(index, value)
    interpreter.invoke()


def _keeping_tensors(contents: bytes) -> Any:
    resolver = tf.lite.experimental.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    return tf.lite.Interpreter(
        model_content=contents, experimental_op_resolver_type=resolver, experimental_preserve_all_tensors=True
    )


def _encoded(value: Any, info: Any, encoding: str) -> Any:
    if encoding == "unsigned":
        return (value.astype(np.int16) + _UNSIGNED_OFFSET).astype(np.uint8)
    if encoding == "dequantized":
        shape = [-1 if axis == info.quantization.quantizedDimension else 1 for axis in range(value.ndim)]
        scale, zero = (np.reshape(each, shape) for each in (info.quantization.scale, info.quantization.zeroPoint))
        return ((value - zero) * scale).astype(np.float32)
    return value


def _callees(op: Any) -> list[int]:
    options = op.builtinOptions
    if isinstance(options, tflite.WhileOptionsT):
        return [options.condSubgraphIndex, options.bodySubgraphIndex]
    if isinstance(options, tflite.IfOptionsT):
        return [options.thenSubgraphIndex, options.elseSubgraphIndex]
    return []


class _Observer:
    """Reads tensors after a run. Of a body only the last iteration is left by then, so bodies run again alone."""

    def __init__(self, model: Any, watched: Collection[Tensor], record: Recorder) -> None:
        self._model, self._record = model, record
        self._watched = {(tensor.subgraph, tensor.index): tensor for tensor in watched}
        self._interpreters: dict[int, Any] = {}
        operators = [op for graph in model.subgraphs for op in graph.operators or ()]
        self._caller_counts = collections.Counter(callee for op in operators for callee in _callees(op))

    def read(self, interpreter: Any, number: int, graph: Any) -> None:
        for op in graph.operators or ():
            # The map does not tell apart the callers of one subgraph.
            if _callees(op) and all(self._caller_counts[callee] == 1 for callee in _callees(op)):
                # Variables and lists cannot be copied. An operator that needs them counts as one node.
                with contextlib.suppress(ValueError, RuntimeError):
                    self._replay(op, [interpreter.get_tensor(index) for index in _listed(op.inputs)])
            for index in _listed(op.outputs):
                if tensor := self._watched.get((number, index)):
                    self._record(
                        tensor, _encoded(self._value(interpreter, index), graph.tensors[index], tensor.encoding)
                    )

    @staticmethod
    def _value(interpreter: Any, index: int) -> Any:
        try:
            return interpreter.get_tensor(index)
        except ValueError:  # An empty tensor has no memory.
            details = next(each for each in interpreter.get_tensor_details() if each["index"] == index)
            if np.prod(details["shape"]) > 0:
                raise
            return np.zeros(details["shape"], details["dtype"])

    def _replay(self, op: Any, arguments: list[Any]) -> None:
        first, second = _callees(op)
        if isinstance(op.builtinOptions, tflite.IfOptionsT):
            self._call(first if arguments[0] else second, arguments[1:])
            return
        while self._call(first, arguments)[0]:
            arguments = self._call(second, arguments)

    def _call(self, number: int, arguments: list[Any]) -> list[Any]:
        graph = self._model.subgraphs[number]
        if number not in self._interpreters:
            self._interpreters[number] = _keeping_tensors(_with_main_graph(self._model, graph))
        interpreter = self._interpreters[number]
        _invoke(interpreter, dict(zip(_listed(graph.inputs), arguments, strict=True)))
        self.read(interpreter, number, graph)
        return [self._value(interpreter, index) for index in _listed(graph.outputs)]


class TfLiteReference(Reference):
    noun = "TFLite tensor"

    def __init__(self, contents: bytes, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
        self._contents = contents
        self._model = tflite.ModelT.InitFromPackedBuf(contents)
        self._graph = self._model.subgraphs[0]
        names = [(tensor.name or b"").decode(errors="replace") for tensor in self._graph.tensors]
        own_inputs = {names[index]: index for index in _listed(self._graph.inputs)}
        own_outputs = {names[index]: index for index in _listed(self._graph.outputs)}
        super().__init__(inputs, outputs, own_inputs)

        def find(port: Port, side: str) -> int | None:
            for signature in self._model.signatureDefs or ():
                for key in getattr(signature, side) or () if signature.subgraphIndex == 0 else ():
                    if key.name.decode(errors="replace") == port.source_name:
                        return int(key.tensorIndex)
            if port.source_name in names:
                return names.index(port.source_name)
            return port.tensor.index if port.tensor and port.tensor.subgraph == 0 else None

        self._feeds = pair(self.inputs, own_inputs, "input", lambda port: find(port, "inputs"))
        self._fetches = pair(self.outputs, own_outputs, "output", lambda port: find(port, "outputs"))
        fed, fetched = set(self._feeds.values()), set(self._fetches.values())
        if fed != set(own_inputs.values()) or not fetched <= set(own_outputs.values()):
            self._graph = _cut(self._graph, fed, fetched)
            self._contents = _with_main_graph(self._model, self._graph)

    def first_state(self) -> Arrays:
        return tflite_values(self._model)

    def start(self, watched: Collection[Tensor], record: Recorder) -> Run:
        interpreter = _keeping_tensors(self._contents) if watched else tf.lite.Interpreter(model_content=self._contents)
        observer = _Observer(self._model, watched, record)
        carries_layers = not set(self.state) <= set(self.first_state())

        def run(feeds: Arrays) -> Arrays:
            _invoke(interpreter, {index: feeds[name] for name, index in self._feeds.items()}, not carries_layers)
            if watched:
                observer.read(interpreter, 0, self._graph)
            return {name: interpreter.get_tensor(index) for name, index in self._fetches.items()}

        return run
