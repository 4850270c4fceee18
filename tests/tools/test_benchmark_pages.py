"""The manual's figures are those that the benchmark recorded."""

import shutil
from collections import Counter
from pathlib import Path

import pytest

from zoo import catalog, pages, report, results
from zoo.check import Verdict
from zoo.measure import Conversion, Row
from zoo.process import Run

ROOT = Path(__file__).parents[2]


def test_the_pages_show_the_recorded_figures():
    for path, text in pages.render(ROOT).items():
        assert path.read_text() == text, f"{path.name} is out of date: run tools/benchmark --render"


@pytest.fixture
def manual(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "README.md", tmp_path)
    return tmp_path


def record(root, model, peer_seconds, peer_status="correct", converter="a"):
    def conversion(seconds, status):
        ops, latency = (Counter(Conv=3), 0.01) if status == "correct" else (Counter(), None)
        return Conversion(Run(seconds, seconds, 50 * 2**20, 0, ""), Path(), Verdict(status, ""), ops, latency)

    ours = conversion(0.5, "correct")
    row = Row(catalog.BY_NAME[model], ours, conversion(peer_seconds, peer_status), ours.run)
    results.add(root, "peer", results.Part(results.Setup("a machine", converter), [report.record(row)]))
    pages.write(root)


def test_both_pages_show_the_mean_of_full_size_models_that_both_converters_get_right(manual):
    record(manual, "small_cnn_keras2", 1000.0)
    record(manual, "bert_base_keras2", 1000.0, "fails")
    record(manual, "resnet50_keras2", 1.0)
    record(manual, "unet_keras2", 4.0)
    assert "| Wall time, tf2onnx / ours | 4.00 | 2.00 | 8.00 | 2 |" in (manual / "docs/performance.md").read_text()
    readme = (manual / "README.md").read_text()
    assert "<!-- benchmark time -->4<!-- end -->" in readme
    assert "0.5 s, 50 MiB" in readme


def test_figures_of_two_builds_are_not_mixed_and_other_parts_stay(manual):
    record(manual, "resnet50_keras2", 1.0)
    record(manual, "unet_keras2", 1.0, converter="b")
    record(manual, "unet_keras2", 2.0, converter="b")
    before, after = results.load(ROOT), results.load(manual)
    assert [(each["model"], each["tf2onnx"]["seconds"]) for each in after["peer"].records] == [("unet_keras2", 2.0)]
    assert after | {"peer": None} == before | {"peer": None}
