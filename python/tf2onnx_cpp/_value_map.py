"""Reads what `convert --value-map` writes: which tensor of the original model each ONNX value holds."""

import dataclasses
import json
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ._command import program

_VERSION = 1


class UsageError(Exception):
    pass


@dataclasses.dataclass(frozen=True)
class Node:
    """A TensorFlow node or a Keras layer. For TFLite, a tensor's name and its operator."""

    name: str
    op: str
    function: str = ""


@dataclasses.dataclass(frozen=True)
class Tensor:
    node: Node
    callers: tuple[Node, ...] = ()  # The outermost first.
    output: int = 0
    call: int = 0
    subgraph: int | None = None
    index: int | None = None
    encoding: str = ""


@dataclasses.dataclass(frozen=True)
class Port:
    """An input or output of the ONNX model."""

    name: str
    source_name: str
    tensor: Tensor | None = None
    permutation: tuple[int, ...] = ()
    is_parsed: bool = False

    def to_onnx(self, array: Any) -> Any:
        return np.transpose(array, self.permutation) if self.permutation else array

    def from_onnx(self, array: Any) -> Any:
        return np.transpose(array, np.argsort(self.permutation)) if self.permutation else array


@dataclasses.dataclass(frozen=True)
class Entry:
    name: str
    type: str
    tensor: Tensor
    permutation: tuple[int, ...]
    is_reshaped: bool
    merged: tuple[str, ...]

    def to_onnx(self, array: Any, shape: Sequence[int]) -> Any:
        """The tensor as the ONNX value should have it, given the shape that the value has."""
        array = np.transpose(array, self.permutation) if self.permutation else np.asarray(array)
        return array.reshape(shape) if self.is_reshaped and array.size == np.prod(shape) else array


@dataclasses.dataclass
class ValueMap:
    inputs: list[Port]
    outputs: list[Port]
    entries: list[Entry]


def _parse(text: str) -> ValueMap:
    contents = json.loads(text)
    if contents["version"] != _VERSION:
        raise ValueError(f"it has version {contents['version']!r}, and this release reads only {_VERSION}")
    paths: list[tuple[Node, ...]] = []

    def node(item: Any) -> Node:
        return Node(item["node"], item["op"], item.get("function", ""))

    def callers(item: Any) -> tuple[Node, ...]:
        return paths[item["caller"]] if "caller" in item else ()

    def tensor(item: Any) -> Tensor:
        fields = {key: item[key] for key in ("output", "call", "subgraph", "index", "encoding") if key in item}
        return Tensor(node(item), callers(item), **fields)

    def port(item: Any) -> Port:
        held = tensor(item["tensor"]) if "tensor" in item else None
        return Port(item["name"], item["source_name"], held, tuple(item.get("permutation", ())), "parsed" in item)

    def entry(item: Any) -> Entry:
        layout = tuple(item.get("permutation", ())), item.get("reshaped", False)
        return Entry(item["name"], item["type"], tensor(item["tensor"]), *layout, tuple(item.get("merged", ())))

    for item in contents["callers"]:
        paths.append((*callers(item), node(item)))
    return ValueMap(
        [*map(port, contents["inputs"])], [*map(port, contents["outputs"])], [*map(entry, contents["values"])]
    )


def nodes_of(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Those of loop and branch bodies too."""
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def _value_names(graph: onnx.GraphProto) -> set[str]:
    return {name for node in nodes_of(graph) for name in node.output}


def read(path: Path, onnx_path: Path) -> ValueMap:
    try:
        value_map = _parse(path.read_text())
    except (KeyError, IndexError, TypeError) as error:
        raise ValueError(f"it is not what --value-map writes ({error!r})") from error
    graph = onnx.load(onnx_path, load_external_data=False).graph
    mapped = [each.name for each in (*value_map.inputs, *value_map.outputs)]
    if mapped != [each.name for each in (*graph.input, *graph.output)]:
        raise UsageError("the value map is of another model: their inputs or outputs differ")
    if missing := {entry.name for entry in value_map.entries} - _value_names(graph):
        raise UsageError(f"the value map is of another model: this one has no value {min(missing)!r}")
    return value_map


def _likely_flags(model: onnx.ModelProto) -> list[list[str]]:
    def with_shape(port: onnx.ValueInfoProto) -> str:
        dims = port.type.tensor_type.shape.dim
        sizes = ",".join(str(dim.dim_value if dim.HasField("dim_value") else -1) for dim in dims)
        return f"{port.name}[{sizes}]" if dims else str(port.name)

    shapes = "--inputs=" + ",".join(map(with_shape, model.graph.input))
    return [[], [shapes], ["--no-optimize"], ["--fp16"], ["--reset-state"], ["--state-as-io"]]


def recover(source: Path, onnx_path: Path, selection: Sequence[str]) -> ValueMap | None:
    """Converts the source again. The map is good if that gives the very values that the file has."""
    model = onnx.load(onnx_path, load_external_data=False)
    opset = next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    with tempfile.TemporaryDirectory() as folder:
        copy, path = Path(folder, "model.onnx"), Path(folder, "map.json")
        arguments = [str(source.absolute()), *selection, f"--opset={opset}", f"--output={copy}", f"--value-map={path}"]
        for flags in _likely_flags(model):
            if subprocess.run([program(), "convert", *arguments, *flags], capture_output=True).returncode != 0:
                continue
            graph = onnx.load(copy, load_external_data=False).graph
            if _value_names(graph) == _value_names(model.graph):
                return _parse(path.read_text())
    return None
