"""Small models for the tests of the command line."""

import tensorflow as tf

from .converter import ROOT

EXAMPLE = ROOT / "testdata" / "example"


def save_graph(path, fn, **specs):
    """Writes fn as a GraphDef whose inputs are named after `specs`, and whose output is y:0."""
    with tf.Graph().as_default() as graph:
        inputs = [tf.compat.v1.placeholder(tf.float32, shape, name) for name, shape in specs.items()]
        tf.identity(fn(*inputs), name="y")
    path.write_bytes(graph.as_graph_def().SerializeToString())
    return path
