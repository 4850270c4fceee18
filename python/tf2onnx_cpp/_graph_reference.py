"""Runs a SavedModel or a GraphDef in a session."""

import abc
import functools
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.python.saved_model.loader_impl import SavedModelLoader

from ._graph_taps import GraphTaps
from ._reference import Arrays, Recorder, Reference, Run, for_tensorflow, pair
from ._value_map import Port, Tensor, UsageError


def _stand_in(placeholder: Any) -> Any:
    """For an input that a cut has made needless, but that a call still takes."""
    shape = [1 if size is None else size for size in placeholder.shape] if placeholder.shape.rank is not None else []
    return np.full(shape, b"" if placeholder.dtype == tf.string else 0, placeholder.dtype.as_numpy_dtype)


def _value_of_variable(graph: Any, name: str) -> Any:
    node = graph.get_operation_by_name(name)
    if node.outputs[0].dtype != tf.resource:
        return node.outputs[0]
    with graph.as_default():
        return tf.raw_ops.ReadVariableOp(resource=node.outputs[0], dtype=node.get_attr("dtype"))


class _GraphReference(Reference):
    def __init__(
        self, inputs: Sequence[Port], outputs: Sequence[Port], feeds: Mapping[str, str], fetches: Mapping[str, str]
    ) -> None:
        """`feeds` and `fetches` are the tensors of the signature, by their keys."""
        names = {node.name for node in self._read()[1].node}
        super().__init__(inputs, outputs, feeds or names & {port.source_name for port in inputs})

        def find(port: Port) -> str | Tensor | None:
            node, colon, _ = port.source_name.partition(":")
            if node in names and not port.is_parsed and (colon or port.tensor is None):
                return port.source_name if colon else f"{node}:0"
            in_loop = port.tensor and any("While" in caller.op for caller in port.tensor.callers)
            return None if in_loop else port.tensor

        self._feeds = pair(self.inputs, feeds, "input", find)
        self._fetches = pair(self.outputs, fetches, "output", find)
        is_cut_inside = any(isinstance(each, Tensor) for each in (*self._feeds.values(), *self._fetches.values()))
        self._needless = set(feeds.values()) - set(self._feeds.values()) if is_cut_inside else set()

    @abc.abstractmethod
    def _read(self) -> tuple[Any, Any]:
        """Returns a function that loads the model into a session, and the GraphDef that it will use."""

    def start(self, watched: Collection[Tensor], record: Recorder) -> Run:
        load, graph_def = self._read()
        taps = GraphTaps(graph_def)
        current: Arrays = {}
        inner_results: Arrays = {}
        for tensor in watched:
            taps.watch(tensor, functools.partial(record, tensor))
        for name, source in self._feeds.items():
            if isinstance(source, Tensor):
                taps.supply(source, functools.partial(lambda name, dtype: for_tensorflow(current[name], dtype), name))
        fetches, calls = {}, []
        for name, source in self._fetches.items():
            if isinstance(source, str):
                fetches[name] = source
            elif source.callers:
                taps.watch(source, functools.partial(inner_results.__setitem__, name))
                calls.append(source.callers[0].name)
            else:
                fetches[name] = f"{source.node.name}:{source.output}"

        config = tf.compat.v1.ConfigProto()
        if watched:  # Optimizers would fuse and reorder what is being looked at.
            config.graph_options.rewrite_options.disable_meta_optimizer = True
            config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
            config.inter_op_parallelism_threads = -1  # One node at a time, so that every run has the same order.
        session = self._session(load, config)
        tensor_named = session.graph.get_tensor_by_name
        state = {after.name: _value_of_variable(session.graph, name) for name, (_, after) in self.state.items()}

        def run(feeds: Arrays) -> Arrays:
            current.update(feeds)
            given = {name: _stand_in(tensor_named(name)) for name in self._needless}
            for name, source in self._feeds.items():
                if isinstance(source, str):
                    given[source] = for_tensorflow(feeds[name], tensor_named(source).dtype)
            results, _ = session.run(({name: taps.fetch_name(each) for name, each in fetches.items()}, calls), given)
            return {**results, **inner_results, **session.run(state)}

        return run

    def first_state(self) -> Arrays:
        if not self.state:
            return {}
        with self._session(self._read()[0], tf.compat.v1.ConfigProto()) as session:
            return dict(session.run({name: _value_of_variable(session.graph, name) for name in self.state}))

    @staticmethod
    def _session(load: Any, config: Any) -> Any:
        config.allow_soft_placement = True
        with tf.Graph().as_default():
            session = tf.compat.v1.Session(config=config)
            load(session)
        return session


class SavedModelReference(_GraphReference):
    def __init__(
        self, path: Path, inputs: Sequence[Port], outputs: Sequence[Port], tags: str | None, signature: str | None
    ) -> None:
        self._path = str(path)
        graphs = SavedModelLoader(self._path).saved_model.meta_graphs
        usual = list(graphs[0].meta_info_def.tags) if len(graphs) == 1 else ["serve"]
        self._tags = tags.split(",") if tags else usual
        signatures = SavedModelLoader(self._path).get_meta_graph_def_from_tags(self._tags).signature_def
        names = sorted(name for name in signatures if not name.startswith("__saved_model_"))
        if not names and not signature:
            super().__init__(inputs, outputs, {}, {})
            return
        signature = signature or (names[0] if len(names) == 1 else "serving_default")
        if signature not in names:
            raise UsageError(f"the model has no signature {signature!r}; choose among {names} with --signature-def")
        ports = signatures[signature].inputs, signatures[signature].outputs
        super().__init__(inputs, outputs, *({key: info.name for key, info in each.items()} for each in ports))

    def _read(self) -> tuple[Any, Any]:
        loader = SavedModelLoader(self._path)
        graph_def = loader.get_meta_graph_def_from_tags(self._tags).graph_def
        return lambda session: loader.load(session, self._tags), graph_def


class GraphDefReference(_GraphReference):
    def __init__(self, path: Path, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
        self._path = path
        super().__init__(inputs, outputs, {}, {})

    def _read(self) -> tuple[Any, Any]:
        graph_def = tf.compat.v1.GraphDef()
        if self._path.suffix == ".pbtxt":
            text_format.Parse(self._path.read_bytes(), graph_def)
        else:
            graph_def.ParseFromString(self._path.read_bytes())
        return lambda _session: tf.import_graph_def(graph_def, name=""), graph_def
