"""Elementwise arithmetic, comparisons, selection, casts and bit operations."""

import numpy as np
import pytest
import tensorflow as tf

from harness import Dim, M, N, bf16, boolean, check, f16, f32, f64, given, i32, string, tensor

raw = tf.raw_ops
SPECIAL = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 7, -7], np.float32)
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
UNARY = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Exp Expm1 Floor Inv IsFinite IsInf IsNan Log Log1p Neg "
    "Reciprocal Rint Round Rsqrt Sigmoid Sign Sin Sinh Sqrt Square Tan Tanh"
)
ARITHMETIC = "Add AddV2 Sub Mul Div FloorDiv FloorMod TruncateDiv Maximum Minimum"
COMPARISONS = "Equal NotEqual Less LessEqual Greater GreaterEqual"
FLOAT_BINARY = "RealDiv Mod TruncateMod Pow Atan2 DivNoNan MulNoNan Xdivy Xlogy Xlog1py SquaredDifference"


def unary(names):
    return lambda x: [getattr(raw, name)(x=x) for name in names.split()]


def binary(names):
    return lambda x, y: [getattr(raw, name)(x=x, y=y) for name in names.split()]


def extremes(dtype):
    info = np.iinfo(dtype)
    middle = np.array([0, 1, 2, 7, -1, -7, 2**31 + 5, 2**32]).astype(dtype)
    return np.concatenate([np.array([info.min, info.min + 1, info.max - 1, info.max], dtype), middle])


@pytest.mark.parametrize("x", [f32(N, 9), f64(N, 9), SPECIAL, f32(Dim("E", 0, 2), 2, shape=None)])
def test_unary(x):
    check(unary(UNARY), x)


