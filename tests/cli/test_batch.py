"""The batch command."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import time
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorflow as tf

from harness import binary, op_counts, run_cli, run_onnx
from harness.cli_models import EXAMPLE, KERNEL, save_checkpoints, save_graph, save_product, save_tfjs
from harness.processes import obey_permissions, snapshot, stalled, unreadable, wait_until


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
        save_graph(zoo / name, tf.math.special.spence, x=[2, 2])
    (zoo / "page.pb").write_text("<!DOCTYPE html><html></html>")
    result, report = batch(zoo, out, "--junit", tmp_path / "junit.xml")
    assert (result.returncode, report["converted"], report["failed"]) == (1, 3, 3)
    assert report["blocking_ops"] == [{"op": "Spence", "models": 2}]
    assert "2  Spence" in result.stdout and "\x1b" not in result.stdout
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
    (out / ".tf2onnx-0123456789abcdef.tmp").touch()  # As if it had been killed between two renames.
    _, report = batch(zoo, out)
    assert report["skipped"] >= 1 and report["skipped"] + report["converted"] == 23
    assert not [*out.rglob("*.work"), *out.rglob("*.tmp")]


def test_the_memory_limit_fails_a_model(zoo, out):
    result, report = batch(zoo, out, "--memory-limit", "1", "--timeout", "60")
    assert (result.returncode, report["failed"], written(out)) == (1, 3, [])
    assert [(blocker["kind"], blocker["models"]) for blocker in report["blockers"]] == [("memory", 3)]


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
        ('{"version": 1, "models": ["a"], "options": {}, "models": ["b"]}', "key 'models' twice"),
        ('{"version": 1, "models": [{"path": "a"}, {"path": "b", "path": "c"}]}', "key 'path' twice"),
        ({"version": 1, "models": ["a"], "options": {"opset": 11, "--opset": 13}}, "'opset' is given twice"),
    ],
)
def test_a_wrong_manifest_stops_the_batch_before_it_starts(tmp_path, out, manifest, message):
    (tmp_path / "zoo.json").write_text(manifest if isinstance(manifest, str) else json.dumps(manifest))
    result, _ = batch(tmp_path / "zoo.json", out)
    assert result.returncode == 2
    assert message in result.stderr
    assert not out.exists()


def write_manifest(folder, *models, **members):
    (folder / "zoo.json").write_text(json.dumps({"version": 1, "models": models, **members}))
    return folder / "zoo.json"


def factor_of(model):
    return run_onnx(model, {"x:0": np.float32([1])})["y:0"].item()


def test_false_in_a_manifest_overrides_the_command_line(zoo, out):
    save_product(zoo / "m.pb")
    manifest = write_manifest(zoo, "m.pb", {"path": "m.pb", "output": "full.onnx", "options": {"fp16": False}})
    assert batch(manifest, out, "--fp16")[0].returncode == 0
    assert op_counts(onnx.load(out / "m.pb.onnx"))["Cast"] == 2
    assert op_counts(onnx.load(out / "full.onnx"))["Cast"] == 0


@pytest.mark.parametrize(
    ("output", "flags"),
    [
        ("math/other.pb", []),
        ("vision/net/variables/variables.index", []),
        ("zoo.json", []),
        ("a.onnx", ["--report", "zoo.json"]),
        ("a.onnx", ["--junit", "math/net.pb", "--shard", "2/2"]),
        ("a.onnx", ["--report", "a.onnx.data"]),
        ("a.onnx", ["--report", "results", "--junit", "./results"]),
        ("new/a.onnx", ["--report", "new"]),
        ("link/other.pb.onnx", []),
    ],
)
def test_a_clash_stops_the_batch_before_it_starts(zoo, output, flags):
    (zoo / "link").symlink_to("math")
    write_manifest(zoo, {"path": "math/net.pb", "output": output}, "math/other.pb", "vision/net")
    before = snapshot(zoo)
    result = run_cli(["batch", "zoo.json", "-o", ".", *flags], cwd=zoo)
    assert result.returncode == 2 and "both name the same file" in result.stderr, result.describe()
    assert snapshot(zoo) == before


def test_an_unwritable_report_stops_the_batch_before_it_starts(zoo, out):
    assert run_cli(["batch", zoo, "-o", out, "--junit", out / "absent" / "junit.xml"]).returncode == 4
    assert written(out) == []


def test_resuming_follows_the_files_that_were_read(tmp_path, out):
    zoo = tmp_path / "zoo"
    save_checkpoints(zoo / "run", [1, 2])
    save_tfjs(zoo / "web", name="model.json.gz", pack=gzip.compress)
    save_graph(zoo / "x.onnx.pb", lambda x: 2 * x, x=[None])
    (zoo / "served").mkdir()
    for version in 1, 2:
        save_tfjs(zoo / "served" / str(version), version)
    models = {"run": "run", "web": "web/model.json.gz", "x": "x.onnx.pb", "served": "served"}
    manifest = write_manifest(
        zoo,
        *({"path": path, "output": name} for name, path in models.items()),
        options={"inputs": "x:0", "outputs": "y:0"},
    )

    def converted():
        result, report = batch(manifest, out)
        assert result.returncode == 0, result.stdout
        return {name: factor_of(out / name) for name, status in statuses(report).items() if status == "converted"}

    assert converted() == dict.fromkeys(models, 2)
    (zoo / "web/notes.txt").touch()
    (zoo / "served/1/b.bin").touch()
    assert converted() == {}

    (zoo / "run/checkpoint").write_text('model_checkpoint_path: "ckpt-1"')
    (zoo / "web/b.bin").write_bytes(np.float32(3).tobytes()[2:])
    save_graph(zoo / "x.onnx.pb", lambda x: 4 * x, x=[None])
    (zoo / "served/1").rename(zoo / "served/3")
    assert converted() == {"run": 1, "web": 3, "x": 4, "served": 1}

    save_checkpoints(zoo / "run", [5], write_meta_graph=False)
    save_tfjs(zoo / "served/10", 10)
    (out / "x").write_bytes((out / "x").read_bytes().replace(np.float32(4).tobytes(), np.float32(7).tobytes()))
    assert converted() == {"run": 5, "x": 4, "served": 10}

    manifest = zoo.rename(tmp_path / "elsewhere") / "zoo.json"
    assert converted() == {}


def test_a_changed_data_file_is_written_again(tmp_path, out):
    manifest = write_manifest(tmp_path, save_product(tmp_path / "m.pb").name)
    report = batch(manifest, out, "--large-model")[1]["models"][0]["conversion"]
    assert [source["path"] for source in report["sources"]] == [str(tmp_path / "m.pb")]
    assert batch(manifest, out, "--large-model")[1]["skipped"] == 1
    (out / "m.pb.onnx.data").write_bytes(bytes(KERNEL.nbytes))
    assert batch(manifest, out, "--large-model")[1]["converted"] == 1
    assert (out / "m.pb.onnx.data").read_bytes() == KERNEL.tobytes()


def test_resume_state_of_version_1_opens(zoo, out):
    shutil.copytree(Path(__file__).with_name("state_version_1"), out / ".tf2onnx-cpp")
    (record,) = (out / ".tf2onnx-cpp").iterdir()
    # It has only the size of its output, which is no reason to trust this one.
    (out / "vision").mkdir()
    (out / "vision/net.onnx").write_bytes(bytes(json.loads(record.read_text())["outputs"]["net.onnx"]))
    result, report = batch(zoo, out)
    assert (result.returncode, report["converted"]) == (0, 3)
    onnx.checker.check_model(out / "vision/net.onnx")
    assert len(list(record.parent.iterdir())) == 3
    assert batch(zoo, out)[1]["skipped"] == 3


def test_two_runs_on_one_folder_publish_only_their_own_work(zoo, out):
    # The first run stops at its first result, while its other conversions end and wait to be published.
    with stalled(["batch", zoo, "-o", out, "--opset", "13", "--jobs", "3"]) as (_, finish):
        (published,) = (name for name in ALL if (out / name).exists())
        wait_until(lambda: len(list(out.glob(".tf2onnx-cpp/*.work/*/.report"))) == 2)
        assert batch(zoo, out, "--opset", "17")[1]["converted"] == 3
        assert finish()[0] == 0
    opsets = {name: onnx.load(out / name).opset_import[0].version for name in ALL}
    assert opsets == dict.fromkeys(ALL, 13) | {published: 17}
    assert batch(zoo, out, "--opset", "17")[1]["converted"] == 2


def test_every_model_that_convert_reads_is_found(zoo, out):
    graph = (zoo / "math/net.pb").read_bytes()
    (zoo / "frozen.bin").write_bytes(graph)
    (zoo / "frozen.pb.gz").write_bytes(gzip.compress(graph))
    (zoo / "vision/net/inside.PB").write_bytes(graph)
    (zoo / "labeller.pbtxt").write_text(str(tf.compat.v1.GraphDef.FromString(graph)))
    shutil.make_archive(str(zoo / "net"), "xztar", EXAMPLE)
    Path(shutil.make_archive(str(zoo / "download"), "zip", EXAMPLE)).rename(zoo / "download")
    save_tfjs(zoo / "web", name="graph.json")
    save_tfjs(zoo / "packed", name="model.json.gz", pack=gzip.compress)
    models = "frozen.bin frozen.pb.gz vision/net/inside.PB labeller.pbtxt net.tar.xz download web/graph.json"
    others = {
        "labels.pbtxt": b"item { id: 1 }",
        "config.pbtxt": b"version_policy { all {} }",
        "notes.txt": b"version 2, with a new node",
        "data.csv.gz": gzip.compress(b"1,2"),
        "package.json": b"{}",
        "net.weights.h5": b"",
        ".hidden.pb": graph,
    }
    for name, contents in others.items():
        (zoo / name).write_bytes(contents)
    (zoo / "loop").symlink_to(".")

    result, report = batch(zoo, out)
    assert result.returncode == 0, result.stdout
    assert written(out) == sorted([*ALL, "packed/model.json.gz.onnx", *(f"{name}.onnx" for name in models.split())])
    passed_over = sorted([*others, "README.md", "loop"])
    assert [entry["path"] for entry in report["passed_over"]] == [str(zoo / name) for name in passed_over]
    assert all(name in result.stderr for name in passed_over)


def test_the_latest_checkpoint_is_found_without_its_own_graph(tmp_path, out):
    save_checkpoints(tmp_path / "run", [1])
    save_checkpoints(tmp_path / "run", [2], write_meta_graph=False)
    batch(tmp_path / "run", out, "--outputs", "y:0")
    assert {name: factor_of(out / name) for name in written(out)} == {"ckpt-1.meta.onnx": 1, "checkpoint.onnx": 2}


def test_an_unreadable_folder_costs_only_itself(zoo, out):
    with unreadable(zoo / "vision"):
        result = run_cli(["batch", zoo, "-o", out], preexec_fn=obey_permissions)
    assert (result.returncode, written(out)) == (1, ALL[:2])
    assert "vision': Permission denied" in result.stdout


def test_latin_1_names_convert_and_resume(zoo, out, tmp_path):
    names = [os.fsdecode(name) for name in (b"caf\xe9.pb", b"caf\xe8.pb", b"d\xe9j\xe0\\.pb")]
    for factor, name in enumerate(names[:2], 2):
        save_graph(zoo / name, lambda x, factor=factor: factor * x, x=[None])
    (zoo / names[2]).touch()
    for status in "converted", "skipped":
        result, report = batch(zoo, out, "--junit", tmp_path / "junit.xml")
        assert (result.returncode, report[status], report["failed"]) == (1, 5, 1)
        assert len(ET.parse(tmp_path / "junit.xml").findall(".//testcase")) == 6
    assert [factor_of(shutil.copy(out / f"{name}.onnx", tmp_path / "copy.onnx")) for name in names[:2]] == [2, 3]
