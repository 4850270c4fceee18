"""Seeded model inputs."""

import numpy as np

from zoo.samples import Array


def images(rng: np.random.Generator, batch: int, height: int, width: int) -> Array:
    """Returns RGB images in [0, 1], each with its own colour and stripes: after pooling, all pure noise looks alike."""
    rows, columns = np.mgrid[:height, :width][..., None]
    result = rng.uniform(0.35, 0.65, (batch, 1, 1, 3)) + rng.normal(0, 0.05, (batch, height, width, 3))
    for frequency in (0.02, 0.06, 0.2, 0.6):
        down, across, phase = rng.normal(size=(3, batch, 1, 1, 3))
        amplitude = rng.uniform(0.05, 0.15, (batch, 1, 1, 3))
        result = result + amplitude * np.sin(frequency * (down * rows + across * columns) + 3 * phase)
    return np.asarray(np.clip(result, 0, 1), np.float32)


def tokens(rng: np.random.Generator, batch: int, length: int, vocabulary: int) -> Array:
    return rng.integers(1, vocabulary, (batch, length), dtype=np.int32)


def padding_mask(batch: int, length: int) -> Array:
    """Returns ones, with more trailing zeros in each row than in the one before."""
    lengths = length - np.arange(batch) * (length // (batch + 1))
    return (np.arange(length) < lengths[:, None]).astype(np.int32)
