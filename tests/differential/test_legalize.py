"""One graph, many opsets and types: every decomposition and promotion must keep TensorFlow's values."""

import numpy as np
import pytest
import tensorflow as tf

from harness import (
    Dim,
    H,
    M,
    N,
    W,
    bf16,
    boolean,
    check,
    const,
    f16,
    f32,
    f64,
    given,
    i32,
    i64,
    op_counts,
    refused,
    string,
    tensor,
)

OLD = (9, 10, 11, 12, 13, 17)
E = Dim("E", 0, 1, 4)
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
EXACT = {"rtol": 1e-13, "atol": 1e-15}
SPECIAL = np.array([0, 0.5, -0.5, 1.5, 2.5, -2.5, 0.49999997, 8388609, np.inf, -np.inf, np.nan], np.float32)


def extremes(dtype):
    """Two arrays that hold every pair of some awkward values."""
    limits = np.iinfo(dtype)
    wanted = [limits.min, limits.max, limits.max - 1, 0, 1, -1, 5, 2**31 + 5, -(2**31) - 5, 2**53 + 1]
    values = np.array([value for value in wanted if limits.min <= value <= limits.max], dtype)
    return np.meshgrid(values, values)


def filters(*shape, dtype=np.float64):
    return const(f64(*shape, lo=-3, hi=3)).astype(dtype)


FEATURES = {
    "compare": (lambda x, y: (x >= y, x <= y, tf.equal(x, y)), *np.meshgrid(SPECIAL, SPECIAL)),
    "round": (lambda x: (tf.round(x), tf.math.is_inf(x), tf.maximum(x, 1)), SPECIAL),
    "modulo": (
        lambda x, y: (x % y, x // y, tf.truncatemod(x, y)),
        i32(N, 9, lo=-9, hi=9),
        i32(9, lo=-4, hi=4, nonzero=True),
    ),
    "clip": (lambda x, top: (tf.nn.relu6(x), tf.clip_by_value(x, -0.5, top)), f32(N, 9, lo=-9, hi=9), f32(lo=0, hi=1)),
    "activations": (
        lambda x: (tf.nn.gelu(x), tf.nn.gelu(x, True), x * tf.nn.relu6(x + 3) / 6, x * tf.tanh(tf.nn.softplus(x))),
        f32(N, 9, lo=-5, hi=5),
    ),
    "softmax": (lambda x: (tf.nn.softmax(x), tf.nn.softmax(x, 1), tf.nn.log_softmax(x, 0)), f32(N, 3, 4)),
    "triangles": (lambda x: (tf.linalg.band_part(x, -1, 0), tf.linalg.band_part(x, 1, -1)), f32(2, N, M)),
    "range": (
        lambda a, b: (tf.range(a, b, 3), tf.range(b, a, -2), tf.range(0.0, tf.cast(b, tf.float32), 0.75)),
        i32(lo=-5, hi=0),
        i32(lo=0, hi=9),
    ),
    "slices": (lambda x, i: (x[::-1], x[:, 1::2], x[:, i:], x[:, i:-9:-2], x[-1, 1:3]), f32(N, 7), i32(lo=-6, hi=6)),
    "pad": (
        lambda x, y, n: (
            tf.pad(x, [[1, 0], [0, 2]], constant_values=3),
            tf.pad(y, [[1, 2]]),
            tf.pad(x, [[0, n], [n, 0]]),
        ),
        f32(N, 3),
        i64(N),
        i32(lo=0, hi=3),
    ),
    "split": (
        lambda x, n: (*tf.split(x, 2, -1), *tf.split(x, [1, 5], 1), *tf.split(x, [n, 6 - n], 1)),
        f32(N, 6),
        i32(lo=0, hi=6),
    ),
    "empty_reshape": (lambda x, y: tf.reshape(x, [3, tf.shape(y)[0], tf.shape(x)[0]]), f32(E, M, 3), f32(M)),
    "reduce": (
        lambda x: (
            tf.reduce_sum(x, -1),
            tf.reduce_max(x, [0, -1], True),
            tf.reduce_any(x > 0, 0),
            tf.reduce_all(x > 0, 0),
        ),
        f32(E, 3, 2),
    ),
    "cumsum": (lambda x: (tf.cumsum(x, 1), tf.cumsum(x, 0, exclusive=True, reverse=True)), f32(N, 11)),
    "einsum": (
        lambda x, y: (tf.einsum("bij,bkj->kib", x, y), tf.einsum("...ij,...kl->...li", x, y)),
        f32(N, 2, 3),
        f32(N, 4, 3),
    ),
    "gather_nd": (
        lambda x, i: (tf.gather_nd(x, i), tf.gather(x, i, batch_dims=1), tf.gather(x, i, axis=2, batch_dims=1)),
        f32(3, 3, 4),
        i32(3, 2, lo=0, hi=3),
    ),
    "top_k": (lambda x: tf.math.top_k(x, 2), f32(N, 5)),
    "resize": (
        lambda x: (
            tf.image.resize(x, [7, 5]),
            tf.image.resize(x, [7, 5], "nearest"),
            tf.image.resize(x, tf.shape(x)[1:3] * 2, "nearest"),
        ),
        f32(N, H, W, 2),
    ),
    "fake_quant": (lambda x: tf.quantization.fake_quant_with_min_max_args(x, -1, 2), f32(N, 9, lo=-2, hi=3)),
    "strings": (
        lambda x: (tf.equal(x, "b"), tf.gather(x, [1, 0]), tf.tile(x, [2, 2])),
        string(N + 1, 3, choices=["a", "b", ""]),
    ),
    "padded_pools": (
        lambda x: [
            pool(tf.pad(x, [[0, 0], [1, 2], [1, 2], [0, 0]]), 2, 1, "VALID")
            for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d)
        ],
        f32(N, 4, 4, 2, lo=-2, hi=-1),
    ),
    "padded_max_pool": (
        lambda x: tf.nn.max_pool2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 2, "VALID"),
        f32(N, 5, 5, 2, lo=-2, hi=-1),
    ),
    "integer_reciprocal": (lambda x, y: tf.truncatediv(1, x) * y, i32(N, 9, lo=1, hi=4), i32(N, 9, lo=4, hi=9)),
}


