"""Writes an archive of tiny models with whichever Keras is installed, and of what that Keras computes for them.

    python write_models.py keras|tf.keras|tensorflowjs ARCHIVE.tar.xz

The archives beside this file are named after the releases that wrote them, on a CPU:
    keras-2.*       Python 3.7, tensorflow 1.15.5, h5py 2.10
    tensorflow-*    Its own tf.keras; Python 3.7 up to 2.3, then 3.11
    keras-3.*       Python 3.11, tensorflow 2.19
    tensorflowjs-*  Python 3.11, tensorflow 2.19, tf_keras 2.19; tensorflowjs without its dependencies
"""

import importlib
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf

WRITER = sys.argv[1]
k = tf.keras if WRITER == "tf.keras" else importlib.import_module("tf_keras" if WRITER == "tensorflowjs" else "keras")
layers = k.layers
IS_KERAS3 = WRITER == "keras" and k.__version__.startswith("3")
IS_STANDALONE = WRITER == "keras" and not IS_KERAS3
RELEASE = tuple(int(part) for part in (k if WRITER == "keras" else tf).__version__.split(".")[:2])
rng = np.random.RandomState(0)


def draw(*shape):
    """Few distinct values, so that the archive is small."""
    return (rng.randint(-6, 7, shape) / 8).astype(np.float32)


def convolutions():
    x = layers.Input((5, 6, 2))
    y = layers.Activation("relu")(layers.BatchNormalization()(layers.Conv2D(2, 3, strides=2, padding="same")(x)))
    y = layers.Conv2DTranspose(2, 2, strides=2)(layers.SeparableConv2D(2, 2)(y))
    outputs = [layers.Flatten()(layers.MaxPooling2D()(y)), layers.UpSampling2D()(y)]
    if not IS_STANDALONE or RELEASE >= (2, 2):
        outputs.append(layers.UpSampling2D(interpolation="bilinear")(y))
    if hasattr(layers, "RandomCrop"):
        outputs += [layers.RandomCrop(2, 3)(x), layers.Discretization([0.1, 0.3])(x)]
    if IS_KERAS3:
        outputs.append(layers.ReLU()(layers.Conv2DTranspose(1, 3, strides=2, output_padding=1)(y)))
    return k.models.Model(x, outputs), [draw(2, 5, 6, 2)]


def recurrent():
    x = layers.Input((None, 2))
    y = layers.GRU(2, recurrent_activation="hard_sigmoid", return_sequences=True)(x)
    y, h, c = layers.LSTM(2, return_sequences=True, return_state=True)(y)
    both = layers.Bidirectional(layers.LSTM(1, return_sequences=True))(y)
    outputs = [layers.TimeDistributed(layers.Dense(1))(both), layers.LSTM(2)(x, initial_state=[h, c])]
    return k.models.Model(x, outputs), [draw(2, 4, 2) * 4]


def masks():
    inputs = [layers.Input(batch_shape=(2, 4), dtype="int32") for _ in range(2)]
    embedding = layers.Embedding(5, 2, mask_zero=True)
    x, y = map(embedding, inputs)
    merged = [kind()([x, y]) for kind in (layers.Add, layers.Multiply, layers.Maximum, layers.Concatenate)]
    outputs = [layers.SimpleRNN(1, return_sequences=True)(z) for z in merged]
    outputs.append(layers.Bidirectional(layers.GRU(1, return_sequences=True))(x))
    outputs.append(layers.GRU(1, return_sequences=True)(y, initial_state=layers.GRU(1)(x)))
    if hasattr(layers, "MultiHeadAttention"):
        attended = layers.MultiHeadAttention(1, 2)(x, y)
        outputs += [attended, layers.GlobalAveragePooling1D()(layers.Add()([x, attended]))]
        outputs.append(layers.MultiHeadAttention(1, 2, dropout=0.1)(attended, attended))
        outputs.append(layers.MultiHeadAttention(1, 2, dropout=0.1)(x, x))
    if hasattr(layers, "CategoryEncoding"):
        outputs.append(layers.CategoryEncoding(5, "one_hot")(layers.Reshape((1,), dtype="int32")(inputs[0][:, 0])))
    tokens = [np.int32([[3, 0, 4, 0], [1, 2, 0, 4]]), np.int32([[3, 1, 0, 0], [1, 0, 0, 2]])]
    return k.models.Model(inputs, outputs), tokens


