"""The sizes and values that verify works out from a model."""

import numpy as np
import onnx
import onnx.parser
import pytest
import tensorflow as tf

from harness import convert, run_cli


def generate(model, *flags):
    """Verifies the model, and returns the inputs of its two runs."""
    result = run_cli(["verify", model, "--strict", "--save-inputs", model.with_name("run"), *flags])
    assert result.returncode == 0, result.describe()
    return [dict(np.load(model.with_name(f"run{run}.npz"))) for run in (1, 2)]


def generate_for(tmp_path, fn, *specs, flags=()):
    """Inputs are named after fn's parameters. TensorFlow has to accept them too."""
    module = tf.Module()
    module.fn = tf.function(fn, input_signature=specs, autograph=False)
    tf.saved_model.save(module, str(tmp_path / "model"), signatures=module.fn)
    result = convert([tmp_path / "model", "-o", tmp_path / "model.onnx", *flags])
    assert result.returncode == 0, result.describe()
    runs = generate(tmp_path / "model.onnx")
    for inputs in runs:
        module.fn(**inputs)
    return runs


def floats(*shape):
    return tf.TensorSpec(shape, tf.float32)


def ints(*shape):
    return tf.TensorSpec(shape, tf.int32)


def weights(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32) / 4


def heads(x):
    return tf.transpose(tf.reshape(x, [tf.shape(x)[0], tf.shape(x)[1], 2, 4]), [0, 2, 1, 3])


def decode(x, mask, caches):
    presents = []
    for cache in caches:
        keys = tf.concat([cache[0], heads(x @ weights(8, 8))], 2)
        values = tf.concat([cache[1], heads(x @ weights(8, 8).T)], 2)
        scores = tf.matmul(heads(x), keys, transpose_b=True) / 2
        scores += (1 - tf.cast(mask, tf.float32))[:, None, None, :] * -1e9
        x += tf.reshape(tf.transpose(tf.nn.softmax(scores) @ values, [0, 2, 1, 3]), tf.shape(x))
        presents.append(tf.stack([keys, values]))
    return x, *presents


CACHE = floats(2, None, 2, None, 4)


@pytest.mark.parametrize("opset", [11, 18, 23])
def test_decoder_with_position_ids(tmp_path, opset):
    def decoder(a, positions, m, c0, c1):
        return decode(tf.gather(weights(50, 8), a) + tf.gather(weights(20, 8), positions), m, [c0, c1])

    specs = [ints(None, None)] * 3 + [CACHE] * 2
    runs = generate_for(tmp_path, decoder, *specs, flags=["--opset", str(opset)])
    for run, batch in zip(runs, (1, 3), strict=True):
        new, past = run["a"].shape[1], run["c0"].shape[3]
        assert new > 1 and past > 1
        assert (run["m"].shape, run["c1"].shape) == ((batch, past + new), (2, batch, 2, past, 4))
        assert [set(np.unique(run["m"])), run["a"].max(), run["positions"].max()] == [{0, 1}, 49, 19]


def test_decoder_whose_positions_follow_the_cache(tmp_path):
    def decoder(ids, mask, cache):
        past = tf.shape(cache)[3]
        positions = tf.range(past, past + tf.shape(ids)[1])
        return decode(tf.gather(weights(50, 8), ids) + tf.gather(weights(20, 8), positions), mask, [cache])

    for run in generate_for(tmp_path, decoder, ints(None, None), ints(None, None), CACHE):
        assert run["mask"].shape[1] == run["ids"].shape[1] + run["cache"].shape[3] <= 20


def test_mask_that_gives_positions_stays_a_mask(tmp_path):
    runs = generate_for(
        tmp_path, lambda mask: tf.gather(weights(20, 8), tf.cumsum(mask, 1) * mask + 1), ints(None, None)
    )
    assert (runs[1]["mask"].shape, set(np.unique(runs[1]["mask"]))) == ((3, 18), {0, 1})


