"""Seeded weights under which every parameter matters. Keras's defaults (zero biases, unit variances) hide faults."""

import math
from typing import Any

import numpy as np

from zoo.samples import Array


def randomize(model: Any, rng: np.random.Generator) -> None:
    for weight in model.trainable_weights:
        path = getattr(weight, "path", weight.name)  # Keras 2 has the path in the name.
        weight.assign(_draw(rng, path, tuple(weight.shape)).astype(np.float32))


def calibrate_batch_norms(model: Any, batch: Any, rng: np.random.Generator) -> None:
    """Sets the moving statistics near those of a batch, as training would, so that activations keep their size."""
    norms = [layer for layer in model.layers if hasattr(layer, "moving_variance")]
    if not norms:
        return
    momenta = [norm.momentum for norm in norms]
    for norm in norms:
        norm.momentum = 0.0
    model(batch, training=True)
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.momentum = momentum
        variance = norm.moving_variance.numpy()
        norm.moving_variance.assign((variance * rng.uniform(0.95, 1.15, variance.shape)).astype(np.float32))


def _draw(rng: np.random.Generator, path: str, shape: tuple[int, ...]) -> Array:
    name = path.rsplit("/", 1)[-1]
    noise = rng.standard_normal(shape, np.float32)
    if "embeddings" in name:
        return noise
    if "kernel" in name:
        # Full-strength attention makes all positions alike within a few layers.
        gain = 0.5 if "attention_output" in path else 1.0
        return noise * (gain / math.sqrt(_fan_in(path, shape)))
    if "bias" in name:
        return 0.1 * noise
    if "beta" in name:
        # With half of all units off, a deep normalized network is chaotic and amplifies rounding errors.
        return 0.1 * noise + (0.0 if "layer_norm" in path or "layernorm" in path else 0.5)
    return rng.uniform(0.5, 1.0, shape)  # Normalization gains and layer scales.


def _fan_in(path: str, shape: tuple[int, ...]) -> int:
    if len(shape) == 3 and "attention_output" not in path:  # A projection into attention heads.
        return shape[0]
    if len(shape) == 4 and shape[-1] == 1:  # A depthwise kernel.
        return shape[0] * shape[1]
    return math.prod(shape[:-1])
