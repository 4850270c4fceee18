"""Measures the converted transformers: their sizes, and their latencies over what each could at best be."""

import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from zoo import check, inputs, samples
from zoo.catalog import Model
from zoo.markdown import Cells
from zoo.samples import Array, Tensors

_OPSET = 23  # The first with Attention.
_MIN_ROUNDS = 5
_MIN_SECONDS = 10
# Where a session's weights lie in memory changes its time by up to 10%, so the models that are compared have several.
_SESSIONS = 5

# The terms and the results of distilgpt2's matrix products: four in each of six layers, and the logits.
_DECODER_PRODUCTS = 6 * [(768, 2304), (768, 768), (768, 3072), (3072, 768)] + [(768, 50257)]


@dataclass(frozen=True)
class Measure:
    name: str
    value: float
    detail: str = ""


class _Subject:
    """A model of the zoo, and the files that are made of it."""

    def __init__(self, source: Path, scratch: Path, converter: Path) -> None:
        self.folder, self._source, self.scratch, self._converter = source.parent, source, scratch, converter

    def convert(self, *flags: str) -> Path:
        output = self.scratch / f"{'_'.join(['model', *flags])}.onnx"
        command = [self._converter, "convert", self._source, "-q", f"--opset={_OPSET}", *flags, "-o", output]
        subprocess.run(list(map(str, command)), check=True)
        return output

    def convert_and_check(self) -> Path:
        path = self.convert()
        verdict = check.judge(path, self.folder)
        if verdict.status != "correct":
            raise SystemExit(f"{self.folder.name} is {verdict.status}: {verdict.detail}")
        return path

    def size_over_weights(self, path: Path) -> Measure:
        weights = int((self.folder / "weight_bytes.txt").read_text())
        return _size("file size / size of the weights", path, weights)


def run(models: list[Model], zoo: Path, converter: Path) -> list[Cells]:
    rows = []
    for model in models:
        measure = {"distilgpt2": _measure_decoder, "minilm": _measure_encoder}[model.architecture]
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=zoo) as scratch:
            measures = measure(_Subject(zoo / model.name / model.file, Path(scratch), converter))
        for each in measures:
            rows.append({"Model": model.name, "Measure": each.name, "Value": f"{each.value:.3f}", "From": each.detail})
    return rows


def _measure_decoder(subject: _Subject) -> list[Measure]:
    ours, int8 = subject.convert_and_check(), subject.convert("--quantize=int8")
    step = samples.load(subject.folder)[0].inputs
    batch = len(step["input_ids"])
    products, operands = _bare_products(batch, subject.scratch / "products.onnx")
    seconds, bare_seconds, int8_seconds = _take_turns([(ours, step), (products, operands), (int8, step)])
    return [
        subject.size_over_weights(ours),
        _time(f"a step at batch {batch} / its MatMuls alone", seconds, bare_seconds),
        _size("int8 size / float size", int8, ours.stat().st_size),
        _time(f"int8 speedup at batch {batch}", seconds, int8_seconds),
    ]


def _measure_encoder(subject: _Subject) -> list[Measure]:
    path, peer = subject.convert_and_check(), subject.folder / "peer.onnx"
    quantized = {kind: subject.convert(f"--quantize={kind}") for kind in ("int8", "int4")}
    measures = [subject.size_over_weights(path)]
    for batch, length in ((1, 16), (8, 128)):
        ids = inputs.tokens(np.random.default_rng(0), batch, length, 30000)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        seconds, peer_seconds, *others = _take_turns([(each, feed) for each in (path, peer, *quantized.values())])
        measures.append(_time(f"latency at {batch} x {length} / the optimized export", seconds, peer_seconds))
        for kind, own_seconds in zip(quantized, others, strict=True):
            measures.append(_time(f"{kind} speedup at {batch} x {length}", seconds, own_seconds))

    sentences = samples.load(subject.folder)[-1]
    mask = sentences.inputs["attention_mask"]
    expected = _sentence_embeddings(sentences.outputs["last_hidden_state"], mask)
    for kind, file in quantized.items():
        cosines = (_sentence_embeddings(_new_session(file, sentences.inputs)()[0], mask) * expected).sum(axis=-1)
        detail = f"{len(cosines)} sentences, the lowest {cosines.min():.3f}"
        measures.append(_size(f"{kind} size / float size", file, path.stat().st_size))
        measures.append(Measure(f"{kind} mean cosine with TensorFlow's embeddings", float(cosines.mean()), detail))
    return measures


def _sentence_embeddings(tokens: Array, mask: Array) -> Array:
    """Returns the direction of the mean over each sentence's tokens, as sentence-transformers pools this model."""
    sums = (tokens * mask[..., None]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=-1, keepdims=True))


def _bare_products(batch: int, path: Path) -> tuple[Path, Tensors]:
    """Writes a model of the decoder's products and nothing else, and returns it with its inputs."""
    rng = np.random.default_rng(0)
    graph = helper.make_graph([], "products", [], [])
    operands = {f"x{terms}": rng.random((batch, terms), np.float32) for terms, _ in _DECODER_PRODUCTS}
    for name, operand in operands.items():
        graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, operand.shape))
    for index, (terms, results) in enumerate(_DECODER_PRODUCTS):
        graph.initializer.append(numpy_helper.from_array(rng.random((terms, results), np.float32), f"w{index}"))
        graph.node.append(helper.make_node("MatMul", [f"x{terms}", f"w{index}"], [f"y{index}"]))
        graph.output.append(helper.make_tensor_value_info(f"y{index}", TensorProto.FLOAT, (batch, results)))
    onnx.save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", _OPSET)]), path)
    return path, operands


def _new_session(path: Path, feed: Tensors) -> Callable[[], list[Array]]:
    """Returns a run on this feed. PyTorch's exports take int64 where TensorFlow's take int32."""
    session = check.open_session(path)
    wide = {port.name for port in session.get_inputs() if port.type == "tensor(int64)"}
    feed = {name: value.astype(np.int64) if name in wide else value for name, value in feed.items()}
    return lambda: list(session.run(None, feed))


def _take_turns(models: list[tuple[Path, Tensors]]) -> list[float]:
    """Returns each model's CPU seconds: the median over its sessions of each one's median run."""
    shuffled = np.random.default_rng(0).permutation
    owners = [index for _ in range(_SESSIONS) for index in shuffled(len(models))]
    runs = [_new_session(*models[index]) for index in owners]
    times: list[list[float]] = [[] for _ in runs]
    deadline = time.perf_counter() + _MIN_SECONDS
    while len(times[0]) <= _MIN_ROUNDS or time.perf_counter() < deadline:
        for turn in shuffled(len(runs)):
            start = time.thread_time()  # A session has one thread, which is the caller's.
            runs[turn]()
            times[turn].append(time.thread_time() - start)
    medians = np.median(np.array(times)[:, 1:], axis=1)  # The first run warms up.
    return [float(np.median(medians[np.equal(owners, index)])) for index in range(len(models))]


def _time(name: str, seconds: float, other_seconds: float) -> Measure:
    return Measure(name, seconds / other_seconds, f"{1e3 * seconds:.2f} ms / {1e3 * other_seconds:.2f} ms")


def _size(name: str, path: Path, other_bytes: int) -> Measure:
    size = path.stat().st_size
    return Measure(name, size / other_bytes, f"{size / 1e6:.1f} MB / {other_bytes / 1e6:.1f} MB")
