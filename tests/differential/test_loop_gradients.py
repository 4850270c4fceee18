"""Gradients through loops, as saliency maps of recurrent models take them, and the list ops that they need."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from harness import N, T, check, f32, given, refused

raw = tf.raw_ops


def gradient_of(function):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return tape.gradient(y, x)

    return gradient


def repeated(step, count, x):
    return tf.while_loop(lambda i, _: i < count, lambda i, y: (i + 1, step(y)), [0, x])[1]


FUNCTIONS = {
    "while": lambda x: repeated(lambda y: tf.sin(y) * x, tf.shape(x)[0], x),
    "nested_while": lambda x: repeated(lambda y: repeated(lambda z: tf.sin(z) * y, 2, y), tf.shape(x)[0], x),
    "map": lambda x: tf.map_fn(tf.sin, x),
    "scan": lambda x: tf.scan(lambda total, row: tf.sin(total) * row, x),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradient(name):
    check(gradient_of(FUNCTIONS[name]), f32(N, 2), opsets=(13, 18))


@pytest.mark.parametrize("k", [tf_keras, keras], ids=["keras2", "keras3"])
def test_gradient_of_a_recurrent_layer(k):
    layer = k.layers.LSTM(3, return_sequences=True)
    layer(tf.zeros([1, 2, 2]))
    weights = [weight if k is tf_keras else weight.value for weight in layer.weights]
    check(gradient_of(layer), f32(N, T, 2), track=weights)


def list_with(x, positions):
    """Four elements, of which those at `positions` are ever longer pieces of x."""
    handle = raw.TensorListReserve(element_shape=[-1, 2], num_elements=4, element_dtype=tf.float32)
    for position in positions:
        handle = raw.TensorListSetItem(input_handle=handle, index=position, item=x[: position + 1])
    return handle


def concatenated(handle, leading_dims=()):
    dims = np.array(leading_dims, np.int64)
    return raw.TensorListConcatV2(
        input_handle=handle, element_shape=[-1, 2], leading_dims=dims, element_dtype=tf.float32
    )


def test_sums_and_zeros_of_lists():
    def run(x, i):
        total = tf.add_n([list_with(x, [0, i, 2]), list_with(x * 3, [2, 3]), list_with(x, [])])
        rows = raw.TensorListFromTensor(tensor=x, element_shape=[2])
        doubled = tf.add_n([rows, raw.ZerosLike(x=rows), rows])
        stacked = raw.TensorListStack(input_handle=doubled, element_shape=[2], element_dtype=tf.float32)
        return *concatenated(total), *concatenated(raw.ZerosLike(x=total)), stacked

    check(run, f32(N + 4, 2), given(np.int32(1)))


def test_concatenation_takes_the_sizes_of_unwritten_elements():
    check(lambda x: list(concatenated(list_with(x, [1, 2]), [5, 2, 3, 0])), f32(N + 4, 2))


def test_sums_and_zeros_leave_elements_unwritten():
    def run(x):
        def partly_filled(rows, positions):
            return raw.TensorListScatterV2(tensor=rows, indices=positions, element_shape=[-1, 2], num_elements=4)

        first, second = partly_filled(x, [2, 0]), partly_filled(x * 3, [1, 2])
        zeros = concatenated(raw.ZerosLike(x=first), [3, 1, 3, 5])
        return *zeros, *concatenated(tf.add_n([first, second]), [3, 3, 3, 1])

    check(run, f32(2, 3, 2))


def nested(inner_lists, index):
    outer = raw.EmptyTensorList(element_shape=tf.constant([], tf.int32), max_num_elements=-1, element_dtype=tf.variant)
    for inner in inner_lists:
        outer = raw.TensorListPushBack(input_handle=outer, tensor=inner)
    inner = raw.TensorListGetItem(input_handle=outer, index=index, element_shape=-1, element_dtype=tf.variant)
    return raw.TensorListStack(input_handle=inner, element_shape=-1, element_dtype=tf.float32)


def test_list_of_lists_of_different_lengths():
    def run(x, index):
        return nested([raw.TensorListFromTensor(tensor=rows, element_shape=[2]) for rows in (x, x[1:] * 2)], index)

    check(run, f32(N + 1, 2), given(np.int32(0), np.int32(1), np.int32(1)))


def test_list_of_uneven_lists_is_refused():
    refused(lambda x: nested([list_with(x, [0, 1])], 0), f32(5, 2), match="tensors of one shape")
