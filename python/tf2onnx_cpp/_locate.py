"""Finds the first tensor of the original model that an ONNX model fails to compute, by its value map."""

import collections
import dataclasses
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import onnx

from ._compare import Pair, Tolerance, Verdict, compare
from ._onnx_taps import TappedModel
from ._reference import Arrays, Reference
from ._value_map import Entry, Tensor, nodes_of

_BYTES_PER_COMPARISON = 1 << 26


@dataclasses.dataclass
class Observation:
    """One value of the ONNX model, beside the tensor that it should equal."""

    entry: Entry
    run: int
    earlier: int  # How many times the tensor was computed before in this run.
    pair: Pair


def observe(
    reference: Reference, model: onnx.ModelProto, entries: Sequence[Entry], runs: Sequence[Arrays]
) -> Iterator[list[Observation]]:
    """Runs both models on each set of the ONNX model's inputs. Lists their values in the original's order."""
    holders = collections.defaultdict(list)
    for entry in entries:
        holders[entry.tensor].append(entry)
    tapped = TappedModel(model, {entry.name: entry.type for entry in entries})
    counts: collections.Counter[Tensor] = collections.Counter()
    observations: list[Observation] = []

    def record(tensor: Tensor, expected: Any) -> None:
        earlier = counts[tensor]
        counts[tensor] += 1
        for entry in holders[tensor]:
            for actual in values[entry.name][earlier : earlier + 1]:
                pair = Pair(actual, entry.to_onnx(expected, actual.shape), reference.step_of(tensor))
                observations.append(Observation(entry, number, earlier, pair))

    run = None
    for number, feeds in enumerate(runs):  # noqa: B007  `record` reads it.
        if run is None or not reference.state:
            run = reference.start(holders.keys(), record)
        values = tapped.run(feeds)
        counts.clear()
        observations = []
        run({port.name: port.from_onnx(feeds[port.name]) for port in reference.inputs})
        yield observations


def differences(observations: Sequence[Observation], tolerance: Tolerance) -> Iterator[tuple[Observation, Verdict]]:
    # Inner values come at any scale, so the absolute tolerance follows theirs.
    scaled = Tolerance([*tolerance.flags, "--scale-atol"], tolerance.steps)
    batch, size = [], 0
    for observation in observations:
        batch.append(observation)
        size += observation.pair.actual.nbytes
        if size < _BYTES_PER_COMPARISON and observation is not observations[-1]:
            continue
        verdicts = compare([each.pair for each in batch], scaled)
        yield from ((each, verdict) for each, verdict in zip(batch, verdicts, strict=True) if not verdict.matches)
        batch, size = [], 0


def _upstream(graph: onnx.GraphProto, outputs: Collection[str]) -> set[str]:
    """The values that `outputs` depend on, taking a node with bodies as a whole."""
    needed = set(outputs)
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            for part in (node, *(inner for attribute in node.attribute for inner in nodes_of(attribute.g))):
                needed.update(part.input, part.output)
    return needed


def _describe(found: Observation, verdict: Verdict, noun: str, producer: onnx.NodeProto) -> str:
    tensor = found.entry.tensor
    lines = [f"the first {noun} whose value differs is {tensor.node.name!r} ({tensor.node.op})"]
    if tensor.callers:
        lines.append(f"inside: {' > '.join(repr(caller.name) for caller in tensor.callers)}")
    if tensor.subgraph:
        lines.append(f"inside: subgraph {tensor.subgraph}")
    if found.run or found.earlier or tensor.call:
        lines.append(f"when: run {found.run + 1}, evaluation {found.earlier + tensor.call + 1}")
    if found.entry.merged:
        lines.append(f"merged into it, and so also in doubt: {', '.join(map(repr, found.entry.merged))}")
    lines.append(f"ONNX node: {producer.name!r} ({producer.op_type}), which gives {verdict.description}")
    return "\n  ".join(lines)


def first_difference(
    reference: Reference,
    onnx_path: Path,
    entries: Sequence[Entry],
    runs: Sequence[Arrays],
    wrong_outputs: Collection[str],
    tolerance: Tolerance,
) -> str | None:
    """`runs` ends with the one that failed. The state may have gone wrong in one before it."""
    model = onnx.load(onnx_path)
    producers = {name: node for node in nodes_of(model.graph) for name in node.output}
    suspects = _upstream(model.graph, [*wrong_outputs, *(port.name for _, port in reference.state.values())])
    entries = [entry for entry in entries if entry.name in suspects]
    for observations in observe(reference, model, entries, runs if reference.state else runs[-1:]):
        for found, verdict in differences(observations, tolerance):
            return _describe(found, verdict, reference.noun, producers[found.entry.name])
    return None
