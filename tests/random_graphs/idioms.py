"""Recipes that spell out what the optimizer recognizes, and near misses that it must leave alone."""

import numpy as np
import tensorflow as tf

from .builder import require
from .ops import DISCONTINUOUS, EXACT, ROUNDED


def _mostly(g, usual, *others):
    return usual if g.chance(0.8) else g.choice(others)


def spelled_activation(g, x):
    require(x.dtype.is_floating)
    three, six, half, slope = _mostly(g, 3, 2), _mostly(g, 6, 5), _mostly(g, 0.5, 0.4), g.choice([0.2, 0.2, -0.5, 1.5])
    slopes = g.constant(x.dtype, [x.size(-1)] if x.rank > 0 and g.chance() else [])
    options = [
        lambda a: tf.nn.relu6(a + three) / six,
        lambda a: a * (tf.nn.relu6(a + three) * (1 / six)),
        lambda a: tf.clip_by_value(a * slope + half, 0, 1),
        lambda a: tf.maximum(a, slope * a),
        lambda a: tf.nn.relu(a) - slope * tf.nn.relu(-a),
        lambda a: tf.nn.relu(a) + slopes * tf.minimum(a, 0),
        lambda a: tf.nn.relu(a) + (a - tf.abs(a)) * slopes * half,
        lambda a: (1 + slope) / 2 * a + (1 - slope) * half * tf.abs(a),
        lambda a: tf.where(a > 0, a, a * slopes),
        lambda a: a * tf.tanh(tf.nn.softplus(a)),
        lambda a: a * (half + 0.5 * tf.math.erf(a / 2**0.5)),
        lambda a: half * a * (1 + tf.tanh((2 / np.pi) ** 0.5 * (a + 0.044715 * a**three))),
    ]
    return g.apply(ROUNDED, g.choice(options), x)


def spelled_softmax(g, x):
    require(x.dtype.is_floating)
    axis, shift = g.axis(x.rank), g.choice([1e-9, 0.5])
    summed = _mostly(g, axis, g.axis(x.rank))

    def fn(a):
        weights = tf.exp(a - tf.reduce_max(a, axis, True))
        return weights / tf.reduce_sum(weights, summed, True)

    return g.apply(ROUNDED, _mostly(g, fn, lambda a: tf.nn.softmax(a + shift, axis)), x)


def spelled_normalization(g, x):
    """Layer, instance and RMS normalization."""
    require(x.dtype.is_floating and x.rank > 1)
    axes = g.choice([[-1], [-1], [-2, -1], list(range(1, x.rank - 1)), list(range(2, x.rank))])
    require(axes)
    shape = g.choice([[], [x.size(-1)], [x.size(-1)]]) if g.chance(0.8) else [x.size(-2), 1]
    scale, offset, style = g.constant(x.dtype, shape), g.constant(x.dtype, shape), g.randrange(4)
    spread_axes = _mostly(g, axes, [g.axis(x.rank)])

    def fn(a):
        mean, square = tf.reduce_mean(a, axes, True), tf.reduce_mean(tf.square(a), spread_axes, True)
        if style == 0:
            return a * tf.math.rsqrt(square + 0.01) * scale
        if style == 1:
            factor = tf.math.rsqrt(tf.maximum(square - tf.square(mean), 0) + 0.1) * scale
            return a * factor + (offset - mean * factor)
        normal = (a - mean) / tf.sqrt(tf.reduce_mean((a - mean) ** 2, spread_axes, True) + 0.01)
        return normal * scale + offset if style == 2 else normal

    return g.apply(ROUNDED, fn, x)


def redundant_arithmetic(g, x):
    require(x.dtype in (tf.float32, tf.float64, tf.int32, tf.int64))
    other = g.pick(lambda y: y.dtype == x.dtype and y.dims == x.dims)
    c, d = (g.constant(x.dtype, []) for _ in range(2))
    options = [
        lambda a, b: a + -b,
        lambda a, b: -a - -b,
        lambda a, _: -a * c,
        lambda a, _: (a + c) + d,
        lambda a, _: (a * c) * d,
        lambda a, _: tf.minimum(tf.maximum(a, c), d),
        lambda a, _: tf.maximum(tf.minimum(tf.nn.relu(a), c), d),
        lambda a, b: a * tf.ones_like(b) + tf.zeros_like(b),
        lambda a, _: tf.pow(a, 1) + tf.pow(a, 2),
    ]
    if x.dtype.is_floating:
        options.append(lambda a, b: a * (1 / (tf.abs(b) + 1)))
    return g.apply(ROUNDED, g.choice(options), x, other)


def negated_select(g, x):
    require(x.dtype != tf.bool)
    limit, fill = g.constant(x.dtype, []), g.constant(x.dtype, [])
    return g.apply(DISCONTINUOUS, lambda a: tf.where(~(a < limit), tf.fill(tf.shape(a), fill), a), x)


def cut_and_join(g, x):
    axis = g.axis(x.rank) % x.rank
    size, other = x.size(axis), g.pick(lambda y: y.dtype == x.dtype and y.dims == x.dims)
    cut, index = g.randint(0, size), g.randrange(2 * size)

    def part(a, start, stop):
        return a[(slice(None),) * axis + (slice(start, stop),)]

    options = [
        lambda a, _: [part(a, 0, 1), part(a, 1, None)],
        lambda a, _: part(part(a, cut - size, None), None, index - size or None),
        lambda a, b: part(tf.concat([a, b], axis), cut, cut + size),
        lambda a, b: tf.split(tf.concat([a, b], axis), 2, axis),
        lambda a, b: tf.gather(tf.concat([a, b], axis), index, axis=axis),
        lambda a, b: tf.concat([*tf.split(a, [cut, size - cut], axis), tf.concat([b, a], axis)], axis),
        lambda a, _: tf.gather(a, tf.range(tf.shape(a)[axis]), axis=axis),
        lambda a, _: tf.stack(tf.unstack(a, size, axis), index % x.rank),
    ]
    return g.apply(EXACT, g.choice(options), x, other)


def repeat(g, x):
    axis = g.axis(x.rank) % x.rank
    if g.chance():
        return g.apply(EXACT, lambda a: tf.repeat(tf.ensure_shape(a, [None] * x.rank), 2, axis), x)
    size = x.size(axis)
    return g.apply(EXACT, lambda a: tf.concat([p for p in tf.split(a, size, axis) for _ in range(2)], axis), x)


RECIPES = [spelled_activation, spelled_softmax, spelled_normalization, redundant_arithmetic, cut_and_join]
RECIPES += [spelled_activation, negated_select, repeat]
