"""Measures what hashes cost in ONNX Runtime, as processor time on one thread."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tensorflow as tf

from zoo.markdown import ABSENT, Cells

_KEYS = 1000
_KEY_BYTES = 10
_BUCKETS = 1_000_003
_ROUNDS = 15


@dataclass(frozen=True)
class _Case:
    name: str
    function: Callable[[Any], Any]
    keys: Any
    most_milliseconds: float | None = None


def _cases() -> list[_Case]:
    rng = np.random.default_rng(0)
    integers = rng.integers(-(2**63), 2**63, _KEYS)
    letters = rng.integers(ord("a"), ord("z") + 1, (_KEYS, _KEY_BYTES), np.uint8)
    words = np.array([row.tobytes().decode() for row in letters], object)
    hashes: dict[str, Callable[[Any], Any]] = {
        "Fast": lambda x: tf.strings.to_hash_bucket_fast(x, _BUCKETS),
        "Strong": lambda x: tf.strings.to_hash_bucket_strong(x, _BUCKETS, [1, 2]),
        "Legacy": lambda x: tf.strings.to_hash_bucket(x, _BUCKETS),
    }

    def of_integers(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda x: function(tf.as_string(x))

    def cross(x: Any) -> Any:
        return tf.sparse.cross_hashed([x[:, None], x[:, None] + 1], _BUCKETS).values

    vocabulary = tf.lookup.KeyValueTensorInitializer(list(words), np.arange(_KEYS))
    table = tf.lookup.StaticVocabularyTable(vocabulary, 10)
    return [
        *(_Case(f"{name} hash of int64", of_integers(each), integers, 3) for name, each in hashes.items()),
        _Case("Cross of two int64", cross, integers, 3),
        *(_Case(f"{name} hash of {_KEY_BYTES} bytes", each, words, 100) for name, each in hashes.items()),
        _Case("Vocabulary with buckets, all keys known", table.lookup, words),
    ]


def _convert(case: _Case, folder: Path, converter: Path) -> Path:
    spec = tf.TensorSpec([None], tf.as_dtype(case.keys.dtype), "keys")
    root = tf.Module()
    root.table = getattr(case.function, "__self__", None)
    signature = tf.function(lambda keys: case.function(keys), autograph=False).get_concrete_function(spec)
    tf.saved_model.save(root, str(folder / "model"), signatures=signature)
    subprocess.run([converter, "convert", folder / "model", "-q", "-o", folder / "model.onnx"], check=True)
    return folder / "model.onnx"


def _milliseconds(session: Any, keys: Any) -> float:
    times = []
    for _ in range(_ROUNDS):
        start = time.process_time()
        session.run(None, {"keys": keys})
        times.append(time.process_time() - start)
    return 1000 * statistics.median(times)


def run(converter: Path) -> tuple[list[Cells], bool]:
    """Returns a table, and whether every case is right and within its limit."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    rows = []
    all_pass = True
    for case in _cases():
        with tempfile.TemporaryDirectory() as folder:
            session = onnxruntime.InferenceSession(_convert(case, Path(folder), converter), options)
        is_right = np.array_equal(session.run(None, {"keys": case.keys})[0], case.function(tf.constant(case.keys)))
        one, many = _milliseconds(session, case.keys[:1]), _milliseconds(session, case.keys)
        is_fast = case.most_milliseconds is None or many <= case.most_milliseconds
        verdict = "wrong" if not is_right else "ok" if is_fast else "too slow"
        all_pass &= verdict == "ok"
        times = {"1 key (ms)": f"{one:.2f}", f"{_KEYS:,} keys (ms)": f"{many:.2f}"}
        rows.append({"Op": case.name, **times, "Limit (ms)": str(case.most_milliseconds or ABSENT), "Verdict": verdict})
    return rows, all_pass
