"""Fixtures for tests that give the converter a file in some format."""

import re

import numpy as np
import pytest

from harness import compare, convert, run_onnx


@pytest.fixture
def converts(tmp_path):
    """Converts, runs the model on `feeds`, and compares all of its outputs with `expected`. Returns the messages."""

    def check(args, feeds, expected, **tolerances):
        output = tmp_path / "converted.onnx"
        result = convert([*args, "-o", output])
        assert result.returncode == 0, result.describe()
        actual = run_onnx(output, feeds)
        assert list(actual) == list(expected)
        for name, value in expected.items():
            compare(actual[name], np.asarray(value), name=name, **tolerances)
        return result.stdout + result.stderr

    return check


@pytest.fixture
def rejects(tmp_path):
    """Expects the exit code, a message that matches each pattern, and no output."""

    def check(args, *patterns, code=3):
        output = tmp_path / "rejected.onnx"
        result = convert([*args, "-o", output])
        assert result.returncode == code, result.describe()
        for pattern in patterns:
            assert re.search(pattern, " ".join(result.stderr.split())), result.describe()
        assert not output.exists()

    return check
