"""Writes testdata/example, a small image classifier exported by Keras 3.

Run it with `$(tools/env oracle)/bin/python testdata/make_example.py`.
"""

import shutil
from pathlib import Path

import keras
import numpy as np
from keras import layers


def main() -> None:
    image = keras.Input((28, 28, 1), name="image")
    x = layers.Conv2D(8, 3, padding="same", use_bias=False)(image)
    x = layers.ReLU()(layers.BatchNormalization()(x))
    x = layers.Conv2D(16, 3, activation="relu")(layers.MaxPooling2D()(x))
    x = layers.Dense(10, activation="softmax")(layers.GlobalAveragePooling2D()(x))
    model = keras.Model(image, x)

    # Keras starts biases and batch norms as identities, which would hide a converter that ignored them.
    rng = np.random.default_rng(0)
    for weight in model.weights:
        low, high = (0.5, 1.5) if weight.name in ("gamma", "moving_variance") else (-0.3, 0.3)
        weight.assign(rng.uniform(low, high, weight.shape))

    folder = Path(__file__).parent / "example"
    shutil.rmtree(folder, ignore_errors=True)
    model.export(str(folder), verbose=False)


if __name__ == "__main__":
    main()
