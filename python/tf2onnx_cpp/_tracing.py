"""Turns functions and Keras models into SavedModels, with the input and output names that tf2onnx gives them."""

import dataclasses
import gc
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf


@dataclasses.dataclass
class Traced:
    function: Callable[..., Any]
    signature: Sequence[Any]  # For each argument, a nest of TensorSpecs.
    input_names: list[str]  # In the order of tf.nest.flatten.
    output_names: Sequence[str] = ()  # For results that are not a dict.
    keeps_names: bool = False  # The saved inputs get `input_names`, whatever order those sort in.

    def concrete(self, shapes: Mapping[str, Sequence[int | None]]) -> tuple[Any, list[str]]:
        """Returns a function of flat tensors, and the names of its outputs. Its own names sort in their order."""
        specs = dict(zip(self.input_names, tf.nest.flatten(self.signature), strict=True))
        if len(specs) != len(self.input_names):
            raise ValueError(f"the inputs need different names, not {self.input_names}")
        for given, shape in shapes.items():
            name = given if given in specs else given.removesuffix(":0")
            if name not in specs:
                raise ValueError(f"shape_override has {given!r}, which is not among the inputs {self.input_names}")
            specs[name] = tf.TensorSpec([None if size == -1 else size for size in shape], specs[name].dtype)
        names: list[str] = []

        def call(*flat: Any) -> dict[str, Any]:
            result = self.function(*tf.nest.pack_sequence_as(self.signature, flat))
            values = [value for value in tf.nest.flatten(result) if value is not None]
            names[:] = self._name_outputs(result, len(values))
            return {_saved_output(i): value for i, value in enumerate(values)}

        flat = [tf.TensorSpec(spec.shape, spec.dtype, self._saved_input(i)) for i, spec in enumerate(specs.values())]
        return tf.function(call).get_concrete_function(*flat), names

    def save(self, folder: str, shapes: Mapping[str, Sequence[int | None]]) -> tuple[dict[str, str], dict[str, str]]:
        """Returns the saved names of the inputs and of the outputs, each with the name that it should get."""
        function, output_names = self.concrete(shapes)
        root = tf.Module()
        root.captured = [*function.variables, *_captured_resources(function)]
        tf.saved_model.save(root, folder, function, tf.saved_model.SaveOptions(experimental_custom_gradients=False))
        inputs = {self._saved_input(i): name for i, name in enumerate(self.input_names)}
        return inputs, {_saved_output(i): name for i, name in enumerate(output_names)}

    def _saved_input(self, index: int) -> str:
        return self.input_names[index] if self.keeps_names else f"input_{index:05}"

    def _name_outputs(self, result: Any, count: int) -> list[str]:
        if isinstance(result, Mapping) and all(tf.is_tensor(value) for value in result.values()):
            return [str(key) for key in sorted(result)]
        if len(self.output_names) == count:
            return list(self.output_names)
        return [f"Identity_{i}:0" if i else "Identity:0" for i in range(count)]


def _saved_output(index: int) -> str:
    return f"output_{index:05}"


def _captured_resources(function: Any) -> list[Any]:
    """The tables that a function uses. It keeps only their handles, so their owners have to be searched for."""
    handles = {id(value) for value in function.captured_inputs if value.dtype == tf.resource}
    handles -= {id(variable.handle) for variable in function.variables}
    if not handles:
        return []
    owners = [each for each in gc.get_objects() if tf.saved_model.experimental.TrackableResource in type(each).__mro__]
    return [owner for owner in owners if id(getattr(owner, "_resource_handle_value", None)) in handles]


def _as_specs(signature: Any) -> list[Any]:
    arguments = list(signature) if isinstance(signature, list | tuple) else [signature]
    return [tf.nest.map_structure(_as_spec, argument) for argument in arguments]


def _as_spec(value: Any) -> Any:
    if isinstance(value, tf.TensorSpec):
        return value
    if not hasattr(value, "shape") or isinstance(value, tf.RaggedTensorSpec | tf.SparseTensorSpec):
        raise TypeError(f"input_signature takes TensorSpecs or dense arrays, not {value!r}")
    return tf.TensorSpec(value.shape, value.dtype)


def trace_function(function: Any, signature: Any) -> Traced:
    if signature is None:
        signature = getattr(function, "input_signature", None)
    if signature is None:
        raise ValueError("from_function needs an input_signature")
    specs = _as_specs(signature)
    if not hasattr(function, "get_concrete_function"):
        function = tf.function(function)
    placeholders = function.get_concrete_function(*specs).inputs
    names = [spec.name or tensor.op.name for spec, tensor in zip(tf.nest.flatten(specs), placeholders, strict=False)]
    return Traced(function, specs, names)


def trace_keras(model: Any, signature: Any) -> Traced:
    # Keras 3 keeps the nest of a functional model's inputs in one attribute, and Keras 2 in another.
    own = getattr(model, "_inputs_struct", None)
    if own is None:
        own = getattr(model, "_nested_inputs", None)
    if own is None and (inputs := getattr(model, "inputs", None)):
        own = inputs[0] if len(inputs) == 1 else inputs
    if signature is not None:
        specs = _as_specs(signature)
    elif own is not None:
        specs = [tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype, x.name.partition(":")[0]), own)]
    else:
        raise ValueError("this model does not declare its inputs, so from_keras needs an input_signature")

    def call(*arguments: Any) -> Any:
        if len(arguments) > 1 and own is not None:
            arguments = (tf.nest.pack_sequence_as(own, tf.nest.flatten(arguments)),)
        return model(*arguments, training=False)

    defaults = [x.name.partition(":")[0] for x in tf.nest.flatten(own) if x is not None]
    flat = tf.nest.flatten(specs)
    if len(defaults) != len(flat):
        defaults = [f"input_{i + 1}" for i in range(len(flat))]
    names = [spec.name or default for spec, default in zip(flat, defaults, strict=True)]
    output_names = getattr(model, "output_names", None)
    if not output_names and own is not None and getattr(model, "layers", None):
        output_names = [model.layers[-1].name]  # A Keras 3 Sequential.
    return Traced(call, specs, names, list(output_names or ()))
