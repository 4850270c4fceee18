"""Lists that a loop fills. They must not become sequences that each step copies, which takes quadratic time."""

import pytest
import tensorflow as tf

from harness import Dim, N, c64, check, f32, i32, string

STEPS = Dim("steps", 13, 0, 1, 8)
SCANNED = {"SequenceInsert": 0, "SplitToSequence": 0}


def filled(x, array, write, keep_going=None):
    keep_going = keep_going or (lambda i, _: i < tf.shape(x)[0])
    return tf.while_loop(keep_going, lambda i, array: (i + 1, write(i, array)), [0, array])[1]


def growing(dtype=tf.float32, **options):
    return tf.TensorArray(dtype, size=0, dynamic_size=True, **options)


def test_writing_at_the_current_size():
    def run(x):
        return filled(x, growing(element_shape=[3]), lambda i, array: array.write(array.size(), x[i] * 2)).stack()

    check(run, f32(STEPS, 3), opsets=(9, 18), max_ops=SCANNED)


def test_looping_until_a_size():
    def run(x):
        def write(i, array):
            return array.write(2 * i, x[i] + tf.cast(array.size(), tf.float32))

        return filled(x, growing(element_shape=[3]), write, lambda _, array: array.size() < tf.shape(x)[0]).stack()

    check(run, f32(STEPS, 3), opsets=(11, 18), max_ops=SCANNED)


@pytest.mark.parametrize("declared", [None, [3]])
@pytest.mark.parametrize("position", ["size", "step"])
def test_writing_in_some_steps(position, declared):
    def run(x):
        def write(i, array):
            index = array.size() if position == "size" else i
            return tf.cond((x[i, 0] > 0) | (i == 0), lambda: array.write(index, x[i]), lambda: array)

        return filled(x, growing(element_shape=declared), write).stack()

    check(run, f32(STEPS if declared else N + 5, 3), opsets=(11, 18), max_ops=SCANNED)


@pytest.mark.parametrize("shape", [None, [None]])
def test_no_steps_give_the_declared_shape(shape):
    def run(x, row):
        return filled(x, growing(element_shape=[3]), lambda i, array: array.write(i, row)).stack()

    check(run, f32(STEPS), f32(3, shape=shape))


def test_writing_in_no_step():
    def run(x):
        def write(i, array):
            return tf.cond(x[i] < 99, lambda: array, lambda: array.write(array.size(), x[i]))

        return filled(x, growing(element_shape=[]), write).stack()

    check(run, f32(STEPS), max_ops=SCANNED)


def test_writing_dynamic_shapes_in_some_steps():
    def run(x):
        def write(i, array):
            return tf.cond(i % 2 == 0, lambda: array.write(array.size(), x[i]), lambda: array)

        return filled(x, growing(), write).stack()

    check(run, f32(N + 2, N))


@pytest.mark.parametrize("spec", [f32(STEPS, 4, 2), i32(STEPS, 4, 2)], ids=str)
def test_concatenating_uneven_elements(spec):
    def run(x):
        array = growing(x.dtype, infer_shape=False, element_shape=[None, 2])
        return filled(x, array, lambda i, array: array.write(i, x[i, : i % 3])).concat()

    check(run, spec, opsets=(13, 18), max_ops={"SplitToSequence": 0, "NonZero": 0})


def continued(seeds, steps, write, size=None):
    """A list that starts with `seeds`, and then gets an element in each step."""
    array = tf.TensorArray(seeds[0].dtype, size or 0, dynamic_size=size is None, clear_after_read=False)
    for index, seed in enumerate(seeds):
        array = array.write(index, seed)
    return filled(steps, array, write).stack()


