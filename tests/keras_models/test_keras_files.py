"""File formats, flags, and what is refused."""

import json

import h5py
import keras
import numpy as np
import pytest
import tf_keras

from harness import N, convert, f32, i64, run_onnx, verify
from keras_models.keras_files import VERSIONS, as_model, check_files, randomize, save

each_version = pytest.mark.parametrize("k", VERSIONS.values(), ids=VERSIONS)


def perceptron(k):
    layers = [k.Input((3,), name="x"), k.layers.Dense(4, "tanh", name="hidden"), k.layers.Dense(2, name="y")]
    return randomize(k.Sequential(layers))


def failure(path, code):
    output = path.with_name("model.onnx")
    result = convert([path, "-o", output])
    assert (result.returncode, output.exists()) == (code, False), result.describe()
    return result.stderr


@each_version
def test_convolutions_take_their_batch_norms_and_need_one_transpose(k, tmp_path):
    layers = k.layers
    block = [layers.ZeroPadding2D(), layers.Conv2D(4, 3), layers.BatchNormalization(), layers.ReLU()]
    model = k.Sequential([k.Input((6, 6, 3)), *block, layers.MaxPooling2D(), layers.Flatten(), layers.Dense(2)])
    check_files(randomize(model), [f32(N, 6, 6, 3)], tmp_path, max_ops={"Transpose": 1, "*": 6})


@each_version
def test_channels_first(k, tmp_path):
    def build(data_format):
        x = k.Input((2, 5, 6), name="x")
        y = x if data_format == "channels_first" else k.layers.Permute((2, 3, 1))(x)
        y = k.layers.Conv2D(3, 2, data_format=data_format)(y)
        y = k.layers.Conv2DTranspose(3, 2, 2, data_format=data_format)(y)
        y = k.layers.AveragePooling2D(2, data_format=data_format)(y)
        return randomize(k.Model(x, k.layers.Flatten(data_format, name="y")(y)))

    # TensorFlow has no CPU kernels for channels first.
    path = save(build("channels_first"), tmp_path / "model.keras")
    verify(as_model(build("channels_last"), path), [f32(N, 2, 5, 6)])


@each_version
def test_dtype_policies(k, tmp_path):
    layers = [k.layers.Dense(4, dtype="mixed_float16"), k.layers.Dense(2, dtype="float64")]
    model = randomize(k.Sequential([k.Input((3,)), *layers]))
    check_files(model, [f32(N, 3, lo=-1, hi=1)], tmp_path, rtol=1e-2, atol=1e-2)


@each_version
def test_adapted_vocabulary(k, tmp_path):
    lookup = k.layers.IntegerLookup()
    lookup.adapt(np.int64([5, 5, 2, 7]))
    x = k.Input((3,), dtype="int64")
    check_files(k.Model(x, lookup(x)), [i64(N, 3, lo=0, hi=9)], tmp_path, suffixes=[".keras"])


def test_inputs_and_outputs_flags(tmp_path):
    model = perceptron(keras)
    path, output = save(model, tmp_path / "model.keras"), tmp_path / "model.onnx"
    assert convert([path, "--inputs", "x[2,3]", "--outputs", "hidden", "-o", output]).returncode == 0
    x = np.float32([[1, 2, 3], [0, -1, 1]])
    np.testing.assert_allclose(run_onnx(output, {"x": x})["hidden"], model.layers[0](x), atol=1e-5)


def test_state_as_io(tmp_path):
    x = keras.Input((2, 3), batch_size=1, name="x")
    model = randomize(keras.Model(x, keras.layers.GRU(2, stateful=True, name="y")(x)))
    path, output = save(model, tmp_path / "model.keras"), tmp_path / "model.onnx"
    assert "stateful" in convert([path, "-o", output]).warnings
    assert convert([path, "--state-as-io", "-o", output]).returncode == 0
    feeds = {"x": np.ones((1, 2, 3), np.float32), "y_state_0_in": np.zeros((1, 2), np.float32)}
    for _ in range(2):
        results = run_onnx(output, feeds)
        np.testing.assert_allclose(results["y"], model(feeds["x"]), atol=1e-5)
        feeds["y_state_0_in"] = results["y_state_0_out"]


