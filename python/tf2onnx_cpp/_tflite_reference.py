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
from ._value_map import Port, Tensor, UsageError

_UNSIGNED_OFFSET = 128
_QUANTIZED_TYPES = (tflite.TensorType.INT8, tflite.TensorType.UINT8, tflite.TensorType.INT16)
_Kernels = tf.lite.experimental.OpResolverType
_BUILTIN = _Kernels.BUILTIN_WITHOUT_DEFAULT_DELEGATES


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


def _signature_of(model: Any, key: str | None) -> Any:
    """The one that `convert` takes, or None for a first subgraph that has none."""
    signatures = {(each.signatureKey or b"").decode(errors="replace"): each for each in model.signatureDefs or ()}
    if key is None or (key == "serving_default" and not signatures):
        return signatures.get("serving_default", next((x for x in signatures.values() if x.subgraphIndex == 0), None))
    if key not in signatures:
        raise UsageError(f"the model has no signature {key!r}; choose among {sorted(signatures)} with --signature-def")
    return signatures[key]


def _allocate(interpreter: Any, feeds: Mapping[int, Any]) -> None:
    for index, value in feeds.items():
        interpreter.resize_tensor_input(index, np.shape(value))
    interpreter.allocate_tensors()


def _has_unfilled_output(model: Any, graph: Any, contents: bytes, feeds: Mapping[int, Any]) -> bool:
    """Whether a TRANSPOSE_CONV states a larger size than its input fills. XNNPACK may then ignore that size, and the
    optimized kernel reads past its buffer."""
    ops = [op for op in graph.operators or () if isinstance(op.builtinOptions, tflite.TransposeConvOptionsT)]
    if not ops:
        return False
    interpreter = _interpreter(contents, _Kernels.BUILTIN_REF, keeps_tensors=False)
    _allocate(interpreter, feeds)
    shapes = {each["index"]: each["shape"] for each in interpreter.get_tensor_details()}

    def is_too_large(op: Any) -> bool:
        sizes, kernel, image = _listed(op.inputs)[:3]
        is_constant = model.buffers[graph.tensors[sizes].buffer].data is not None
        stated = interpreter.get_tensor(sizes) if is_constant else feeds.get(sizes)
        if stated is None or not len(shapes[image]) == len(shapes[kernel]) == 4:
            return False
        options = op.builtinOptions
        overhang = shapes[kernel][1:3] - 1 if options.padding == tflite.Padding.VALID else 0
        return bool(np.any(stated[1:3] > shapes[image][1:3] * [options.strideH, options.strideW] + overhang))

    return any(map(is_too_large, ops))


def _kernels_for(model: Any, graph: Any, contents: bytes, feeds: Mapping[int, Any]) -> Any:
    """Not XNNPACK as a rule, which gets some CONV_2D wrong whose stride is larger than their kernel."""
    if _has_unfilled_output(model, graph, contents, feeds):
        return _Kernels.BUILTIN_REF
    # The samples of the other int8 kernels drift.
    resizes = (op for op in graph.operators or () if isinstance(op.builtinOptions, tflite.ResizeBilinearOptionsT))
    resizes_int8 = any(graph.tensors[op.inputs[0]].type == tflite.TensorType.INT8 for op in resizes)
    return _Kernels.AUTO if resizes_int8 else _BUILTIN


def _invoke(interpreter: Any, feeds: Mapping[int, Any], resets_layers: bool = False) -> None:
    _allocate(interpreter, feeds)
    if resets_layers:
        interpreter.reset_all_variables()  # Those of LSTM, RNN and SVDF ops.
    for index, value in feeds.items():
        interpreter.set_tensor(index, value)
    interpreter.invoke()


def _interpreter(contents: bytes, kernels: Any, keeps_tensors: bool) -> Any:
    if keeps_tensors and kernels == _Kernels.AUTO:
        kernels = _BUILTIN  # XNNPACK hides its tensors.
    return tf.lite.Interpreter(
        model_content=contents, experimental_op_resolver_type=kernels, experimental_preserve_all_tensors=keeps_tensors
    )


