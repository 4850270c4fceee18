"""Checks for old ops, which TensorFlow no longer builds or runs."""

import tempfile
from pathlib import Path

from .checks import verify
from .models import trace


def check_edited(fn, inputs, node_name, edit):
    """Converts fn's graph after `edit` has respelled one node, and expects what fn computes."""
    with tempfile.TemporaryDirectory() as folder:
        model = trace(fn, inputs, Path(folder))
        edit(next(node for node in model.graph_def.node if node.name == node_name))
        (Path(folder) / "graph.pb").write_bytes(model.graph_def.SerializeToString())
        verify(model, inputs)
