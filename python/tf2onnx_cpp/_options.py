"""The keywords of the conversion functions, and the flags of `tf2onnx-cpp convert` that they become."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

if TYPE_CHECKING:
    from typing import TypeAlias

    import onnx

    AnyPath: TypeAlias = str | os.PathLike[str]
    Names: TypeAlias = Sequence[str] | None  # One string is taken as the flag takes it: "a,b".


class Options(TypedDict, total=False):
    """The keywords that every function takes. Each is the flag of its name, except for the last five."""

    # Which part of the model.
    tag: Names
    signature_def: str | None
    concrete_function: int | None
    inputs: Names
    outputs: Names
    use_default: Names
    ignore_default: Names
    use_graph_names: bool
    state_as_io: bool
    reset_state: bool
    parsed_inputs: bool
    dequantize: bool
    # The result.
    target: Names
    fp16: bool
    quantize: Literal["int8", "int4"] | None
    complex_as_pairs: bool
    rename_inputs: Names
    rename_outputs: Names
    graph_name: str | None
    inputs_as_nchw: Names
    outputs_as_nchw: Names
    dim_names: Mapping[str, Sequence[str | None]] | str | None  # By input. None skips an axis.
    custom_ops: Mapping[str, str | None] | Names  # From op to domain.
    extra_opset: Sequence[onnx.OperatorSetIdProto] | Mapping[str, int] | Names
    continue_on_error: bool
    large_model: bool
    no_optimize: bool
    disable_pass: Names
    jobs: int | None
    load_op_libraries: Names
    # Checks, further files and messages.
    strict: bool
    verify: bool | AnyPath | None
    value_map: AnyPath | None
    output_frozen_graph: AnyPath | None
    report: AnyPath | None
    report_sources: bool
    verbose: bool
    quiet: bool
    explain: str | None
    dump_ir: bool | AnyPath | None
    dump_ir_around: str | None
    dump_ir_format: Literal["text", "dot"] | None
    # tf2onnx's names for --output, and for the shapes in --inputs.
    output_path: AnyPath | None
    shape_override: Mapping[str, Sequence[int | None]] | None
    # tf2onnx's hooks into its own graph, which have no counterpart.
    custom_op_handlers: None
    custom_rewriter: None
    optimizers: None


# TypedDict keeps an annotation as text, in a ForwardRef.
_SWITCHES = {key for key, hint in Options.__annotations__.items() if getattr(hint, "__forward_arg__", hint) == "bool"}
_HOOKS = ("custom_op_handlers", "custom_rewriter", "optimizers")
_NO_FLAGS = ("output_path", "shape_override", *_HOOKS)
# These exist to print something.
_PRINTING = ("verify", "verbose", "explain", "dump_ir", "dump_ir_around", "dump_ir_format")


def check(options: Options) -> None:
    for key, value in options.items():
        if key not in Options.__annotations__:
            raise TypeError(f"unexpected keyword argument {key!r}")
        if key in _HOOKS and value:
            raise NotImplementedError(f"{key} works on tf2onnx's own graph; use custom_ops, or the C++ API's handlers")


def prints(options: Options) -> bool:
    return any(options.get(key) for key in _PRINTING)


def items_of(names: Names) -> list[str]:
    """Splits one string as the command does: at the commas outside brackets."""
    if not isinstance(names, str):
        return list(names or ())
    items = re.findall(r"(?:\\[,\[]|\[[^\]]*|[^,])+", names)
    return [re.sub(r"\\([,\[])", r"\1", item.strip()) for item in items if item.strip()]


def flags(options: Mapping[str, Any]) -> list[str]:
    """True is a bare flag. None, False and anything empty are no flag at all, except that no tags are a choice."""
    words = []
    for key, value in options.items():
        flag = "--" + key.replace("_", "-")
        setting = bool(value) if key in _SWITCHES else value
        if key in _NO_FLAGS or setting is None or setting is False:
            continue
        if setting is True:
            words.append(flag)
        elif (text := _text(value)) or key == "tag":
            words.append(f"{flag}={text}")
    return words


def _text(value: Any) -> str:
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return ",".join(_escaped(_entry(name, detail)) for name, detail in value.items())
    if isinstance(value, Iterable):
        return ",".join(_escaped(_text(item)) for item in value)
    return f"{value.domain}:{value.version}" if hasattr(value, "domain") else str(value)


def _escaped(item: str) -> str:
    """Keeps an item of a list in one piece. The commas in a pair of brackets do not split it anyway."""
    return re.sub(r"(\[[^\[\]]*\])|[,\[]", lambda found: found[1] or "\\" + found[0], item)


def _entry(name: str, detail: Any) -> str:
    """An op with its domain, a domain with its version, or an input with the names of its axes."""
    if isinstance(detail, list | tuple):
        return f"{name}[{','.join(axis or '_' for axis in detail)}]"
    return name if detail in (None, "") else f"{name}:{detail}"
