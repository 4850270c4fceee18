"""Builds a SavedModel past protobuf's 2 GB limit: ten dense layers of 8192 by 8192."""

from pathlib import Path

import numpy as np
import tf_keras

from zoo import samples, weights
from zoo.catalog import Model
from zoo.samples import Sample

_WIDTH = 8192


def build(model: Model, folder: Path) -> None:
    rng = np.random.default_rng(0)
    x = features = tf_keras.Input((_WIDTH,), name="x")
    for index in range(10):
        x = tf_keras.layers.Dense(_WIDTH, "relu", kernel_initializer="zeros", name=f"dense{index}")(x)
    network = tf_keras.Model(features, x)
    weights.randomize(network, rng)
    network.save(str(folder / model.file))
    batches = [rng.standard_normal((batch, _WIDTH), np.float32) for batch in (1, 3)]
    samples.save(folder, [Sample({"x": batch}, {network.output_names[0]: network(batch).numpy()}) for batch in batches])
