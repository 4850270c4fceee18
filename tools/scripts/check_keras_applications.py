"""Converts the smallest model of each keras.applications family from its files, and compares it with Keras.

Run it in the oracle environment: "$(tools/env oracle)/bin/python" tools/scripts/check_keras_applications.py
"""

import argparse
import collections
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnx
import onnxruntime

# The smallest image that each accepts.
SIZES = {
    "MobileNet": 32,
    "MobileNetV2": 32,
    "MobileNetV3Small": 32,
    "EfficientNetB0": 32,
    "EfficientNetV2B0": 32,
    "ResNet50": 32,
    "ResNet50V2": 32,
    "VGG16": 32,
    "ConvNeXtTiny": 32,
    "Xception": 71,
    "DenseNet121": 32,
    "InceptionV3": 75,
    "NASNetMobile": 32,
    "InceptionResNetV2": 75,
}


def build(name: str) -> Any:
    keras.utils.set_random_seed(0)
    size = SIZES[name]
    model = getattr(keras.applications, name)(
        weights=None, input_shape=(size, size, 3), classes=10, classifier_activation=None
    )
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if weight.name in ("gamma", "moving_variance"):
            weight.assign(rng.uniform(0.8, 1.2, weight.shape))
        elif weight.name in ("bias", "beta", "moving_mean"):
            weight.assign(rng.uniform(-0.1, 0.1, weight.shape))
    return model


def check(converter: str, path: Path, image: Any, expected: Any) -> tuple[bool, str]:
    output = path.with_suffix(".onnx")
    done = subprocess.run([converter, "convert", path, "-o", output], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        return "Python code is never run" in done.stderr, "refused: " + done.stderr.strip()[:200]
    counts = collections.Counter(node.op_type for node in onnx.load(output).graph.node)
    session = onnxruntime.InferenceSession(output)
    actual = session.run(None, {session.get_inputs()[0].name: image})[0]
    error = np.abs(actual - expected).max() / np.abs(expected).max()
    return bool(error < 1e-3), f"relative error {error:.1e}, {counts.total()} nodes, {counts['Transpose']} Transpose"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SIZES), help="models to check")
    parser.add_argument("--converter", default="build/bin/tf2onnx-cpp")
    args = parser.parse_args()
    failures = 0
    for name in args.names:
        model = build(name)
        image = np.random.default_rng(1).uniform(0, 1, (2, *model.input_shape[1:])).astype(np.float32)
        expected = np.asarray(model(image, training=False))
        for suffix in (".keras", ".h5"):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, name + suffix)
                model.save(path)
                passed, summary = check(args.converter, path, image, expected)
            failures += not passed
            print("ok  " if passed else "FAIL", path.name, summary, flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
