"""Edits a GraphDef so that Python sees, or supplies, tensors that a session cannot: those in functions and loops."""

import collections
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from ._value_map import Node, Tensor


def _outputs(node: Any) -> Iterator[tuple[str, Any]]:
    """The type of each output, and what a function calls it."""
    definition = op_def_registry.get(node.op)
    attrs = {attr.name: attr.default_value for attr in definition.attr} | dict(node.attr)
    for argument in definition.output_arg:
        if argument.type_list_attr:
            types = list(attrs[argument.type_list_attr].list.type)
        else:
            count = attrs[argument.number_attr].i if argument.number_attr else 1
            types = [attrs[argument.type_attr].type if argument.type_attr else argument.type] * count
        for index, dtype in enumerate(types):
            yield f"{node.name}:{argument.name}:{index}", tf.as_dtype(dtype)


class _Body:
    """The main graph, or a copy of a function that only one node calls."""

    def __init__(self, nodes: Any, function: Any = None) -> None:
        self.nodes, self.function = nodes, function
        self.by_name = {node.name: node for node in nodes}
        self._readers = collections.defaultdict(list)
        for node in nodes:
            for position, name in enumerate(node.input):
                self._readers[name if function or ":" in name else f"{name}:0"].append((node, position))
            # Iterations must not overlap, or their values would arrive out of order.
            if node.op in ("While", "StatelessWhile", "Enter", "RefEnter"):
                node.attr["parallel_iterations"].i = 1

    def redirect(self, old: str, new: str) -> None:
        self._readers[new] = self._readers.pop(old, [])
        for node, position in self._readers[new]:
            node.input[position] = new
        for key, name in list(self.function.ret.items()) if self.function else ():
            if name == old:
                self.function.ret[key] = new

    def keep(self, name: str) -> None:
        """Makes a node run even if nothing reads it."""
        if self.function and name not in self.function.control_ret:
            self.function.signature.is_stateful = True
            self.function.signature.control_output.append(name)
            self.function.control_ret[name] = name


class GraphTaps:
    """Must outlive the sessions that run the graph."""

    def __init__(self, graph_def: Any) -> None:
        self._graph_def = graph_def
        self._functions = {function.signature.name: function for function in graph_def.library.function}
        self._bodies: dict[tuple[tuple[Node, ...], str], _Body] = {}
        self._callbacks = tf.Graph()  # Owns the registrations of the Python functions.
        self._count = 0
        self._renamed: dict[str, str] = {}

    def watch(self, tensor: Tensor, record: Callable[[Any], None]) -> None:
        def passed_on(value: Any) -> Any:
            record(value.copy() if hasattr(value, "copy") else value)  # TensorFlow reuses the memory.
            return value

        self._insert(tensor, passed_on, reads=True)

    def supply(self, tensor: Tensor, value: Callable[[Any], Any]) -> None:
        """`value` takes the tensor's type."""
        self._insert(tensor, value, reads=False)

    def fetch_name(self, name: str) -> str:
        """What to fetch in place of a tensor of the main graph, so that it passes its tap."""
        while name in self._renamed:
            name = self._renamed[name]
        return name

    def _insert(self, tensor: Tensor, callback: Callable[[Any], Any], reads: bool) -> None:
        body = self._body(tensor.callers, tensor.node.function)
        name, dtype = list(_outputs(body.by_name[tensor.node.name]))[tensor.output]
        if dtype.is_quantized or not dtype.is_numpy_compatible:
            return
        if not body.function:
            name = f"{tensor.node.name}:{tensor.output}"
        with self._callbacks.as_default():
            token = tf.compat.v1.py_func(callback if reads else lambda: callback(dtype), [], dtype).op.get_attr("token")
        self._count += 1
        tap = body.nodes.add(name=f"tf2onnx_cpp_tap_{self._count}", op="PyFunc", input=[name] if reads else [])
        tap.attr["token"].s = token
        tap.attr["Tin"].list.type.extend([dtype.as_datatype_enum] if reads else [])
        tap.attr["Tout"].list.type.append(dtype.as_datatype_enum)
        result = f"{tap.name}:output:0" if body.function else f"{tap.name}:0"
        body.redirect(name, result)
        if reads:
            body.keep(tap.name)
        if not body.function:
            self._renamed[name] = result

    def _body(self, callers: tuple[Node, ...], function: str) -> _Body:
        if (callers, function) not in self._bodies:
            self._bodies[callers, function] = self._copy(callers, function) if callers else _Body(self._graph_def.node)
        return self._bodies[callers, function]

    def _copy(self, callers: tuple[Node, ...], function: str) -> _Body:
        outer = self._body(callers[:-1], callers[-1].function)
        call = outer.by_name[callers[-1].name]
        copy = self._graph_def.library.function.add()
        copy.CopyFrom(self._functions[function])
        copy.signature.name = f"{function}_tapped_{len(self._bodies)}"
        if call.op == function:
            call.op = copy.signature.name
        for attr in call.attr.values():
            for reference in (attr.func, *attr.list.func):
                if reference.name == function:
                    reference.name = copy.signature.name
        for attrs in (call.attr, copy.attr):
            # XLA cannot call Python, and Grappler would swap in another implementation.
            for key in {"_XlaMustCompile", "api_implements"} & set(attrs):
                del attrs[key]
        outer.keep(call.name)
        return _Body(copy.node_def, copy)
