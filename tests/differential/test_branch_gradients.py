"""Gradients through branches, and the optionals that carry a branch's intermediate results to its gradient."""

import numpy as np
import pytest
import tensorflow as tf

from harness import N, check, const, f32, given, refused

WEIGHTS = const(f32(2, 2))
CHOICES = given(np.int32(0), np.int32(1), np.int32(2))


def repeated(step, x):
    return tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, step(y)), [0, x])[1]


def gradient_of(function):
    def gradient(x, choice):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x, choice)
        return y, tape.gradient(y, x)

    return gradient


def dense(x):
    return tf.tanh(tf.sin(x) @ WEIGHTS) * x


def pooled(x):
    return tf.where(x > 0, x, tf.exp(x)) * tf.reduce_max(tf.cos(x))


FUNCTIONS = {
    "cond": lambda x, i: tf.cond(i > 0, lambda: dense(x), lambda: pooled(x)),
    "one_sided": lambda x, i: tf.cond(i > 0, lambda: x, lambda: dense(x)),
    "nested": lambda x, i: tf.cond(i > 0, lambda: tf.cond(i > 1, lambda: dense(x), lambda: pooled(x)), lambda: x * x),
    "case": lambda x, i: tf.switch_case(i, [lambda: dense(x), lambda: x, lambda: pooled(x)]),
    "loop_inside": lambda x, i: tf.cond(i > 0, lambda: repeated(dense, x), lambda: pooled(x)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradient(name):
    check(gradient_of(FUNCTIONS[name]), f32(N, 2), CHOICES, opsets=(13, 18))


def test_optional_that_a_loop_fills():
    def run(x, count):
        spec = (tf.TensorSpec([None, 2]), tf.TensorSpec([], tf.int32))

        def step(i, _):
            return i + 1, tf.experimental.Optional.from_value((x * tf.cast(i, tf.float32), i))

        last = tf.while_loop(lambda i, _: i < count, step, [0, tf.experimental.Optional.empty(spec)])[1]
        return list(tf.cond(last.has_value(), last.get_value, lambda: (x, -1)))

    check(run, f32(N, 2), CHOICES)


def test_gradient_of_a_branch_inside_a_loop_is_refused():
    function = gradient_of(lambda x, i: repeated(lambda y: FUNCTIONS["cond"](y, i), x))
    refused(function, f32(N, 2), CHOICES, match="a list cannot hold")


def test_loop_that_reads_an_optional_once_it_is_filled():
    def run(x, count):
        def step(i, total, last):
            total = tf.cond(last.has_value(), lambda: total + last.get_value(), lambda: total)
            return i + 1, total, tf.experimental.Optional.from_value(total * 2)

        state = [0, x, tf.experimental.Optional.empty(tf.TensorSpec([None, 2]))]
        return tf.while_loop(lambda i, *_: i <= count, step, state)[1]

    check(run, f32(N, 2), CHOICES)


def test_second_derivative_is_refused():
    function = gradient_of(lambda x, i: gradient_of(FUNCTIONS["cond"])(x, i)[1])
    refused(function, f32(N, 2), CHOICES, match="second derivative")
