"""--quantize on the command line, what --verify says of a model in lower precision, and the calibration recipe."""

import json
import re
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf

from harness import ROOT, convert, op_counts, run_cli, run_onnx
from harness.cli_models import EXAMPLE, save_graph

RNG = np.random.default_rng(0)
FIRST, SECOND = (RNG.normal(size=shape).astype(np.float32) / 16 for shape in ((256, 512), (512, 64)))
X = RNG.normal(size=(2, 5, 256)).astype(np.float32)


def network(x):
    return tf.matmul(tf.nn.relu(tf.matmul(x, FIRST, name="first")), SECOND, name="second")


@pytest.fixture
def source(tmp_path):
    return save_graph(tmp_path / "m.pb", network, x=[None, None, 256])


def fused_op_counts(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path.with_name("fused.onnx"))
    onnxruntime.InferenceSession(path, options)
    return op_counts(options.optimized_model_filepath)


def convert_with_report(source, *flags):
    report = source.with_name("report.json")
    result = convert([source, "-o", source.with_suffix(".onnx"), "--report", report, *flags])
    return result, json.loads(report.read_text())


@pytest.mark.parametrize(
    ("kind", "opset", "share", "kernel"),
    [("int8", 18, 0.26, "DynamicQuantizeMatMul"), ("int4", 21, 0.165, "MatMulNBits")],
)
def test_size_opset_and_fused_kernel(source, kind, opset, share, kernel):
    result, report = convert_with_report(source, "--quantize", kind)
    assert (result.returncode, report["opset"]) == (0, opset), result.describe()
    assert report["bytes"] < share * (FIRST.nbytes + SECOND.nbytes)
    assert f"quantized 2 weights to {kind}" in report["notes"][-1]
    counts = fused_op_counts(source.with_suffix(".onnx"))
    assert (counts[kernel], set(counts) - {"Sum"}) == (2, {kernel, "Relu"})


def test_relu_does_not_keep_int4_from_its_kernel(tmp_path):
    source = save_graph(tmp_path / "m.pb", lambda x: tf.nn.relu(x @ FIRST + FIRST[0]) @ SECOND, x=[None, 256])
    for flags, kernels in (([], 2), (["--disable-pass=onnxruntime/activation-after-blocks"], 1)):
        assert convert([source, "--quantize=int4", *flags, "-o", tmp_path / "m.onnx"]).returncode == 0
        assert fused_op_counts(tmp_path / "m.onnx")["MatMulNBits"] == kernels


@pytest.mark.parametrize("kind", ["int8", "int4"])
def test_threads_and_external_data_change_nothing(source, tmp_path, kind):
    models = []
    for flags in (["--jobs=1"], ["--jobs=4", "--large-model"]):
        assert convert([source, "--quantize", kind, "-o", tmp_path / "m.onnx", *flags]).returncode == 0
        models.append({tensor.name: tensor.raw_data for tensor in onnx.load(tmp_path / "m.onnx").graph.initializer})
    assert models[0] == models[1]


@pytest.mark.parametrize(("kind", "most_error"), [("int8", 0.02), ("int4", 0.12)])
def test_weight_of_many_pieces_whose_rows_straddle_them(tmp_path, kind, most_error):
    kernel = np.random.default_rng(1).normal(size=(1501, 1703)).astype(np.float32)
    x = np.random.default_rng(2).normal(size=(4, 1501)).astype(np.float32)
    source = save_graph(tmp_path / "m.pb", lambda x: x @ kernel, x=[None, 1501])
    assert convert([source, "--quantize", kind, "-o", tmp_path / "m.onnx"]).returncode == 0
    expected = tf.matmul(x, kernel).numpy()
    error = run_onnx(tmp_path / "m.onnx", {"x:0": x})["y:0"] - expected
    assert np.linalg.norm(error) < most_error * np.linalg.norm(expected)


def test_layer_that_is_left_alone_is_named(tmp_path):
    broken = SECOND.copy()
    broken[0, 0] = np.inf
    source = save_graph(tmp_path / "m.pb", lambda x: tf.matmul(tf.tanh(x @ FIRST), broken, name="head"), x=[None, 256])
    result, _ = convert_with_report(source, "--quantize=int8")
    assert "quantized 1 weight to int8" in result.stderr
    assert "left in float, as a weight is NaN, infinite or huge: 'head'" in result.stderr


@pytest.mark.parametrize(
    ("flags", "message"), [(["--quantize=int2"], "takes int8 or int4"), (["--quantize=int8", "--fp16"], "not both")]
)
def test_usage_errors(source, flags, message):
    result = convert([source, *flags])
    assert (result.returncode, message in result.stderr) == (2, True), result.describe()


