import json
import re

from harness import ROOT, run_cli


def test_every_registered_op_has_a_differential_test(tested_ops):
    result = run_cli(["ops", "--json"])
    assert result.returncode == 0, result.describe()
    listing = json.loads(result.stdout)
    assert all(listing.values())
    registered = {op["name"] for op in listing["ops"]} | set(listing["stablehlo_ops"])
    registered |= {f"tflite.{name}" for name in listing["tflite_ops"]}
    untested = sorted(registered - tested_ops)
    assert not untested, f"no passing check holds these ops: {' '.join(untested)}"


def test_every_op_that_the_interpreter_names_is_listed():
    known = set(re.findall(r'^"(\w+)', (ROOT / "src/tf/op_defs.inc").read_text(), re.MULTILINE))
    source = "".join(path.read_text() for path in (ROOT / "src/tf").glob("*.cc"))
    named = {name + version for name in re.findall(r'"(\w+)"', source) for version in ("", "V2")} & known
    # Named only to be refused.
    named -= {"CountUpTo", "ScatterDiv", "ScatterMul", "ScatterNdNonAliasingAdd"}
    listed = {op["name"] for op in json.loads(run_cli(["ops", "--json"]).stdout)["ops"]}
    assert {"_SwitchN", "BatchDataset", "VarHandleOp"} <= named
    assert named - listed == set()
    assert listed <= set(re.findall(r"`([^`]+)`", run_cli(["ops", "--markdown"]).stdout))
