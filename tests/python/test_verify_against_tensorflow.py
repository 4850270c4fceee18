"""python -m tf2onnx_cpp verify"""

import contextlib
import functools
import re

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
import tf_keras

import tf2onnx_cpp
from harness import N, c64, convert, f32, models, string, tflite_models
from harness.cli_models import EXAMPLE, save_graph
from harness.transformer_layers import weights
from tf2onnx_cpp._value_map import nodes_of
from tf2onnx_cpp._verify import main


@pytest.fixture
def verify(tmp_path, capsys):
    """Converts a model, applies `damage` to its graph, and returns the exit code and all output."""

    def run(source, damage=None, flags=(), convert_flags=(), mapped=False):
        path = tmp_path / "model.onnx"
        map_flags = ["--value-map", tmp_path / "map.json"] if mapped else []
        assert convert([source, *convert_flags, *map_flags, "-o", path]).returncode == 0
        if damage:
            model = onnx.load(path)
            damage(model.graph)
            onnx.save(model, path)
        code = main([str(source), str(path), *map(str, [*flags, *map_flags])])
        return code, "".join(capsys.readouterr())

    return run


def scale_weight(op, position):
    def damage(graph):
        node = [node for node in nodes_of(graph) if node.op_type == op][position]
        graphs = [graph, *(attribute.g for each in nodes_of(graph) for attribute in each.attribute)]
        weight = next(each for scope in graphs for each in scope.initializer if each.name == node.input[1])
        weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight) * 1.5, weight.name))

    return damage


def replace_op(old, position, new):
    def damage(graph):
        [node for node in nodes_of(graph) if node.op_type == old][position].op_type = new

    return damage


@pytest.mark.parametrize(
    ("shape", "expected_code", "message"), [([1, 0], 5, "cannot run"), ([0, 32], 0, "only one size")]
)
def test_size_that_was_baked_in(verify, tmp_path, shape, expected_code, message):
    def bake(graph):
        graph.initializer.append(onnx.numpy_helper.from_array(np.int64(shape), "baked"))
        graph.node[-1].output[0] = "any"
        graph.node.append(onnx.helper.make_node("Reshape", ["any", "baked"], ["y:0"]))

    code, text = verify(save_graph(tmp_path / "m.pb", tf.exp, x=[None, None]), bake)
    assert (code, message in text) == (expected_code, True), text


def test_intact_model_passes_at_two_sizes(verify):
    code, text = verify(EXAMPLE)
    assert code == 0 and "float32[1,28,28,1]" in text and "float32[3,28,28,1]" in text, text


def test_standard_output_on_a_full_disk(verify):
    with open("/dev/full", "w") as full, contextlib.redirect_stdout(full):
        code, text = verify(EXAMPLE)
    assert code == 4 and "standard output" in text, text


def blamed(result):
    """The name of the node that a failed verification names first."""
    code, text = result
    assert code == 5, text
    match = re.search(r"the first \w+ \w+ whose value differs is '(.*?)' \(", text)
    assert match, text
    return match[1]


def layers_and_loop(x):
    x = tf.nn.relu(tf.nn.conv2d(x, weights(3, 3, 2, 4), 1, "SAME", name="conv"))
    x = tf.nn.conv2d(x, weights(1, 1, 4, 4), 1, "SAME", name="folded")
    x = tf.reduce_mean(tf.multiply(x, 1 + weights(4), name="scaled"), [1, 2])
    x = tf.multiply(x, tf.clip_by_value(x + 3, 0, 6) / 6, name="hard_swish")

    def step(i, state):
        state = tf.matmul(tf.cos(state), weights(4, 4), name="product")
        return i + 1, tf.cond(i < 2, lambda: state * 2, lambda: tf.sin(state, name="late") * 3)

    return x + tf.while_loop(lambda i, _: i < 4, step, [0, x])[1]


