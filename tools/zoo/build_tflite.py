"""Builds a Keras network as a TFLite model with int8 weights, activations, inputs and outputs."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from zoo import samples
from zoo.build_keras import sample_inputs, seeded_network
from zoo.catalog import Model
from zoo.samples import Array, Sample


def build(model: Model, folder: Path) -> None:
    rng = np.random.default_rng(0)
    converter = tf.lite.TFLiteConverter.from_keras_model(seeded_network(model, rng))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample_inputs(model, rng)[0]["image"]] for _ in range(16))
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    content = converter.convert()
    (folder / model.file).write_bytes(content)
    samples.save(folder, [_record(content, feed["image"]) for feed in sample_inputs(model, rng)])


def _record(content: bytes, image: Array) -> Sample:
    kernels = tf.lite.experimental.OpResolverType
    sample = _interpret(content, image, kernels.AUTO)
    (output,) = sample.outputs.values()
    (reference,) = _interpret(content, image, kernels.BUILTIN_REF).outputs.values()
    # One rounding that falls the other way spreads through all later layers, so even TFLite's own two sets of
    # kernels disagree. Their distance is the yardstick for a third implementation.
    distance = int(np.abs(output.astype(np.int32) - reference).max())
    print(f"TFLite's default and reference kernels differ by up to {distance} steps")
    return Sample(sample.inputs, sample.outputs, steps=max(1, 2 * distance))


def _interpret(content: bytes, image: Array, kernels: Any) -> Sample:
    interpreter = tf.lite.Interpreter(model_content=content, experimental_op_resolver_type=kernels)
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    scale, zero_point = source["quantization"]
    quantized = np.clip(np.round(image / scale) + zero_point, -128, 127).astype(np.int8)
    interpreter.resize_tensor_input(source["index"], image.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(source["index"], quantized)
    interpreter.invoke()
    return Sample({source["name"]: quantized}, {result["name"]: interpreter.get_tensor(result["index"])})
