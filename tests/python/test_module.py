"""The tf2onnx_cpp module's conversion functions."""

import json
import os
import re
import subprocess
import sys
import tomllib
import zipfile

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
import tf_keras

import tf2onnx_cpp
from harness import ROOT, compare, run_cli
from harness.cli_models import EXAMPLE, KERNEL, save_graph, save_product
from tf2onnx_cpp import _options
from tf2onnx_cpp.convert import Options

X = np.random.default_rng(0).random((2, 4), np.float32)


def run(model, feeds):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return dict(zip(names(model.graph.output), session.run(None, feeds), strict=True))


def names(values):
    return [value.name for value in values]


def graph_def(fn, shape):
    with tf.Graph().as_default() as graph:
        tf.identity(fn(tf.compat.v1.placeholder(tf.float32, shape, "x")), name="y")
    return graph.as_graph_def()


def test_parsed_inputs():
    def model(scale, photo):
        return tf.cast(tf.io.decode_png(photo, 3), tf.float32) * scale

    specs = [tf.TensorSpec([], tf.float32, "scale"), tf.TensorSpec([], tf.string, "photo")]
    proto, _ = tf2onnx_cpp.from_function(model, specs, parsed_inputs=True)
    photo = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
    actual = run(proto, {"photo": photo, "scale": np.array(2, np.float32)})
    compare(actual["Identity:0"], model(2.0, tf.io.encode_png(photo)))


@pytest.mark.parametrize("library", [keras, tf_keras])
def test_functional_keras_model(library, tmp_path):
    z, a = library.Input((4,), name="z"), library.Input((4,), name="a")
    hidden = library.layers.Dropout(0.5)(library.layers.Subtract()([z, a]))
    model = library.Model([z, a], [library.layers.Dense(n, name=name)(hidden) for n, name in [(3, "q"), (2, "b")]])
    path = tmp_path / "new" / "model.onnx"
    proto, storage = tf2onnx_cpp.from_keras(model, opset=13, output_path=path)
    assert (storage, onnx.load(path), proto.opset_import[0].version) == (None, proto, 13)
    assert (names(proto.graph.input), names(proto.graph.output)) == (["z", "a"], ["q", "b"])
    for actual, expected in zip(run(proto, {"z": X, "a": X * X}).values(), model([X, X * X]), strict=True):
        compare(actual, expected.numpy())

    specs = [tf.TensorSpec((None, 4), name="left"), tf.TensorSpec((None, 4), name="right")]
    proto, _ = tf2onnx_cpp.convert.from_keras(model, specs)
    compare(run(proto, {"left": X, "right": X * X})["b"], model([X, X * X])[1].numpy())


@pytest.mark.parametrize("library", [keras, tf_keras])
def test_sequential_model_with_channels_first_input(library):
    model = library.Sequential([library.Input((5, 6, 3)), library.layers.Conv2D(2, 3, name="conv")])
    proto, _ = tf2onnx_cpp.from_keras(model, [tf.TensorSpec((None, 5, 6, 3), name="x")], inputs_as_nchw=["x:0"])
    image = np.random.default_rng(0).random((1, 5, 6, 3), np.float32)
    compare(run(proto, {"x": image.transpose(0, 3, 1, 2)})["conv"], model(image).numpy())


def test_function_with_a_variable_and_a_table():
    scale = tf.Variable(3.0)
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], tf.constant([7], tf.int64)), -1)
    function = tf.function(lambda x, words: {"scaled": x * scale, "ids": table.lookup(words)})
    signature = [tf.TensorSpec([None, None]), tf.TensorSpec([None], tf.string)]
    proto, _ = tf2onnx_cpp.from_function(function, signature, shape_override={"x:0": [-1, 4]})
    assert proto.graph.input[0].type.tensor_type.shape.dim[1].dim_value == 4
    results = run(proto, {"x": X, "words": np.array(["b", "a"], object)})
    compare(results["scaled"], X * 3)
    assert results["ids"].tolist() == [-1, 7]


