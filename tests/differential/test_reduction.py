"""Reductions, scans, ranges and buckets."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from harness import Dim, M, N, T, check, f16, f32, f64, given, i32, i64, tensor

raw = tf.raw_ops
EMPTY = Dim("E", 0, 3, 1)
NUMERIC = [tf.reduce_sum, tf.reduce_prod, tf.reduce_mean, tf.reduce_max, tf.reduce_min]
LOGICAL = [tf.reduce_any, tf.reduce_all]


def reduced(ops, x, axes):
    return [op(x, axis, keepdims=keep) for op in ops for axis in axes for keep in (False, True)]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint8", "int32", "int64", "bool"])
def test_reductions(dtype):
    ops = LOGICAL if dtype == "bool" else NUMERIC
    check(lambda x: reduced(ops, x, [None, [], 0, -1, [2, 0]]), tensor(dtype, N, 2, M, lo=0, hi=3))


def test_integers_are_exact():
    x = np.array([[2**31 + 5, 3, 4, 5, 6, 7, 8, 9], [-3, -4, 0, 0, 0, 0, -(2**60) - 1, -6]])
    check(lambda x: [op(x, 1) for op in (tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min)], x)
    check(lambda x: tf.reduce_mean(x, 1), np.array([[2**31 - 1] * 2, [-3, -4]], np.int32))


@pytest.mark.parametrize("shape", [[None, 2], None], ids=repr)
@pytest.mark.parametrize("dtype", ["float32", "int32", "bool"])
def test_empty_tensors(dtype, shape):
    ops = LOGICAL if dtype == "bool" else NUMERIC
    check(lambda x: reduced(ops, x, [None, 0, -1]), tensor(dtype, EMPTY, 2, shape=shape))


def test_mean_of_nothing():
    check(lambda x: tf.reduce_mean(x, 1), f32(N, 0))
    check(lambda x: tf.reduce_mean(x[x > 0]), given([1.0, 2.0, -1.0], [-1.0]))
    check(lambda x: tf.reduce_mean(x, [1, 2]), f32(N, 4, 5, 3), max_ops={"Where": 0})


def test_extremes_propagate_nan():
    x = f32(N, 9, 20, choices=[np.nan, np.inf, -np.inf, *np.arange(-5, 5, 0.25)])
    check(lambda x: reduced([tf.reduce_max, tf.reduce_min], x, [None, 1, -1]), x, opsets=(11, 18))


def test_unknown_rank_needs_no_run_time_axes():
    check(lambda x: reduced(NUMERIC, x, [None, 1, [-1, -3]]), f32(N, 3, 2, shape=None), opsets=[11, 18])


@pytest.mark.parametrize("dtype", ["float32", "int32", "bool"])
def test_run_time_axes(dtype):
    axes = given([-1], [0, 2], np.zeros(0, np.int32))
    ops = LOGICAL if dtype == "bool" else NUMERIC
    check(lambda x, axes: reduced(ops, x, [axes]), tensor(dtype, N, 2, 3), axes)


def test_norms():
    check(lambda x: reduced([tf.math.reduce_euclidean_norm], x, [None, 0, []]), i32(N, 4))
    check(lambda x: [tf.math.reduce_euclidean_norm(x, -1), tf.nn.l2_loss(x)], f32(N, 4))
    check(lambda x: [tf.reduce_mean(x, 1), tf.nn.l2_loss(x)], f16(N, 4), rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("dtype", ["float32", "int64", "uint8", "bool"])
def test_arg_max_takes_the_first_of_a_tie(dtype):
    x = tensor(dtype, N, 9, choices=[0, 1, 2])
    check(lambda x: [op(x, axis, to) for op in (tf.argmax, tf.argmin) for axis, to in ((0, "int64"), (-1, "int32"))], x)


@pytest.mark.parametrize("shape", [[None, 3, 4], None], ids=repr)
def test_run_time_axis(shape):
    ops = [tf.argmax, tf.argmin, tf.cumsum, tf.math.cumprod, tf.math.cumulative_logsumexp]
    check(lambda x, axis: [op(x, axis) for op in ops], f32(N, 3, 4, shape=shape), given(0, -1, 1))


def scans(op, axis):
    flags = list(itertools.product([False, True], repeat=2))
    return lambda x: [op(x, axis, exclusive=exclusive, reverse=reverse) for exclusive, reverse in flags]


@pytest.mark.parametrize("length", [1, 7, T, EMPTY], ids=repr)
@pytest.mark.parametrize("op", [tf.cumsum, tf.math.cumprod, tf.math.cumulative_logsumexp])
def test_scans(op, length):
    check(scans(op, -2), f32(N, length, 6, choices=[0, -1.5, 2, 0.5, -30, 100]))


def test_integer_scans():
    check(scans(tf.cumsum, 1), i32(N, T))
    check(scans(tf.math.cumprod, 1), i64(N, 25, nonzero=True))


def test_cumulative_logsumexp_of_infinities():
    check(scans(tf.math.cumulative_logsumexp, 0), np.array([-np.inf, -np.inf, 1, 1, -np.inf], np.float32))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32, np.float64])
def test_range(dtype):
    check(tf.range, *(given(*map(dtype, values)) for values in ([0, 9, 3], [10, -4, 3], [3, -2, 1])))


def test_float_range_does_not_drift():
    check(lambda limit: tf.range(0, limit, 0.1), given(1000.0, 0.95), rtol=1e-6)


def test_linspace():
    check(lambda start, stop, num: raw.LinSpace(start=start, stop=stop, num=num), f32(), f32(), given(7, 1, 2))
    check(lambda start, stop: tf.linspace(start, stop, 5), f64(N), f64(N))


@pytest.mark.parametrize("count", [0, 3, 63, 100])
def test_bucketize(count):
    boundaries = [i // 2 * 0.5 - 1 for i in range(count)]
    floats = f32(N, 60, choices=[np.nan, np.inf, -np.inf, *np.arange(-2, 30, 0.25)])
    check(lambda *x: [raw.Bucketize(input=each, boundaries=boundaries) for each in x], floats, i64(20), f64(20))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_histogram(dtype):
    check(tf.histogram_fixed_width, tensor(dtype, N, 40, lo=-9, hi=9), np.array([-5, 6], dtype), given(4, 1, 11))
