"""Models that between them need every library in a package, for tools/check-packages.

package_samples.py write SAMPLES            writes them to SAMPLES/models
package_samples.py check SAMPLES CONVERTED  checks CONVERTED/NAME.onnx for each, and CONVERTED/large.zip
"""

import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

ROOT = Path(__file__).parents[2]
FOLDER_IN_ARCHIVES = "modèle-模型"
FOOTER_BYTES = 48
LOWER_CASE = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_STRING } }
       attr { key: "shape" value { shape { dim { size: 1 } } } } }
node { name: "y" op: "StringLower" input: "x" attr { key: "encoding" value { s: "utf-8" } } }
"""


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def sealed(block: bytes, compression: int) -> bytes:
    """Adds the trailer of a table's block: its compression, and the masked CRC-32C of both."""
    block += bytes([compression])
    crc = 0xFFFFFFFF
    for byte in block:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return block + (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")


def with_snappy(table: bytes) -> bytes:
    """Rewrites a checkpoint's index of one data block, with that block as a literal in Snappy's format."""
    # The footer starts with the offset of the block that follows the data.
    footer = table[-FOOTER_BYTES:]
    assert footer[0] >= 128 > footer[1]
    block = table[: (footer[0] & 127 | footer[1] << 7) - 5]
    packed = varint(len(block)) + bytes([61 << 2]) + (len(block) - 1).to_bytes(2, "little") + block
    handle = varint(0) + varint(len(packed))
    index = bytes([0, 1, len(handle), 0xFF]) + handle + bytes(4) + (1).to_bytes(4, "little")
    handles = bytes(2) + varint(len(packed) + 5) + varint(len(index))
    return sealed(packed, 1) + sealed(index, 0) + handles.ljust(FOOTER_BYTES - 8, b"\0") + footer[-8:]


def write(samples: Path) -> None:
    models = samples / "models"
    shutil.copytree(ROOT / "examples/custom_op", samples / "custom_op")
    shutil.copytree(ROOT / "testdata/example", models / "example")

    packed = shutil.copytree(models / "example", samples / FOLDER_IN_ARCHIVES)
    for kind in ("gztar", "bztar", "xztar"):
        shutil.make_archive(str(models / "example"), kind, samples, packed.name)
    zstd = ["cmake", "-E", "tar", "c", "models/example.tar.zst", "--zstd", packed.name]
    subprocess.run(zstd, cwd=samples, check=True)
    for name, method in (("deflate", zipfile.ZIP_DEFLATED), ("bzip2", zipfile.ZIP_BZIP2), ("lzma", zipfile.ZIP_LZMA)):
        with zipfile.ZipFile(models / f"example-{name}.zip", "w", method) as archive:
            for file in packed.rglob("*"):
                archive.write(file, file.relative_to(samples))

    index = shutil.copytree(models / "example", models / "snappy") / "variables/variables.index"
    index.write_bytes(with_snappy(index.read_bytes()))

    with tarfile.open(ROOT / "testdata/keras/keras-3.11.0.tar.xz") as recorded:
        recorded.extractall(samples / "keras", filter="data")
    shutil.copy(samples / "keras/sequential.h5", models / "keras.h5")
    (models / "lower.pbtxt").write_text(LOWER_CASE)


def run(model: Path, *inputs: object) -> list[object]:
    session = onnxruntime.InferenceSession(model)
    return list(session.run(None, {info.name: x for info, x in zip(session.get_inputs(), inputs, strict=True)}))


def check(samples: Path, converted: Path) -> None:
    plain = onnx.load(converted / "example.onnx").graph
    for model in [*(samples / "models").glob("example?*"), samples / "models/snappy"]:
        graph = onnx.load(converted / f"{model.name}.onnx").graph
        assert (graph.node, graph.initializer) == (plain.node, plain.initializer), f"{model.name} converts differently"

    inputs, outputs = (np.load(samples / f"keras/sequential.{kind}.npz").values() for kind in ("inputs", "outputs"))
    for actual, expected in zip(run(converted / "keras.h5.onnx", *inputs), outputs, strict=True):
        np.testing.assert_allclose(np.asarray(actual), expected, rtol=1e-4, atol=1e-5)
    np.testing.assert_array_equal(run(converted / "lower.pbtxt.onnx", np.array(["ÄЖ"], object)), [["äж"]])
    with zipfile.ZipFile(converted / "large.zip") as large:
        assert large.testzip() is None and "__MODEL_PROTO.onnx" in large.namelist()


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(Path(sys.argv[2]))
    else:
        check(Path(sys.argv[2]), Path(sys.argv[3]))
