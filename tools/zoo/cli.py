"""The commands behind tools/build-zoo, tools/benchmark and tools/check-pretrained."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnxruntime

from zoo import (
    build,
    catalog,
    flax_benchmark,
    markdown,
    measure,
    pages,
    peer,
    process,
    report,
    results,
    transformer_benchmark,
)
from zoo.catalog import Model
from zoo.markdown import Cells
from zoo.measure import Row, Settings

_ROOT = process.TOOLS.parent
_BUILD = _ROOT / "build"


def main() -> int:
    parser = _parser()
    args = parser.parse_args()
    if args.command == "benchmark" and args.render:
        pages.write(_ROOT)
        return 0
    if args.command == "benchmark" and args.hashes:
        from zoo import hash_benchmark  # It imports TensorFlow, which takes seconds.

        table, all_pass = hash_benchmark.run(args.converter)
        _show(args, "hashes", table)
        return 0 if all_pass else 1
    suite = (
        catalog.PRETRAINED if args.command == "check-pretrained" else catalog.SCALING if args.scaling else catalog.ZOO
    )
    if args.transformers:
        suite = catalog.TRANSFORMERS
    if args.flax:
        suite = catalog.FLAX
    models = catalog.matching(suite, args.match)
    if not models:
        parser.error(f"--match selects none of: {', '.join(model.name for model in suite)}")
    if args.flax:
        models += [catalog.keras_twin(model) for model in models]
    if args.command == "build-zoo":
        return 0 if _build(models, args) == models else 1
    if args.scaling and (args.peer_only or args.remeasure_peer):
        parser.error(f"--scaling does not run {peer.NAME}")
    if args.record and (args.peer_only or args.check_only or (args.scaling and args.time_only)):
        parser.error("--record needs the figures that these flags leave out")
    if args.repeats < 1:
        parser.error("--repeats must be at least 1")
    if not args.peer_only and not (args.converter.is_file() and os.access(args.converter, os.X_OK)):
        parser.error(f"{args.converter} is not a program: build it with tools/run --version, or pass --converter")

    built = _build(models, args)
    if args.transformers:
        _show(args, "transformers", transformer_benchmark.run(built, args.zoo, args.converter))
        return 0 if built == models else 1
    if args.flax:
        return _against_twins(models, args) if built == models else 1
    if args.check_only:
        rows = _each(built, args, _check)
        print(report.checks(rows))
    elif args.time_only:
        rows = _each(built, args, lambda model, settings: measure.against_copy(model, settings, judge=False))
        print(report.times(rows))
        _record(args, "cp", report.against_copy(rows))
    elif args.scaling:
        rows = _each(built, args, measure.against_copy, part="scaling")
        print(report.scaling(rows))
    else:
        rows = _each(built, args, lambda model, settings: _against_peer(model, settings, args), part="peer")
        print(report.comparison(rows))
    return 0 if built == models and not any(row.ours.failed for row in rows if row.ours) else 1


def _parser() -> argparse.ArgumentParser:
    models = argparse.ArgumentParser(add_help=False)
    models.add_argument("zoo", nargs="?", type=Path, default=_BUILD / "zoo", help="the models' folder (build/zoo)")
    models.add_argument("--match", default="", metavar="REGEX", help="only models whose name matches")
    scaling = argparse.ArgumentParser(add_help=False)
    suite = scaling.add_mutually_exclusive_group()
    suite.add_argument("--scaling", action="store_true", help="the 2.7 GB model and the large graphs, not the zoo")
    suite.add_argument("--transformers", action="store_true", help="distilgpt2 and MiniLM, also quantized, not the zoo")
    suite.add_argument("--flax", action="store_true", help="Flax's ResNet-50 and BERT against Keras's, not the zoo")
    converting = argparse.ArgumentParser(add_help=False)
    converting.add_argument(
        "--converter", type=_absolute, default=_BUILD / "bin" / report.OURS, help=f"(build/bin/{report.OURS})"
    )
    converting.add_argument("--opset", type=int, default=18, help="(18)")
    converting.add_argument("--keep", type=Path, metavar="DIR", help="keep our ONNX files and logs in DIR/MODEL")
    models.add_argument(
        "--peer-env",
        type=Path,
        default=_BUILD / "peer-env",
        metavar="DIR",
        help="virtual environment with tf2onnx and transformers, created if missing (build/peer-env)",
    )

    parser = argparse.ArgumentParser(prog="tools/zoo")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, description: str, *parents: argparse.ArgumentParser) -> argparse.ArgumentParser:
        return commands.add_parser(name, prog=f"tools/{name}", description=description, parents=parents)

    command("build-zoo", "Builds the models that are missing, with TensorFlow's outputs.", models, scaling)
    pretrained = command("check-pretrained", "Checks five pretrained models against TensorFlow.", models, converting)
    pretrained.set_defaults(
        scaling=False, transformers=False, flax=False, check_only=True, peer_only=False, repeats=1, record=False
    )
    benchmark = command("benchmark", "Compares tf2onnx-cpp with tf2onnx and cp.", models, scaling, converting)
    benchmark.add_argument("--repeats", type=int, default=5, help="runs of ours and cp, of which the median counts (5)")
    benchmark.add_argument(
        "--record", action="store_true", help=f"keep the figures in {results.FILE} and the manual; remeasures tf2onnx"
    )
    benchmark.add_argument("--remeasure-peer", action="store_true", help="ignore tf2onnx's cached conversions")
    only = benchmark.add_mutually_exclusive_group()
    only.add_argument("--render", action="store_true", help=f"only rewrite the manual's figures from {results.FILE}")
    only.add_argument("--hashes", action="store_true", help="time hashes in ONNX Runtime, not the zoo")
    only.add_argument("--peer-only", action="store_true", help="leave out tf2onnx-cpp")
    only.add_argument("--check-only", action="store_true", help="convert once with tf2onnx-cpp, check and count ops")
    only.add_argument("--time-only", action="store_true", help="time tf2onnx-cpp against cp, and check nothing")
    return parser


def _absolute(path: str) -> Path:
    return Path(path).absolute()


def _build(models: list[Model], args: argparse.Namespace) -> list[Model]:
    def python(model: Model) -> Path:
        is_missing = not (args.zoo / model.name).exists()
        if is_missing and model in catalog.PRETRAINED + catalog.TRANSFORMERS:
            return peer.python(args.peer_env)
        if is_missing and model in catalog.FLAX:
            return Path(subprocess.check_output([process.TOOLS / "env", "flax"], text=True).strip()) / "bin" / "python"
        return Path(sys.executable)

    return [model for model in models if build.ensure(model, args.zoo, python(model))]


def _each(
    models: list[Model], args: argparse.Namespace, action: Callable[[Model, Settings], Row], part: str = ""
) -> list[Row]:
    """Records each row in `part` at once, so that an interrupted run keeps what it has measured."""
    rows = []
    for model in models:
        # Beside the models, because the system's temporary folder may be small or in memory.
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=args.zoo) as scratch:
            repeats = 1 if args.check_only else args.repeats
            row = action(model, Settings(args.zoo, Path(scratch), args.converter, args.peer_env, args.opset, repeats))
            if row.ours and args.keep:
                shutil.copytree(row.ours.path.parent, args.keep / model.name, dirs_exist_ok=True)
        conversion = row.ours or row.theirs
        if conversion:
            process.log(f"{model.name}: {conversion.verdict.status} ({conversion.verdict.detail})")
        rows.append(row)
        if part:
            _record(args, part, [report.record(row)])
    return rows


def _show(args: argparse.Namespace, part: str, table: list[Cells]) -> None:
    print(markdown.table(table))
    _record(args, part, table)


def _record(args: argparse.Namespace, part: str, records: list[results.Record]) -> None:
    if not args.record or not records:
        return
    runtime = f"ONNX Runtime {onnxruntime.__version__}"
    opset, repeats = f"opset {args.opset}", f"median of {args.repeats} runs"
    details = {
        "peer": [opset, repeats, runtime],
        "cp": [opset, repeats],
        "scaling": [opset, repeats],
        "flax": [repeats, runtime],
        "transformers": [runtime],
        "hashes": [runtime],
    }
    results.add(_ROOT, part, results.Part(results.setup(args.converter, *details[part]), records))
    pages.write(_ROOT)


def _against_twins(models: list[Model], args: argparse.Namespace) -> int:
    pairs = []
    for model in (model for model in models if model in catalog.FLAX):
        for opset in sorted({args.opset, flax_benchmark.ATTENTION_OPSET}):
            with tempfile.TemporaryDirectory(prefix="scratch-", dir=args.zoo) as scratch:
                settings = Settings(args.zoo, Path(scratch), args.converter, args.peer_env, opset, args.repeats)
                pairs.append(flax_benchmark.against_twin(model, settings))
    _show(args, "flax", flax_benchmark.table(pairs))
    return 0 if all(pair.correct for pair in pairs) else 1


def _check(model: Model, settings: Settings) -> Row:
    return Row(model, measure.ours(model, settings))


def _against_peer(model: Model, settings: Settings, args: argparse.Namespace) -> Row:
    row = Row(model, copy=measure.copy(model, settings)) if args.peer_only else measure.against_copy(model, settings)
    row.theirs = measure.theirs(model, settings, args.remeasure_peer or args.record)
    measure.add_latencies(row, settings)
    if row.ours and row.ours.correct:
        row.slimmed_share = measure.slimmed_share(row.ours, settings)
    return row
