"""Matrix products, contractions and linear algebra."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2
from tensorflow.python.framework import op_def_library

from harness import Dim, K, M, N, T, check, const, f16, f32, f64, i8, refused, tensor

raw = tf.raw_ops
FLAG_PAIRS = list(itertools.product([False, True], repeat=2))
SIZE = Dim("S", 5, 1, 8)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "complex64"])
def test_matmul(dtype):
    def products(x, y, xs, ys):
        for a, b in FLAG_PAIRS:
            yield raw.MatMul(a=x, b=y, transpose_a=a, transpose_b=b)
            yield raw.BatchMatMul(x=xs, y=xs, adj_x=a, adj_y=b)
            yield raw.BatchMatMulV2(x=xs, y=ys, adj_x=a, adj_y=b)

    specs = [tensor(dtype, *batch, K, K) for batch in ((), (), (N, 1), (2,))]
    check(lambda *x: list(products(*x)), *specs)


def test_matmul_of_unknown_rank():
    check(lambda x, y: raw.BatchMatMulV2(x=x, y=y, adj_x=True), f32(2, N, 3, 4, shape=None), f32(3, 5, shape=None))
    check(lambda x, y: raw.MatMul(a=x, b=y, transpose_b=True), f32(N, 3, shape=None), f32(5, 3, shape=None))


def test_matmul_of_other_types():
    check(tf.matmul, f16(N, 3), f16(3, 2), rtol=2e-3, atol=2e-3)
    check(lambda x, y: raw.BatchMatMulV3(x=x, y=y, Tout=tf.int32), i8(N, 2, 9, lo=90, hi=127), i8(N, 9, 3))
    check(lambda x, y: raw.SparseMatMul(a=x, b=y, a_is_sparse=True), f32(N, 3), f32(3, 2))


def test_matmul_of_empty_matrices():
    empty = Dim("E", 0, 2)
    check(lambda x, y: [x @ y, y @ x], f32(3, empty), f32(empty, 3))


@pytest.mark.parametrize("activation", [[], ["Relu"], ["Relu6"], ["Elu"], ["LeakyRelu"]], ids=repr)
def test_fused_matmul(activation):
    def fused(x, w, bias):
        attrs = {"fused_ops": ["BiasAdd", *activation], "leakyrelu_alpha": 0.3, "epsilon": 0.0}
        attrs |= {"transpose_a": False, "transpose_b": True}
        return op_def_library.apply_op("_FusedMatMul", name="fused", a=x, b=w, args=[bias], **attrs)

    check(fused, f32(N, 9), f32(4, 9), f32(4))


SIZES = {"a": N, "b": T, "c": 2, "d": 3, "e": M, ".": 2}


@pytest.mark.parametrize(
    "equation",
    [
        "ab,bc->ac", "ab,cb->ca", "a,a->", "a,b->ba", "ab,ab->ab", "ab,b->a", "b,bc->c", "abc,acd->abd", "ab,ab->a",
        "abcd,aed->ebac", "abc,de->ad", "abcd,dcbe->ea", "abc->ca", "ab->", "bab->ba", "bb->", "aab,bcc->ac", ",a->a",
        "...ab,...bc->...ac", "a...b,b->...a", "...a->a...",
    ],
)  # fmt: skip
def test_einsum(equation):
    operands = [f32(*(SIZES[label] for label in term)) for term in equation.split("->")[0].split(",")]
    check(lambda *x: raw.Einsum(inputs=x, equation=equation), *operands, max_ops={"Einsum": 0})


def test_einsum_broadcasts_its_ellipsis():
    check(lambda x, y: tf.einsum("...ab,...bcd->...acd", x, y), f32(N, 1, 2, 3), f32(M, 3, 2, 2))
    check(lambda x, y: tf.einsum("...b,bc->...c", x, y), f32(N, 2, 3, shape=None), f32(3, 2))


def test_einsum_needs_the_rank_to_build_a_diagonal():
    refused(lambda x: raw.Einsum(inputs=[x], equation="...a->...aa"), f32(3, shape=None), match="rank")


def test_attention_contractions_are_lean():
    w_in, w_out = const(f32(6, 2, 3)), const(f32(2, 3, 6))
    check(lambda x: tf.einsum("abc,cde->abde", x, w_in), f32(N, T, 6), max_ops={"Transpose": 0, "Reshape": 1})
    check(lambda x: tf.einsum("abcd,cde->abe", x, w_out), f32(N, T, 2, 3), max_ops={"Transpose": 0, "Reshape": 1})
    scores = {"Transpose": 2, "Reshape": 0}
    check(lambda k, q: tf.einsum("aecd,abcd->acbe", k, q), f32(N, M, 2, 3), f32(N, T, 2, 3), max_ops=scores)
    check(lambda p, v: tf.einsum("acbe,aecd->abcd", p, v), f32(N, 2, T, M), f32(N, M, 2, 3), max_ops=scores)


def test_xla_dot():
    numbers = xla_data_pb2.DotDimensionNumbers(
        lhs_contracting_dimensions=[0],
        rhs_contracting_dimensions=[2],
        lhs_batch_dimensions=[1],
        rhs_batch_dimensions=[0],
    )

    def dots(x, y):
        return [xla.dot_general(x, y, numbers, use_v2=v2) for v2 in (False, True)]

    check(dots, f32(3, N, 2), f32(N, 4, 3), reference=tf.function(dots, jit_compile=True))


def test_cross():
    check(tf.linalg.cross, f32(N, 2, 3), f32(N, 2, 3))


def positive_definite(x):
    return tf.matmul(x, x, transpose_b=True) + tf.eye(tf.shape(x)[-1], dtype=x.dtype)


def square(size, dtype=f64):
    return dtype(N, 2, size, size)


@pytest.mark.parametrize("x", [square(3, f32), square(SIZE), f64(6, 6), f64(N, 4, 4, shape=None)], ids=repr)
def test_determinants_and_inverses(x):
    check(lambda x: [tf.linalg.det(x), *tf.linalg.slogdet(x), tf.linalg.inv(x), tf.linalg.inv(x, adjoint=True)], x)


def test_singular_and_permutation_matrices():
    x = np.array([[[0, 1, 0], [1, 0, 0], [0, 0, 1]], [[1, 2, 3], [2, 4, 6], [0, 0, 1]], np.zeros((3, 3))], np.float64)
    check(lambda x: [tf.linalg.det(x), *tf.linalg.slogdet(x), tf.linalg.inv(x[0])], x)


@pytest.mark.parametrize("size", [2, SIZE], ids=repr)
def test_solve(size):
    check(lambda a, b: [tf.linalg.solve(a, b, adjoint) for adjoint in (False, True)], square(size), f64(N, 2, size, K))


@pytest.mark.parametrize("size", [2, SIZE], ids=repr)
def test_triangular_solve(size):
    def solve(a, b):
        return [tf.linalg.triangular_solve(a, b, lower, adjoint) for lower, adjoint in FLAG_PAIRS]

    check(solve, f64(N, 1, size, size, nonzero=True), f64(2, size, K))


@pytest.mark.parametrize("size", [3, SIZE], ids=repr)
def test_cholesky_reads_the_lower_triangle(size):
    check(lambda x: tf.linalg.cholesky(tf.linalg.band_part(positive_definite(x), -1, 0)), square(size, f32))


def test_cholesky_of_an_indefinite_matrix():
    # Where it fails, TensorFlow writes NaN to the lower triangle and leaves the rest of the memory uninitialized.
    x = np.array([[[1, 2], [2, 1]], [[1, 1], [1, 1]], [[2, 1], [1, 2]]], np.float32)
    check(tf.linalg.cholesky, x, reference=lambda x: tf.linalg.band_part(tf.linalg.cholesky(x), -1, 0))


def test_constant_matrices_fold():
    a = const(f64(10, 10))
    check(lambda x: x @ tf.linalg.inv(tf.linalg.cholesky(a @ a.T + np.eye(10))), f64(N, 10), max_ops={"*": 1})


@pytest.mark.parametrize("x", [square(2), square(3), square(SIZE), f64(60, 60), np.ones((6, 6)), np.eye(3)])
def test_eigenvalues(x):
    check(tf.linalg.eigvalsh, x, rtol=0, atol=1e-12 * 20)


def test_eigenvectors_up_to_sign():
    def decompose(x):
        values, vectors = tf.linalg.eigh(x)
        return values, vectors * tf.sign(vectors[..., :1, :])

    check(decompose, square(SIZE, f32), warns="eigenvectors are not unique", atol=1e-4)


RECTANGLES = [f32(N, 5, 3), f64(2, 6), f64(2, SIZE, K), f64(4, 4)]


@pytest.mark.parametrize("x", [*RECTANGLES, np.eye(4)])
def test_qr(x):
    check(lambda x: [*tf.linalg.qr(x), *tf.linalg.qr(x, full_matrices=True)], x)


@pytest.mark.parametrize("x", [*RECTANGLES, np.ones((5, 3)), np.diag([1, 1e-9, 1e-5, 0]) @ np.tri(4)])
def test_singular_values(x):
    check(lambda x: tf.linalg.svd(x, compute_uv=False), x, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("x", [*RECTANGLES, np.ones((5, 3))])
@pytest.mark.parametrize("full", [False, True])
def test_singular_vectors_are_orthogonal_and_rebuild_the_matrix(x, full):
    def rebuild(x):
        s, u, v = tf.linalg.svd(x, full_matrices=full)
        rank = tf.shape(s)[-1]
        product = tf.matmul(u[..., :rank] * s[..., None, :], v[..., :rank], transpose_b=True)
        return product, tf.matmul(u, u, transpose_a=True), tf.matmul(v, v, transpose_a=True)

    check(rebuild, x, warns="singular vectors are not unique")


def test_empty_batch_of_matrices():
    def everything(x):
        factor = tf.linalg.cholesky(positive_definite(x))
        solved = tf.linalg.triangular_solve(factor, x)
        return solved, tf.linalg.inv(x), tf.linalg.det(x), tf.linalg.eigvalsh(x), tf.linalg.qr(x)

    check(everything, f64(Dim("E", 0, 2), 4, 4))


@pytest.mark.parametrize("equation", ["ab->aab", "ab->baba", "...b->b...b", "ab,cb->cac", "ab->aaa"])
def test_einsum_that_repeats_an_output_label(equation):
    operands = [f32(N, 3)] * (equation.count(",") + 1)
    check(lambda *inputs: raw.Einsum(inputs=inputs, equation=equation), *operands, opsets=(11, 18))


@pytest.mark.parametrize(("left", "right"), [((2, N, 4, 3), (3, 5)), ((4, 3), (3, 2, N, 5))], ids=["left", "right"])
def test_einsum_of_unknown_ranks_with_ellipses_of_different_lengths(left, right):
    check(lambda a, b: raw.Einsum(inputs=[a, b], equation="...ij,j...k->...ik"), f32(*left, shape=None), f32(*right))
