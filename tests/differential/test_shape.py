"""Ops that read, change or fill a shape, and those that pass their input on."""

import numpy as np
import pytest
import tensorflow as tf

from harness import Dim, M, N, boolean, check, f16, f32, given, i32, i64, refused, string, tensor

raw = tf.raw_ops
E = Dim("E", 2, 0, 1)
TYPES = [tf.float16, tf.float64, tf.int8, tf.uint8, tf.int64, tf.bool, tf.string]


def test_identities_leave_no_nodes():
    def fn(x):
        for op in (raw.Identity, raw.StopGradient, raw.PreventGradient, raw.Snapshot, raw.GuaranteeConst):
            x = op(input=x)
        x = raw.DebugIdentityV2(input=raw.DeepCopy(x=x), debug_urls=[])
        x = raw.CheckNumericsV2(tensor=tf.debugging.check_numerics(x, "x"), message="x")
        return -tf.identity_n([x, x])[1]

    check(fn, f32(N, 3), max_ops={"*": 1})


def test_ensure_shape_gives_a_rank():
    check(lambda x: tf.linalg.matrix_transpose(tf.ensure_shape(x, [None, 3])), f32(N, 3, shape=None))


def with_hidden_shape(x):
    return tf.compat.v1.placeholder_with_default(x, None)


def test_ensure_shape_that_always_fails_is_refused():
    def fn(x):
        return tf.ensure_shape(with_hidden_shape(x), [None, 4], name="four_columns")

    refused(fn, f32(N, 3), match="four_columns.*axis 1 must have size 4")


@pytest.mark.parametrize("is_known", [False, True])
def test_ensure_shape_may_fail_in_a_branch_that_is_not_taken(is_known):
    def fn(x):
        is_taken = tf.shape(with_hidden_shape(x))[1] == 4 if is_known else tf.reduce_max(x) > 100
        return tf.cond(is_taken, lambda: tf.ensure_shape(with_hidden_shape(x), [None, 4]), lambda: -x)

    check(fn, f32(N, 3))


@pytest.mark.parametrize("shape", [[None, 3, None], None])
def test_shape_size_and_rank(shape):
    def fn(x):
        return tf.shape(x), tf.shape_n([x, x[0]], tf.int64), raw.Size(input=x), raw.Rank(input=x)

    check(fn, f32(N, 3, E, shape=shape))


def test_shape_arithmetic_folds_away():
    def fn(x):
        shape = tf.shape(x)
        return tf.reshape(x, [-1, shape[1] * tf.unstack(shape)[2]])

    check(fn, f32(N, 3, 4), max_ops={"*": 1})


def test_reshape():
    check(tf.reshape, f32(2, 6), given([3, -1], [12, 1]))
    check(lambda x: tf.reshape(x, [3, tf.shape(x)[0]]), f32(E, 3))
    check(lambda x: (tf.reshape(x, [0, 5]), tf.reshape(x, [-1, 2])), f32(3, 0))


@pytest.mark.parametrize("flags", [[], ["--no-optimize"]])
def test_reshape_infers_a_size_beside_zero(flags):
    def fn(x):
        rows, height = tf.shape(x)[0], tf.shape(x)[1]
        shapes = [[rows, -1], [rows, -1, 3], [-1, 2, rows], [height, rows, 4, -1]]
        return [tf.reshape(x, shape) for shape in shapes]

    check(fn, f32(E, N, 2 * M, 6), opsets=(9, 13, 18), flags=flags)
    check(lambda x: tf.reshape(x, [tf.shape(x)[0], -1]), f32(E, N, 6, shape=None), flags=flags)
    check(lambda x: tf.reshape(x, [0, -1, 2]), f32(0, N, 6), flags=flags)
    check(lambda x: tf.reshape(x, [0, -1, 2]), f32(0, N, 6, shape=[None] * 3), flags=flags)


def test_expand_dims():
    check(lambda x: [tf.expand_dims(x, axis) for axis in (0, 1, -1, -3, [2])], f32(N, 3), opsets=(9, 18))
    check(lambda x: tf.reshape(tf.expand_dims(x, -2)[:, 0], [-1, 3]), f32(N, 3, shape=None))
    check(tf.expand_dims, f32(N, 3), given(0, -1, 1))


def test_squeeze():
    check(lambda x: (tf.squeeze(x, [-1]), tf.squeeze(x, [1, 3, 1])), f32(N, 1, 3, 1), opsets=(9, 18))
    check(tf.squeeze, f32(1, 2, 1))
    check(lambda x: tf.shape(tf.squeeze(x)), f32(N, 1, 3))


def test_transpose():
    check(lambda x: (tf.transpose(x), tf.transpose(x, [1, 2, 0])), f32(N, 3, M), max_ops={"*": 2})
    check(tf.transpose, f32(N, 3, E), given([1, 2, 0], [2, 1, 0], [0, 2, 1]))


@pytest.mark.parametrize("dtype", TYPES)
def test_movement_of_every_type(dtype):
    def fn(x, scalar):
        return (
            tf.tile(x, [2, 3]),
            tf.fill(tf.shape(x), scalar),
            raw.ZerosLike(x=x),
            tf.broadcast_to(x, [2, tf.shape(x)[0], 3]),
            tf.transpose(x),
        )

    check(fn, tensor(dtype, E, 3), tensor(dtype))


def test_tile():
    check(tf.tile, f32(N, 2), given([1, 2], [3, 0], [2, 1]))
    check(lambda x: -tf.tile(x, tf.zeros([0], tf.int32)), f32())


@pytest.mark.parametrize("x", [f32(N, 3), f16(N), i64(), boolean(E, M), i32(2, 2)], ids=repr)
def test_ones_like(x):
    check(lambda x: raw.OnesLike(x=x), x, opsets=(9, 18))


def test_fill():
    check(lambda dims: (tf.fill(dims, 2.5), tf.fill(dims, "a")), given([2, 3], [0, 1]))
    check(lambda dims: raw.Empty(shape=dims, dtype=tf.int32, init=True), given([2, 3], [0, 1]))


def test_broadcast_to():
    check(tf.broadcast_to, string(1, 3), given([2, 4, 3], [1, 0, 3]))


def test_broadcast_shapes():
    def fn(a, b):
        return tf.broadcast_dynamic_shape(a, b), raw.BroadcastGradientArgs(s0=a, s1=b)

    check(fn, given([2, 1, 3], [1, 4], [1, 4], [0, 1]), given([5, 1], [1, 4], [1, 1, 4], [1]))
    check(lambda x, y: fn(tf.shape(x), tf.shape(y)), f32(N, 1, 3), f32(M, 3))
    check(lambda x: fn(tf.shape(x), tf.shape(-x)), f32(N, 1))


def test_concat_offset():
    def fn(axis, a, b):
        return raw.ConcatOffset(concat_dim=axis, shape=[a, b, a])

    check(fn, given(1, -3), given([2, 3, 4], [1, 3, 4]), given([2, 5, 4], [6, 3, 4]))
    check(lambda a, b: fn(-1, a, b), np.int32([2, 3]), np.int32([2, 5]))
