"""Ops that find, rank or tell apart elements."""

import numpy as np
import pytest
import tensorflow as tf

from harness import Dim, M, Model, N, boolean, check, f32, given, i32, i64, string, tensor, verify

raw = tf.raw_ops
E = Dim("E", 9, 0, 1)
AWKWARD = [0.0, -0.0, 1.0, np.nan, np.inf]


@pytest.mark.parametrize("x", [boolean(E, 3), f32(E, choices=AWKWARD), i64(2, N, 2, lo=0, hi=2)], ids=repr)
def test_where(x):
    check(tf.where, x, opsets=(9, 18))


def test_where_of_unknown_rank():
    check(tf.where, given([True], [[False, True]]))


@pytest.mark.parametrize("x", [i32(E, lo=0, hi=4), string(E), f32(2 * E, choices=AWKWARD)], ids=repr)
def test_unique(x):
    check(lambda x: (tf.unique(x), tf.unique_with_counts(x, tf.int64)), x)


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("x", [i64(8, 2, lo=0, hi=2), f32(2, 12, choices=[1.0, 1.0, 2.0, np.nan])], ids=repr)
def test_unique_slices(x, axis):
    check(lambda x: (raw.UniqueV2(x=x, axis=[axis]), raw.UniqueWithCountsV2(x=x, axis=[axis])), x)


@pytest.mark.parametrize("dtype", [tf.int32, tf.float32, tf.string])
def test_unique_along_a_run_time_axis(dtype):
    def fn(x, axis):
        return raw.UniqueV2(x=x, axis=axis), raw.UniqueWithCountsV2(x=x, axis=axis)

    choices = ["a", "a", "a", ""] if dtype == tf.string else [1, 1, 1, 2]
    x = tensor(dtype, Dim("A", 9, 1, 2, 0, 3), Dim("B", 2, 9, 1, 2, 0), Dim("C", 1, 2, 9, 2, 2), choices=choices)
    check(fn, x, given([0], [1], [-1], [0], [0]), opsets=(11, 18))


def test_unique_of_unknown_rank():
    x = given([3, 1, 3], [[1, 2, 1], [3, 4, 3]], shape=None)
    check(lambda x: raw.UniqueV2(x=x, axis=[-1]), x)
    check(lambda x, axis: raw.UniqueV2(x=x, axis=axis), x, given(np.int32([]), [1]))


@pytest.mark.parametrize("axis", [0, 1])
def test_unique_slices_of_nothing(axis):
    check(lambda x: raw.UniqueWithCountsV2(x=x, axis=[axis]), f32(Dim("A", 0, 3, 0), Dim("B", 2, 0, 0)))


def test_list_diff():
    def fn(x, y):
        return raw.ListDiff(x=x, y=y)

    check(fn, i32(E, lo=0, hi=6), i32(Dim("Y", 3, 2, 0), lo=0, hi=6))
    check(fn, f32(9, choices=AWKWARD), np.float32([np.nan, 0]))
    check(lambda x: tf.reduce_sum(x, fn([0, 1, 2], [1]).out), f32(N, 2, 3), max_ops={"*": 1})


def test_invert_permutation():
    check(tf.math.invert_permutation, given([2, 0, 3, 1], [0], np.int32([])))
    check(lambda x: tf.transpose(x, tf.math.invert_permutation([1, 2, 0])), f32(N, 2, 3), max_ops={"*": 1})


@pytest.mark.parametrize("shape", [(), (M,)])
def test_unravel_index(shape):
    check(tf.unravel_index, i32(*shape, lo=0, hi=24), given([2, 3, 4], [6, 1, 5]))


def test_unravel_index_into_any_rank():
    check(tf.unravel_index, given([5, 23], 7, [0]), given([2, 3, 4], [9], [5, 2]), opsets=(11, 18))


@pytest.mark.parametrize("dtype", [tf.float16, tf.float32, tf.uint8, tf.int32, tf.int64])
def test_top_k_with_ties(dtype):
    def fn(x, k):
        return tf.math.top_k(x, 3), tf.math.top_k(x, k, index_type=tf.int64), tf.argsort(x)

    check(fn, tensor(dtype, N, 40, choices=[0, 1, 2, 3]), given(40, 0, 1))


def test_top_zero():
    check(lambda x: tf.math.top_k(x, 0), f32(E, 3), opsets=(9, 18))


def test_top_k_of_an_empty_batch():
    check(lambda x: (tf.math.top_k(x, 2), raw.NthElement(input=x, n=1)), f32(2, E, 3), opsets=(11, 18))
    check(lambda x: tf.math.top_k(x, 2), f32(E, 3), opsets=(9,))


def test_top_k_with_k_as_an_attribute(tmp_path):
    """TensorFlow no longer builds this op, so the graph is edited."""
    with tf.Graph().as_default() as graph:
        tf.compat.v1.placeholder(tf.float32, [None, 5], "x")
    graph_def = graph.as_graph_def()
    node = graph_def.node.add(name="top", op="TopK", input=["x"])
    node.attr["k"].i, node.attr["T"].type = 2, tf.float32.as_datatype_enum
    (tmp_path / "graph.pb").write_bytes(graph_def.SerializeToString())
    args = ["--graphdef", tmp_path / "graph.pb", "--inputs", "x:0", "--outputs", "top:0,top:1"]
    verify(Model(args, ["x:0"], ["top:0", "top:1"], lambda x: list(tf.math.top_k(x, 2)), graph_def), [f32(N, 5)])


@pytest.mark.parametrize("reverse", [False, True])
def test_nth_element(reverse):
    check(lambda x, n: raw.NthElement(input=x, n=n, reverse=reverse), f32(N, 2, 5), given(0, 4, 2))


def test_in_top_k():
    def fn(scores, targets, k):
        return tf.math.in_top_k(targets, scores, k), raw.InTopK(predictions=scores, targets=targets, k=2)

    check(fn, f32(40, 4, choices=[0, 1, 2] * 9 + [np.nan, np.inf]), i32(40, lo=-1, hi=5), given(1, 3, 0))


@pytest.mark.parametrize("length", [5, 70, Dim("S", 70, 0, 1, 8)], ids=repr)
def test_search_sorted(length):
    def fn(x, values):
        x = tf.cumsum(x, 1)
        return tf.searchsorted(x, values), tf.searchsorted(x, values, "right", tf.int64)

    check(fn, f32(N, length, choices=[0, 1]), f32(N, 20, choices=[-1, 0, 1, 2, 2.5, 3, 20, 99, np.nan]))


def test_search_sorted_of_unknown_rank():
    check(
        lambda x, y: raw.LowerBound(sorted_inputs=x, values=y), given([[0.0, 0.5]], shape=None), f32(1, E, shape=None)
    )
