"""The forms of the written file, as ONNX's own tools read them."""

import zipfile

import numpy as np
import onnx
import pytest
import tensorflow as tf

from harness import N, check, compare, const, convert, f32, models, run_onnx

WEIGHTS = [const(f32(40, 30)), const(f32(30, 50))]


def layers(x):
    return tf.tanh(x @ WEIGHTS[0]) @ WEIGHTS[1]


@pytest.mark.parametrize(("opset", "ir_version"), [(9, 4), (11, 6), (13, 7), (18, 8), (20, 9), (23, 11)])
def test_oldest_ir_version_for_the_opset(opset, ir_version):
    assert check(layers, f32(N, 40), opsets=(opset,)).ir_version == ir_version


def test_external_data():
    check(layers, f32(N, 40), flags=["--large_model"])


def test_zip_layout(tmp_path):
    model = models.trace(layers, [f32(N, 40)], tmp_path, saved_model=False, track=())
    for name in ("first.zip", "second.zip"):
        assert convert([*model.args, "--large_model", "-o", tmp_path / name]).returncode == 0
    assert (tmp_path / "first.zip").read_bytes() == (tmp_path / "second.zip").read_bytes()

    with zipfile.ZipFile(tmp_path / "first.zip") as archive:
        assert archive.testzip() is None
        assert [entry.compress_type for entry in archive.infolist()] == [zipfile.ZIP_STORED] * 3
        archive.extractall(tmp_path / "unpacked")
    proto = tmp_path / "unpacked/__MODEL_PROTO.onnx"
    assert all(
        map(onnx.external_data_helper.uses_external_data, onnx.load(proto, load_external_data=False).graph.initializer)
    )
    x = np.linspace(-1, 1, 80, dtype=np.float32).reshape(2, 40)
    compare(run_onnx(proto, {model.inputs[0]: x})[model.outputs[0]], layers(tf.constant(x)).numpy())