def windows(x):
    batch, height, width = tf.shape(x)[0], tf.shape(x)[1], tf.shape(x)[2]
    return tf.reduce_max(tf.reshape(x, [batch, height // 7, 7, width // 7, 7, 3]), [2, 4])


def skip_connection(x):
    small = tf.nn.avg_pool2d(x, 5, 5, "VALID")
    return tf.concat([x, tf.repeat(tf.repeat(small, 5, 1), 5, 2)], 3)


@pytest.mark.parametrize(
    "fn",
    [
        windows,
        skip_connection,
        lambda x: tf.nn.space_to_depth(x, 3),
        lambda x: tf.nn.max_pool2d(tf.nn.conv2d(x, weights(9, 9, 3, 2), 8, "VALID"), 12, 1, "VALID"),
    ],
    ids=["windows", "skip_connection", "blocks", "minimum"],
)
def test_image_sizes(tmp_path, fn):
    first, second = generate_for(tmp_path, fn, floats(None, None, None, 3))
    assert all(a != b for a, b in zip(first["x"].shape[:3], second["x"].shape[:3], strict=True))


def test_input_that_is_a_shape(tmp_path):
    generate_for(tmp_path, lambda x, shape: tf.reshape(x, shape), floats(None, 5), ints(2))


def test_input_of_unknown_rank(tmp_path):
    fn = lambda x: tf.transpose(x, [0, 2, 1]) + weights(5)
    generate_for(tmp_path, fn, tf.TensorSpec(None, tf.float32))


@pytest.mark.parametrize(
    ("fn", "spec", "low", "high"),
    [
        (lambda i: tf.gather(weights(1000, 2), tf.reshape(tf.cast(i, tf.int64), [-1])), ints(None, 4), 0, 999),
        (lambda i: tf.gather(weights(30, 2), tf.cast(i, tf.int32)), floats(None, 4), 0, 29),
        (lambda i: tf.gather(weights(30, 2), i + 2), ints(None, 4), 0, 27),
        (lambda i: tf.gather(weights(30, 2), i) + tf.gather(weights(9, 2), i), ints(None, 4), 0, 8),
        (lambda i: tf.gather(weights(1, 2), i), ints(None, 4), 0, 0),
        (lambda i: tf.gather(weights(999, 2), tf.cast(i, tf.int32)), tf.TensorSpec([None, 4], tf.int8), 0, 127),
        (lambda i: tf.one_hot(i, 12), ints(None, 4), 0, 11),
        (lambda i: tf.sequence_mask(i, 10), ints(None), 1, 10),
        (lambda i: tf.reverse_sequence(weights(4, 6), i, 1), ints(4), 1, 6),
        (lambda i: 100 // i, ints(None, 4), 1, 9),
        (lambda i: tf.where(tf.cast(i, tf.bool), 1.0, 2.0), tf.TensorSpec([None, 40], tf.uint8), 0, 1),
    ],
)
def test_range_of_values(tmp_path, fn, spec, low, high):
    values = generate_for(tmp_path, fn, spec)[1]["i"]
    assert (values.min(), values.max()) == (low, high)


def test_coordinates_have_a_range_for_each_axis(tmp_path):
    values = generate_for(tmp_path, lambda i: tf.gather_nd(weights(5, 30), i), ints(None, 2))[1]["i"]
    assert values.max(0).tolist() == [4, 29]


def test_indices_that_a_loop_reads(tmp_path):
    def fn(i):
        step = lambda t, state: (t + 1, tf.tanh(state + tf.gather(weights(40, 2), i[t])))
        return tf.while_loop(lambda t, _: t < tf.shape(i)[0], step, (0, tf.zeros([4, 2])))[1]

    assert generate_for(tmp_path, fn, ints(None, 4))[1]["i"].max() == 39


def test_given_size_decides_the_others(tmp_path):
    text = "g (float[A] a, float[B] b, float[C] c) => (float[C] y) { ab = Concat<axis=0>(a, b) y = Add(ab, c) }"
    onnx.save(onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 18]>\n' + text), tmp_path / "m.onnx")
    for run, size in zip(generate(tmp_path / "m.onnx", "--dim", "C=10,21"), (10, 21), strict=True):
        assert len(run["a"]) + len(run["b"]) == len(run["c"]) == size
