"""The inspect command."""

import json
import shlex
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from harness import run_cli
from harness.cli_models import save_checkpoints, save_graph, save_tfjs
from harness.tflite_models import Graph


def inspect(*arguments):
    result = run_cli(["inspect", *arguments, "--json"])
    assert result.returncode == 0, result.describe()
    return json.loads(result.stdout)


def test_every_signature_is_shown_without_reading_the_weights(tmp_path):
    module = tf.Module()
    module.weights = tf.Variable(tf.random.stateless_normal([300, 200], [1, 2]))
    spec = tf.TensorSpec([None, 300], name="x")
    signatures = {
        "project": tf.function(lambda x: {"y": x @ module.weights}).get_concrete_function(spec),
        "root": tf.function(lambda x: {"y": tf.math.special.spence(x)}).get_concrete_function(spec),
    }
    tf.saved_model.save(module, str(tmp_path), signatures)
    with next((tmp_path / "variables").glob("*.data*")).open("r+b") as weights:
        weights.seek(100_000)
        weights.write(b"damage")

    report = inspect(tmp_path)
    project, root = report["signatures"]
    assert (report["format"], project["tags"], project["signature"]) == ("saved-model", "serve", "project")
    assert project["inputs"] == [{"name": "x", "type": "float32", "shape": [-1, 300]}]
    assert project["outputs"] == [{"name": "y", "type": "float32", "shape": [-1, 200]}]
    assert (project["ops"], project["weight_bytes"], project["exit_code"]) == ({"MatMul": 1}, 240_000, 0)
    assert [failure["op"] for failure in root["failures"]] == ["Spence"]
    assert "Output     y: float32[-1,200]" in run_cli(["inspect", tmp_path]).stdout


def test_the_suggested_command_converts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = save_graph(tmp_path / "it's.pb", lambda x: tf.unique(x)[0], x=[None])
    (found,) = inspect(graph, "--opset", "9")["signatures"]
    assert found["exit_code"] == 1
    assert run_cli(shlex.split(found["command"])[1:]).returncode == 0
    assert (tmp_path / "model.onnx").exists()


def test_an_unreadable_model_is_an_error(tmp_path):
    assert run_cli(["inspect", tmp_path / "missing"]).returncode == 3


def port(name, shape, dtype="float32"):
    return {"name": name, "type": dtype, "shape": shape}


def shown(path, exit_code=0):
    """The inputs, outputs and weights of a model that does not convert, which the text must show too."""
    result = run_cli(["inspect", path, "--json"])
    assert result.returncode == exit_code, result.describe()
    (found,) = json.loads(result.stdout)["signatures"]
    assert found["exit_code"] == (exit_code or 1)
    text = run_cli(["inspect", path]).stdout
    for label, ports in (("Input", found["inputs"]), ("Output", found["outputs"])):
        assert all(f"{label:10} {each['name']}: {each['type']}[" in text for each in ports)
    assert "Converts   no" in text
    return found["inputs"], found["outputs"], found["weight_bytes"]


def save_module(path, fn, spec):
    module = tf.Module()
    module.kernel = tf.Variable(tf.ones([30, 20]))
    module.call = tf.function(lambda x: {"y": fn(x) @ module.kernel}, autograph=False, input_signature=[spec])
    tf.saved_model.save(module, str(path), module.call)
    return path


@pytest.mark.parametrize(
    ("fn", "spec"),
    [
        (tf.math.special.spence, tf.TensorSpec([None, 30], name="x")),
        (
            lambda x: tf.ensure_shape(tf.py_function(np.sort, [x], tf.float32), [None, 30]),
            tf.TensorSpec([None, 30], name="x"),
        ),
        (
            lambda x: tf.io.parse_example(x, {"f": tf.io.FixedLenFeature([30], tf.float32)})["f"],
            tf.TensorSpec([None], tf.string, "x"),
        ),
    ],
    ids=["unsupported op", "py_function", "tf.Example"],
)
def test_a_refused_saved_model_is_shown(fn, spec, tmp_path):
    inputs, outputs, weight_bytes = shown(save_module(tmp_path, fn, spec))
    assert inputs == [port("x", [size or -1 for size in spec.shape], spec.dtype.name)]
    assert outputs == [port("y", [-1, 20])]
    assert 2400 <= weight_bytes < 2500


def test_a_model_without_its_weights_is_shown_with_an_error(tmp_path):
    saved = save_module(tmp_path / "saved", tf.exp, tf.TensorSpec([None, 30], name="x"))
    shutil.rmtree(saved / "variables")
    assert shown(saved, 3) == ([port("x", [-1, 30])], [port("y", [-1, 20])], 2400)
    assert "variables.index" in run_cli(["inspect", saved]).stderr

    save_checkpoints(tmp_path / "training", [1])
    next((tmp_path / "training").glob("*.data*")).unlink()
    assert shown(tmp_path / "training", 3) == ([port("x:0", [-1])], [port("y:0", [-1])], 4)

    web = save_tfjs(tmp_path / "web")
    (web.parent / "b.bin").unlink()
    assert shown(web, 3) == ([port("x:0", [-1])], [port("y:0", None)], 4)


