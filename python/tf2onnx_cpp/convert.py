"""The conversion functions. TensorFlow and onnx are imported on first use, so that the command starts fast."""

from __future__ import annotations

import dataclasses
import json
import os
import tempfile
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from . import _command, _options
from ._options import Options

if TYPE_CHECKING:
    from typing import TypeAlias, Unpack

    import onnx

    from ._options import AnyPath, Names

    Converted: TypeAlias = tuple[onnx.ModelProto, "ExternalTensorStorage | None"]

_ZIPPED_MODEL = "__MODEL_PROTO.onnx"
# The options that decide which inputs and outputs a model has.
_SELECTING = ("inputs", "outputs", "use_graph_names", "state_as_io", "reset_state", "parsed_inputs", "custom_ops")


@dataclasses.dataclass
class ExternalTensorStorage:
    """The weights of a large model, by the locations that its tensors name."""

    name_to_tensor_data: dict[str, bytes]


def from_keras(
    model: Any, input_signature: Any = None, opset: int | None = None, **options: Unpack[Options]
) -> Converted:
    """Converts a Keras 2 or 3 model in inference mode. `input_signature` defaults to the model's own inputs."""
    from . import _tracing

    _options.check(options)
    return _from_traced(_tracing.trace_keras(model, input_signature), opset, options)


def from_function(
    function: Any, input_signature: Any = None, opset: int | None = None, **options: Unpack[Options]
) -> Converted:
    """Converts a tf.function. `input_signature` has a TensorSpec, or a nest of them, for each argument."""
    from . import _tracing

    _options.check(options)
    return _from_traced(_tracing.trace_function(function, input_signature), opset, options)


def from_graph_def(
    graph_def: Any,
    name: str | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset: int | None = None,
    *,
    tensors_to_rename: Mapping[str, str] | None = None,
    **options: Unpack[Options],
) -> Converted:
    """Converts a frozen GraphDef. `name` names the ONNX graph."""
    _options.check(options)
    options = _with_arguments(options, inputs=input_names, outputs=output_names, graph_name=name)
    if renames := tensors_to_rename:
        inputs, outputs = _options.items_of(options.get("inputs")), _options.items_of(options.get("outputs"))
        if unknown := sorted(set(renames) - {*inputs, *outputs}):
            raise ValueError(f"tensors_to_rename has {unknown}, which are not in input_names or output_names")
        options = _with_arguments(
            options,
            rename_inputs=[renames.get(old, old) for old in inputs],
            rename_outputs=[renames.get(old, old) for old in outputs],
        )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph.pb")
        path.write_bytes(graph_def.SerializeToString())
        return _convert(f"--graphdef={path}", opset, _with_shapes(options))


def from_tflite(
    tflite_path: AnyPath,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset: int | None = None,
    **options: Unpack[Options],
) -> Converted:
    """Converts a .tflite file. It needs no TensorFlow."""
    return _from_path(f"--tflite={os.fsdecode(tflite_path)}", input_names, output_names, opset, options)


def from_saved_model(
    path: AnyPath,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset: int | None = None,
    **options: Unpack[Options],
) -> Converted:
    """Converts a SavedModel's folder, or an archive of one. It needs no TensorFlow."""
    return _from_path(f"--saved-model={os.fsdecode(path)}", input_names, output_names, opset, options)


def from_file(
    path: AnyPath,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset: int | None = None,
    **options: Unpack[Options],
) -> Converted:
    """Converts a file or a folder of any format that the command reads. It needs no TensorFlow."""
    name = os.fsdecode(path)
    return _from_path(f"./{name}" if name.startswith("-") else name, input_names, output_names, opset, options)


def _from_path(model: str, inputs: Names, outputs: Names, opset: int | None, options: Options) -> Converted:
    _options.check(options)
    return _convert(model, opset, _with_shapes(_with_arguments(options, inputs=inputs, outputs=outputs)))