@pytest.mark.parametrize(("x", "tolerance"), [(f16(N, 9), 2e-3), (bf16(N, 9), 2e-2)], ids=repr)
def test_half_precision(x, tolerance):
    names = "Abs Ceil Exp Expm1 Floor IsFinite IsNan Log1p Neg Rsqrt Sigmoid Sign Square Tanh"
    check(unary(names), x, rtol=tolerance, atol=tolerance)
    check(binary(f"AddV2 Sub Mul RealDiv Maximum Atan2 {COMPARISONS}"), x, x, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integer_unary(dtype):
    check(unary("Abs Neg Sign Square"), extremes(dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tiny_arguments_keep_relative_accuracy(dtype):
    x = np.logspace(-30, 1, 200).astype(dtype)
    check(unary("Log1p Expm1"), np.concatenate([x, -x]), rtol=20 * np.finfo(dtype).eps, atol=0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_binary(dtype):
    check(binary(f"{ARITHMETIC} {COMPARISONS} {FLOAT_BINARY}"), tensor(dtype, N, 1, 3), tensor(dtype, M, 3))


def test_binary_on_special_values():
    check(binary(f"{ARITHMETIC} {COMPARISONS} {FLOAT_BINARY}".replace("DivNoNan", "")), SPECIAL[:, None], SPECIAL)
    check(binary("DivNoNan"), SPECIAL[:, None], SPECIAL[1:])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_binary(dtype):
    x = extremes(dtype)
    check(binary(f"AddV2 Sub Mul Maximum Minimum {COMPARISONS}"), x[:, None], x)
    check(binary("FloorDiv FloorMod TruncateDiv"), x[1:, None], x[x != 0])


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integer_remainders_and_powers(dtype):
    x = extremes(dtype)
    check(binary("Div Mod TruncateMod"), x[1:, None], x[x != 0])
    check(lambda x, y: [x**y, x**39, x**0], np.arange(-3, 4, dtype=dtype)[:, None], np.arange(41, dtype=dtype))
    check(tf.pow, np.array([[-1], [0], [1]], dtype), np.array([64, 1001], dtype))


def test_sums_of_many():
    check(lambda *x: [tf.add_n(x), raw.AccumulateNV2(inputs=x, shape=[None, 2])], f32(N, 2), f32(N, 2), f32(N, 2))


def test_logic():
    check(lambda x, y: [x & y, x | y, ~x, tf.equal(x, y), tf.not_equal(x, y)], boolean(N, 8), boolean(8))


def test_strings():
    check(binary("Add Equal NotEqual"), string(N, 8), string(8), opsets=[20])


def test_approximate_equal():
    check(lambda x, y: raw.ApproximateEqual(x=x, y=y, tolerance=0.8), f32(N, 9), f32(N, 9))


@pytest.mark.parametrize("size", [1, 2, 3])
def test_equal_without_shape_errors(size):
    ops = (raw.Equal, raw.NotEqual)
    check(lambda x, y: [op(x=x, y=y, incompatible_shape_error=False) for op in ops], i32(N, 3, lo=8), i32(size, lo=8))


@pytest.mark.parametrize("known_rank", [True, False])
@pytest.mark.parametrize("dims", [(), (N,), (N, 3, 3)], ids=repr)
def test_select(dims, known_rank):
    shape = {} if known_rank else {"shape": None}
    data = f32(N, 3, 3, **shape)
    check(lambda c, x, y: raw.Select(condition=c, x=x, y=y), boolean(*dims, **shape), data, data)


@pytest.mark.parametrize("dtype", ["float32", "int16", "uint64", "bool", "string"])
def test_select_v2(dtype):
    check(tf.where, boolean(N, 1), tensor(dtype, N, 4), tensor(dtype, 4))


def test_clip_by_value():
    def clip(x, low, high):
        return raw.ClipByValue(t=x, clip_value_min=low, clip_value_max=high)

    check(lambda x: clip(x, -1.0, 2.0), SPECIAL, max_ops={"*": 1})
    check(lambda x: clip(x, 2.0, -1.0), SPECIAL)
    check(clip, i32(N, 5), i32(N, 5), i32(N, 5))


@pytest.mark.parametrize("dtype", [*INTEGERS, "bool", "float16", "float32", "float64"])
def test_cast(dtype):
    x = tensor(dtype, N, 20, lo=0, hi=100) if "float" in dtype or dtype == "bool" else extremes(dtype)
    check(lambda x: [tf.cast(x, to) for to in [*INTEGERS, "bool", "float32", "float64"]], x, rtol=0, atol=0)


def test_cast_of_special_values():
    check(lambda x: [tf.cast(x, to) for to in ("bool", "float16", "float64")], SPECIAL)
    check(lambda x: [tf.cast(x, to) for to in ("int8", "int32", "int64")], SPECIAL[3:])


def test_truncating_cast():
    check(lambda x: raw.Cast(x=x, DstT=tf.float16, Truncate=True), f32(N, 50), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_bitwise(dtype):
    x = extremes(dtype)
    check(binary("BitwiseAnd BitwiseOr BitwiseXor"), x[:, None], x)
    check(binary("LeftShift RightShift"), x[:, None], np.array([0, 1, 5, 7, 31, 63, 100, -1]).astype(dtype))
    check(unary("Invert PopulationCount"), x)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_bitcast_of_floats(dtype):
    info = np.finfo(dtype)
    x = np.array([*SPECIAL, info.max, info.tiny, info.smallest_subnormal, 0.1, 2 - info.eps, -1000.25], dtype)
    bits = f"int{info.bits}"
    check(lambda x: [tf.bitcast(x, bits), tf.bitcast(x, tf.uint8)], x)
    check(lambda x: tf.bitcast(x, dtype), x.view(bits), rtol=0, atol=0)


def test_bitcast_of_integers():
    check(lambda x: [tf.bitcast(x, to) for to in ("uint64", "int32", "uint16", "int8")], extremes("int64"))
    check(lambda x: tf.bitcast(x, tf.int64), tensor("int8", N, 8))
    check(lambda x: tf.bitcast(x, tf.float32), given(np.array([[0, 0, 128, 191]], np.uint8)))


@pytest.mark.parametrize("dtype", [tf.complex64, tf.complex128])
@pytest.mark.parametrize("other", [tf.uint8, tf.int32, tf.float32, tf.int64, tf.float64, tf.complex64])
def test_bitcast_of_complex_numbers(dtype, other):
    def fn(z):
        pieces = tf.bitcast(z, other)
        return pieces, tf.bitcast(pieces[::-1], dtype)

    z = tensor(dtype, Dim("E", 2, 0, 1), 3, choices=[1.5 - 2j, 0.375j, -7, 1024.25 + 3j])
    check(fn, z, opsets=(11, 18), rtol=0, atol=0)
