"""convert --value-map: every entry holds what TensorFlow computes."""

import json

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
import tf_keras

from harness import H, N, T, W, convert, f32, i32, models
from harness.cli_models import save_product
from harness.specs import draw_runs
from harness.transformer_layers import bert, weights
from random_graphs.generate import BUNDLE, generate, side_by_side
from tf2onnx_cpp import _locate, _value_map
from tf2onnx_cpp._compare import Tolerance
from tf2onnx_cpp._graph_reference import GraphDefReference, SavedModelReference
from tf2onnx_cpp._keras_reference import KerasReference
from tf2onnx_cpp._tflite_reference import TfLiteReference


def reference_of(source, value_map):
    ports = value_map.inputs, value_map.outputs
    if source.is_dir():
        return SavedModelReference(source, *ports, None, None)
    if source.suffix == ".tflite":
        return TfLiteReference(source.read_bytes(), *ports, None)
    return (GraphDefReference if source.suffix == ".pb" else KerasReference)(source, *ports)


def check_map(source, arguments, runs, tolerance=1e-3):
    """Returns the entries that were compared, which are all but those of bodies that never ran."""
    path, map_path = source.with_name("model.onnx"), source.with_name("map.json")
    result = convert([*arguments, "-o", path, "--value-map", map_path])
    assert result.returncode == 0, result.describe()
    value_map = _value_map.read(map_path, path)
    feeds = [{x.name: x.to_onnx(array) for x, array in zip(value_map.inputs, run, strict=True)} for run in runs]
    compared = set()
    for observations in _locate.observe(reference_of(source, value_map), onnx.load(path), value_map.entries, feeds):
        wrong = _locate.differences(observations, Tolerance([f"--rtol={tolerance}", f"--atol={tolerance}"]))
        assert not [f"{each.entry}: {verdict.description}" for each, verdict in wrong], result.describe()
        compared |= {each.entry for each in observations}
    return compared, set(value_map.entries)


def check_all(source, arguments, runs, tolerance=1e-3):
    compared, entries = check_map(source, arguments, runs, tolerance)
    assert compared == entries
    return entries


def names(entries):
    return {entry.tensor.node.name for entry in entries}


def conv_net(x):
    x = tf.nn.conv2d(tf.pad(x * 2, [[0, 0], [1, 1], [1, 1], [0, 0]]), weights(3, 3, 4, 4), 1, "VALID", name="conv")
    x = tf.multiply(tf.nn.bias_add(x, weights(4), name="biased"), 1 + weights(4, seed=1), name="scaled")
    skip = tf.nn.relu6(x, name="relu")
    x = tf.nn.depthwise_conv2d(skip, weights(3, 3, 4, 1), [1] * 4, "SAME", name="depthwise")
    x = tf.concat([tf.add(x, skip, name="residual"), tf.nn.gelu(x)], -1, name="joined")
    x = tf.reduce_mean(tf.nn.max_pool2d(x, 2, 2, "SAME", name="pool"), [1, 2], name="mean")
    return tf.nn.softmax(tf.add(x @ weights(8, 5), weights(5), name="logits"), name="softmax")


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--opset=9"],
        ["--opset=11"],
        ["--opset=23"],
        ["--no-optimize"],
        ["--fp16"],
        ["--inputs-as-nchw=x0:0"],
        *([f"--target={target}"] for target in ("openvino", "opencv", "tract", "tensorrt")),
    ],
    ids=" ".join,
)
def test_conv_net(flags, tmp_path):
    # Every axis has 4 elements in one run, so that a wrong layout has the right shape.
    runs = [[weights(4, 4, 4, 4)], [weights(1, 5, 6, 4)]]
    model = models.trace(conv_net, [f32(N, H, W, 4)], tmp_path)
    entries = check_all(model.args[1], [*model.args, *flags], runs, 1e-2 if "--fp16" in flags else 1e-4)
    assert names(entries) >= {"scaled", "depthwise", "residual", "joined", "mean", "logits", "softmax"}
    if not flags:
        assert not names(entries) & {"conv", "biased"}
        (scaled,) = (entry for entry in entries if entry.tensor.node.name == "scaled")
        assert scaled.permutation == (0, 3, 1, 2) and scaled.merged[-2:] == ("conv", "biased")


