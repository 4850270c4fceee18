"""Seeded chains of just the ops that the optimizer rewrites, so that its patterns meet in every order."""

import os
import random

import numpy as np
import pytest
import tensorflow as tf

from harness import Dim, check, f32

SEEDS = int(os.environ.get("TF2ONNX_OPTIMIZER_SEEDS", "32"))


class Chain:
    """Each step maps a tensor of rank 2 to 4 to another. Only axis 0 is dynamic."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.rng = np.random.default_rng(seed)

    def weights(self, *shape):
        return (self.rng.uniform(0.3, 1, shape) * self.rng.choice([-1, 1], shape)).astype(np.float32)

    def axis(self, x):
        return self.random.randrange(1, x.shape.rank)

    def constant(self, x):
        axis = self.axis(x)
        shape = self.random.choice([[], [x.shape[axis]] + [1] * (x.shape.rank - axis - 1), x.shape[axis:]])
        return self.random.choice([self.weights(*shape)] * 4 + [np.full(shape, 0.5, np.float32)])

    def affine(self, x):
        c = self.constant(x)
        return self.random.choice(
            [lambda: x * c, lambda: c + x, lambda: x - c, lambda: c - x, lambda: x / c, lambda: -x]
        )()

    def dense(self, x):
        w = self.weights(x.shape[-1], self.random.randint(1, 4)) / x.shape[-1]
        y = tf.tensordot(x, w, 1) if self.random.random() < 0.5 else tf.matmul(x, w)
        return tf.ensure_shape(y, [*x.shape[:-1], w.shape[1]])

    def conv(self, x):
        while x.shape.rank < 4:
            x = tf.expand_dims(x, self.axis(x))
        x = self.pad(x) if self.random.random() < 0.3 else x
        size = [min(self.random.randint(1, 3), n) for n in x.shape[1:3]]
        padding = self.random.choice(["SAME", "VALID"])
        stride = self.random.randint(1, 2)
        w = self.weights(*size, x.shape[3], 2) / (size[0] * size[1] * x.shape[3])
        return self.random.choice(
            [
                lambda: tf.nn.conv2d(x, w, stride, padding),
                lambda: tf.nn.conv2d(x, w, stride, padding),
                lambda: tf.nn.depthwise_conv2d(x, w, [1, stride, stride, 1], padding),
                lambda: tf.nn.conv2d_transpose(x, w.swapaxes(2, 3), [tf.shape(x)[0], *x.shape[1:3], 2], 1),
                lambda: tf.nn.max_pool2d(x, size, stride, padding),
                lambda: tf.nn.avg_pool2d(x, size, stride, padding),
            ]
        )()

    def pad(self, x):
        pads = [[0, 0]] + [[self.random.randint(0, 1), self.random.randint(0, 1)] for _ in x.shape[1:]]
        pads[-1] = self.random.choice([[0, 0], [0, 0], pads[-1]])
        return tf.pad(x, pads, constant_values=self.random.choice([0, 0, 0, 1]))

    def reshape(self, x):
        size, dims = x.shape[1:].num_elements(), []
        for _ in range(self.random.randint(0, 2)):
            dims.append(self.random.choice([n for n in range(1, size + 1) if size % n == 0]))
            size //= dims[-1]
        return tf.reshape(x, [self.random.choice([-1, tf.shape(x)[0]]), *dims, size])

    def transpose(self, x):
        return tf.transpose(x, [0, *self.random.sample(range(1, x.shape.rank), x.shape.rank - 1)])

    def cut(self, x):
        axis = self.axis(x)
        size = x.shape[axis]
        middle = self.random.randint(0, size - 1)
        before = (slice(None),) * axis
        front, back = x[(*before, slice(middle))], x[(*before, slice(middle - size, None))]
        return self.random.choice(
            [
                lambda: back,
                lambda: x[(*before, slice(None, None, -1))],
                lambda: tf.concat([back, tf.tanh(front)], axis),
                lambda: tf.concat(tf.split(x, [middle, size - middle], axis), axis),
                lambda: tf.concat([x, tf.tanh(x)], axis)[(*before, slice(size, None))],
                lambda: tf.stack([x, -x, tf.tanh(x)], axis) if x.shape.rank < 4 else x,
            ]
        )()

    def broadcast(self, x):
        small = tf.reduce_mean(x, self.axis(x), keepdims=True)
        return self.random.choice(
            [
                lambda: x - tf.broadcast_to(small, tf.shape(x)),
                lambda: tf.ones_like(x) * small,
                lambda: tf.where(tf.ones_like(x, tf.bool), small, x) + tf.zeros_like(x),
                lambda: tf.fill(tf.shape(x), 2.0) * 0.25 - x,
                lambda: x / tf.cast(tf.size(x) // tf.shape(x)[0] + tf.shape(x)[0], tf.float32),
            ]
        )()

    def reduce(self, x):
        axes = sorted({self.axis(x), self.axis(x)})
        op = self.random.choice([tf.reduce_mean, tf.reduce_max])
        return op(x, axes, keepdims=x.shape.rank - len(axes) < 2 or self.random.random() < 0.5)

    def normalize(self, x):
        mean, variance = tf.nn.moments(x, sorted({self.axis(x), self.axis(x)}), keepdims=True)
        return tf.nn.batch_normalization(x, mean, variance, self.constant(x), self.constant(x), 0.5)

    def activate(self, x):
        return self.random.choice(
            [
                lambda: tf.nn.relu(x),
                lambda: tf.minimum(x, self.random.choice([-0.1, 1.0])),
                lambda: tf.maximum(x, self.random.choice([0.0, 0.2])),
                lambda: tf.nn.gelu(x, self.random.random() < 0.5),
                lambda: x * tf.nn.relu6(x + 3) / 6,
                lambda: tf.clip_by_value(x * 0.2 + 0.5, 0, 1),
                lambda: tf.nn.relu(x) - self.constant(x) * tf.nn.relu(-x),
                lambda: tf.nn.softmax(x, self.axis(x)),
                lambda: tf.cast(tf.cast(x, tf.float64), tf.float32),
            ]
        )()

    def __call__(self, x):
        steps = [self.affine] * 5 + [self.dense, self.conv, self.reshape, self.activate] * 2
        steps += [self.transpose, self.pad, self.cut, self.broadcast, self.reduce, self.normalize]
        outputs = []
        for _ in range(16):
            x = self.random.choice(steps)(x)
            if self.random.random() < 0.1:
                outputs.append(tf.shape(x) if self.random.random() < 0.5 else x)
        return [*outputs, x]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_chain(seed):
    batch = 2 if seed % 4 == 0 else Dim("B", 1, 2, 3)
    opset = (11, 15, 18, 23)[seed // 4 % 4]
    check(lambda x: Chain(seed)(x), f32(batch, 4, 3, 2), opsets=(opset,), rtol=1e-3, atol=1e-4)