@pytest.mark.parametrize("flags", [["--quantize=int8"], ["--quantize=int4", "--large-model"], ["--fp16"]], ids=str)
def test_verify_reports_the_error_against_the_float_model(source, tmp_path, flags, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    expected = network(X).numpy()
    np.savez(tmp_path / "sample.npz", x=X, y=expected)
    result, report = convert_with_report(source, *flags, f"--verify={tmp_path / 'sample.npz'}")
    assert result.returncode == 0, result.describe()
    assert re.search(
        r"against the sample: largest.*\n.*against the float model: largest error .*, cosine", result.stdout
    )
    assert not list((tmp_path / "scratch").iterdir())

    actual = run_onnx(source.with_suffix(".onnx"), {"x:0": X})["y:0"].astype(np.float64)
    deviation = report["deviations"]["y:0"]
    cosine = np.vdot(actual, expected) / np.linalg.norm(actual) / np.linalg.norm(expected.astype(np.float64))
    assert deviation["largest_error"] == pytest.approx(np.abs(actual - expected).max(), rel=0.05)
    assert 1 - deviation["cosine"] == pytest.approx(1 - cosine, rel=0.05)
    agrees = actual.argmax(-1) == expected.argmax(-1)
    assert deviation["top1_agreement"] == agrees.mean()
    assert f"top-1 agreement {agrees.sum()} of {agrees.size}" in result.stdout


def test_verify_warns_of_classes_that_lower_precision_changes(tmp_path):
    source = save_graph(tmp_path / "m.pb", lambda x: tf.argmax(cancelling_weights(x), 1), x=[None, 256])
    result, report = convert_with_report(source, "--fp16", "--verify")
    assert "DIFFERS" in result.stdout and report["verification"]["outputs"] == {"y:0": "differs"}


def cancelling_weights(x):
    return tf.concat([x, x], 1) @ np.concatenate([FIRST + 1000, np.full_like(FIRST, -1000)])


def drowned_features(x):
    return tf.concat([tf.exp(x + 20), tf.sin(x)], 1) @ np.concatenate([np.zeros_like(FIRST), FIRST])


@pytest.mark.parametrize(
    ("flag", "fn"),
    [
        ("--fp16", cancelling_weights),
        ("--quantize=int8", drowned_features),
        ("--quantize=int8", lambda x: tf.pad(tf.tanh(drowned_features(x)), [[0, 0], [0, 9]], constant_values=-1e9)),
        ("--quantize=int8", lambda x: tf.tanh(drowned_features(x)) / 1000),
    ],
)
def test_verify_fails_where_lower_precision_ruins_the_result(tmp_path, flag, fn):
    source = save_graph(tmp_path / "m.pb", fn, x=[None, 256])
    result, report = convert_with_report(source, flag, "--verify")
    assert (result.returncode, report["exit_code"]) == (5, 5), result.describe()
    assert re.search("MISMATCH .* against the float model", result.stdout)


@pytest.mark.parametrize(
    ("flag", "scale", "right", "wrong"),
    [("--fp16", 1e-3, "ok", "mismatch"), ("--quantize=int8", 1e-5, "blank", "blank")],
)
def test_small_outputs_do_not_pass_any_sample(tmp_path, flag, scale, right, wrong):
    def fn(x):
        return scale * tf.tanh(x @ FIRST)

    source = save_graph(tmp_path / "m.pb", fn, x=X.shape)
    for sign, verdict in (1, right), (-1, wrong):
        np.savez(tmp_path / "sample.npz", x=X, y=sign * fn(X))
        result, report = convert_with_report(source, flag, f"--verify={tmp_path / 'sample.npz'}", "--strict")
        assert report["verification"]["outputs"] == {"y:0": verdict}, result.describe()
        assert result.returncode == (0 if verdict == "ok" else 5)


def test_verify_still_holds_the_float_model_to_the_sample(source, tmp_path):
    np.savez(tmp_path / "sample.npz", x=X, y=1.01 * network(X).numpy())
    result, _ = convert_with_report(source, "--quantize=int8", f"--verify={tmp_path / 'sample.npz'}")
    assert result.returncode == 5
    assert re.search("MISMATCH .* the float model against the sample", result.stdout)


def test_batch_converts_again_when_the_type_changes(source, tmp_path):
    manifest = tmp_path / "zoo.json"
    for kind, op in (("int8", "MatMulInteger"), ("int4", "DequantizeLinear"), (None, "MatMul")):
        manifest.write_text(json.dumps({"version": 1, "models": [{"path": "m.pb", "options": {"quantize": kind}}]}))
        assert run_cli(["batch", manifest, "--output-dir", tmp_path / "out"]).returncode == 0
        counts = op_counts(tmp_path / "out" / "m.pb.onnx")
        assert (counts[op], counts["DequantizeLinear"] > 0) == (2, kind == "int4")


def test_documented_recipe_for_calibration(tmp_path):
    recipe = re.search(r"## Calibrated.*?```python\n(.*?)```", (ROOT / "docs" / "quantization.md").read_text(), re.S)[1]
    images = np.random.default_rng(0).random((40, 28, 28, 1), np.float32)
    np.savez(tmp_path / "calibration.npz", image=images[:32])
    assert convert([EXAMPLE, "-o", tmp_path / "model.onnx"]).returncode == 0
    # The oracle's release of the tool needs SymPy.
    environment = subprocess.check_output([ROOT / "tools/env", "onnxruntime-newest"], text=True).strip()
    subprocess.run([f"{environment}/bin/python", "-c", recipe], cwd=tmp_path, check=True)

    model = tf.saved_model.load(str(EXAMPLE))
    expected = model.signatures["serving_default"](image=images[32:])["output_0"].numpy()
    actual = run_onnx(tmp_path / "calibrated.onnx", {"image": images[32:]})["output_0"]
    assert op_counts(tmp_path / "calibrated.onnx")["QuantizeLinear"] > 0
    assert np.linalg.norm(actual - expected) < 0.03 * np.linalg.norm(expected)
