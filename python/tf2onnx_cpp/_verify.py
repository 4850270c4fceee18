"""Compares an ONNX model with the TensorFlow model that it came from."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from . import _locate, _value_map
from ._command import ConversionError, environment, program
from ._compare import Pair, Tolerance, compare
from ._graph_reference import GraphDefReference, SavedModelReference
from ._keras_reference import KerasReference
from ._reference import Arrays, Reference
from ._tflite_reference import TfLiteReference
from ._value_map import Port, UsageError, ValueMap

# These follow `tf2onnx-cpp verify`.
_USAGE, _UNREADABLE, _UNWRITABLE, _MISMATCH = 2, 3, 4, 5
# Each quantized layer may round one step away from TFLite's kernel, and later layers carry that on.
_DEFAULT_STEPS = 8


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m tf2onnx_cpp verify", description=__doc__)
    parser.add_argument("model", type=Path, help="a SavedModel, frozen GraphDef, Keras file or TFLite file")
    parser.add_argument("onnx", type=Path, help="the converted model")
    inputs = parser.add_mutually_exclusive_group()
    inputs.add_argument("--data", type=Path, metavar="FILE", help="an .npz file with the inputs, by name")
    inputs.add_argument(
        "--dim", action="append", default=[], metavar="NAME=SIZES", help="one or two sizes for a dimension"
    )
    parser.add_argument("--value-map", type=Path, metavar="FILE", help="what `convert --value-map` wrote for this file")
    parser.add_argument("--tag", metavar="TAGS", help="the SavedModel's tags")
    parser.add_argument(
        "--signature-def", "--signature_def", metavar="NAME", help="the signature of a SavedModel or a TFLite file"
    )
    parser.add_argument("--rtol", type=float, help="the relative tolerance (default: 1e-3)")
    parser.add_argument("--atol", type=float, help="the absolute tolerance (default: 1e-4)")
    parser.add_argument(
        "--steps",
        type=int,
        metavar="N",
        help=f"the tolerance for quantized TFLite tensors (default: {_DEFAULT_STEPS}, or 0 with --rtol or --atol)",
    )
    return parser


def _flags(args: argparse.Namespace, *names: str) -> list[str]:
    """Those of `names` that were given, to pass on to the command."""
    given = {name: getattr(args, name.replace("-", "_")) for name in names}
    return [f"--{name}={value}" for name, value in given.items() if value is not None]


def _tolerance(args: argparse.Namespace) -> Tolerance:
    flags = _flags(args, "rtol", "atol")
    if args.steps is not None and args.steps < 0:
        raise UsageError(f"--steps takes a number from 0, not {args.steps}")
    default_steps = 0 if flags else _DEFAULT_STEPS
    return Tolerance(flags, default_steps if args.steps is None else args.steps)


def _load(args: argparse.Namespace, inputs: Sequence[Port], outputs: Sequence[Port]) -> Reference:
    path = args.model.parent if args.model.name == "saved_model.pb" else args.model
    if not args.model.exists():
        raise FileNotFoundError(f"there is no model {str(args.model)!r}")
    if path.is_dir():
        return SavedModelReference(path, inputs, outputs, args.tag, args.signature_def)
    if path.suffix in (".keras", ".h5", ".hdf5"):
        return KerasReference(path, inputs, outputs)
    with path.open("rb") as file:
        is_tflite = file.read(8)[4:] == b"TFL3"
    if is_tflite:
        return TfLiteReference(path.read_bytes(), inputs, outputs, args.signature_def)
    return GraphDefReference(path, inputs, outputs)


def _dtype(port: Any) -> Any:
    name = port.type.removeprefix("tensor(").removesuffix(")")
    return np.dtype({"float": "float32", "string": "object"}.get(name, name))


def _as_feed(value: Any, port: Any) -> Any:
    """ONNX Runtime takes complex numbers as pairs, and text as str."""
    array = np.asarray(value)
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], -1)
    if array.dtype.kind in "OSU":
        texts = [each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in array.flat]
        array = np.array(texts, object).reshape(array.shape)
    return array.astype(_dtype(port))


def _type_text(array: Any) -> str:
    return f"{'string' if array.dtype == object else array.dtype}[{','.join(map(str, array.shape))}]"


def _sample(path: Path, ports: Sequence[Any]) -> Arrays:
    feeds = {}
    with np.load(path) as arrays:
        for port in ports:
            key = port.name if port.name in arrays else port.name.removesuffix(":0")
            if key not in arrays:
                raise UsageError(f"the sample has no array for input {port.name!r}")
            feeds[port.name] = _as_feed(arrays[key], port)
    return feeds


def _generated(path: Path, ports: Sequence[Any], sizes: Sequence[str]) -> list[Arrays]:
    """The inputs of the two runs of `tf2onnx-cpp verify`."""
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--save-inputs={folder}/run", *(f"--dim={each}" for each in sizes)]
        command = [program(), "verify", str(path.absolute()), *flags]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment())
        files = [Path(folder, f"run{number}.npz") for number in (1, 2)]
        if not all(file.exists() for file in files):
            raise ConversionError(done.stderr.strip().removeprefix("error: "), done.returncode)
        # The inputs are chosen to suit the ONNX model, so a size that it wrongly lacks shows only here.
        for line in done.stderr.splitlines():
            if line.startswith("warning: the model "):
                print(line, file=sys.stderr)
        return [_sample(file, ports) for file in files]


def _first_state(port: Any, saved: Any, feeds: Arrays) -> Any:
    if saved is not None:
        return _as_feed(saved, port)
    batch = next((len(value) for value in feeds.values() if np.ndim(value) > 0), 1)
    return np.zeros([dim if isinstance(dim, int) else batch for dim in port.shape], _dtype(port))


def _has_numbers(array: Any) -> bool:
    return bool(np.isfinite(array).any() if array.dtype.kind == "f" else array.size)


class _Failure(Exception):
    def __init__(self, exit_code: int, message: str) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def _attempt(exit_code: int, what: str, function: Any, *arguments: Any) -> Any:
    """Neither TensorFlow's exceptions nor ONNX Runtime's have a common base of their own."""
    try:
        return function(*arguments)
    except UsageError:
        raise
    except Exception as error:
        raise _Failure(exit_code, f"{what}: {error}") from error


def _print(*parts: str) -> None:
    try:
        print(*parts, sep="  ", flush=True)
    except OSError as error:
        # Or Python tries again on its way out, and exits with a code of its own.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise _Failure(_UNWRITABLE, f"cannot write to standard output: {error.strerror}") from error


def _verify(args: argparse.Namespace) -> None:
    if not args.onnx.is_file():
        raise _Failure(_UNREADABLE, f"there is no file {str(args.onnx)!r}")
    load = lambda: onnxruntime.InferenceSession(args.onnx, providers=["CPUExecutionProvider"])
    session = _attempt(_MISMATCH, "ONNX Runtime cannot load the model", load)
    declared = {port.name: port for port in session.get_inputs()}
    inputs, outputs = ([Port(x.name, x.name) for x in side] for side in (session.get_inputs(), session.get_outputs()))
    value_map = None
    if args.value_map:
        value_map = _attempt(_UNREADABLE, "cannot read the value map", _value_map.read, args.value_map, args.onnx)
        inputs, outputs = value_map.inputs, value_map.outputs
    cannot_load = _UNREADABLE, "TensorFlow cannot load the model"
    reference = _attempt(*cannot_load, _load, args, inputs, outputs)

    ports = [declared[port.name] for port in reference.inputs]
    if args.data:
        runs = [_attempt(_UNREADABLE, "cannot read the sample", _sample, args.data, ports)]
        runs *= 2 if reference.state else 1  # Only a second run shows whether the state is right.
    else:
        runs = _generated(args.onnx, ports, args.dim)
    saved = _attempt(*cannot_load, reference.first_state)
    state = {
        port.name: _first_state(declared[port.name], port.to_onnx(saved[name]) if name in saved else None, runs[0])
        for name, (port, _) in reference.state.items()
    }

    rejection = "TensorFlow rejects the inputs; give --dim or --data"
    rejection += "" if value_map else ", or --value-map if flags have changed the model's inputs"
    history: list[Arrays] = []
    has_numbers = False
    for feeds in runs:
        _print("inputs", *(f"{name!r} {_type_text(value)}" for name, value in feeds.items()))
        if not history or not reference.state:
            run = _attempt(*cannot_load, reference.start, (), lambda tensor, value: None)
        expected = _attempt(_USAGE, rejection, run, {x.name: x.from_onnx(feeds[x.name]) for x in reference.inputs})
        history.append(feeds | state)
        values = _attempt(_MISMATCH, "ONNX Runtime cannot run the model", session.run, None, history[-1])
        results = {port.name: value for port, value in zip(outputs, values, strict=True)}
        state = {before.name: results[after.name] for before, after in reference.state.values()}
        judged = [port for port in outputs if port.name in expected]
        pairs = [Pair(results[x.name], x.to_onnx(expected[x.name]), reference.step_of(x.name)) for x in judged]
        has_numbers |= any(_has_numbers(results[port.name]) for port in reference.outputs)
        wrong = []
        for port, verdict in zip(judged, compare(pairs, _tolerance(args)), strict=True):
            _print(f"  {'ok' if verdict.matches else 'MISMATCH':8}  {port.name!r} {verdict.description}")
            wrong += [] if verdict.matches else [port.name]
        if wrong:
            raise _Failure(_MISMATCH, "the outputs do not match" + _explain(args, reference, value_map, history, wrong))
    if not has_numbers and not args.data and any(results[port.name].size for port in reference.outputs):
        raise _Failure(_MISMATCH, "both models give nothing but NaN and infinities on generated inputs; give --data")
    _print(f"verified against TensorFlow in ONNX Runtime {onnxruntime.__version__}")


def _explain(
    args: argparse.Namespace, reference: Reference, value_map: ValueMap | None, runs: list[Arrays], wrong: list[str]
) -> str:
    try:
        value_map = value_map or _value_map.recover(args.model, args.onnx, _flags(args, "tag", "signature-def"))
        if value_map is None:
            return (
                ", and no node can be named, as converting again gives another graph; "
                "convert with --value-map FILE, and give that file here"
            )
        found = _locate.first_difference(reference, args.onnx, value_map.entries, runs, wrong, _tolerance(args))
    except Exception as error:  # The verdict stands, whatever stops the search.
        return f", and the inner values cannot be compared: {error}"
    return f": {found}" if found else ", but no value in the map differs without ONNX Runtime's optimizer"


def main(arguments: Sequence[str]) -> int:
    try:
        _verify(_parser().parse_args(arguments))
    except (UsageError, _Failure, ConversionError) as error:
        # TensorFlow's and ONNX Runtime's messages quote the model.
        text = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(error))
        print(f"error: {text}", file=sys.stderr)
        return _USAGE if isinstance(error, UsageError) else error.exit_code
    return 0