@pytest.mark.parametrize("flags", [["--opset=13"], [], ["--opset=23"], ["--fp16"]], ids=" ".join)
def test_transformer(flags, tmp_path):
    inputs = [i32(N, T, lo=0, hi=20), i32(N, T, lo=1, hi=2)]
    model = models.trace(bert, inputs, tmp_path)
    entries = check_all(model.args[1], [*model.args, *flags], draw_runs(inputs), 3e-2 if "--fp16" in flags else 1e-3)
    # The guard of Attention pads empty inputs, so the values up to the last one are not always TensorFlow's.
    assert len(names(entries)) > (10 if "--opset=23" in flags else 30)


def nested_loops(x):
    @tf.function(autograph=False)
    def helper(y):
        return tf.sin(y @ weights(3, 3), name="shared")

    def inner(j, y):
        invariant = tf.cos(x, name="invariant")
        y = tf.cond(j % 2 == 0, lambda: tf.tanh(y, name="even"), lambda: helper(y) * 2)
        return j + 1, tf.add(y, invariant, name="inner")

    def outer(i, y, unused):
        y = tf.while_loop(lambda j, _: j <= i, inner, [0, y])[1]
        return i + 1, tf.concat([y[1:], tf.exp(-y[:1], name="outer")], 0), unused * 2

    return helper(tf.while_loop(lambda i, *_: i < 3, outer, [0, helper(x), x])[1])


@pytest.mark.parametrize("flags", [[], ["--opset=9"], ["--no-optimize"]], ids=" ".join)
@pytest.mark.parametrize("saved_model", [False, True])
def test_loops_branches_and_calls(flags, saved_model, tmp_path):
    model = models.trace(nested_loops, [f32(N, 3)], tmp_path, saved_model=saved_model)
    entries = check_all(model.args[1], [*model.args, *flags], [[weights(2, 3)]])
    assert {name.rpartition("/")[2] for name in names(entries)} >= {"invariant", "even", "inner", "outer"}
    assert len({entry.tensor.callers for entry in entries if entry.tensor.node.name == "shared"}) == 3


@pytest.mark.parametrize(("flags", "steps"), [([], 4), (["--target=tract"], 300)], ids=["loop", "scan"])
def test_tensorflow_1_loop(flags, steps, tmp_path):
    def scan(x):
        return tf.scan(lambda total, row: tf.tanh(total / 2 + tf.sin(row), name="step"), x, tf.zeros([3]))

    model = models.build_v1(scan, [f32(steps, 3)], tmp_path)
    assert "scan/while/step" in names(check_all(model.args[1], [*model.args, *flags], [[weights(steps, 3)]]))


@pytest.mark.parametrize("first_seed", range(0, 120, BUNDLE))
def test_random_graphs(first_seed, tmp_path):
    graphs = [generate(seed) for seed in range(first_seed, first_seed + BUNDLE)]
    # ONNX Runtime takes no bfloat16 from NumPy.
    graph = side_by_side([each for each in graphs if all(x.dtype != tf.bfloat16 for x in each.inputs)])
    model = graph.write(tmp_path)
    arguments = [*model.args, "--complex-as-pairs", f"--opset={max(graph.opset, 13)}"]
    runs = [[as_feed(array) for array in run] for run in graph.runs()]
    compared, entries = check_map(model.args[1], arguments, runs)
    assert len(compared) > len(entries) / 2


def as_feed(array):
    if array.dtype == object:
        return np.vectorize(bytes.decode, [object])(array)
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def keras_net(k):
    k.utils.set_random_seed(0)
    shared = k.layers.Dense(4, "tanh", name="shared")
    base = k.Sequential(
        [k.layers.Conv1D(4, 3, name="conv"), k.layers.BatchNormalization(name="norm", gamma_initializer="normal")],
        name="base",
    )
    x = k.Input((6, 4), batch_size=2)
    steps = k.layers.Bidirectional(k.layers.GRU(2, return_sequences=True), name="gru")(shared(base(shared(x))))
    steps = k.layers.TimeDistributed(k.Sequential([k.layers.Dense(3, name="wrapped")]), name="each")(steps)
    return k.Model(x, k.layers.LSTM(3, name="lstm")(steps))