@pytest.mark.parametrize(
    "write",
    [models.trace, functools.partial(models.trace, saved_model=True), models.build_v1],
    ids=["graph_def", "saved_model", "tensorflow_1"],
)
def test_names_a_damaged_weight_fused_node_and_loop_body(verify, write, tmp_path):
    source = write(layers_and_loop, [f32(1, 4, 4, 2)], tmp_path).args[1]
    assert verify(source)[0] == 0
    assert blamed(verify(source, scale_weight("Conv", 0))) == "conv"
    result = verify(source, scale_weight("Conv", 1))
    assert blamed(result) == "scaled" and "in doubt: 'folded'\n" in result[1], result[1]
    assert blamed(verify(source, replace_op("HardSwish", 0, "Relu"))) == "hard_swish"
    assert blamed(verify(source, scale_weight("MatMul", 0))) == "while/product"
    assert blamed(verify(source, replace_op("Sin", 0, "Tanh"))) == "while/cond/late"


@pytest.mark.parametrize(
    ("damage", "node"),
    [
        (scale_weight("Conv", 1), "conv2d_1_2/"),
        (replace_op("Relu", 0, "Abs"), "re_lu_1/Relu"),
        (scale_weight("Gemm", 0), "dense_1/BiasAdd"),
    ],
)
def test_names_a_node_of_an_exported_keras_model(verify, damage, node):
    assert node in blamed(verify(EXAMPLE, damage))


def test_names_a_tflite_tensor(verify, tmp_path):
    source = models.trace(layers_and_loop, [f32(1, 4, 4, 2)], tmp_path, saved_model=True).args[1]
    path = tmp_path / "model.tflite"
    path.write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(source)).convert())
    assert verify(path)[0] == 0
    assert "conv" in blamed(verify(path, scale_weight("Conv", 0))).split(";")
    assert blamed(verify(path, replace_op("Cos", 0, "Tanh"))) == "while/Cos"
    assert blamed(verify(path, replace_op("Sin", 0, "Tanh"))) == "while/cond/late"


def test_names_the_iteration(verify, tmp_path):
    def count(x):
        return tf.while_loop(lambda i, _: i < 5, lambda i, y: (i + 1, tf.abs(y, name="step") - 1), [0, x])[1]

    source = save_graph(tmp_path / "graph.pb", count, x=[1])
    np.savez(tmp_path / "sample.npz", x=[1.5])
    result = verify(source, replace_op("Abs", 0, "Relu"), ["--data", tmp_path / "sample.npz"])
    assert blamed(result).endswith("step") and "inside: 'while'\n  when: run 1, evaluation 3" in result[1], result[1]


@pytest.mark.parametrize("flags", [["--no-optimize"], ["--inputs=x:0[2,3]"], ["--opset=9"]], ids=" ".join)
def test_converting_again_finds_common_flags(verify, flags, tmp_path):
    def fn(x):
        return tf.sin(tf.reshape(x, [tf.shape(x)[0] * 3]) * 2 * 3, name="sine")

    source = save_graph(tmp_path / "graph.pb", fn, x=[None, 3])
    assert blamed(verify(source, replace_op("Sin", 0, "Cos"), convert_flags=flags)) == "sine"


def test_renamed_and_transposed_ports_need_the_map(verify, tmp_path):
    def fn(x, other):
        return tf.sin(tf.nn.conv2d(x, weights(1, 1, 3, 3), 1, "SAME"), name="sine") + other

    source = save_graph(tmp_path / "graph.pb", fn, x=[1, 3, 3, 3], other=[3])
    flags = ["--rename-inputs=a,b", "--rename-outputs=c", "--inputs-as-nchw=a", "--outputs-as-nchw=c"]
    code, text = verify(source, convert_flags=flags)
    assert code == 2 and "give --value-map" in text, text
    assert verify(source, convert_flags=flags, mapped=True)[0] == 0
    assert blamed(verify(source, replace_op("Sin", 0, "Cos"), convert_flags=flags, mapped=True)) == "sine"
    code, text = verify(source, convert_flags=["--inputs-as-nchw=x"])
    assert code == 5 and "no node can be named" in text, text


@pytest.mark.parametrize("kind", ["graph_def", "saved_model", "tflite"])
def test_cuts(verify, kind, tmp_path):
    def fn(x):
        return tf.exp(tf.cos(tf.sin(tf.tanh(x, name="start"), name="sine"), name="end"))

    source = models.trace(fn, [f32(2, 3)], tmp_path, saved_model=kind != "graph_def").args[1]
    if kind == "tflite":
        contents = tf.lite.TFLiteConverter.from_saved_model(str(source)).convert()
        (source := tmp_path / "model.tflite").write_bytes(contents)
    cut = {"convert_flags": ["--inputs=start[2,3]", "--outputs=end"], "mapped": True}
    code, text = verify(source, **cut)
    assert code == 0, text
    assert blamed(verify(source, replace_op("Sin", 0, "Tanh"), **cut)) == "sine"


