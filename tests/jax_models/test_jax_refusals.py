"""Modules that cannot be converted are refused by name, and damaged ones do not crash the reader."""

import json
import random
import re

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops

from harness import N, compare, convert, f32, i32, run_cli, run_onnx, u32
from jax_models.jax_checks import Program as P

UNSUPPORTED, UNREADABLE = 1, 3
SMALL = P("lax.cond(x.sum() > 0, jnp.tanh, jnp.negative, x @ weights(2, 2))", f32(N, 2))

REFUSED = {
    "lapack": (P("jnp.linalg.cholesky(x)", f32(3, 3)), "custom call 'lapack_spotrf"),
    "foreign_function": (P("jax.ffi.ffi_call('own_kernel', x)(x)", f32(3)), "custom call 'own_kernel'"),
    "foreign_function_in_a_branch": (
        P("lax.cond(x[0] > 0, jax.ffi.ffi_call('own_kernel', x), jnp.sin, x)", f32(3)),
        "'own_kernel'",
    ),
    "foreign_function_in_a_loop": (
        P("lax.fori_loop(0, y, lambda i, a: jax.ffi.ffi_call('own_kernel', a)(a), x)", f32(3), i32()),
        "'own_kernel'",
    ),
    "float8": (P("x.astype(jnp.float8_e4m3fn).astype(float)", f32(3)), "float8"),
    "generator_of_the_device": (P("lax.rng_bit_generator(x, (3,))", u32(4)), "rng_bit_generator"),
    "rounding_product": (
        P("lax.dot(x, x, precision=lax.DotAlgorithmPreset.BF16_BF16_F32)", f32(2, 2), platforms=("tpu",)),
        "algorithm",
    ),
    "bits_carried_as_floats": (
        P("lax.bitcast_convert_type(lax.bitcast_convert_type(x, jnp.float32)[::-1], jnp.int32)", i32(5)),
        "loses those that make a NaN",
    ),
    "convolution_without_a_window": (P("lax.conv(x, weights(3, 2), (), 'VALID')", f32(N, 2)), "without spatial axes"),
    "scatter_of_a_function": (P("x.at[y].apply(jnp.sin)", f32(5), i32(2)), "a scatter may"),
}


def call_of(graph_def):
    return next(node for node in graph_def.node if node.op == "XlaCallModule")


def converted(program, folder, graph_def=None):
    output = folder / "model.onnx"
    output.unlink(missing_ok=True)
    result = convert([*program.save(folder, graph_def).args, "-o", output])
    assert output.exists() == (result.returncode == 0), result.describe()
    return result


def assert_fails(result, code, pattern):
    assert result.returncode == code and re.search(pattern, result.stderr), result.describe()


@pytest.mark.parametrize("name", REFUSED)
def test_refused(name, tmp_path):
    program, pattern = REFUSED[name]
    assert_fails(converted(program, tmp_path), UNSUPPORTED, pattern)


@pytest.mark.parametrize("name", ["lapack", "float8"])
def test_module_that_the_outputs_do_not_need(name, tmp_path):
    program, pattern = REFUSED[name]
    [spec] = program.inputs
    call = call_of(program.graph_def())
    attrs = {"Sout": [spec.shape], "Tout": [tf.float32], "platforms": ["CPU"], "version": call.attr["version"].i}

    @tf.function(input_signature=[tf.TensorSpec(spec.shape, name="x")], autograph=False)
    def model(x):
        return {"loss": gen_xla_ops.xla_call_module(args=[x], module=call.attr["module"].s, **attrs)[0], "y": tf.sin(x)}

    tf.saved_model.save(tf.Module(), str(tmp_path / "model"), model)
    args = [tmp_path / "model", "-o", tmp_path / "model.onnx", "--outputs"]
    assert_fails(convert([*args, "loss"]), UNSUPPORTED, pattern)
    result = convert([*args, "y"])
    assert result.returncode == 0, result.describe()
    x = np.ones(spec.shape, np.float32)
    compare(run_onnx(tmp_path / "model.onnx", {"x": x})["y"], tf.sin(x).numpy())


@pytest.mark.parametrize("name", ["lapack", "foreign_function_in_a_branch", "rounding_product"])
def test_result_that_the_outputs_do_not_need(name, tmp_path):
    refused, _ = REFUSED[name]
    program = P(f"(jnp.sin(x), {refused.text})", *refused.inputs, platforms=refused.platforms)
    result = convert([program.save(tmp_path).args[0], "--outputs", "y0", "-o", tmp_path / "model.onnx"])
    assert result.returncode == 0, result.describe()
    x = np.ones(refused.inputs[0].shape, np.float32)
    compare(run_onnx(tmp_path / "model.onnx", {"x0:0": x})["y0:0"], tf.sin(x).numpy())


def test_unknown_op_is_named_with_the_producer(tmp_path):
    graph_def = SMALL.graph_def()
    module = call_of(graph_def).attr["module"]
    module.s, count = re.subn(rb"tanh_v\d", b"tanh_v9", module.s)
    assert count == 1
    assert_fails(converted(SMALL, tmp_path, graph_def), UNSUPPORTED, "tanh_v9.*StableHLO_v")


@pytest.mark.parametrize(
    ("edit", "pattern"),
    [
        (lambda call: setattr(call.attr["version"], "i", 3), "calling convention"),
        (lambda call: call.input.append("x0"), "2 inputs"),
        (lambda call: call.attr["Tout"].list.type.append(tf.int32.as_datatype_enum), "Tout"),
    ],
    ids=["old_version", "extra_input", "extra_output"],
)
def test_node_that_does_not_fit_its_module(edit, pattern, tmp_path):
    graph_def = SMALL.graph_def()
    edit(call_of(graph_def))
    assert_fails(converted(SMALL, tmp_path, graph_def), UNSUPPORTED, pattern)


def test_truncated_module(tmp_path):
    graph_def = SMALL.graph_def()
    module = call_of(graph_def).attr["module"]
    whole = module.s
    for length in [*range(4, len(whole), len(whole) // 12), len(whole) - 1]:
        module.s = whole[:length]
        assert_fails(converted(SMALL, tmp_path, graph_def), UNREADABLE, "truncated")


def test_damaged_module_does_not_crash(tmp_path):
    graph_def = SMALL.graph_def()
    module = call_of(graph_def).attr["module"]
    whole, rng = module.s, random.Random(0)
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] ^= 1 << rng.randrange(8)
        module.s = bytes(damaged)
        result = converted(SMALL, tmp_path, graph_def)
        assert result.returncode in (0, UNSUPPORTED, UNREADABLE), result.describe()


def test_inspect_shows_a_module_with_a_custom_call(tmp_path):
    model = P("jax.ffi.ffi_call('own_kernel', x)(x) @ weights(30, 20)", f32(2, 30)).save(tmp_path)
    (found,) = json.loads(run_cli(["inspect", *model.args, "--json"]).stdout)["signatures"]
    assert "own_kernel" in json.dumps([found["error"], found["failures"]])
    assert found["inputs"] == [{"name": "x0:0", "type": "float32", "shape": [2, 30]}]
    assert [(output["name"], output["type"]) for output in found["outputs"]] == [("y0:0", "float32")]
    assert 2400 <= found["weight_bytes"] < 2500