def _with_arguments(options: Options, **arguments: Unpack[Options]) -> Options:
    """Adds the options that a function also takes under tf2onnx's names."""
    merged: dict[str, Any] = {**options}
    for key, value in arguments.items():
        if value and merged.get(key):
            raise TypeError(f"give {key} or tf2onnx's argument for it, not both")
        merged[key] = value or merged.get(key)
    return cast("Options", merged)


def _with_shapes(options: Options) -> Options:
    inputs, shapes = _options.items_of(options.get("inputs")), options.get("shape_override") or {}
    if inputs and (unknown := sorted(set(shapes) - set(inputs))):
        raise ValueError(f"shape_override has {unknown}, which are not among the inputs {inputs}")
    specs = [
        f"{name}[{','.join(str(-1 if size is None else size) for size in shapes[name])}]" if name in shapes else name
        for name in inputs or shapes
    ]
    return {**options, "inputs": specs}


def _saved_names(given: Names, names: Mapping[str, str]) -> list[str]:
    """Respells "x", "x:0" or "x[-1,3]" with the name under which x was saved. Other names are left alone."""
    saved = {f"{name}:0": key for key, name in names.items()} | {name: key for key, name in names.items()}
    parts = ((item, "", "") if item in saved else item.partition("[") for item in _options.items_of(given))
    return [saved.get(name, name) + bracket + rest for name, bracket, rest in parts]


def _from_traced(traced: Any, opset: int | None, options: Options) -> Converted:
    with tempfile.TemporaryDirectory() as folder:
        # Some parsed inputs get a name that is made from the saved input's.
        traced.keeps_names = bool(options.get("parsed_inputs"))
        inputs, outputs = traced.save(folder, options.get("shape_override") or {})
        options = options.copy()
        options["inputs"] = _saved_names(options.get("inputs"), inputs)
        options["outputs"] = _saved_names(options.get("outputs"), outputs)
        options["inputs_as_nchw"] = _saved_names(options.get("inputs_as_nchw"), inputs)
        options["outputs_as_nchw"] = _saved_names(options.get("outputs_as_nchw"), outputs)

        # Renaming goes by position, and state or a cut changes which inputs and outputs there are.
        model = f"--saved-model={folder}"
        selection = _options.flags({key: options.get(key) for key in _SELECTING})
        (found,) = json.loads(_command.run(["inspect", model, "--json", "--no-optimize", *selection]))["signatures"]
        if options.get("use_graph_names"):
            inputs = {f"{key}:0": f"{name}:0" for key, name in inputs.items()}
        if not options.get("rename_inputs"):
            options["rename_inputs"] = [inputs.get(port["name"], port["name"]) for port in found["inputs"]]
        if not options.get("rename_outputs"):
            options["rename_outputs"] = [outputs.get(port["name"], port["name"]) for port in found["outputs"]]
        return _convert(model, opset, options)


def _identity(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_ctime_ns) if path.exists() else None


def _write(model: str, path: Path, opset: int | None, options: Options) -> None:
    before = _identity(path)
    flags = _options.flags({**options, "opset": opset, "output": path})
    try:
        _command.run(["convert", model, *flags], echoes=_options.prints(options))
    except _command.ConversionError as error:
        if not (options.get("continue_on_error") and error.exit_code == 1 and _identity(path) != before):
            raise
        warnings.warn(str(error), _command.ConversionWarning, stacklevel=2)


def _convert(model: str, opset: int | None, options: Options) -> Converted:
    """`model` is the command's argument that names it."""
    import onnx

    output_path = options.get("output_path")
    if output_path:
        Path(output_path).parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        if not options.get("large_model"):
            path = Path(output_path or Path(folder, "model.onnx"))
            _write(model, path, opset, options)
            return onnx.load(path, format="protobuf"), None
        # tf2onnx writes a zip whatever the file is called. The command goes by the name, and writes through a link.
        path = Path(folder, "model.zip")
        if output_path:
            path.symlink_to(Path(output_path).absolute())
        _write(model, path, opset, options)
        with zipfile.ZipFile(path) as archive:
            entries = {name: archive.read(name) for name in archive.namelist()}
        return onnx.load_from_string(entries.pop(_ZIPPED_MODEL)), ExternalTensorStorage(entries)