def test_parsed_inputs(verify, tmp_path):
    def fn(records):
        features = tf.io.parse_example(records, {name: tf.io.FixedLenFeature([2], tf.float32) for name in "ab"})
        return tf.sin(features["a"], name="sine") - features["b"]

    source = models.trace(fn, [string(N)], tmp_path, saved_model=True).args[1]
    parsed = {"convert_flags": ["--parsed-inputs"], "mapped": True}
    code, text = verify(source, **parsed)
    assert code == 0, text
    assert blamed(verify(source, replace_op("Sin", 0, "Cos"), **parsed)) == "sine"


def test_a_map_of_another_model(verify, tmp_path):
    assert verify(EXAMPLE, convert_flags=["--no-optimize"], mapped=True)[0] == 0
    code, text = verify(EXAMPLE, flags=["--value-map", tmp_path / "map.json"])
    assert code == 2 and "of another model" in text, text
    for contents in '{"version": 2}', '{"version": 1}', "[]", "{":
        (tmp_path / "map.json").write_text(contents)
        code, text = verify(EXAMPLE, flags=["--value-map", tmp_path / "map.json"])
        assert code == 3 and "cannot read the value map" in text, text


def test_graph_def_with_a_healthy_branch(verify, tmp_path):
    def branches(x):
        flat = tf.reshape(x, [tf.shape(x)[0], -1])
        return tf.tanh(flat * 2, name="healthy") + tf.sin(tf.exp(flat), name="damaged")

    path = save_graph(tmp_path / "graph.pb", branches, x=[None, None, 2])
    np.savez(tmp_path / "sample.npz", x=np.linspace(0, 1, 10).reshape(1, 5, 2))
    code, text = verify(path, flags=["--data", tmp_path / "sample.npz"])
    assert code == 0 and "float32[1,5,2]" in text, text
    code, text = verify(path, replace_op("Sin", 0, "Cos"))
    assert code == 5 and "differs is 'damaged' (Sin)" in text, text


def test_keras_file(tmp_path, capsys):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, name="only")])
    tf2onnx_cpp.from_keras(model, output_path=tmp_path / "model.onnx")
    arguments = [str(tmp_path / "model.keras"), str(tmp_path / "model.onnx")]
    model.save(arguments[0])
    assert main(arguments) == 0
    model.set_weights([weight * 2 for weight in model.get_weights()])
    model.save(arguments[0])
    assert main(arguments) == 5
    assert "the first Keras layer whose value differs is 'only' (Dense)" in capsys.readouterr().err


def test_keras_cuts(verify, tmp_path):
    layers = [keras.layers.Dense(3, name=name) for name in ("first", "second", "third")]
    keras.Sequential([keras.Input((4,)), *layers]).save(source := tmp_path / "model.keras")
    assert verify(source, convert_flags=["--outputs=second"], mapped=True)[0] == 0
    assert (
        blamed(verify(source, scale_weight("MatMul", 1), convert_flags=["--outputs=second"], mapped=True)) == "second"
    )
    code, text = verify(source, convert_flags=["--inputs=first"], mapped=True)
    assert code == 2 and "cannot be cut at its input 'first'" in text, text


def test_usage_errors(verify, tmp_path):
    assert verify(EXAMPLE, flags=["--signature-def", "absent"])[0] == 2
    assert verify(EXAMPLE, flags=["--dim", "absent=3"])[0] == 2
    assert main([str(tmp_path / "absent"), str(tmp_path / "model.onnx")]) == 3


@pytest.fixture(params=["saved_model", "tflite", "keras"])
def stateful(request, tmp_path):
    if request.param == "keras":
        layers = [keras.Input(batch_shape=[2, 3, 4]), keras.layers.LSTM(5, stateful=True)]
        keras.Sequential(layers).save(tmp_path / "model.keras")
        return tmp_path / "model.keras"
    module = tf.Module()
    module.total = tf.Variable([1.0, 2.0], name="total")

    # The model's own ports look like state too.
    @tf.function(input_signature=[tf.TensorSpec([2], name="x_in")], autograph=False)
    def step(x):
        return {"x_out": module.total.assign_add(x) * 2}

    tf.saved_model.save(module, tmp_path / "saved", step)
    if request.param == "saved_model":
        return tmp_path / "saved"
    (tmp_path / "model.tflite").write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "saved")).convert())
    return tmp_path / "model.tflite"


