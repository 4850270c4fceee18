"""Calls, ops without a value, and the nodes that become a model's inputs."""

import functools

import numpy as np
import pytest
import tensorflow as tf

from harness import Model, N, check, check_v1, f32, verify

v1 = tf.compat.v1


def test_nested_calls_with_list_outputs():
    @tf.function(autograph=False)
    def top(x):
        values, indices = tf.math.top_k(x, 2)
        return tf.split(values, 2, axis=1)[1], indices, x

    @tf.function(autograph=False)
    def twice(x):
        return top(x), top(-x)[1]

    check(twice, f32(N, 5))


def test_batch_function_is_a_call():
    check_v1(lambda x: tf.nondifferentiable_batch_function(1, 64, 1)(tf.exp)(x), f32(N, 2))


def test_ops_without_a_value_vanish():
    def noisy(x):
        checks = [tf.raw_ops.Assert(condition=tf.size(x) > 0, data=[x]), tf.print(""), tf.no_op()]
        with tf.control_dependencies(checks):
            first, second = tf.identity_n([v1.Print(x, [], first_n=0), x * 2])
        return second - tf.exp(first)

    check_v1(noisy, f32(N), max_ops={"*": 3})


def model_of(graph, folder, inputs, output, *flags):
    (folder / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())

    def run(*arrays):
        with v1.Session(graph=graph) as session:
            return session.run([output], dict(zip(inputs, arrays, strict=True)))

    args = ["--graphdef", folder / "graph.pb", "--outputs", output.name, *flags]
    return Model(args, [tensor.name for tensor in inputs], [output.name], run, graph.as_graph_def())


@pytest.mark.parametrize(
    ("flags", "is_input"),
    [
        (["--inputs", "x:0"], False),
        (["--inputs", "x:0", "--use_default", "gain"], False),
        (["--inputs", "x:0,gain:0"], True),
        (["--inputs", "x:0", "--ignore_default", "gain"], True),
    ],
)
def test_placeholder_with_default(tmp_path, flags, is_input):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None], name="x")
        gain = v1.placeholder_with_default(2.0, [], name="gain")
        y = x * gain
    count = 2 if is_input else 1
    verify(model_of(graph, tmp_path, [x, gain][:count], y, *flags), [f32(N), f32()][:count])


def test_old_graph_whose_empty_shape_means_unknown(tmp_path):
    with tf.Graph().as_default() as graph:
        a, b = v1.placeholder(tf.float32, name="a"), v1.placeholder(tf.float32, [], name="b")
        y = a * b
    model = model_of(graph, tmp_path, [a, b], y)
    model.graph_def.versions.producer = 21
    model.graph_def.node[0].attr["shape"].shape.Clear()
    model.graph_def.node[1].op = "PlaceholderV2"
    (tmp_path / "graph.pb").write_bytes(model.graph_def.SerializeToString())
    inputs = verify(model, [f32(N, 2), f32()]).graph.input
    assert [value.type.tensor_type.HasField("shape") for value in inputs] == [False, True]


def test_constant_on_the_host(tmp_path):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None], name="x")
        attrs = tf.constant(2.5).op.node_def.attr
        y = x * graph.create_op("HostConst", [], [tf.float32], attrs=dict(attrs)).outputs[0]
    verify(model_of(graph, tmp_path, [x], y), [f32(N)])


def from_iterator():
    return v1.data.Iterator.from_structure((tf.float32, tf.float32), ([None, 3], [None, 3])).get_next()


def from_synchronous_iterator():
    elements = {"output_types": [tf.float32] * 2, "output_shapes": [[None, 3]] * 2}
    iterator = tf.raw_ops.IteratorV2(shared_name="", container="", **elements)
    return tf.raw_ops.IteratorGetNextSync(iterator=iterator, **elements)


def from_handle(make):
    elements = {"output_types": [tf.float32] * 2, "output_shapes": [[None, 3]] * 2}
    return tf.raw_ops.IteratorGetNext(iterator=make(elements), **elements)


def from_one_shot_iterator():
    return v1.data.make_one_shot_iterator(v1.data.Dataset.from_tensors((tf.ones([3]), tf.ones([3])))).get_next()


def from_old_queue(op, kind=tf.raw_ops.FIFOQueue, **count):
    types = [tf.float32] * 2
    return op(handle=kind(component_types=types, shapes=[[3], [3]]), component_types=types, **count)


def queue():
    return tf.queue.FIFOQueue(9, [tf.float32, tf.float32], shapes=[[3], [3]])


@pytest.mark.parametrize(
    ("source", "dims"),
    [
        (from_iterator, [N, 3]),
        (lambda: queue().dequeue(), [3]),
        (lambda: queue().dequeue_many(2), [2, 3]),
        (lambda: queue().dequeue_up_to(9), [N, 3]),
        (from_synchronous_iterator, [N, 3]),
        (lambda: from_old_queue(tf.raw_ops.QueueDequeue), [3]),
        (lambda: from_old_queue(tf.raw_ops.QueueDequeueMany, n=2), [2, 3]),
        (lambda: from_old_queue(tf.raw_ops.QueueDequeueUpTo, n=9), [N, 3]),
        (from_one_shot_iterator, [3]),
        (lambda: from_handle(lambda types: tf.raw_ops.Iterator(shared_name="", container="", **types)), [N, 3]),
        (lambda: from_handle(lambda types: tf.raw_ops.IteratorFromStringHandle(string_handle="", **types)), [N, 3]),
        (lambda: from_handle(lambda types: tf.raw_ops.IteratorFromStringHandleV2(string_handle="", **types)), [N, 3]),
        *(
            (functools.partial(from_old_queue, getattr(tf.raw_ops, "QueueDequeue" + version), kind), [3])
            for name in ("PaddingFIFOQueue", "RandomShuffleQueue", "PriorityQueue")
            for version in ("", "V2")
            for kind in [getattr(tf.raw_ops, name + version)]
        ),
    ],
)
def test_input_pipeline_becomes_inputs(tmp_path, source, dims):
    with tf.Graph().as_default() as graph:
        a, b = source()
        y = a - b * np.float32([1, 2, 3])
    model = verify(model_of(graph, tmp_path, [a, b], y), [f32(*dims), f32(*dims)])
    declared = [dim.dim_value or None for dim in model.graph.input[1].type.tensor_type.shape.dim]
    assert declared == [None if size is N else size for size in dims]
