"""Converts TensorFlow models to ONNX by running the bundled tf2onnx-cpp command."""

from . import convert
from ._command import ConversionError, ConversionWarning
from .convert import (
    ExternalTensorStorage,
    from_file,
    from_function,
    from_graph_def,
    from_keras,
    from_saved_model,
    from_tflite,
)

__all__ = [
    "ConversionError",
    "ConversionWarning",
    "ExternalTensorStorage",
    "convert",
    "from_file",
    "from_function",
    "from_graph_def",
    "from_keras",
    "from_saved_model",
    "from_tflite",
]
