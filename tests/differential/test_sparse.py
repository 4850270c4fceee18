"""Ops on sparse tensors and sets. Inputs are dense, with many zeros, and become sparse in the model."""

import numpy as np
import pytest
import tensorflow as tf

from harness import Dim, M, N, check, const, f32, given, i32, i64, string

raw = tf.raw_ops
sparse = tf.sparse.from_dense
E = Dim("E", 4, 0, 1)


def mostly_zero(*dims):
    return f32(*dims, choices=[0, 0, 0, 0, 1, 2.5, -3])


def parts(x):
    return x.indices, x.values, x.dense_shape


def test_sparse_to_dense():
    check(lambda x, fill: tf.sparse.to_dense(sparse(x), fill), mostly_zero(E, 2, 3), f32())


@pytest.mark.parametrize("indices", [np.int32(2), np.int32([0, 3]), np.int32([[1], [2]])], ids=repr)
def test_sparse_to_dense_repeats_a_scalar(indices):
    def fn(indices, value):
        return raw.SparseToDense(sparse_indices=indices, output_shape=[4], sparse_values=value, default_value="-")

    check(fn, indices, string())


def test_reshape():
    def fn(x, shape):
        x = sparse(x)
        return raw.SparseReshape(input_indices=x.indices, input_shape=x.dense_shape, new_shape=shape)

    check(fn, mostly_zero(N, 2, 6), given(np.int64([-1, 4]), np.int64([3, -1])))
    check(fn, mostly_zero(N, 2, 6), given(np.int64([-1]), np.int64([3, -1, 2])))


def test_reorder_concat_and_slice():
    def fn(a, b):
        a, b = sparse(a), sparse(b)
        results = tf.sparse.transpose(a, [2, 0, 1]), tf.sparse.concat(-2, [a, b, a])
        return [parts(x) for x in (*results, tf.sparse.slice(a, [1, 0, 1], [5, 2, 1]))]

    check(fn, mostly_zero(E, 3, 3), mostly_zero(E, M, 3))


@pytest.mark.parametrize("rows", [given([3, 0, 3, 1], np.int32([]), [4]), given([0, 1, 2, 3, 4])], ids=repr)
def test_fill_empty_rows(rows):
    def fn(rows):
        rows = tf.cast(rows, tf.int64)
        values = tf.range(tf.size(rows))
        indices = tf.stack([rows, tf.cast(values, tf.int64)], 1)
        return (
            raw.SparseFillEmptyRows(indices=indices, values=values, dense_shape=[5, 9], default_value=-1),
            raw.RaggedFillEmptyRows(value_rowids=rows, values=values, nrows=5, default_value=-1),
        )

    check(fn, rows, opsets=(11, 18))


def test_arithmetic_with_dense_tensors():
    def fn(x, y, row):
        x = sparse(x)
        return (
            tf.sparse.add(x, y),
            (x * row).values,
            (x / y).values,
            tf.sparse.sparse_dense_matmul(x, y, adjoint_b=True),
        )

    check(fn, mostly_zero(N, 5), f32(N, 5, nonzero=True), f32(5))


def test_add_softmax_and_split():
    def fn(a, b):
        a, b = sparse(a), sparse(b)
        results = tf.sparse.add(a, b), tf.sparse.add(a, b, 1.0), tf.sparse.softmax(a), *tf.sparse.split(a, 3, -1)
        return [parts(x) for x in results]

    check(fn, mostly_zero(N, 2, 8), mostly_zero(N, 2, 8))
    check(fn, np.zeros([2, 3], np.float32), np.zeros([2, 3], np.float32))


def test_cwise_add():
    def fn(x, y):
        x = sparse(x)
        return raw.SparseDenseCwiseAdd(sp_indices=x.indices, sp_values=x.values, sp_shape=x.dense_shape, dense=y)

    check(fn, mostly_zero(2, N, 5), f32(N, 1))


def test_matmul_with_an_adjoint():
    check(lambda x, y: tf.sparse.sparse_dense_matmul(sparse(x), y, adjoint_a=True), mostly_zero(M, 3), f32(M, 2))


@pytest.mark.parametrize("reduce", [tf.sparse.reduce_sum, tf.sparse.reduce_max])
def test_reduce(reduce):
    cases = [(None, False), (1, False), ([0, -1], True)]
    check(lambda x: [reduce(sparse(x), *case) for case in cases], mostly_zero(N, 3, 4))


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn"])
def test_embedding_lookup(combiner):
    table = const(f32(4, 3))

    def fn(ids):
        weights = sparse(tf.cast(ids, tf.float32))
        cases = [(sparse(ids), None), (sparse(ids), weights), (tf.ragged.boolean_mask(ids, ids > 0), None)]
        return [tf.nn.safe_embedding_lookup_sparse(table, *case, combiner=combiner) for case in cases]

    check(fn, i64(N + 4, 3, choices=[0, 0, 0, 0, 0, 1, 2, 3]))


def set_operations(a, b):
    differences = tf.sets.difference(a, b), tf.sets.difference(a, b, aminusb=False)
    return [parts(x) for x in (tf.sets.union(a, b), tf.sets.intersection(a, b), *differences)]


def test_sets():
    check(set_operations, i32(N, 2, 4, lo=-2, hi=3), i32(N, 2, E, lo=-2, hi=3))
    check(set_operations, string(N, 4), string(N, 3))


def test_sparse_sets():
    def fn(a, b):
        return set_operations(a, sparse(b)), set_operations(sparse(a), sparse(b))

    check(fn, i64(N, 4, lo=0, hi=4), i64(N, 3, lo=0, hi=4))
