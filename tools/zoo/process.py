"""Runs commands as whole processes and measures them."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

TOOLS = Path(__file__).resolve().parent.parent
_TIMEOUT_SECONDS = 1200

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    load: float  # The one-minute load average when the command ended; it includes the command itself.
    error: str  # Empty on success.


def log(message: str) -> None:
    print(f"{time.strftime('%H:%M:%S')} {message}", file=sys.stderr, flush=True)


def measure(command: Command, log_file: Path) -> Run:
    stopwatch: Command = [sys.executable, "-I", "-S", TOOLS / "zoo" / "stopwatch.py", str(_TIMEOUT_SECONDS)]
    environment = os.environ | {"PYTHONPATH": str(TOOLS), "TF_CPP_MIN_LOG_LEVEL": "2", "CUDA_VISIBLE_DEVICES": ""}
    with log_file.open("wb") as output:
        fields = subprocess.run(
            [*stopwatch, *command], stdout=subprocess.PIPE, stderr=output, env=environment, check=True
        ).stdout.split()
    status, seconds = int(fields[0]), float(fields[1])
    return Run(seconds, float(fields[2]), int(fields[3]), os.getloadavg()[0], _error(status, seconds, log_file))


def _error(status: int, seconds: float, log_file: Path) -> str:
    if status == 0:
        return ""
    if seconds >= _TIMEOUT_SECONDS:
        return f"stopped after {_TIMEOUT_SECONDS} s"
    if status < 0:
        return f"killed by signal {-status}"
    lines = log_file.read_text(errors="replace").strip().splitlines() or [""]
    complaints = [line for line in lines if "error" in line.lower()] or lines
    return f"exit {status}: {complaints[-1].strip()}"
