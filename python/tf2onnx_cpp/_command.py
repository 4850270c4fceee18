"""Finds and runs the tf2onnx-cpp command."""

import importlib.util
import os
import subprocess
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn


class ConversionError(ValueError):
    """The command failed. The message is what it printed."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class ConversionWarning(UserWarning):
    """The model converted, with a caveat."""


def program() -> str:
    return os.environ.get("TF2ONNX_CPP") or str(Path(__file__).parent / "bin" / "tf2onnx-cpp")


def environment() -> dict[str, str]:
    """Points the command at the library in the onnxruntime package, without paying for its import."""
    variables = dict(os.environ)
    spec = importlib.util.find_spec("onnxruntime")
    if spec and spec.origin and not variables.get("TF2ONNX_ONNXRUNTIME"):
        for library in Path(spec.origin).parent.glob("capi/libonnxruntime.so*"):
            variables["TF2ONNX_ONNXRUNTIME"] = str(library)
    return variables


def run(arguments: Sequence[str], *, echoes: bool = False) -> str:
    """Returns the command's standard output. With `echoes`, both of its streams are also printed."""
    done = subprocess.run([program(), *arguments], capture_output=True, text=True, errors="replace", env=environment())
    if echoes:
        print(done.stderr, end="", file=sys.stderr)
        print(done.stdout, end="")
    if done.returncode != 0:
        raise ConversionError(done.stderr.strip() or f"tf2onnx-cpp ended with {done.returncode}", done.returncode)
    start = ("\n" + done.stderr).find("\nwarning:")
    if start >= 0:
        warnings.warn(done.stderr[start:].strip(), ConversionWarning, stacklevel=2)
    return done.stdout


def main() -> NoReturn:
    os.execve(program(), ["tf2onnx-cpp", *sys.argv[1:]], environment())
