import numpy as np
import pytest
import tensorflow as tf

from harness import record_ops
from harness.cli_models import save_checkpoints

v1 = tf.compat.v1
X = np.random.default_rng(0).normal(size=[2, 9000]).astype(np.float32)
ENDS = ["--inputs", "x:0", "--outputs", "y:0"]


def train(folder, steps, *, partitioner=None, graph_every_step=True, **saver_options):
    """Saves a checkpoint with new weights at each step, and returns what the last one computes."""
    folder.mkdir()
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 9000], "x")
        kernel = v1.get_variable("kernel", [9000, 4], partitioner=partitioner, use_resource=False)
        y = tf.matmul(x, kernel, name="y")
        saver = v1.train.Saver(**saver_options)
        for step in steps:
            session.run(v1.global_variables_initializer())
            saver.save(session, str(folder / "ckpt"), step, write_meta_graph=graph_every_step or step == steps[0])
        return {"y:0": session.run(y, {x: X})}


def test_every_way_to_name_a_checkpoint(tmp_path, converts):
    run = tmp_path / "run"
    expected = train(run, [9, 10])
    for name in ("", "checkpoint", "ckpt-10", "ckpt-10.meta", "ckpt-10.index", "ckpt-10.data-00000-of-00001"):
        converts(["--checkpoint", run / name, *ENDS], {"x:0": X}, expected)
    (run / "checkpoint").unlink()
    converts([run], {"x:0": X}, expected)


def test_graph_written_only_once(tmp_path, converts):
    expected = train(tmp_path / "run", [1, 2], graph_every_step=False)
    converts([tmp_path / "run", *ENDS], {"x:0": X}, expected)
    (tmp_path / "run/checkpoint").unlink()
    converts([tmp_path / "run", *ENDS], {"x:0": X}, expected)


def test_a_missing_checkpoint_is_not_replaced_by_an_older_one(tmp_path, converts, rejects):
    run = tmp_path / "run"
    expected = train(run, [1])
    (run / "checkpoint").write_text('model_checkpoint_path: "ckpt-2"')
    for path in run, run / "checkpoint":
        rejects([path, *ENDS], "names 'ckpt-2', which is not there", "such as .*ckpt-1.meta")
    converts([run / "ckpt-1.meta", *ENDS], {"x:0": X}, expected)


@pytest.mark.parametrize("axis", [0, 1])
def test_partitioned_variable(axis, tmp_path, converts):
    expected = train(tmp_path / "run", [1], partitioner=v1.fixed_size_partitioner(3, axis))
    converts([tmp_path / "run", *ENDS], {"x:0": X}, expected)


def test_weights_partitioned_differently_from_the_graph(tmp_path, converts):
    train(tmp_path / "graph", [1], partitioner=v1.fixed_size_partitioner(2, axis=1))
    expected = train(tmp_path / "run", [1], partitioner=v1.fixed_size_partitioner(20, axis=0))
    (tmp_path / "graph/ckpt-1.meta").replace(tmp_path / "run/ckpt-1.meta")
    converts([tmp_path / "run", *ENDS], {"x:0": X}, expected)


def test_string_variable(tmp_path, converts):
    words = np.array(["", "a" * 200, "é"], object)
    with tf.Graph().as_default(), v1.Session() as session:
        tf.gather(tf.Variable(words), v1.placeholder(tf.int32, [None], "x"), name="y")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(tmp_path / "ckpt"))
    converts([tmp_path / "ckpt", *ENDS], {"x:0": np.int32([2, 1, 0])}, {"y:0": words[::-1]})


def test_weights_without_a_graph(tmp_path, rejects):
    prefix = tf.train.Checkpoint(weight=tf.Variable(1.0)).save(str(tmp_path / "run/ckpt"))
    for path in (prefix, prefix + ".index", tmp_path / "run"):
        rejects(["--checkpoint", path], "only weights")


def test_v1_format(tmp_path, rejects):
    train(tmp_path / "run", [1], write_version=v1.train.SaverDef.V1)
    rejects(["--checkpoint", tmp_path / "run/ckpt-1", *ENDS], "V1 format", code=1)


@pytest.mark.parametrize("op", ["Restore", "RestoreSlice"])
def test_restore_ops_of_the_first_savers(op, tmp_path, converts):
    """They read one key each. TensorFlow's kernels for them know only the V1 format, but the graph means the same."""
    save_checkpoints(tmp_path, [3])
    meta = tf.compat.v1.MetaGraphDef.FromString((tmp_path / "ckpt-3.meta").read_bytes())
    nodes = {node.name: node for node in meta.graph_def.node}
    restore = nodes["save/RestoreV2"]
    for name in restore.input[1:]:
        nodes[name].attr["value"].tensor.tensor_shape.Clear()
    restore.op, restore.attr["dt"].type = op, restore.attr.pop("dtypes").list.type[0]
    del restore.input[2 if op == "Restore" else 3 :]
    (tmp_path / "ckpt-3.meta").write_bytes(meta.SerializeToString())
    converts([tmp_path, "--outputs", "y:0"], {"x:0": np.float32([1, 2])}, {"y:0": np.float32([3, 6])})
    record_ops([op])
