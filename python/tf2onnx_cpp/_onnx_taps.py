"""Runs an ONNX model so that it shows its inner values, in loop and branch bodies too.

A value of the main graph becomes an output. Nothing leaves a body but its results, so a body appends its values to a
log, which it passes out: a vector of doubles, with [number, rank, dimensions..., elements...] for each.
"""

import collections
import itertools
import math
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper

_DOUBLE = onnx.TensorProto.DOUBLE
# Each iteration copies the log, so later ones go unrecorded.
_LONGEST_LOG = 1 << 22


class TappedModel:
    def __init__(self, model: onnx.ModelProto, types: Mapping[str, str]) -> None:
        """`types` has the element type of each value to show. `model` is changed."""
        self._model = model
        self._types = {name: dtype for name, dtype in types.items() if dtype != "bfloat16"}  # NumPy lacks it.
        self._logged: list[str] = []
        self._numbers = itertools.count()
        self._opset = next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
        model.ir_version = max(model.ir_version, 4)  # From which an initializer need not be an input.

        graph = model.graph
        self._shown = [name for node in graph.node for name in node.output if name in self._types]
        self._logs = [log for node in list(graph.node) if (log := self._log_bodies(graph, node))]
        known = {output.name for output in graph.output}
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in self._shown + self._logs if name not in known)

        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=1 << 20)
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def run(self, feeds: Mapping[str, Any]) -> dict[str, list[Any]]:
        """Each value, once for each time that it was computed."""
        names = self._shown + self._logs
        results = dict(zip(names, self._session.run(names, feeds) if names else [], strict=True))
        values = collections.defaultdict(list, {name: [results[name]] for name in self._shown})
        for log in map(results.__getitem__, self._logs):
            while len(log) >= 2 and len(log) >= (start := 2 + int(log[1])):
                name, shape = self._logged[int(log[0])], [int(size) for size in log[2:start]]
                if (end := start + math.prod(shape)) > len(log):
                    break
                values[name].append(log[start:end].reshape(shape).astype(self._types[name]))
                log = log[end:]
        return values

    def _new_name(self) -> str:
        return f"tf2onnx_cpp.tap.{next(self._numbers)}"

    def _constant(self, elements: list[int], dtype: Any) -> str:
        name = self._new_name()
        self._model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(elements, dtype), name))
        return name

    def _add(self, graph: onnx.GraphProto, op: str, *inputs: str, **attributes: Any) -> str:
        name = self._new_name()
        graph.node.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def _flat(self, graph: onnx.GraphProto, name: str) -> str:
        return self._add(graph, "Reshape", self._add(graph, "Cast", name, to=_DOUBLE), self._constant([-1], np.int64))

    def _joined(self, graph: onnx.GraphProto, parts: list[str]) -> str:
        log = self._add(graph, "Concat", self._constant([], np.float64), *parts, axis=0)
        if self._opset < 10:
            return self._add(graph, "Slice", log, starts=[0], ends=[_LONGEST_LOG])
        return self._add(graph, "Slice", log, self._constant([0], np.int64), self._constant([_LONGEST_LOG], np.int64))

    def _log_parts(self, graph: onnx.GraphProto) -> list[str]:
        parts = []
        for node in list(graph.node):
            for name in node.output:
                if self._types.get(name, "string") == "string":
                    continue
                shape = self._add(graph, "Shape", name)
                parts.append(self._constant([len(self._logged)], np.float64))
                parts += [self._flat(graph, each) for each in (self._add(graph, "Shape", shape), shape, name)]
                self._logged.append(name)
            if log := self._log_bodies(graph, node):
                parts.append(log)
        return parts

    def _log_bodies(self, graph: onnx.GraphProto, node: onnx.NodeProto) -> str | None:
        """Makes a node of `graph` give the log of its bodies, if they have anything to show."""
        bodies = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
        parts = [self._log_parts(body) for body in bodies]
        if not any(parts):
            return None

        def declared(name: str) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, _DOUBLE, [None])

        log = self._new_name()
        if node.op_type == "Loop":
            body, state_count, so_far = bodies[0], len(node.input) - 2, self._new_name()
            body.input.append(declared(so_far))
            body.output.insert(1 + state_count, declared(self._joined(body, [so_far, *parts[0]])))
            node.input.append(self._constant([], np.float64))
            node.output.insert(state_count, log)
            return log
        for body, own in zip(bodies, parts, strict=True):
            body.output.append(declared(self._joined(body, own)))
        node.output.append(log)
        return self._flat(graph, log)  # A Scan stacks the logs of its steps.
