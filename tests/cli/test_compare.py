"""The compare command."""

import numpy as np
import pytest

from harness import run_cli


def compared(folder, actual, expected, *flags):
    np.savez(folder / "actual.npz", **actual)
    np.savez(folder / "expected.npz", **expected)
    return run_cli(["compare", folder / "actual.npz", folder / "expected.npz", *flags])


def test_each_expected_array_is_judged(tmp_path):
    actual = {"close": np.float32([1, np.nan]), "text": np.array(["a", "b"]), "spare": np.int32(0)}
    result = compared(tmp_path, actual, {"close": np.array([1.0005, np.nan]), "text": np.array(["a", "c"])})
    assert result.returncode == 5, result.describe()
    assert result.stdout.splitlines() == [
        "  ok        close float32[2]  largest error 0.0005",
        "  MISMATCH  text string[2]  1 of 2 values differ; at [1] it is 'b', not 'c'",
    ]


@pytest.mark.parametrize(("flags", "exit_code"), [([], 5), (["--rtol=0.2"], 0), (["--atol=0.2"], 0)])
def test_tolerances(tmp_path, flags, exit_code):
    assert compared(tmp_path, {"y": np.float32(1)}, {"y": np.float32(1.1)}, *flags).returncode == exit_code


@pytest.mark.parametrize(("scale", "error", "plain", "scaled"), [(1e6, 1, 5, 0), (0.1, 5e-5, 0, 5), (0, 1e-7, 0, 0)])
def test_scaled_absolute_tolerance(tmp_path, scale, error, plain, scaled):
    arrays = {"y": np.float32([scale, error, np.inf])}, {"y": np.float32([scale, 0, np.inf])}
    assert compared(tmp_path, *arrays).returncode == plain
    assert compared(tmp_path, *arrays, "--scale-atol").returncode == scaled


def test_a_missing_result_is_a_usage_error(tmp_path):
    result = compared(tmp_path, {"y": 1}, {"z": 1})
    assert result.returncode == 2 and "has no array 'z'" in result.stderr, result.describe()


def test_nothing_to_compare_does_not_pass(tmp_path):
    assert compared(tmp_path, {"y": 1}, {}).returncode in (2, 3)