LOOKBACKS = {
    "previous": lambda x, i, array: array.write(i + 2, tf.sin(array.read(i + 1)) + x[i]),
    "two_previous": lambda x, i, array: array.write(i + 2, array.read(i + 1) * 0.5 - array.read(i) + x[i]),
    "by_size": lambda x, i, array: array.write(array.size(), array.read(array.size() - 2) * x[i]),
    "in_a_branch": lambda x, i, array: array.write(
        i + 2, tf.cond(i > 2, lambda: array.read(i - 3) + x[i], lambda: array.read(i + 1) * 2)
    ),
}


@pytest.mark.parametrize("name", LOOKBACKS)
def test_reading_what_earlier_steps_wrote(name):
    def run(x, seed):
        return continued([seed, seed * 2], x, lambda i, array: LOOKBACKS[name](x, i, array))

    check(run, f32(STEPS, N, 3), f32(N, 3), opsets=(11, 18), max_ops=SCANNED)


def test_decoder_that_feeds_on_its_own_output():
    def run(start, table):
        def step(i, tokens, _):
            tokens = tokens.write(i + 1, tf.gather(table, tokens.read(i)))
            return i + 1, tokens, tf.reduce_all(tokens.read(i + 1) == 0)

        tokens = tf.TensorArray(tf.int32, 21, clear_after_read=False).write(0, start)
        return tf.while_loop(lambda i, _, done: (i < 20) & ~done, step, [0, tokens, False])[1].stack()

    check(run, i32(N, lo=0, hi=4), i32(4, lo=0, hi=4), opsets=(11, 18), max_ops=SCANNED)


@pytest.mark.parametrize("spec", [f32(STEPS + 3, 2), c64(STEPS + 3, 2)], ids=str)
@pytest.mark.parametrize("stride", [1, 2, -1])
def test_updating_a_list_in_place(stride, spec):
    def run(x):
        def step(i, array):
            return i + stride, array.write(i, array.read(i - 1) * 0.5 + array.read(i) - array.read(i + 1) * 0.25)

        array, last = tf.TensorArray(x.dtype, tf.shape(x)[0], clear_after_read=False).unstack(x), tf.shape(x)[0] - 2
        return tf.while_loop(lambda i, _: (i > 0) & (i <= last), step, [1 if stride > 0 else last, array])[1].stack()

    check(run, spec, flags=["--complex-as-pairs"], max_ops=SCANNED)


def test_reading_a_list_that_starts_blank():
    def run(x):
        array = tf.TensorArray(tf.float32, tf.shape(x)[0] + 1, element_shape=[3], clear_after_read=False)
        return filled(x, array, lambda i, array: array.write(i + 1, array.read(i) + x[i] + array.read(i + 1))).stack()

    check(run, f32(STEPS, 3), max_ops=SCANNED)


def test_reading_far_from_the_write():
    def run(x, seed):
        return continued([seed], x, lambda i, array: array.write(i + 1, array.read(i // 2) + x[i]))

    check(run, f32(STEPS, 3), f32(3))


def test_reading_earlier_elements_of_other_shapes():
    def run(x):
        array = growing(infer_shape=False, clear_after_read=False).write(0, tf.ones([1, 3]))
        array = filled(x, array, lambda i, array: array.write(i + 1, tf.concat([array.read(i), x[i : i + 1]], 0)))
        return array.concat()

    check(run, f32(STEPS, 3))


LONG_WORDS = ["", "a", "longer than a string holds without the heap"]


@pytest.mark.parametrize("shape", [(), (3,), (N, 2)], ids=str)
def test_stacking_strings(shape):
    def run(x):
        def step(i, words, numbers, others):
            return i + 1, words.write(i, x[i]), numbers.write(i, i), others.write(i, x[-1 - i])

        words, others = (growing(tf.string, element_shape=x.shape[1:]) for _ in range(2))
        state = [0, words, growing(tf.int32, element_shape=[]), others]
        return [array.stack() for array in tf.while_loop(lambda i, *_: i < tf.shape(x)[0], step, state)[1:]]

    check(run, string(N + 6 if N in shape else STEPS, *shape, choices=LONG_WORDS), opsets=(11, 13, 18))
