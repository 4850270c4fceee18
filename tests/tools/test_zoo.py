"""The zoo's checker must tell right from wrong, or the benchmark's "correct" means nothing."""

import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

sys.path.append(str(Path(__file__).parents[2] / "tools"))
from zoo import check, process, samples

X = np.array([[1, -2], [3, 4]], np.float32)


def write_model(folder, body, output="float[N, 2] y"):
    text = f'<ir_version: 8, opset_import: ["": 18]> main (float[N, 2] x) => ({output}) {{ {body} }}'
    onnx.save(onnx.parser.parse_model(text), folder / "model.onnx")
    return folder / "model.onnx"


@pytest.mark.parametrize(
    ("body", "output", "status"),
    [
        ("y = Neg(x)", "float[N, 2] y", "correct"),
        ("k = Constant<value_float = -1.001>() y = Mul(x, k)", "float[N, 2] y", "wrong"),
        ("n = Neg(x) r = Sqrt(x) z = Sub(r, r) y = Add(n, z)", "float[N, 2] y", "wrong"),  # One NaN.
        ("n = Neg(x) y = Cast<to = 11>(n)", "double[N, 2] y", "wrong"),
        ("y = Neg(x) z = Abs(x)", "float[N, 2] y, float[N, 2] z", "wrong"),
        ("y = Not(x)", "float[N, 2] y", "invalid"),
    ],
)
def test_verdict(tmp_path, body, output, status):
    samples.save(tmp_path, [samples.Sample({"x": X}, {"y": -X})])
    assert check.judge(write_model(tmp_path, body, output), tmp_path).status == status


def test_outputs_that_ignore_the_input_are_not_stored(tmp_path):
    with pytest.raises(ValueError, match="badly conditioned"):
        samples.save(tmp_path, [samples.Sample({"x": X}, {"y": np.ones_like(X)})])


def test_ops_in_subgraphs_count_and_constants_do_not(tmp_path):
    body = """c = Constant<value = bool {1}>()
        y = If(c) <then_branch = t () => (float[N, 2] a) { a = Neg(x) },
                   else_branch = e () => (float[N, 2] b) { b = Neg(x) }>"""
    assert check.count_ops(write_model(tmp_path, body)) == {"If": 1, "Neg": 2}


def test_a_failed_command_reports_its_error(tmp_path):
    run = process.measure([sys.executable, "-c", "raise ValueError('no')"], tmp_path / "log")
    assert run.error == "exit 1: ValueError: no"
