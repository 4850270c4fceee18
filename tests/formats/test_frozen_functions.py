"""Frozen TF2 functions, whose conditionals have become Switch and Merge nodes with control edges between them."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tensorflow.python.grappler import tf_optimizer

from harness import record_ops

WEIGHTS = tf.Variable([1.0, 2.0, 3.0])
TABLE = tf.Variable(np.arange(12, dtype=np.float32).reshape(4, 3))
INPUTS = [np.float32(x) for x in ([1, 2, 3], [1, -2, 3], [-1, 2, 3], [-1, -2, 3])]


def asserts(x):
    tf.debugging.assert_less(x, 10.0)
    tf.debugging.assert_equal(tf.size(x), 3)
    return x * WEIGHTS


def reads_in_branches(x):
    return tf.cond(x[0] > 0, lambda: x * WEIGHTS, lambda: x - tf.gather(TABLE, 2))


def nested(x):
    return tf.cond(x[1] > 0, lambda: reads_in_branches(asserts(x)), lambda: asserts(-x))


def in_loop(x):
    return tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, tf.tanh(nested(y) - 1)), [0, x])[1]


def case(x):
    return tf.switch_case(tf.cast(x[0] > 0, tf.int32), [lambda: asserts(x), lambda: x + WEIGHTS])


def wide_case(x):
    return tf.switch_case(tf.cast(x[0] - x[1], tf.int32), [lambda: nested(x), lambda: x + WEIGHTS, lambda: -x])


def optimized(frozen):
    """With the passes that the TF.js converter runs."""
    meta = tf.compat.v1.train.export_meta_graph(graph_def=frozen.graph.as_graph_def(), graph=frozen.graph)
    meta.collection_def["train_op"].node_list.value.append(frozen.outputs[0].name)
    config = config_pb2.ConfigProto()
    config.graph_options.rewrite_options.optimizers[:] = ["pruning", "constfold", "arithmetic", "dependency"] * 2
    config.graph_options.rewrite_options.min_graph_nodes = -1
    return tf_optimizer.OptimizeGraph(config, meta)


@pytest.mark.parametrize("form", ["lowered", "inlined", "optimized", "functional"])
@pytest.mark.parametrize("model", [asserts, reads_in_branches, nested, in_loop, case, wide_case])
def test_frozen_function(tmp_path, converts, model, form):
    function = tf.function(model, autograph=False).get_concrete_function(tf.TensorSpec([None], name="x"))
    frozen = convert_variables_to_constants_v2(
        function, lower_control_flow=form != "functional", aggressive_inlining=form == "inlined"
    )
    graph = optimized(frozen) if form == "optimized" else frozen.graph.as_graph_def()
    (tmp_path / "graph.pb").write_bytes(graph.SerializeToString())
    for x in INPUTS:
        converts([tmp_path / "graph.pb", "--outputs", "Identity"], {"x:0": x}, {"Identity:0": model(tf.constant(x))})
    converts([tmp_path / "graph.pb"], {"x:0": x}, {"Identity:0": model(tf.constant(x))})
    record_ops(graph)