@pytest.mark.parametrize(("k", "suffix"), [(keras, ".keras"), (tf_keras, ".h5")], ids=["keras3", "keras2"])
def test_keras_layers(k, suffix, tmp_path):
    path = tmp_path / f"model{suffix}"
    keras_net(k).save(path)
    entries = check_all(path, [path], [[weights(2, 6, 4)]])
    assert names(entries) == {"shared", "norm", "gru", "each", "lstm"}
    assert {entry.tensor.call for entry in entries if entry.tensor.node.name == "shared"} == {0, 1}


@pytest.mark.parametrize(("fn", "shape"), [(conv_net, [1, 4, 4, 4]), (nested_loops, [2, 3])], ids=["conv", "loops"])
def test_tflite(fn, shape, tmp_path):
    function = tf.function(fn, autograph=False).get_concrete_function(tf.TensorSpec(shape))
    path = tmp_path / "model.tflite"
    path.write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module()).convert())
    entries = check_all(path, [path], [[weights(*shape)]])
    assert len(names(entries)) > 5 and any(entry.tensor.subgraph for entry in entries) == (fn is nested_loops)


@pytest.mark.parametrize(("flags", "encoding"), [([], "unsigned"), (["--dequantize"], "dequantized")])
def test_quantized_tflite(flags, encoding, tmp_path):
    function = tf.function(lambda x: tf.nn.max_pool2d(tf.reverse(x, [1]), 2, 2, "SAME"), autograph=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [function.get_concrete_function(tf.TensorSpec([1, 4, 4, 4]))], tf.Module()
    )
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: [[weights(1, 4, 4, 4)]]
    path = tmp_path / "model.tflite"
    path.write_bytes(converter.convert())
    entries = check_all(path, [path, *flags], [[weights(1, 4, 4, 4)]], 1e-2 if flags else 1e-6)
    assert encoding in {entry.tensor.encoding for entry in entries}


def test_the_map_does_not_change_the_model(tmp_path):
    model = models.trace(lambda x: nested_loops(conv_net(x)[:, :3]), [f32(N, H, W, 4)], tmp_path)
    assert convert([*model.args, "-o", tmp_path / "plain.onnx"]).returncode == 0
    assert convert([*model.args, "-o", tmp_path / "mapped.onnx", "--value-map", tmp_path / "map.json"]).returncode == 0
    assert (tmp_path / "plain.onnx").read_bytes() == (tmp_path / "mapped.onnx").read_bytes()


def test_format(tmp_path):
    source = save_product(tmp_path / "graph.pb")
    flags = ["--rename-inputs=é\x1b", "--value-map", tmp_path / "map.json"]
    assert convert([source, "-o", tmp_path / "model.onnx", *flags]).returncode == 0
    product = {"node": "matmul", "op": "MatMul", "output": 0}
    assert json.loads((tmp_path / "map.json").read_bytes().decode("ascii")) == {
        "version": 1,
        "inputs": [{"name": "é\x1b", "source_name": "x:0"}],
        "outputs": [{"name": "y:0", "source_name": "y:0", "tensor": product}],
        "callers": [],
        "values": [{"name": "y:0", "type": "float32", "tensor": product}],
    }


@pytest.mark.parametrize("flags", [[], ["--continue-on-error"]], ids=" ".join)
def test_a_failure_writes_no_map(flags, tmp_path):
    model = models.trace(lambda x: tf.numpy_function(np.sin, [x], tf.float32), [f32(2)], tmp_path)
    result = convert([*model.args, *flags, "-o", tmp_path / "model.onnx", "--value-map", tmp_path / "map.json"])
    assert result.returncode == 1 and not (tmp_path / "map.json").exists()
