"""Ops that read or write the diagonals of matrices."""

import numpy as np
import pytest
import tensorflow as tf

from harness import Dim, M, N, check, f32, given, i32, tensor

raw = tf.raw_ops
R, C = Dim("R", 4, 6, 5), Dim("C", 6, 4, 5)


def test_tensor_diagonals():
    check(lambda x: (raw.Diag(diagonal=x), raw.DiagPart(input=tf.tensordot(x, x + 1, 0))), f32(N, 2))


@pytest.mark.parametrize("dtype", [tf.float32, tf.int64, tf.bool])
def test_main_diagonal(dtype):
    def fn(x):
        diagonal = raw.MatrixDiagPart(input=x)
        replaced = raw.MatrixSetDiag(input=x, diagonal=diagonal[..., ::-1])
        return diagonal, replaced, raw.MatrixDiag(diagonal=diagonal), tf.linalg.diag(diagonal)

    check(fn, tensor(dtype, N, R, M))


def band_ops(x, k, align):
    packed = tf.linalg.diag_part(x, k=k, padding_value=7, align=align)
    shape = tf.shape(x)
    sizes = [{}, {"num_rows": shape[-2], "num_cols": shape[-1]}]
    built = [
        raw.MatrixDiagV3(diagonal=packed, k=k, padding_value=9, align=align, **{"num_rows": -1, "num_cols": -1} | size)
        for size in sizes
    ]
    return packed, tf.linalg.set_diag(x, -packed, k=k, align=align), built


@pytest.mark.parametrize("align", ["LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"])
@pytest.mark.parametrize("matrix", [(4, 6), (6, 4)])
def test_bands(align, matrix):
    check(lambda x: [band_ops(x, k, align) for k in (2, -1, (-3, 2), (1, 3), (-2, -1))], i32(2, *matrix))


def test_bands_chosen_at_run_time():
    def fn(x, k):
        return [(tf.shape(y), tf.reshape(y, [-1])) for y in tf.nest.flatten(band_ops(x, k, "RIGHT_LEFT"))]

    check(fn, i32(2, R, C), given([-1, 2], [1, 1], [-3, -2]))


def test_bands_of_empty_matrices():
    def fn(x, k):
        packed = raw.MatrixDiagPartV3(input=x, k=k, padding_value=7.0)
        return packed, raw.MatrixSetDiagV3(input=x, diagonal=packed, k=k)

    x = f32(2, Dim("R", 0, 3, 0, 0), Dim("C", 3, 0, 0, 3))
    check(fn, x, given([0, 2], [-1, 0], [0, 0], [1, 1]), opsets=(11, 18))


def test_empty_bands_beyond_the_matrix():
    def fn(packed, k, rows=-1):
        return raw.MatrixDiagV3(diagonal=packed, k=k, num_rows=rows, num_cols=-1, padding_value=7.0)

    packed = given(*(np.ones(shape, np.float32) for shape in [(2, 0), (2, 2, 0), (0,), (2, 1)]))
    check(fn, packed, given([1, 1], [-2, -1], [0, 0], [1, 2]), given(3, -1, 2, -1), opsets=(11, 18))
    check(lambda x: fn(x, 2), f32(2, Dim("E", 0, 3)), opsets=(11, 18))
    check(lambda x: fn(x, [1, 2]), f32(N, 2, 0), opsets=(11, 18))


def test_v2_aligns_left():
    def fn(x):
        packed = raw.MatrixDiagPartV2(input=x, k=[-2, 1], padding_value=0.5)
        built = raw.MatrixDiagV2(diagonal=packed, k=[-2, 1], num_rows=-1, num_cols=7, padding_value=3.0)
        return packed, built, raw.MatrixSetDiagV2(input=x, diagonal=-packed, k=[-2, 1])

    check(fn, f32(4, 5), opsets=(9, 18))
