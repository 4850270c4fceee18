"""Pools, patches, morphology, and moves of pixel blocks."""

import numpy as np
import pytest
import tensorflow as tf

from harness import Dim, H, N, W, check, f32, i32, refused, u8

raw = tf.raw_ops
ROWS = Dim("ROWS", 7, 8, 12)
COLUMNS = Dim("COLUMNS", 12, 7, 8)
# Kernel and stride: overlapping, tiling, and with gaps.
WINDOWS = [(3, 1), (3, 2), (2, 2), (2, 5), (3, 4), (1, 3)]

any_padding = pytest.mark.parametrize("padding", ["SAME", "VALID"])
any_image = pytest.mark.parametrize("image", [f32(N, ROWS, COLUMNS, 2), f32(2, 9, 10, 2)], ids=["dynamic", "static"])


@any_padding
@any_image
def test_pools_and_their_gradients(image, padding):
    @tf.function(autograph=False)
    def pools(x):
        pooled = [pool(x, k, s, padding) for k, s in WINDOWS for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d)]
        return pooled + [tf.gradients(y, x, y)[0] for y in pooled]

    check(pools, image)


@any_padding
def test_3d_pools(padding):
    @tf.function(autograph=False)
    def pools(x):
        mean = tf.nn.avg_pool3d(x, [2, 3, 2], [3, 2, 1], padding)
        return tf.nn.max_pool3d(x, [2, 3, 2], [3, 2, 1], padding), mean, tf.gradients(mean, x, mean)[0]

    check(pools, f32(N, ROWS, COLUMNS, 3, 2))


def test_max_pool_variants():
    @tf.function(autograph=False)
    def pools(x):
        y = raw.MaxPoolV2(input=x, ksize=[1, 2, 3, 1], strides=[1, 2, 1, 1], padding="SAME")
        explicit = tf.nn.max_pool2d(x, 3, 2, [[0, 0], [1, 2], [2, 0], [0, 0]])
        channels = raw.MaxPool(input=x, ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="VALID")
        return y, tf.gradients(y, x, y)[0], explicit, channels

    check(pools, f32(N, H, W + 1, 4))


@pytest.mark.parametrize("image", [u8(N, 5, 6, 2), i32(N, 5, 6, 2)], ids=["uint8", "int32"])
def test_max_pool_of_integers(image):
    check(lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME"), image)


def test_max_pool_needs_a_constant_window():
    refused(
        lambda x, k: raw.MaxPoolV2(input=x, ksize=k, strides=[1] * 4, padding="SAME"),
        f32(1, 4, 4, 1),
        np.int32([1, 2, 2, 1]),
        match="ksize must be constant",
    )


@any_image
@pytest.mark.parametrize("with_batch", [False, True])
def test_max_pool_with_argmax(image, with_batch):
    def pools(x):
        tied = tf.round(x)
        return [
            output
            for k, s in WINDOWS
            for output in tf.nn.max_pool_with_argmax(tied, k, s, "SAME", include_batch_in_index=with_batch)
        ]

    check(pools, image)


@any_padding
@any_image
def test_patches_and_morphology(image, padding):
    def windows(x, element):
        cases = [([1, k, 2, 1], [1, s, 2, 1], [1, 1, 1, 1]) for k, s in WINDOWS]
        cases.append(([1, 2, 3, 1], [1, 2, 1, 1], [1, 3, 2, 1]))
        patches = [tf.image.extract_patches(x, *case, padding) for case in cases]
        morphology = [tf.nn.dilation2d, tf.nn.erosion2d]
        return patches + [op(x, element, [1, 2, 1, 1], padding, "NHWC", [1, 1, 2, 1]) for op in morphology]

    check(windows, image, f32(2, 3, 2))


def test_volume_patches():
    check(lambda x: tf.extract_volume_patches(x, [1, 2, 3, 2, 1], [1, 2, 1, 3, 1], "SAME"), i32(N, H, 4, W, 2))


@pytest.mark.parametrize("values", [f32, i32])
def test_depth_and_space(values):
    check(lambda x: (tf.nn.space_to_depth(x, 2), tf.nn.depth_to_space(x, 3)), values(N, 2 * H, 2 * W, 18))


def test_batch_and_space():
    def moves(x):
        return [
            tf.space_to_batch(x, [2, 3], [[1, 1], [0, 3]]),
            tf.batch_to_space(x, [2], [[1, 0]]),
            raw.SpaceToBatch(input=x, paddings=[[2, 0], [1, 1]], block_size=2),
            raw.BatchToSpace(input=x, crops=[[0, 1], [2, 0]], block_size=2),
        ]

    check(moves, i32(4 * N, 2 * H, 6, 2))


def test_batch_and_space_with_run_time_blocks():
    check(
        lambda x, block, margins: (tf.space_to_batch(x, block, margins), tf.batch_to_space(x, block, margins)),
        f32(6 * N, 3, 4, W),
        np.int64([2, 3]),
        np.int32([[1, 0], [0, 2]]),
    )
