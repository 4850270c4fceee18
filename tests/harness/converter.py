"""Runs the converter's command line."""

import dataclasses
import os
import re
import shlex
import subprocess
from pathlib import Path

from . import seeds

ROOT = Path(__file__).resolve().parents[2]
UNSUPPORTED = 1  # The exit code of a refusal.


def binary():
    return Path(os.environ.get("TF2ONNX_CPP") or ROOT / "build/bin/tf2onnx-cpp").absolute()


@dataclasses.dataclass
class Result:
    command: list[str]
    returncode: int
    stdout: str
    stderr: str

    @property
    def warnings(self):
        """What stderr holds from the first warning on, or nothing."""
        found = re.search(r"^.*\bwarning\b", self.stderr, re.IGNORECASE | re.MULTILINE)
        return self.stderr[found.start() :] if found else ""

    def needs_opset_above(self, opset):
        named = re.findall(r"opset[ =](\d+)", self.stderr, re.IGNORECASE)
        return self.returncode == UNSUPPORTED and any(int(number) > opset for number in named)

    def describe(self):
        return f"$ {shlex.join(self.command)}\n{self.stderr}[exit code {self.returncode}]"


def run_cli(args, *, timeout=120, **subprocess_options):
    command = [str(binary()), *map(str, args)]
    done = subprocess.run(
        command, capture_output=True, text=True, errors="replace", timeout=timeout, **subprocess_options
    )
    return Result(command, done.returncode, done.stdout, done.stderr)


def convert(args, **options):
    if corpus := os.environ.get("TF2ONNX_SEEDS"):
        seeds.record(args, corpus)
    return run_cli(["convert", *args], **options)