def test_function_keeps_the_order_of_many_values():
    function = tf.function(lambda *xs: [x + i for i, x in enumerate(xs)])
    proto, _ = tf2onnx_cpp.from_function(function, [tf.TensorSpec([], name=f"in{11 - i}") for i in range(12)])
    results = run(proto, {f"in{11 - i}": np.array(100 * i, np.float32) for i in range(12)})
    assert list(results)[:2] == ["Identity:0", "Identity_1:0"]
    assert list(results.values()) == [101 * i for i in range(12)]


def test_graph_def(tmp_path):
    proto, _ = tf2onnx_cpp.from_graph_def(
        graph_def(tf.exp, None),
        name="exponent",
        input_names=["x:0"],
        output_names=["y:0"],
        shape_override={"x:0": [None, 4]},
        tensors_to_rename={"y:0": "result"},
        output_path=tmp_path / "model.onnx",
    )
    assert proto.graph.name == "exponent" and onnx.load(tmp_path / "model.onnx") == proto
    compare(run(proto, {"x:0": X})["result"], tf.exp(X).numpy())


def test_large_model(tmp_path):
    weights = np.random.default_rng(0).random((4, 5000), np.float32)
    source = graph_def(lambda x: x @ weights, [None, 4])
    proto, storage = tf2onnx_cpp.from_graph_def(source, "big", large_model=True, output_path=tmp_path / "model")
    assert list(storage.name_to_tensor_data.values()) == [weights.tobytes()]
    with zipfile.ZipFile(tmp_path / "model") as archive:
        assert onnx.load_from_string(archive.read("__MODEL_PROTO.onnx")) == proto


def test_tflite(tmp_path):
    model = tf_keras.Sequential([tf_keras.Input((4,)), tf_keras.layers.Dense(3, "relu")])
    (tmp_path / "model.tflite").write_bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())
    proto, _ = tf2onnx_cpp.from_tflite(tmp_path / "model.tflite")
    (actual,) = run(proto, {proto.graph.input[0].name: X}).values()
    compare(actual, model(X).numpy())


def test_failures_and_custom_ops():
    source = graph_def(lambda x: tf.numpy_function(np.sort, [x], tf.float32), [4])
    with pytest.raises(tf2onnx_cpp.ConversionError, match="PyFunc") as failure:
        tf2onnx_cpp.from_graph_def(source)
    assert failure.value.exit_code == 1
    extra = [onnx.helper.make_opsetid("mine", 3)]
    proto, _ = tf2onnx_cpp.from_graph_def(graph_def(tf.exp, [4]), custom_ops={"Exp": "mine"}, extra_opset=extra)
    assert proto.graph.node[0].domain == "mine" and extra[0] in proto.opset_import
    with pytest.raises(TypeError, match="opest"):
        tf2onnx_cpp.from_graph_def(source, opest=13)
    with pytest.raises(NotImplementedError, match="custom_rewriter"):
        tf2onnx_cpp.from_graph_def(source, custom_rewriter=[print])


def test_command_finds_the_onnxruntime_package(tmp_path):
    command = [sys.executable, "-m", "tf2onnx_cpp", "convert", EXAMPLE, "-o", tmp_path / "model.onnx", "--verify"]
    output = subprocess.check_output(command, text=True, env={**os.environ, "PYTHONPATH": str(ROOT / "python")})
    assert f"verified in ONNX Runtime {onnxruntime.__version__}" in output


def test_wheel_has_the_version_of_the_command():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run_cli(["--version"]).stdout.split()[-1] == version


@pytest.mark.parametrize("large_model", [False, True])
def test_the_output_cannot_replace_the_source(large_model, tmp_path):
    function = tf.function(tf.exp).get_concrete_function(tf.TensorSpec([2]))
    contents = tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module()).convert()
    path = tmp_path / "model.tflite"
    path.write_bytes(contents)
    with pytest.raises(tf2onnx_cpp.ConversionError, match="same file") as failure:
        tf2onnx_cpp.from_tflite(path, output_path=path, large_model=large_model)
    assert (failure.value.exit_code, path.read_bytes()) == (2, contents)


