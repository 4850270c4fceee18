"""The batch command."""

import json
import os
import shutil
import subprocess
import sys
import time
import xml.etree.ElementTree as ET

import onnx
import pytest
import tensorflow as tf

from harness import binary, run_cli
from harness.cli_models import EXAMPLE, save_graph


@pytest.fixture
def zoo(tmp_path):
    folder = tmp_path / "zoo"
    (folder / "math").mkdir(parents=True)
    shutil.copytree(EXAMPLE, folder / "vision" / "net")
    save_graph(folder / "math" / "net.pb", tf.exp, x=[None])
    save_graph(folder / "math" / "other.pb", tf.sin, x=[None])
    (folder / "README.md").write_text("not a model")
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def batch(source, out, *flags):
    """Returns the process's result, and its report."""
    report = out.with_name("report.json")
    report.unlink(missing_ok=True)
    result = run_cli(["batch", source, "--output-dir", out, "--report", report, *flags])
    return result, json.loads(report.read_text()) if report.exists() else None


def statuses(report):
    return {model["output"]: model["status"] for model in report["models"]}


def written(out):
    return sorted(str(path.relative_to(out)) for path in out.rglob("*.onnx"))


ALL = ["math/net.pb.onnx", "math/other.pb.onnx", "vision/net.onnx"]


def test_outputs_mirror_the_tree(zoo, out):
    result, _ = batch(zoo, out, "--opset", "13")
    assert result.returncode == 0
    assert written(out) == ALL
    assert onnx.load(out / ALL[0]).opset_import[0].version == 13
    assert "\r" not in result.stderr and "\033" not in result.stderr + result.stdout


def test_a_second_run_converts_only_what_changed(zoo, out):
    batch(zoo, out)
    os.utime(zoo / "math" / "other.pb")
    assert batch(zoo, out)[1]["skipped"] == 3
    save_graph(zoo / "math" / "net.pb", tf.cos, x=[None])
    (out / "vision" / "net.onnx").unlink()
    assert list(statuses(batch(zoo, out)[1]).values()) == ["converted", "skipped", "converted"]
    assert batch(zoo, out, "--opset", "17")[1]["converted"] == 3
    assert batch(zoo, out, "--opset", "17", "--force")[1]["converted"] == 3


def test_a_bad_model_costs_only_itself(zoo, out, tmp_path):
    for name in "a.pb", "<b>&\x1b.pb":
        save_graph(zoo / name, tf.linalg.sqrtm, x=[2, 2])
    (zoo / "page.pb").write_text("<!DOCTYPE html><html></html>")
    result, report = batch(zoo, out, "--junit", tmp_path / "junit.xml")
    assert (result.returncode, report["converted"], report["failed"]) == (1, 3, 3)
    assert report["blocking_ops"] == [{"op": "MatrixSquareRoot", "models": 2}]
    assert "2  MatrixSquareRoot" in result.stdout and "\x1b" not in result.stdout
    assert written(out) == ALL
    assert len(ET.parse(tmp_path / "junit.xml").findall(".//failure")) == 3


def test_shards_split_the_zoo_under_gnu_parallel(zoo, out):
    shard = [binary(), "batch", zoo, "--output-dir", out, "--shard", "{}/2", "--report", out.parent / "{}.json"]
    parallel = shutil.which("parallel", path=f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    subprocess.run(
        [parallel, "--will-cite", *shard, ":::", "1", "2"],
        check=True,
        env={"PATH": f"{os.path.dirname(parallel)}:{os.environ['PATH']}", "HOME": str(out.parent)},
    )
    parts = [statuses(json.loads((out.parent / f"{i}.json").read_text())) for i in (1, 2)]
    assert sorted([*parts[0], *parts[1]]) == written(out) == ALL


def test_a_killed_run_resumes(zoo, out):
    for i in range(20):
        shutil.copy(zoo / "math" / "net.pb", zoo / f"copy{i}.pb")
    with subprocess.Popen([binary(), "batch", zoo, "-o", out, "--jobs", "1"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.kill()
    time.sleep(0.1)
    for path in out.glob("*.onnx"):
        onnx.checker.check_model(path)
    _, report = batch(zoo, out)
    assert report["skipped"] >= 1 and report["skipped"] + report["converted"] == 23
    assert not list(out.rglob("*.work"))


def test_the_memory_limit_fails_a_model(zoo, out):
    result, report = batch(zoo, out, "--memory-limit", "1", "--timeout", "60")
    assert (result.returncode, report["failed"], written(out)) == (1, 3, [])


def test_a_version_1_manifest_gives_each_model_its_options(zoo, out):
    manifest = {
        "version": 1,
        "options": {"opset": 15},
        "models": [
            "vision/net/",
            {"path": "math/net.pb", "output": "exp.onnx", "options": {"opset": 11, "rename_inputs": ["value"]}},
        ],
    }
    (zoo / "zoo.json").write_text("\ufeff" + json.dumps(manifest, indent=1), newline="\r\n")
    assert batch(zoo / "zoo.json", out, "--opset", "20")[0].returncode == 0
    assert onnx.load(out / "vision" / "net.onnx").opset_import[0].version == 15
    exp = onnx.load(out / "exp.onnx")
    assert (exp.opset_import[0].version, exp.graph.input[0].name) == (11, "value")


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ({"models": ["a"]}, '"version": 1'),
        ({"version": 2, "models": ["a"]}, '"version": 1'),
        ({"version": 1, "model": []}, "unknown key 'model'"),
        ({"version": 1, "models": ["a", {"path": "b", "options": {"opsett": 9}}]}, "model 2: unknown option 'opsett'"),
        ({"version": 1, "models": [{"path": "a", "options": {"fp16": "no"}}]}, "true or false"),
        ({"version": 1, "models": [{"path": "a", "output": "../a.onnx"}]}, "inside the output folder"),
        ({"version": 1, "models": ["a", "./a"]}, "two models"),
    ],
)
def test_a_wrong_manifest_stops_the_batch_before_it_starts(tmp_path, out, manifest, message):
    (tmp_path / "zoo.json").write_text(json.dumps(manifest))
    result, _ = batch(tmp_path / "zoo.json", out)
    assert result.returncode == 2
    assert message in result.stderr
    assert not out.exists()
