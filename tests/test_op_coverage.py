import json

from harness import run_cli


def test_every_registered_op_has_a_differential_test(tested_ops):
    result = run_cli(["ops", "--json"])
    assert result.returncode == 0, result.describe()
    registered = {op["name"] for op in json.loads(result.stdout)["ops"]}
    assert registered
    untested = sorted(registered - tested_ops)
    assert not untested, f"no passing check holds these ops: {' '.join(untested)}"