def test_every_flag_of_convert_is_a_keyword():
    section = run_cli(["manual", "man"]).stdout.partition(".SS convert\n")[2].partition(".SS ")[0]
    spellings = [
        {flag.replace("-", "_") for flag in re.findall(r"--([\w-]+)", line.replace("\\-", "-"))}
        for line in re.findall(r"^\.TP\n(.*)", section, re.MULTILINE)
    ]
    # The functions' own arguments.
    arguments = {"saved_model", "graphdef", "checkpoint", "tflite", "tfjs", "keras", "opset", "output"}
    keywords = set(Options.__annotations__)
    assert [names for names in spellings if names and not names & (keywords | arguments)] == []
    tf2onnx_only = {"output_path", "shape_override", "custom_op_handlers", "custom_rewriter", "optimizers"}
    assert keywords - set().union(*spellings) == tf2onnx_only


def test_files_convert_without_tensorflow(tmp_path):
    program = f"""if True:
        import sys
        sys.modules["tensorflow"] = None
        import tf2onnx_cpp
        model, _ = tf2onnx_cpp.from_saved_model({str(EXAMPLE)!r}, opset=13, tag=["serve"], jobs=1)
        assert model == tf2onnx_cpp.from_file({str(EXAMPLE)!r}, opset=13, output_path="python.onnx")[0]
    """
    subprocess.check_call(
        [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | {"PYTHONPATH": ROOT / "python"}
    )
    run_cli(["convert", EXAMPLE, "--opset", 13, "-o", tmp_path / "command.onnx"])
    assert (tmp_path / "python.onnx").read_bytes() == (tmp_path / "command.onnx").read_bytes()


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"fp16": True, "no_optimize": False, "jobs": 0, "target": None}, "--fp16"),
        ({"quantize": "int8", "target": "generic"}, "--quantize int8 --target generic"),
        ({"dim_names": {"x:0": ["batch", None]}, "rename_outputs": ["z"]}, "--dim-names x:0[batch] --rename-outputs z"),
        ({"inputs": "x:0[2,64]", "outputs": ["y:0"], "graph_name": "g"}, "--inputs x:0[2,64] --graph-name g"),
        ({"shape_override": {"x:0": [2, None]}, "no_optimize": 1}, "--inputs x:0[2,-1] --no-optimize"),
        ({"custom_ops": {"MatMul": "my"}, "extra_opset": {"my": 2}}, "--custom-ops MatMul:my --extra-opset my:2"),
        ({"custom_ops": {"MatMul": None}}, "--custom-ops MatMul"),
    ],
)
def test_keywords_mean_what_the_flags_do(options, flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = save_product(tmp_path / "-model.pb")
    assert run_cli(["convert", source, *flags.split(), "-o", "command.onnx"]).returncode == 0
    assert tf2onnx_cpp.from_file(source.name, **options)[0] == onnx.load("command.onnx")


def test_verification_and_reports(tmp_path, capsys):
    source = save_product(tmp_path / "model.pb")
    tf2onnx_cpp.from_file(source, verify=True, report=tmp_path / "report.json", value_map=tmp_path / "values.json")
    assert "y:0" in (tmp_path / "values.json").read_text()
    assert "verified in ONNX Runtime" in capsys.readouterr().out
    assert json.loads((tmp_path / "report.json").read_text())["exit_code"] == 0
    np.savez(tmp_path / "wrong.npz", **{"x:0": np.ones([1, len(KERNEL)], np.float32), "y:0": 0 * KERNEL[:1]})
    with pytest.raises(tf2onnx_cpp.ConversionError) as failure:
        tf2onnx_cpp.from_file(source, verify=tmp_path / "wrong.npz")
    assert failure.value.exit_code == 5
    with pytest.raises(TypeError, match="not both"):
        tf2onnx_cpp.from_file(source, ["x:0"], inputs=["x:0"])


def test_strict_turns_a_warning_into_an_error(tmp_path):
    source = save_graph(tmp_path / "model.pb", tf.add, x=[2], z=[2])
    with pytest.warns(tf2onnx_cpp.ConversionWarning, match="z:0"):
        tf2onnx_cpp.from_file(source, ["x:0"])
    with pytest.raises(tf2onnx_cpp.ConversionError, match="z:0"):
        tf2onnx_cpp.from_file(source, ["x:0"], strict=True, output_path=tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists()


def test_continue_on_error_warns_and_returns_the_model(tmp_path):
    source = save_graph(tmp_path / "model.pb", tf.math.special.spence, x=[2])
    with pytest.warns(tf2onnx_cpp.ConversionWarning, match="Spence"):
        proto, _ = tf2onnx_cpp.from_file(source, continue_on_error=True)
    assert proto.graph.node[0].op_type == "Spence"


def test_state_and_cuts_of_a_traced_function():
    total = tf.Variable([1.0], name="total")

    def function(x, Other):  # TensorFlow does not keep the case of a name.
        return {"sum": total.assign_add(x), "other": -Other}

    specs = [tf.TensorSpec([1], name="x"), tf.TensorSpec([1], name="Other")]
    proto, _ = tf2onnx_cpp.from_function(function, specs)
    *inputs, state = names(proto.graph.input)
    assert inputs == ["x", "Other"]
    assert run(proto, {"x": X[0, :1], "Other": X[1, :1], state: X[0, :1]})["sum"] == 2 * X[0, 0]
    proto, _ = tf2onnx_cpp.from_function(function, specs, outputs=["sum"], reset_state=True, rename_outputs=["result"])
    assert run(proto, {"x": X[0, :1]}) == {"result": 1 + X[0, 0]}


@pytest.mark.parametrize("name", ["a,b", "a[", "a[0,1],b", "[[a],b]", "-a"])
def test_names_with_punctuation(name):
    spec = [tf.TensorSpec([None, 4], name="x")]
    proto, _ = tf2onnx_cpp.from_function(lambda x: {name: -x, "z": tf.exp(x)}, spec, rename_inputs=[f"{name}in"])
    compare(run(proto, {f"{name}in": X})[name], -X)
    proto, _ = tf2onnx_cpp.from_function(lambda x: {name: -x, "z": tf.exp(x)}, spec, outputs=[name])
    assert names(proto.graph.output) == [name]


def test_one_string_is_split_as_the_command_does(tmp_path):
    assert _options.items_of(r"a[1,2], b\,c,d\[,e") == ["a[1,2]", "b,c", "d[", "e"]
    path = save_graph(tmp_path / "m.pb", tf.add, x=[4], z=[4])
    assert names(tf2onnx_cpp.from_file(path, rename_inputs=r"b\,c,d\[")[0].graph.input) == ["b,c", "d["]


def test_paths_as_bytes(tmp_path):
    tf2onnx_cpp.from_file(os.fsencode(EXAMPLE), report=os.fsencode(tmp_path / "report.json"))
    assert (tmp_path / "report.json").exists()


@pytest.mark.filterwarnings("ignore::tf2onnx_cpp.ConversionWarning")
@pytest.mark.parametrize("options", [{"custom_ops": {"Spence": "mine"}}, {"continue_on_error": True}], ids=str)
def test_cut_of_a_function_with_a_kept_op(options):
    specs = [tf.TensorSpec([4], name="x"), tf.TensorSpec([4], name="z")]
    proto, _ = tf2onnx_cpp.from_function(
        lambda x, z: {"a": tf.math.special.spence(x), "b": -z}, specs, outputs=["a"], **options
    )
    assert (names(proto.graph.input), names(proto.graph.output)) == (["x"], ["a"])


@pytest.mark.parametrize(
    "options",
    [{"rename_outputs": [b"\xff"]}, {"custom_ops": [b"Softmax:\xff"]}, {"extra_opset": [b"\xff:1"]}],
    ids=lambda options: next(iter(options)),
)
def test_names_must_be_utf8(options):
    with pytest.raises(tf2onnx_cpp.ConversionError, match="takes UTF-8 text"):
        tf2onnx_cpp.from_file(EXAMPLE, **options)