@pytest.mark.parametrize("name", FEATURES)
def test_features_at_old_opsets(name):
    check(*FEATURES[name], opsets=OLD)


def test_layer_normalization():
    def normalize(x):
        mean, variance = tf.nn.moments(x, -1, keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + 1e-3) * filters(6, dtype=np.float32) + 1

    check(normalize, f32(N, 3, 6), opsets=(9, 13, 16, 17))


def test_equal_strings_known_only_at_run_time():
    check(tf.equal, string(E, 3, choices=["a", "b", ""]), string(3, choices=["a", "b"]), opsets=(11, 18, 19))


def test_combining_scatters():
    def scatter(x, indices, updates):
        return tf.tensor_scatter_nd_add(x, indices, updates), tf.tensor_scatter_nd_max(x, indices, updates)

    check(scatter, f32(3, 2), i32(3 * E, 1, lo=0, hi=3), f32(3 * E, 2), opsets=(11, 13, 16, 18))


def test_axes_known_only_at_run_time():
    axes = given(np.array([0], np.int32), np.array([1], np.int32))
    check(lambda x, a: (tf.reduce_sum(x, a), tf.reduce_mean(x, a)), f32(3, 4), axes, opsets=(13, 18))
    refused(tf.reduce_sum, f32(3, 4), axes, opset=9, match="opset 13")
    refused(tf.reduce_max, f32(3, 4), axes, opset=13, match="opset 18")


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_types(dtype):
    def compute(x, y):
        arithmetic = x + y, x * y, tf.reduce_sum(x, 1), tf.cumsum(x, 1)
        order = tf.maximum(x, y), tf.minimum(x, y), x >= y, tf.reduce_max(x, 1), tf.reduce_min(x + y), tf.argmax(x, 1)
        bits = x & y, x | y, x ^ y, tf.bitwise.invert(x)
        return *arithmetic, *order, *bits, tf.where(x < y, x, y), tf.pad(x, [[1, 0], [0, 1]])

    check(compute, *extremes(dtype), opsets=(9, 11, 13, 18))


@pytest.mark.parametrize("dtype", ["int16", "int64", "uint32"])
def test_extremum_of_nothing(dtype):
    check(lambda x: (tf.reduce_max(x, 0), tf.reduce_min(x, 0)), tensor(dtype, E, 3), opsets=(9, 18))


def test_int64_is_never_rounded():
    x = np.array([3, -3, 2**31 + 5, 2**53 + 1], np.int64)
    check(
        lambda x, n: (tf.pow(x, n), tf.pow(x, 3), tf.sign(x), tf.nn.relu(x), tf.truncatemod(x, 10)),
        x,
        np.array([39, 39, 1, 1]),
        opsets=(9, 18),
    )


def test_booleans_stay_wide_through_a_chain():
    model = check(lambda c, x, y: tf.where(c, tf.where(x, y, c), y), *[boolean(N, 9)] * 3, opsets=(9, 18))
    assert op_counts(model)["Cast"] <= 4


FLOAT64_FUNCTIONS = {
    tf.cos: (-9, 9),
    tf.tan: (-1.5, 1.5),
    tf.atan: (-50, 50),
    tf.asin: (-1, 1),
    tf.acos: (-1, 1),
    tf.sinh: (-30, 30),
    tf.cosh: (-30, 30),
    tf.asinh: (-50, 50),
    tf.acosh: (1, 50),
    tf.atanh: (-0.99, 0.99),
    tf.math.erf: (-7, 7),
    tf.nn.elu: (-9, 9),
    tf.nn.selu: (-9, 9),
    tf.nn.softplus: (-9, 9),
    tf.nn.softsign: (-9, 9),
    tf.nn.relu6: (-9, 9),
}