def test_state_is_passed_from_run_to_run(verify, stateful):
    def forget_state(graph):
        name = graph.output[-1].name
        for node in graph.node:
            for values in node.input, node.output:
                values[:] = ["forgotten" if value == name else value for value in values]
        graph.node.append(onnx.helper.make_node("Identity", [graph.input[-1].name], [name]))

    for flags in [], ["--reset-state"]:
        code, text = verify(stateful, convert_flags=flags)
        assert code == 0, text
    code, text = verify(stateful, forget_state)
    assert code == 5 and text.index("  ok ") < text.index("MISMATCH"), text


@pytest.mark.parametrize("kind", ["saved_model", "tflite"])
def test_names_the_node_that_spoils_the_state(verify, kind, tmp_path):
    total = tf.Variable([1.0, 2.0], name="total")

    def step(x):
        result = tf.cos(x + total)
        total.assign(tf.sin(result, name="update"))
        return result

    source = models.trace(step, [f32(2)], tmp_path).args[1]
    if kind == "tflite":
        contents = tf.lite.TFLiteConverter.from_saved_model(str(source)).convert()
        (source := tmp_path / "model.tflite").write_bytes(contents)
    result = verify(source, replace_op("Sin", 0, "Abs"))
    assert blamed(result) == "update" and result[1].index("  ok ") < result[1].index("MISMATCH"), result[1]


def test_names_a_stateful_keras_layer(verify, tmp_path):
    layers = [keras.layers.Dense(4), keras.layers.GRU(5, stateful=True, name="memory"), keras.layers.Dense(2)]
    keras.Sequential([keras.Input(batch_shape=[2, 1, 4]), *layers]).save(source := tmp_path / "model.keras")

    def ignore_state(graph):
        next(node for node in graph.node if node.op_type == "GRU").input[5] = ""

    result = verify(source, ignore_state)
    assert blamed(result) == "memory" and "when: run 2" in result[1], result[1]


def to_tflite(saved, **keywords):
    path = saved.with_name("model.tflite")
    path.write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(saved), **keywords).convert())
    return path


def passes(result):
    code, text = result
    assert code == 0, text


def test_complex_inputs_and_outputs(verify, tmp_path):
    def fn(z):
        return tf.transpose(z * tf.complex(tf.sin(tf.math.real(z), name="sine"), 2.0))

    source = models.trace(fn, [c64(2, 3)], tmp_path).args[1]
    passes(verify(source, convert_flags=["--complex-as-pairs"]))
    damaged = verify(source, replace_op("Sin", 0, "Cos"), convert_flags=["--complex-as-pairs"], mapped=True)
    assert blamed(damaged) == "sine"


def test_tables_assets_and_signatures(verify, tmp_path):
    (tmp_path / "words.txt").write_text("a\nb\n")
    module = tf.Module()
    lines = tf.lookup.TextFileIndex
    words = tf.lookup.TextFileInitializer(
        str(tmp_path / "words.txt"), tf.string, lines.WHOLE_LINE, tf.int64, lines.LINE_NUMBER
    )
    module.table = tf.lookup.StaticHashTable(words, -1)
    module.namesakes = [tf.Variable(value, name="same") for value in (2.0, 3.0)]
    find = tf.function(lambda x: module.table.lookup(x), [tf.TensorSpec([2], tf.string)], autograph=False)
    scale = tf.function(lambda x: x * module.namesakes[0] + module.namesakes[1], [tf.TensorSpec([2])], autograph=False)
    tf.saved_model.save(module, source := tmp_path / "saved", {"find": find, "scale": scale})
    (tmp_path / "words.txt").unlink()
    np.savez(tmp_path / "sample.npz", x=["b", "é"])
    chosen = ["--signature-def=find"]
    passes(verify(source, flags=[*chosen, "--data", tmp_path / "sample.npz"], convert_flags=chosen))
    passes(verify(source, flags=["--signature-def=scale"], convert_flags=["--signature-def=scale"]))