def _encoded(value: Any, info: Any, encoding: str) -> Any:
    if encoding == "unsigned":
        return (value.astype(np.int16) + _UNSIGNED_OFFSET).astype(np.uint8)
    if encoding == "dequantized":
        shape = [-1 if axis == info.quantization.quantizedDimension else 1 for axis in range(value.ndim)]
        scale, zero = (np.reshape(each, shape) for each in (info.quantization.scale, info.quantization.zeroPoint))
        return ((value - zero) * scale).astype(np.float32)
    return value


def _scale_of(tensor: Any) -> float | None:
    scales = tensor.quantization.scale if tensor.quantization else None
    return float(np.max(scales)) if scales is not None and len(scales) and tensor.type in _QUANTIZED_TYPES else None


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
            self._interpreters[number] = _interpreter(
                _with_main_graph(self._model, graph), _BUILTIN, keeps_tensors=True
            )
        interpreter = self._interpreters[number]
        _invoke(interpreter, dict(zip(_listed(graph.inputs), arguments, strict=True)))
        self.read(interpreter, number, graph)
        return [self._value(interpreter, index) for index in _listed(graph.outputs)]


class TfLiteReference(Reference):
    noun = "TFLite tensor"

    def __init__(self, contents: bytes, inputs: Sequence[Port], outputs: Sequence[Port], key: str | None) -> None:
        self._contents = contents
        self._model = tflite.ModelT.InitFromPackedBuf(contents)
        signature = _signature_of(self._model, key)
        self._number = signature.subgraphIndex if signature else 0
        self._graph = self._model.subgraphs[self._number]
        names = [(tensor.name or b"").decode(errors="replace") for tensor in self._graph.tensors]
        own_inputs = {names[index]: index for index in _listed(self._graph.inputs)}
        own_outputs = {names[index]: index for index in _listed(self._graph.outputs)}
        keys = {
            side: {x.name.decode(errors="replace"): int(x.tensorIndex) for x in getattr(signature, side, None) or ()}
            for side in ("inputs", "outputs")
        }
        super().__init__(inputs, outputs, own_inputs | keys["inputs"])

        def find(port: Port, side: str) -> int | None:
            if port.source_name in keys[side]:
                return keys[side][port.source_name]
            if port.source_name in names:
                return names.index(port.source_name)
            return port.tensor.index if port.tensor and port.tensor.subgraph == self._number else None

        self._feeds = pair(self.inputs, own_inputs, "input", lambda port: find(port, "inputs"))
        self._fetches = pair(self.outputs, own_outputs, "output", lambda port: find(port, "outputs"))
        fed, fetched = set(self._feeds.values()), set(self._fetches.values())
        if fed != set(own_inputs.values()) or not fetched <= set(own_outputs.values()):
            self._graph = _cut(self._graph, fed, fetched)
        if self._graph is not self._model.subgraphs[0]:
            self._contents = _with_main_graph(self._model, self._graph)

    def first_state(self) -> Arrays:
        return tflite_values(self._model, self._model.subgraphs[self._number])

    def step_of(self, tensor: Tensor | str) -> float | None:
        if isinstance(tensor, str):
            graph, index, encoding = self._graph, self._fetches[tensor], ""
        else:
            graph, index, encoding = self._model.subgraphs[tensor.subgraph], tensor.index, tensor.encoding
        if scale := _scale_of(graph.tensors[index]):
            return scale if encoding == "dequantized" else 1
        for op in graph.operators or ():
            code = self._model.operatorCodes[op.opcodeIndex]
            is_dequantize = max(code.builtinCode, code.deprecatedBuiltinCode) == tflite.BuiltinOperator.DEQUANTIZE
            if is_dequantize and index in _listed(op.outputs):
                return _scale_of(graph.tensors[op.inputs[0]])
        return None

    def start(self, watched: Collection[Tensor], record: Recorder) -> Run:
        interpreter = None
        observer = _Observer(self._model, watched, record)
        carries_layers = not set(self.state) <= set(self.first_state())

        def run(feeds: Arrays) -> Arrays:
            nonlocal interpreter
            given = {index: feeds[name] for name, index in self._feeds.items()}
            if interpreter is None:
                kernels = _kernels_for(self._model, self._graph, self._contents, given)
                interpreter = _interpreter(self._contents, kernels, keeps_tensors=bool(watched))
            _invoke(interpreter, given, not carries_layers)
            if watched:
                observer.read(interpreter, self._number, self._graph)
            return {name: interpreter.get_tensor(index) for name, index in self._fetches.items()}

        return run