@pytest.mark.parametrize("function", FLOAT64_FUNCTIONS, ids=lambda function: function.__name__)
def test_float64_functions(function):
    edges = [0, 1e-200, 1e-9, -1e-9, 1, -1, np.inf, -np.inf, np.nan]
    check(function, np.append(np.linspace(*FLOAT64_FUNCTIONS[function], 501), edges), opsets=(9, 18), **EXACT)


WINDOWS = {
    "strided": lambda x: tf.nn.conv2d(x, filters(3, 2, 4, 5), 2, "SAME") + filters(5),
    "dilated": lambda x: tf.nn.conv2d(x, filters(2, 2, 4, 5), 1, "SAME", dilations=2),
    "depthwise": lambda x: tf.nn.depthwise_conv2d(x, filters(2, 2, 4, 2), [1, 1, 1, 1], "VALID"),
    "transposed": lambda x: tf.nn.conv2d_transpose(
        x, filters(3, 3, 2, 4), tf.shape(x) * [1, 2, 2, 0] + [0, 0, 0, 2], 2
    ),
    "average": lambda x: tf.nn.avg_pool2d(x, 3, 2, "SAME"),
    "global": lambda x: tf.reduce_mean(x, [1, 2], keepdims=True),
}


@pytest.mark.parametrize("name", WINDOWS)
def test_float64_windows(name):
    check(WINDOWS[name], f64(N, H + 2, W + 2, 4), opsets=(9, 18), rtol=1e-12, atol=1e-12)


def test_integer_convolution():
    check(
        lambda x: tf.nn.conv2d(x, filters(2, 2, 3, 2, dtype=np.int32), 1, "SAME"),
        i32(N, 4, 4, 3, lo=-(2**25), hi=2**25),
    )


@pytest.mark.parametrize(("spec", "opsets"), [(f16, (9, 13, 18, 23)), (bf16, (13, 18, 23))])
def test_16_bit_floats(spec, opsets):
    def compute(x):
        return (
            x + x,
            tf.nn.relu(x),
            tf.where(x > 0, x, -x),
            tf.reduce_max(x, 0),
            tf.pad(x, [[1, 1], [0, 0]]),
            tf.ones_like(x),
        )

    check(compute, spec(N, 5), opsets=opsets)


def test_bfloat16_needs_opset_13():
    refused(tf.nn.relu, bf16(3), opset=12, match="opset 13")


@pytest.mark.parametrize("opset", [21, 23])
def test_random_distributions(opset):
    def moments(size):
        first, second, normal = tf.random.uniform([size]), tf.random.uniform([size]), tf.random.normal([size], 1, 2)
        return [tf.reduce_mean(x) for x in (first, first * first, first * second, normal, tf.abs(normal - 1))]

    check(moments, np.array(100_000, np.int32), opsets=(opset,), atol=0.05, warns="random")


def test_large_splat_is_not_stored():
    model = check(lambda x: tf.concat([x, tf.fill([500, 500], 2.0)], 0), f32(N, 500), opsets=(9, 18))
    assert model.ByteSize() < 2000


def test_tensorrt_avoids_what_its_parser_lacks():
    def compute(x, y, image):
        return (
            x & y,
            tf.clip_by_value(x, 1, 5),
            tf.cast(tf.cast(y, tf.bool), tf.float32),
            tf.nn.max_pool1d(image, 2, 2, "SAME"),
        )

    absent = {"BitwiseAnd": 0, "Clip": 0}
    check(compute, i32(N, 4), i32(N, 4), f32(N, 6, 2), flags=["--target", "tensorrt"], max_ops=absent)


def test_tensorrt_warns_about_the_rest():
    check(lambda x: tf.unique(x)[0], i64(N), flags=["--target", "tensorrt"], warns="TensorRT does not support Unique")


def test_fp16_halves_the_weights_and_keeps_the_ends():
    kernel, dense = const(f32(3, 3, 8, 64)) / 8, const(f32(64, 64)) / 8

    def classify(image, mask):
        features = tf.reduce_mean(tf.nn.relu(tf.nn.conv2d(image, kernel, 1, "SAME")), [1, 2])
        return tf.nn.softmax(features @ dense + (1 - mask) * -1e9)

    model = check(classify, f32(N, 6, 6, 8), f32(N, 64, choices=[0, 1]), flags=["--fp16"], rtol=2e-2, atol=1e-3)
    assert model.ByteSize() < 0.6 * (kernel.nbytes + dense.nbytes)


def test_bfloat16_that_only_passes_through_names_its_opset():
    refused(tf.identity, bf16(2), opset=11, match="opset 13")
