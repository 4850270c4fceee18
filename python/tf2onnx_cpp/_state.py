"""The state that a converted model takes as NAME_in and gives as NAME_out, and that TensorFlow keeps to itself."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from tensorflow.lite.python import schema_py_generated as tflite

from ._value_map import Port


def split_ports(
    inputs: Sequence[Port], outputs: Sequence[Port], own_inputs: Collection[str]
) -> tuple[list[Port], list[Port], dict[str, tuple[Port, Port]]]:
    """Returns the inputs and outputs that the original has too, and both ports of each piece of state by NAME."""
    results = {port.source_name: port for port in outputs}
    state = {}
    for port in inputs[1 if own_inputs else 0 :]:  # State comes last, and the first input may have been renamed.
        name = port.source_name.removesuffix("_in")
        if name != port.source_name and port.source_name not in own_inputs and f"{name}_out" in results:
            state[name] = port, results[f"{name}_out"]
    carried = {port for ports in state.values() for port in ports}
    return [port for port in inputs if port not in carried], [port for port in outputs if port not in carried], state


def tflite_values(model: Any, main: Any) -> dict[str, Any]:
    """The constants that a TFLite model assigns to its variables before its first run. The interpreter hides them."""
    builtin = tflite.BuiltinOperator

    def operators(graph: Any, code: int) -> list[Any]:
        return [op for op in graph.operators or () if model.operatorCodes[op.opcodeIndex].builtinCode == code]

    values = {}
    for call in operators(main, builtin.CALL_ONCE):
        setup = model.subgraphs[call.builtinOptions.initSubgraphIndex]
        names = {op.outputs[0]: op.builtinOptions.sharedName.decode() for op in operators(setup, builtin.VAR_HANDLE)}
        for handle, value in (op.inputs for op in operators(setup, builtin.ASSIGN_VARIABLE)):
            tensor = setup.tensors[value]
            if (data := model.buffers[tensor.buffer].data) is not None:
                dtype = next(name for name, code in vars(tflite.TensorType).items() if code == tensor.type)
                shape = () if tensor.shape is None else tensor.shape
                values[names[handle]] = np.frombuffer(data, dtype.lower()).reshape(shape)
    return values