def sequential():
    frozen = layers.Dense(2, trainable=False, input_shape=(2,))
    inner = k.models.Sequential([frozen, layers.BatchNormalization(), layers.Dense(2, activation="hard_sigmoid")])
    return k.models.Sequential([layers.Dense(2, input_shape=(3,)), inner, layers.Dense(2)]), [draw(2, 3)]


def nested():
    x, a = layers.Input((2,)), layers.Input((2,))
    shared = layers.Dense(2)
    tower = k.models.Model(a, layers.Dense(2)(layers.BatchNormalization()(layers.Dense(2)(a))))
    stack = k.models.Sequential([layers.BatchNormalization(input_shape=(2,)), layers.Dense(2)])
    stack.trainable = False
    return k.models.Model(x, shared(stack(tower(tower(shared(x)))))), [draw(2, 2)]


def operators():
    x = layers.Input((3, 4))
    y = (x * 2 + 1)[:, 1:, ::2] / 3 - x[:, :2, 1:3]
    if IS_KERAS3:
        ops = k.ops
        outputs = [ops.mean(ops.concatenate([y, -y], 2), 1), ops.transpose(ops.reshape(x, (-1, 2, 6)), (0, 2, 1))]
        return k.models.Model(x, [y, ops.take(x, [1, -1], axis=2), *outputs]), [draw(2, 3, 4)]
    image = tf.expand_dims(x, -1)
    outputs = [
        tf.reduce_mean(tf.concat([y, tf.exp(y)], 2), axis=1),
        tf.transpose(tf.reshape(x, tf.stack([tf.shape(x)[0], 2, -1])), perm=[0, 2, 1]),
        tf.nn.softmax(tf.matmul(x, x, transpose_b=True))[:, 0, None],
        tf.squeeze(tf.image.resize(tf.pad(image, [[0, 0], [1, 0], [0, 1], [0, 0]]), (2, 3)), axis=[3]),
        tf.stack(tf.split(tf.minimum(tf.nn.leaky_relu(x), 0.5), 2, axis=2), axis=1),
        tf.cast(tf.argmax(x + np.float32([0.01, 0.02, 0.03, 0.04]), axis=2), tf.float32) * 0.5,
    ]
    return k.models.Model(x, [y, *outputs]), [draw(2, 3, 4)]


def save(model, stem):
    suffixes = [".h5", ".keras"] if IS_KERAS3 or (not IS_STANDALONE and RELEASE >= (2, 12)) else [".h5"]
    # Keras 3.0 fails to write HDF5 if a layer has two weights of one name.
    if RELEASE == (3, 0) and any(len({w.name for w in layer.weights}) < len(layer.weights) for layer in model.layers):
        suffixes = [".keras"]
    for suffix in suffixes:
        # TensorFlow 2.12 takes ".keras" for HDF5 unless it is told otherwise.
        model.save(stem + suffix, **({"save_format": "keras_v3"} if suffix == ".keras" and not IS_KERAS3 else {}))


def save_for_tensorflowjs(model, stem):
    """From each format. The weights survive float16 exactly."""
    for unused in ("tensorflow_decision_forests", "tensorflow_hub", "tensorflowjs.converters.jax_conversion"):
        sys.modules[unused] = mock.Mock()
    from tensorflowjs.converters import convert

    with tempfile.TemporaryDirectory() as scratch:
        save(model, scratch + "/model")
        for suffix, flags in ((".h5", ["keras", "--quantize_float16=*"]), (".keras", ["keras_keras"])):
            paths = [scratch + "/model" + suffix, stem + suffix + ".tfjs"]
            convert(["--input_format", *flags, "--output_format", "tfjs_layers_model", *paths])


def main():
    builders = [convolutions, recurrent, masks, sequential, nested] + ([] if IS_STANDALONE else [operators])
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for build in builders:
            model, inputs = build()
            for weight in model.weights:
                values = draw(*map(int, weight.shape)) + ("variance" in weight.name)
                weight.assign(values) if IS_KERAS3 else k.backend.set_value(weight, values)
            stem = str(folder / build.__name__)
            (save_for_tensorflowjs if WRITER == "tensorflowjs" else save)(model, stem)
            given = inputs if len(inputs) > 1 else inputs[0]
            outputs = model(given, training=False) if IS_KERAS3 else model.predict(given, batch_size=2, verbose=0)
            np.savez(stem + ".inputs.npz", *inputs)
            np.savez(stem + ".outputs.npz", *(outputs if isinstance(outputs, (list, tuple)) else [outputs]))
        with tarfile.open(sys.argv[2], "w:xz") as archive:
            for path in sorted(folder.iterdir()):
                archive.add(path, path.name)


if __name__ == "__main__":
    main()