def test_tflite_signatures(verify, tmp_path):
    def signature(op):
        return tf.function(lambda x: {"y": tf.exp(op(x, name="inner"))}, [tf.TensorSpec([2])], autograph=False)

    tf.saved_model.save(tf.Module(), tmp_path / "saved", {"a": signature(tf.cos), "b": signature(tf.sin)})
    source = to_tflite(tmp_path / "saved")
    a, b = ["--signature-def=a"], ["--signature-def=b"]
    passes(verify(source, flags=a, convert_flags=a))
    passes(verify(source, flags=b, convert_flags=b))
    assert verify(source, flags=b, convert_flags=a)[0] == 5
    assert "inner" in blamed(verify(source, replace_op("Sin", 0, "Abs"), flags=b, convert_flags=b))
    assert verify(source, flags=["--signature-def=c"], convert_flags=a)[0] == 2


@pytest.mark.parametrize("kind", ["graph_def", "tflite"])
def test_own_ports_that_are_named_like_state(verify, kind, tmp_path):
    def step(a, h_in):
        return {"h_out": tf.sin(a + h_in, name="h_out"), "y": tf.identity(a * 2, name="y")}

    if kind == "tflite":
        function = tf.function(step, [tf.TensorSpec([2], name=name) for name in ("a", "h_in")], autograph=False)
        tf.saved_model.save(tf.Module(), tmp_path / "saved", function)
        source, flags = to_tflite(tmp_path / "saved"), ["--inputs=a,h_in", "--outputs=h_out,y"]
    else:
        with tf.Graph().as_default() as graph:
            step(*(tf.compat.v1.placeholder(tf.float32, [2], name) for name in ("a", "h_in")))
        (source := tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
        flags = ["--rename-inputs=a,h_in", "--rename-outputs=h_out,y", "--outputs=h_out:0,y:0"]
    passes(verify(source, convert_flags=flags))
    assert verify(source, replace_op("Sin", 0, "Cos"), convert_flags=flags)[0] == 5


@pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras3", "keras2"])
def test_nested_normalization_in_h5(verify, k, tmp_path):
    normalization = k.layers.Normalization()
    normalization.adapt(weights(8, 3) * 5 + 2)
    k.Sequential([k.Input((3,)), k.Sequential([k.Input((3,)), normalization])]).save(source := tmp_path / "model.h5")
    passes(verify(source))


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
def test_the_keras_that_wrote_a_file_runs_it(verify, suffix, tmp_path):
    layers = [tf_keras.Input((3,)), tf_keras.layers.Activation("hard_sigmoid")]  # Keras 3's has another slope.
    tf_keras.Sequential(layers).save(source := tmp_path / f"model{suffix}")
    passes(verify(source))


def test_keras_is_traced_as_in_predict(verify, tmp_path):
    x = keras.Input((2,), name="x")
    keras.Model(x, keras.ops.floor(x / 41.0)).save(source := tmp_path / "model.keras")
    np.savez(tmp_path / "sample.npz", x=[[41.0, 82.0]])
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})
    try:
        passes(verify(source, flags=["--data", tmp_path / "sample.npz"]))
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})


@pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras3", "keras2"])
def test_keras_outputs_go_by_layer_or_by_key(verify, k, tmp_path):
    x = k.Input((2, 3))
    steps, last = k.layers.GRU(2, return_sequences=True, return_state=True, name="a")(x)
    model = k.Model(x, {"a": k.layers.Dense(2, name="b")(last), "b": last, "c": steps})
    model.save(source := tmp_path / "model.keras")
    passes(verify(source))
    tf2onnx_cpp.from_keras(model, output_path=tmp_path / "by_key.onnx")
    assert main([str(source), str(tmp_path / "by_key.onnx")]) == 0


def test_operations_in_h5(verify, tmp_path):
    x = keras.Input((3,))
    keras.Model(x, keras.ops.relu(x[:, 1:] / 2)).save(
        source := tmp_path / "model.h5",
    )
    passes(verify(source))


def test_tflite_convolution_that_xnnpack_gets_wrong(verify, tmp_path):
    g = tflite_models.Graph()
    table = tflite_models.options("Conv2D", padding=tflite_models.SAME, strideH=1, strideW=2)
    g.op("CONV_2D", [g.floats(1, 3, 6, 2), g.weights(3, 3, 1, 2), g.weights(3)], table, shape=[1, 3, 3, 3])
    passes(verify(g.save(tmp_path)))


