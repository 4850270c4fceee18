"""Builds missing models, each in its own process: Keras 2 and 3 stay apart, and memory is returned."""

import importlib
import shutil
import sys
from pathlib import Path

from zoo import process
from zoo.catalog import BY_NAME, Model


def ensure(model: Model, zoo: Path, python: Path = Path(sys.executable)) -> bool:
    """Returns whether zoo/NAME now holds the model. The folder appears only once it is complete."""
    folder = zoo / model.name
    if folder.exists():
        return True
    process.log(f"building {model.name}")
    partial = zoo / f"{model.name}.partial"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    run = process.measure([python, "-m", "zoo.build", model.name, partial], partial / "build.log")
    if run.error:
        process.log(f"cannot build {model.name}: {run.error} (see {partial / 'build.log'})")
        return False
    partial.rename(folder)
    return True


if __name__ == "__main__":
    wanted = BY_NAME[sys.argv[1]]
    importlib.import_module(f"zoo.{wanted.builder}").build(wanted, Path(sys.argv[2]))