def test_a_tflite_model_with_a_custom_op_is_shown(tmp_path):
    g = Graph()
    x = g.floats(2, 8)
    y = g.op("Mystery", [x, g.weights(8, 5)], shape=(2, 5), custom=b"")
    assert shown(g.save(tmp_path)) == ([port(g.name(x), [2, 8])], [port(g.name(y), [2, 5])], 160)


@pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5 file")
@pytest.mark.parametrize("is_sequential", [False, True])
@pytest.mark.parametrize(("library", "name"), [(keras, "model.keras"), (keras, "model.h5"), (tf_keras, "model.h5")])
def test_a_keras_model_with_a_custom_layer_is_shown(library, name, is_sequential, tmp_path):
    class Mystery(library.layers.Layer):
        def call(self, x):
            return 2 * x

    x = library.Input((4,), name="x")
    layers = [library.layers.Dense(6), Mystery(), library.layers.Dense(3, name="y")]
    model = library.Sequential([x, *layers]) if is_sequential else library.Model(x, layers[2](layers[1](layers[0](x))))
    model.compile("adam", "mse")
    model.optimizer.build(model.trainable_variables)
    model.save(tmp_path / name)
    inputs, outputs, weight_bytes = shown(tmp_path / name)
    assert (inputs, weight_bytes) == ([port("x", [-1, 4])], 4 * model.count_params())
    # Only Keras 3 records the shapes between layers, and not for a Sequential model in an .h5 file.
    has_shapes = library is keras and not (is_sequential and name.endswith(".h5"))
    assert outputs == [port("y", [-1, 3]) if has_shapes else port("y", None, "unknown")]


def test_identical_signatures_are_listed_once(tmp_path):
    keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)]).export(str(tmp_path), verbose=False)
    text = run_cli(["inspect", tmp_path]).stdout
    assert "Signature  serve, serving_default\n" in text and text.count("Converts") == 1
    first, second = inspect(tmp_path)["signatures"]
    assert (first["signature"], first["same_as"]) == ("serve", None)
    assert (second["signature"], second["same_as"]) == ("serving_default", "serve")
    assert second["inputs"] == first["inputs"] and "--signature-def serving_default" in second["command"]
    assert "Signature  serving_default\n" in run_cli(["inspect", tmp_path, "--signature-def=serving_default"]).stdout


def test_signatures_that_only_look_alike_are_kept_apart(tmp_path):
    module = tf.Module()
    module.a, module.b = tf.Variable([1.0]), tf.Variable([2.0])
    functions = {
        "a": lambda x, z: {"y": (x - z) * module.a + 1},
        "a_again": lambda x, z: {"y": (x - z) * module.a + 1},
        "other_constant": lambda x, z: {"y": (x - z) * module.a + 2},
        "other_order": lambda x, z: {"y": (z - x) * module.a + 1},
        "other_variable": lambda x, z: {"y": (x - z) * module.b + 1},
    }
    specs = [tf.TensorSpec([1], name="x"), tf.TensorSpec([1], name="z")]
    signatures = {
        name: tf.function(fn, autograph=False).get_concrete_function(*specs) for name, fn in functions.items()
    }
    tf.saved_model.save(module, str(tmp_path), signatures)
    lite = tmp_path / "model.tflite"
    lite.write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(tmp_path)).convert())
    for model in tmp_path, lite:
        same_as = {found["signature"]: found["same_as"] for found in inspect(model)["signatures"]}
        assert {frozenset(pair) for pair in same_as.items() if pair[1]} == {frozenset(["a", "a_again"])}


@pytest.mark.parametrize("last_factor", [2.0, 3.0])
def test_tflite_signatures_are_compared_with_their_loops(tmp_path, last_factor):
    def signature(factor):
        def fn(x):
            return {"y": tf.while_loop(lambda y: tf.reduce_max(y) < 9, lambda y: (tf.exp(y) * factor,), (x,))[0]}

        return tf.function(fn, autograph=False).get_concrete_function(tf.TensorSpec([2], name="x"))

    tf.saved_model.save(tf.Module(), str(tmp_path), {"a": signature(2.0), "b": signature(last_factor)})
    lite = tmp_path / "model.tflite"
    lite.write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(tmp_path)).convert())
    text = run_cli(["inspect", lite]).stdout
    assert text.count("Converts") == (1 if last_factor == 2 else 2), text
    assert "a_x:0" in text and "b_x:0" in text
