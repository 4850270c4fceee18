"""Checks and runs ONNX models, and compares their results with TensorFlow's."""

import collections
import ctypes

import ml_dtypes
import numpy as np
import onnx
import onnxruntime as ort


def _nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _nodes(attribute.g)


def op_counts(model):
    """Counts the nodes of each type in a ModelProto or a file, subgraphs included."""
    if not isinstance(model, onnx.ModelProto):
        model = onnx.load(model, load_external_data=False)
    return collections.Counter(node.op_type for node in _nodes(model.graph))


def _interface(model):
    return [*model.graph.input, *model.graph.output]


def _run_checker(path, model):
    if all(value.type.tensor_type.HasField("shape") for value in _interface(model)):
        onnx.checker.check_model(path, full_check=True)
        return
    # The checker demands a shape that a value of unknown rank cannot have, so its two halves run apart.
    model = onnx.load(path)
    onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    for value in _interface(model):
        value.type.tensor_type.shape.SetInParent()
    onnx.checker.check_model(model)


def _as_text(array):
    texts = [item.decode(errors="surrogateescape") if isinstance(item, bytes) else item for item in array.ravel()]
    return np.array(texts, object).reshape(array.shape)


def _as_onnx_array(value):
    """Strings become str, and complex numbers a last dimension of two floats: ONNX Runtime takes no other form."""
    array = np.asarray(value)
    if array.dtype.kind in "OSU":
        return _as_text(array.astype(object))
    if array.dtype.kind == "c":
        return np.stack([array.real, array.imag], axis=-1)
    return np.asarray(array, order="C")


def _to_ort_value(array):
    if array.dtype == ml_dtypes.bfloat16:
        return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(np.uint16), onnx.TensorProto.BFLOAT16)
    return ort.OrtValue.ortvalue_from_numpy(array)


def _from_ort_value(value):
    if value.element_type() != onnx.TensorProto.BFLOAT16:
        return value.numpy().copy()
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return np.frombuffer(data, ml_dtypes.bfloat16).reshape(value.shape())


class Session:
    """A model that passed the checker, loaded in ONNX Runtime's CPU provider with its default optimizations."""

    def __init__(self, path):
        self.model = onnx.load(path, load_external_data=False)
        _run_checker(path, self.model)
        options = ort.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        self._session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def run(self, feeds):
        """Returns the outputs by name. Feeds that the model does not take are left out."""
        graph = self.model.graph
        feeds = {value.name: _as_onnx_array(feeds[value.name]) for value in graph.input if value.name in feeds}
        names = [value.name for value in graph.output]
        if any(value.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16 for value in _interface(self.model)):
            values = {name: _to_ort_value(array) for name, array in feeds.items()}
            results = map(_from_ort_value, self._session.run_with_ort_values(names, values))
        else:
            results = self._session.run(names, feeds)
        outputs = dict(zip(names, results, strict=True))
        self._check_declared_shapes(feeds | outputs)
        return outputs

    def _check_declared_shapes(self, arrays):
        """ONNX Runtime only logs a wrong output shape, and never checks that dimensions of one name are equal."""
        named_sizes = {}
        for value in _interface(self.model):
            if value.name not in arrays or not value.type.tensor_type.HasField("shape"):
                continue
            dims, actual = value.type.tensor_type.shape.dim, arrays[value.name].shape
            declared = tuple(
                dim.dim_value
                if dim.HasField("dim_value")
                else named_sizes.setdefault(dim.dim_param, size)
                if dim.dim_param
                else size
                for dim, size in zip(dims, actual, strict=False)
            )
            if len(dims) != len(actual) or declared != actual:
                text = onnx.helper.printable_value_info(value)
                raise AssertionError(f"the model declares {text} with {named_sizes}, but the shape is {actual}")


def run_onnx(path, feeds):
    return Session(path).run(feeds)


def compare(actual, expected, *, rtol=1e-4, atol=1e-5, shapes_only=False, name="output"):
    """Asserts equal types and shapes, and equal values: within the tolerance for floats, where NaN equals NaN."""
    __tracebackhide__ = True
    actual, expected = _as_onnx_array(actual), _as_onnx_array(expected)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        raise AssertionError(
            f"{name} is {actual.dtype}{list(actual.shape)}, expected {expected.dtype}{list(expected.shape)}"
        )
    if shapes_only:
        return
    if expected.dtype.kind == "f" or expected.dtype == ml_dtypes.bfloat16:
        same = np.isclose(actual.astype(np.float64), expected.astype(np.float64), rtol, atol, equal_nan=True)
    else:
        same = np.asarray(actual == expected)
    if not same.all():
        wrong = [tuple(map(int, index)) for index in np.argwhere(~same)]
        lines = [f"  at {list(index)}: {actual[index]!r}, expected {expected[index]!r}" for index in wrong[:5]]
        raise AssertionError("\n".join([f"{name}: {len(wrong)} of {same.size} values differ", *lines]))
