import pytest

from harness import binary


@pytest.fixture(autouse=True)
def built_command(monkeypatch):
    monkeypatch.setenv("TF2ONNX_CPP", str(binary()))
