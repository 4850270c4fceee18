"""tf2onnx, the converter that we compare with: its environment, and its cached conversions."""

import json
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from zoo import process
from zoo.catalog import Model
from zoo.process import Run

NAME = "tf2onnx"
_REQUIREMENTS = (
    "tf2onnx==1.17.0",
    "tensorflow-cpu==2.19.*",
    "tf-keras==2.19.*",
    "onnxruntime",
    "onnxslim",
    "transformers==4.49.*",  # 4.57 cannot load safetensors weights into its TensorFlow classes.
)
_FLAGS = {"": "--saved-model", ".keras": "--keras", ".h5": "--keras", ".tflite": "--tflite"}


def python(environment: Path) -> Path:
    """Returns the interpreter of the peer's virtual environment, which is created if it is missing."""
    interpreter = environment / "bin" / "python"
    unfinished = environment / "unfinished"
    if unfinished.exists() or not interpreter.exists():
        process.log(f"installing {', '.join(_REQUIREMENTS)} into {environment}")
        environment.mkdir(parents=True, exist_ok=True)
        unfinished.touch()
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([interpreter, "-m", "pip", "install", "--quiet", *_REQUIREMENTS], stdout=sys.stderr, check=True)
        unfinished.unlink()
    return interpreter


def convert(model: Model, zoo: Path, environment: Path, opset: int, remeasure: bool) -> tuple[Run, Path]:
    """Returns the measurement and the ONNX file, from an earlier run if there was one."""
    cache = zoo / model.name / f"tf2onnx_opset{opset}"
    record, output = cache / "run.json", cache / "model.onnx"
    if remeasure or not record.exists():
        interpreter = python(environment)
        process.log(f"converting {model.name} with {NAME}")
        shutil.rmtree(cache, ignore_errors=True)
        cache.mkdir()
        source = zoo / model.name / model.file
        arguments: process.Command = [_FLAGS[source.suffix], source, "--opset", str(opset), "--output", output]
        run = process.measure([interpreter, "-m", "tf2onnx.convert", *arguments], cache / "convert.log")
        record.write_text(json.dumps(asdict(run)))
    return Run(**json.loads(record.read_text())), output
