"""batch as a release gate: --verify, --strict, warnings, and the ranking of blockers."""

import json
import xml.etree.ElementTree as ET

import keras
import numpy as np
import pytest
import tensorflow as tf

from harness import run_cli
from harness.cli_models import save_graph

X = np.float32([1, 2, 3])


@pytest.fixture
def zoo(tmp_path):
    folder = tmp_path / "zoo"
    (folder / "samples").mkdir(parents=True)
    save_graph(folder / "exp.pb", tf.exp, x=[None])
    save_graph(folder / "sin.pb", tf.sin, x=[None])
    np.savez(folder / "samples" / "exp.npz", x=X, y=tf.exp(X))
    return manifest(folder, {"path": "exp.pb", "sample": "samples/exp.npz"}, "sin.pb")


def manifest(folder, *models):
    (folder / "zoo.json").write_text(json.dumps({"version": 1, "models": models}))
    return folder / "zoo.json"


class Batch:
    def __init__(self, source, *flags):
        self.out = source.parent / "out"
        report, junit = source.parent / "report.json", source.parent / "junit.xml"
        self.result = run_cli(["batch", source, "-o", self.out, "--report", report, "--junit", junit, *flags])
        self.report, self.junit = json.loads(report.read_text()), ET.parse(junit)
        self.statuses = [model["status"] for model in self.report["models"]]
        self.blockers = [(blocker["kind"], blocker["models"]) for blocker in self.report["blockers"]]


def test_only_verified_models_are_skipped(zoo):
    assert Batch(zoo).statuses == ["converted", "converted"]
    run = Batch(zoo, "--verify", "--strict")
    assert run.statuses == ["converted", "converted"]
    assert [model["conversion"]["verification"]["status"] for model in run.report["models"]] == ["passed", "passed"]
    assert Batch(zoo, "--verify").statuses == Batch(zoo).statuses == ["skipped", "skipped"]
    np.savez(zoo.parent / "samples" / "exp.npz", x=-X, y=tf.exp(-X))
    assert Batch(zoo, "--verify").statuses == ["converted", "skipped"]


def test_failed_verification(zoo):
    np.savez(zoo.parent / "samples" / "exp.npz", x=X, y=X)
    for second in "converted", "skipped":
        run = Batch(zoo, "--verify")
        assert (run.result.returncode, run.statuses, run.blockers) == (1, ["failed", second], [("verification", 1)])
        assert not (run.out / "exp.pb.onnx").exists()
    assert "'exp.pb.onnx' do not match: 'y:0' against the sample" in run.report["models"][0]["reason"]
    assert "MISMATCH" in run.junit.find(".//failure").text

    assert Batch(zoo).statuses[0] == "converted"
    assert Batch(zoo, "--verify").statuses[0] == "failed"
    assert Batch(zoo).statuses[0] == "converted"


def test_missing_sample_costs_only_its_model(zoo):
    (zoo.parent / "samples" / "exp.npz").unlink()
    run = Batch(zoo, "--verify")
    assert (run.statuses, run.blockers) == (["failed", "converted"], [("unreadable", 1)])


@pytest.mark.parametrize(("sample", "flags"), [(3, []), ("", []), ("report.json", ["--report", "report.json"])])
def test_bad_sample_in_the_manifest(zoo, sample, flags, monkeypatch):
    monkeypatch.chdir(zoo.parent)
    source = manifest(zoo.parent, {"path": "exp.pb", "sample": sample})
    result = run_cli(["batch", source, "-o", zoo.parent / "out", "--verify", *flags])
    assert result.returncode == 2 and "sample" in result.stderr


def test_warnings_are_repeated_and_fail_under_strict(tmp_path):
    save_graph(tmp_path / "noise.pb", lambda x: x + tf.random.uniform([9]), x=[9])
    source = manifest(tmp_path, "noise.pb")
    run = Batch(source, "--verify", "--strict")
    assert (run.statuses, run.blockers, list(run.out.glob("*.onnx"))) == (["failed"], [("warnings", 1)], [])
    for flags, status in ([], "converted"), ([], "skipped"), (["--strict"], "failed"):
        run = Batch(source, "--verify", *flags)
        assert (run.statuses, run.result.returncode, run.report["with_warnings"]) == ([status], len(flags), 1)
        warnings = json.dumps(run.report["models"][0]["conversion"]["warnings"])
        for text in run.result.stdout, run.junit.find(".//system-err").text, warnings:
            assert "varies from run to run" in text
        assert run.junit.find(".//property[@name='verification']").get("value") == "incomplete"
    assert run.blockers == [("warnings", 1)] and run.junit.find(".//failure") is not None


def test_timeout_leaves_no_float_model(tmp_path, monkeypatch):
    def endless(x):
        return tf.while_loop(lambda y: tf.reduce_max(y) < 2, lambda y: (tf.sin(y),), (x,))[0]

    save_graph(tmp_path / "endless.pb", endless, x=[9])
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    run = Batch(manifest(tmp_path, "endless.pb"), "--verify", "--fp16", "--timeout=1")
    assert (run.blockers, list((tmp_path / "scratch").iterdir())) == ([("timeout", 1)], [])


class Mystery(keras.layers.Layer):
    def call(self, x):
        return x


def test_every_failure_has_a_blocker(tmp_path):
    for name in "a.keras", "b.keras":
        keras.Sequential([keras.Input([2]), Mystery(), Mystery()]).save(tmp_path / name)
    save_graph(tmp_path / "op.pb", tf.math.special.spence, x=[2])
    (tmp_path / "page.pb").write_text("<!DOCTYPE html><html></html>")
    misnamed = {"path": "op.pb", "output": "other.onnx", "options": {"outputs": "absent:0"}}
    run = Batch(manifest(tmp_path, "a.keras", "b.keras", "op.pb", "page.pb", misnamed))
    assert run.blockers == [("layer", 2), ("op", 1), ("options", 1), ("unreadable", 1)]
    assert "2  Mystery (Keras layer)" in run.result.stdout
    assert run.report["blocking_ops"] == [{"op": "Spence", "models": 1}]
