"""Lists that a loop only fills. They must not become sequences that each step copies, which takes quadratic time."""

import pytest
import tensorflow as tf

from harness import Dim, N, check, f32, i32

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