def test_standalone_keras_with_compressed_weights(tmp_path):
    model = perceptron(tf_keras)
    layers = json.loads(model.to_json())["config"]["layers"][1:]
    layers[0]["config"]["batch_input_shape"] = [None, 3]
    with h5py.File(tmp_path / "model.h5", "w") as file:
        file.attrs["keras_version"] = np.bytes_("2.1.6")
        file.attrs["model_config"] = np.bytes_(json.dumps({"class_name": "Sequential", "config": layers}))
        for layer in model.layers:
            group = file.create_group(f"model_weights/{layer.name}")
            group.attrs["weight_names"] = np.array([weight.name.encode() for weight in layer.weights])
            for weight in layer.weights:
                group.create_dataset(weight.name, data=weight.numpy(), compression="gzip")
    described = as_model(model, tmp_path / "model.h5")
    described.inputs = ["hidden_input"]
    verify(described, [f32(N, 3)])


def test_tfjs_layers_model(tmp_path):
    layers = tf_keras.layers
    stack = [layers.Bidirectional(layers.LSTM(2, return_sequences=True)), layers.TimeDistributed(layers.Dense(2))]
    model = randomize(tf_keras.Sequential([tf_keras.Input((4, 3)), *stack]))
    weights = model.weights[::-1]
    (tmp_path / "shard.bin").write_bytes(b"".join(weight.numpy().tobytes() for weight in weights))
    entries = [{"name": w.name.removesuffix(":0"), "shape": list(w.shape), "dtype": "float32"} for w in weights]
    contents = {
        "modelTopology": {"keras_version": "2.19.0", "model_config": json.loads(model.to_json())},
        "weightsManifest": [{"paths": ["shard.bin"], "weights": entries}],
    }
    (tmp_path / "model.json").write_text(json.dumps(contents))
    verify(as_model(model, tmp_path / "model.json"), [f32(N, 4, 3)])


@each_version
@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_code_is_refused_by_name(k, suffix, tmp_path):
    class Doubler(k.layers.Layer):
        def call(self, x):
            return 2 * x

    model = k.Sequential([k.Input((3,)), k.layers.Lambda(lambda x: x + 1, name="inc"), Doubler(name="twice")])
    message = failure(save(model, tmp_path / f"model{suffix}"), 1)
    assert "'inc' (Lambda), 'twice' (Doubler)" in message
    assert "model.export(" in message


@each_version
def test_weights_alone_are_explained(k, tmp_path):
    perceptron(k).save_weights(tmp_path / "model.weights.h5")
    assert "only weights" in failure(tmp_path / "model.weights.h5", 3)


@pytest.mark.parametrize("kind", ["external link", "soft link", "external storage", "virtual"])
def test_data_elsewhere_is_not_read(kind, tmp_path):
    path = save(perceptron(tf_keras), tmp_path / "model.h5")
    name, bias = "model_weights/y/y/bias:0", np.ones(2, np.float32)
    with h5py.File(tmp_path / "other.h5", "w") as other:
        other["bias"] = bias
    with h5py.File(path, "r+") as file:
        file.move(name, "moved")
        if kind == "external link":
            file[name] = h5py.ExternalLink(tmp_path / "other.h5", "bias")
        elif kind == "soft link":
            file[name] = h5py.SoftLink("/moved")
        elif kind == "external storage":
            file.create_dataset(name, data=bias, external=str(tmp_path / "raw"))
        else:
            layout = h5py.VirtualLayout((2,), np.float32)
            layout[:] = h5py.VirtualSource(tmp_path / "other.h5", "bias", (2,))
            file.create_virtual_dataset(name, layout)
    assert "not followed" in failure(path, 3)


def test_truncated_file(tmp_path):
    path = save(perceptron(keras), tmp_path / "model.h5")
    path.write_bytes(path.read_bytes()[:3000])
    assert "truncated" in failure(path, 3)
