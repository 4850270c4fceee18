"""Puts one model through the converters and collects the figures."""

import shutil
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from zoo import check, peer, process
from zoo.catalog import Model
from zoo.check import Verdict
from zoo.process import Command, Run


@dataclass(frozen=True)
class Settings:
    zoo: Path
    scratch: Path
    converter: Path
    peer_environment: Path
    opset: int
    repeats: int


@dataclass
class Conversion:
    run: Run
    path: Path
    verdict: Verdict
    ops: Counter[str] = field(default_factory=Counter)
    latency: float | None = None

    @property
    def correct(self) -> bool:
        return self.verdict.status == "correct"


@dataclass
class Row:
    model: Model
    ours: Conversion | None = None
    theirs: Conversion | None = None
    copy: Run | None = None
    slimmed_share: float | None = None


def ours(model: Model, settings: Settings) -> Conversion:
    source = settings.zoo / model.name / model.file
    output = settings.scratch / model.name / "model.onnx"
    arguments: Command = [source]
    if source.suffix == ".pb":
        arguments = ["--graphdef", source, "--inputs", "x:0", "--outputs", "y:0"]
    command: Command = [settings.converter, "convert", *arguments, "--opset", str(settings.opset), "-o", output]
    return _judged(model, settings, _median_run(command, output.parent, settings.repeats), output)


def theirs(model: Model, settings: Settings, remeasure: bool) -> Conversion:
    run, output = peer.convert(model, settings.zoo, settings.peer_environment, settings.opset, remeasure)
    return _judged(model, settings, run, output)


def copy(model: Model, settings: Settings) -> Run:
    target = settings.scratch / "copy"
    really_copy = ["--reflink=never"] if sys.platform == "linux" else []
    command: Command = ["cp", "-R", *really_copy, settings.zoo / model.name / model.file, target]
    run = _median_run(command, target, settings.repeats)
    shutil.rmtree(target)
    if run.error:
        raise OSError(f"cannot copy {model.name}: {run.error}")
    return run


def add_latencies(row: Row, settings: Settings) -> None:
    working = [conversion for conversion in (row.ours, row.theirs) if conversion and conversion.correct]
    if working:
        times = check.latencies([conversion.path for conversion in working], settings.zoo / row.model.name)
        for conversion, seconds in zip(working, times, strict=True):
            conversion.latency = seconds


def slimmed_share(conversion: Conversion, settings: Settings) -> float | None:
    """Returns the share of nodes that onnxslim removes."""
    slimmed = conversion.path.with_name("slimmed.onnx")
    command: Command = [peer.python(settings.peer_environment), "-m", "onnxslim", conversion.path, slimmed]
    run = process.measure(command, slimmed.with_suffix(".log"))
    if run.error:
        process.log(f"onnxslim fails on {conversion.path}: {run.error}")
        return None
    return 1 - check.count_ops(slimmed).total() / conversion.ops.total()


def _median_run(command: Command, output_folder: Path, repeats: int) -> Run:
    runs = []
    for _ in range(repeats):
        shutil.rmtree(output_folder, ignore_errors=True)  # Replacing a large file costs time of its own.
        output_folder.mkdir(parents=True)
        runs.append(process.measure(command, output_folder / "run.log"))
        if runs[-1].error:
            return runs[-1]
    return sorted(runs, key=lambda run: run.seconds)[repeats // 2]


def _judged(model: Model, settings: Settings, run: Run, output: Path) -> Conversion:
    if run.error or not output.exists():
        return Conversion(run, output, Verdict("fails", run.error or "exit 0 without an output file"))
    verdict = check.judge(output, settings.zoo / model.name, is_huge=model.builder == "build_graphs")
    return Conversion(run, output, verdict, check.count_ops(output))
