"""Switch, Merge, frames and TensorArray, as TensorFlow 1 writes them."""

import numpy as np
import pytest
import tensorflow as tf

from harness import Dim, N, T, check_v1, f32, given, i32, refused

v1 = tf.compat.v1
BOTH = given(np.array(True), np.array(False))
TRIPS = given(np.int32(0), np.int32(1), np.int32(5))


def test_cond_with_several_results_is_one_if():
    def branch(x, y, flag):
        return tf.cond(flag, lambda: (tf.exp(x), y * 2, tf.constant(1)), lambda: (x, tf.sin(y), tf.constant(2)))

    check_v1(branch, f32(N, 3), f32(2), BOTH, max_ops={"If": 1})


def test_successive_conds_on_one_predicate():
    def branch(x, flag):
        y = tf.cond(flag, lambda: x + 1, lambda: x * 2)
        return tf.cond(flag, lambda: y * x, lambda: y - x)

    check_v1(branch, f32(N), BOTH)


def test_successive_conds_that_share_a_switch():
    def branch(x, flag):
        low, high = tf.raw_ops.Switch(data=x, pred=flag)
        y = tf.raw_ops.Merge(inputs=[tf.exp(high), tf.sin(low)]).output
        y_low, y_high = tf.raw_ops.Switch(data=y + 1, pred=flag)
        return tf.raw_ops.Merge(inputs=[y_high * high, y_low - low])

    check_v1(branch, f32(N), BOTH)


def test_nested_conds():
    def branch(x, n):
        cases = [(n < 1, lambda: x + 1), (n < 3, lambda: tf.cond(n < 1, lambda: x, lambda: -x))]
        return tf.case(cases, default=lambda: x * x)

    check_v1(branch, f32(N, 2), TRIPS)


def test_untaken_branch_does_not_run():
    check_v1(lambda x, i: tf.cond(i < 3, lambda: tf.gather(x, i), lambda: 0.5), f32(3), TRIPS)


def test_dead_branch_may_hold_any_op():
    def branch(x):
        def train():
            return tf.while_loop(lambda y: y < 9, lambda y: [tf.reshape(v1.py_func(abs, [y], y.dtype), [])], [x])[0]

        return tf.cond(tf.logical_not(v1.placeholder_with_default(True, [])), train, lambda: x + 1)

    check_v1(branch, f32(), max_ops={"If": 0, "Loop": 0})


def test_merge_of_unrelated_predicates_is_refused():
    def merge(x, a):
        return tf.raw_ops.Merge(inputs=[tf.raw_ops.Switch(data=x, pred=a > limit)[1] for limit in (1, 2)]).output

    refused(merge, f32(2), TRIPS, v1=True, match="Merge.*two branches of one predicate")


def test_loop_with_invariants_and_unused_state():
    def loop(x, trips):
        step = tf.exp(x)
        return tf.while_loop(lambda i, *_: i < trips, lambda i, y, z, u: (i + 1, y * z + step, z, u * 2), [0, x, x, x])[
            1:3
        ]

    check_v1(loop, f32(N, 2), TRIPS)


def test_loop_swaps_its_state():
    check_v1(
        lambda a, b, trips: tf.while_loop(lambda i, *_: i < trips, lambda i, a, b: (i + 1, b, a), [0, a, b]),
        f32(2),
        f32(2),
        TRIPS,
    )


def test_loops_and_conds_inside_each_other():
    def nest(x, trips):
        def inner(i, y):
            return tf.while_loop(lambda j, _: j < i, lambda j, y: (j + 1, y * 0.5 + x), [0, y])[1]

        def outer(i, y):
            return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: inner(i, y), lambda: y - x)

        def keep_going(i, _):
            return tf.cond(i < 3, lambda: i < trips, lambda: i + 1 < trips)

        return tf.cond(tf.not_equal(trips, 1), lambda: tf.while_loop(keep_going, outer, [0, x])[1], lambda: -x)

    check_v1(nest, f32(N, 2), TRIPS)


def test_map_and_scan():
    check_v1(lambda x: (tf.map_fn(tf.sin, x), tf.scan(lambda a, b: a * 0.5 + b, x)), f32(T, N, 2))


def test_nested_map():
    check_v1(lambda x: tf.map_fn(lambda row: tf.map_fn(lambda item: item * row[0], row), x), f32(T, N, 2))


@pytest.mark.parametrize("finish", ["stack", "concat", "size"])
def test_growing_array(finish):
    def collect(x, trips):
        array = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[2, 3])
        array = tf.while_loop(
            lambda i, _: i < trips, lambda i, a: (i + 1, a.write(i, x * tf.cast(i, tf.float32))), [0, array]
        )[1]
        return getattr(array, finish)()

    check_v1(collect, f32(2, 3), TRIPS)


def test_array_scatter_write_and_gather():
    def shuffle(x, y, rows):
        array = tf.TensorArray(tf.float32, 4, clear_after_read=False).scatter([3, 0, 1], x).write(2, y)
        return array.gather(rows), array.stack(), array.read(2), array.size()

    check_v1(shuffle, f32(3, 2), f32(2), i32(N, lo=0, hi=4))


def test_array_longer_than_what_is_unstacked_into_it():
    check_v1(lambda x, y: tf.TensorArray(tf.float32, 3).unstack(x).write(2, y).stack(), f32(2, N), f32(N))


def test_unwritten_elements_read_as_zeros():
    check_v1(lambda x: tf.TensorArray(tf.float32, 6, element_shape=[2]).unstack(x).read(5), f32(Dim("R", 1, 3, 6), 2))


def test_array_split():
    def pieces(x):
        array = tf.TensorArray(tf.float32, 3, infer_shape=False, clear_after_read=False).split(x, [1, 3, 2])
        return array.read(1), array.concat()

    check_v1(pieces, f32(6, N))


def test_array_written_in_branches():
    def write(x, flag):
        array = tf.TensorArray(tf.float32, 2).write(0, x)
        return tf.cond(flag, lambda: array.write(1, x * 2), lambda: array.write(1, -x)).stack()

    check_v1(write, f32(N), BOTH)