@pytest.mark.parametrize("padding", [tflite_models.SAME, tflite_models.VALID])
def test_tflite_transpose_conv_to_a_larger_size(verify, padding, tmp_path):
    g = tflite_models.Graph()
    x = g.input(weights(1, 3, 3, 2))
    table = tflite_models.options("TransposeConv", padding=padding, strideH=2, strideW=2)
    g.op("TRANSPOSE_CONV", [g.const([1, 11, 10, 4]), g.weights(4, 3, 3, 2), x, g.weights(4)], table)
    source = g.save(tmp_path)
    passes(verify(source))
    assert blamed(verify(source, scale_weight("ConvTranspose", 0)))


@pytest.mark.parametrize("port_type", [tf.int8, tf.float32], ids=lambda dtype: dtype.name)
def test_quantized_tflite_model_may_round_differently(verify, port_type, tmp_path):
    def layers(x):
        for index in range(4):
            x = tf.nn.conv2d(x, weights(3, 3, 8, 8), 1, "SAME", name=f"conv{index}")
            x = tf.nn.avg_pool2d(x, 2, 1, "SAME")
        return x

    converter = tf.lite.TFLiteConverter.from_saved_model(
        str(models.trace(layers, [f32(1, 16, 16, 8)], tmp_path, saved_model=True).args[1])
    )
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: [[np.random.default_rng(0).random([1, 16, 16, 8], np.float32)]]
    converter.inference_output_type = port_type
    (source := tmp_path / "model.tflite").write_bytes(converter.convert())

    def damage(graph):
        next(node for node in graph.node if node.op_type == "AveragePool").op_type = "LpPool"

    code, text = verify(source)
    assert code == 0 and "quantization steps" in text, text
    assert verify(source, flags=["--steps=0"])[0] == 5
    assert "AvgPool" in blamed(verify(source, damage))


def test_only_nan_proves_nothing(verify, tmp_path):
    source = save_graph(tmp_path / "graph.pb", lambda x: tf.sin(tf.sqrt(-1 - x * x)), x=[2])
    code, text = verify(source, replace_op("Sin", 0, "Cos"))
    assert code == 5 and "NaN" in text, text


def test_wrong_state_that_shows_only_later(verify, tmp_path):
    delayed = tf.Variable([1.0, 2.0, 3.0], name="delayed")

    def step(x):
        before = delayed.read_value()
        delayed.assign(tf.concat([before[1:], tf.sin(x, name="newest")], 0))
        return before[:1]

    source = models.trace(step, [f32(1)], tmp_path).args[1]
    passes(verify(source))
    assert blamed(verify(source, replace_op("Sin", 0, "Cos"))) == "newest"


@pytest.mark.parametrize("kind", ["keras2", "keras3", "tensorflow_1", "namesakes"])
def test_state_is_compared_with_its_variables(verify, kind, tmp_path):
    source = tmp_path / "saved"
    if kind == "tensorflow_1":
        with tf.Graph().as_default(), tf.device("/gpu:0"):
            x = tf.compat.v1.placeholder(tf.float32, [2], "x")
            y = tf.compat.v1.assign_add(tf.compat.v1.Variable([1.0, 2.0], use_resource=False), x) * 2
            with tf.compat.v1.Session(config=tf.compat.v1.ConfigProto(allow_soft_placement=True)) as session:
                session.run(tf.compat.v1.global_variables_initializer())
                tf.compat.v1.saved_model.simple_save(session, str(source), {"x": x}, {"y": y})
    elif kind == "namesakes":
        count, total = tf.Variable(1, name="same"), tf.Variable([1.0, 2.0], name="same")
        source = models.trace(lambda x: (count.assign_add(1), total.assign_add(x)), [f32(2)], tmp_path).args[1]
    else:
        k = keras if kind == "keras3" else tf_keras
        layer = k.layers.Bidirectional(k.layers.LSTM(3, stateful=True))
        k.Sequential([k.Input((3, 4), batch_size=2), layer]).export(str(source))
    code, text = verify(source)
    assert code == 0 and "_out' float32" in text, text
