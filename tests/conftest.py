"""Connects the harness to pytest: options for rerunning the suite, and the record of tested ops."""

import os
import tempfile
from pathlib import Path

import pytest

from harness import ROOT, checks, coverage, specs


class CoveragePlugin:
    """The main process writes the ledger from the tests' reports; xdist workers only read it."""

    def __init__(self, config):
        self.is_worker = hasattr(config, "workerinput")
        if self.is_worker:
            path = config.workerinput["ledger"]
        else:
            descriptor, path = tempfile.mkstemp(prefix="tf2onnx-ops-")
            os.close(descriptor)
            config.add_cleanup(Path(path).unlink)
        self.ledger = coverage.Ledger(Path(path))
        self.covered = {}

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node):
        node.workerinput["ledger"] = str(self.ledger.path)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        items.sort(key=lambda item: "tested_ops" in item.fixturenames)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call):
        report = yield
        if call.when == "call":
            report.tensorflow_ops = coverage.take_recorded_ops()
        return report

    def pytest_runtest_logreport(self, report):
        if self.is_worker or report.when == "setup":
            return
        if report.when == "call":
            self.covered[report.nodeid] = getattr(report, "tensorflow_ops", []) if report.passed else []
        else:  # The teardown, or the report of a worker that crashed.
            self.ledger.add(self.covered.pop(report.nodeid, []))


def pytest_addoption(parser):
    parser.addoption(
        "--opset", type=int, default=os.environ.get("TF2ONNX_TEST_OPSET"), help="convert at this opset by default"
    )
    parser.addoption(
        "--no-optimize",
        action="store_true",
        default=bool(os.environ.get("TF2ONNX_TEST_NO_OPTIMIZE")),
        help="convert with the optimizer off",
    )


def pytest_configure(config):
    checks.rerun.opset, checks.rerun.no_optimize = config.getoption("opset"), config.getoption("no_optimize")
    config.pluginmanager.register(CoveragePlugin(config), "op-coverage")


def pytest_runtest_setup():
    specs.reseed_constants()


def _is_full_run(config):
    paths = {(config.invocation_params.dir / arg).resolve() for arg in config.args}
    filters = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob", "lf", "maxfail")
    return paths & {ROOT, ROOT / "tests"} and not any(config.getoption(name, None) for name in filters)


@pytest.fixture
def tested_ops(request):
    """The ops of all passing checks. A test that takes this runs after all others, and only in a full run."""
    if not _is_full_run(request.config):
        pytest.skip("needs a full run")
    others = sum("tested_ops" not in item.fixturenames for item in request.session.items)
    return request.config.pluginmanager.get_plugin("op-coverage").ledger.ops_after(others)
