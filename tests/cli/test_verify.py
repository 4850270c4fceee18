"""The verify command, and convert --verify."""

import json
import os
import zipfile

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
import tensorflow as tf

from harness import binary, convert, run_cli
from harness.cli_models import EXAMPLE, save_graph, save_product


def write_model(tmp_path, text):
    path = tmp_path / "written.onnx"
    onnx.save(onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 18]>\n' + text), path)
    return path


def verify(model, tmp_path=None, *flags, save=np.savez, **arrays):
    if arrays:
        save(tmp_path / "sample.npz", **arrays)
        flags += ("--data", tmp_path / "sample.npz")
    return run_cli(["verify", model, *flags])


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The converted example, and a sample from TensorFlow."""
    path = tmp_path_factory.mktemp("example") / "model.onnx"
    assert convert([EXAMPLE, "-o", path]).returncode == 0
    image = np.random.default_rng(0).random((2, 28, 28, 1), np.float32)
    model = tf.saved_model.load(str(EXAMPLE))
    outputs = model.signatures["serving_default"](image=image)
    return path, {"image": image, "output_0": outputs["output_0"].numpy()}


@pytest.fixture
def negate(tmp_path):
    return write_model(tmp_path, "g (float[N] x) => (float[N] y) { y = Neg(x) }")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_matching_sample(example, tmp_path, save):
    result = verify(example[0], tmp_path, save=save, **example[1])
    assert result.returncode == 0, result.describe()
    assert "output_0 float32[2,10]  against the sample: largest error" in result.stdout


def test_mismatch_names_the_element(example, tmp_path):
    path, sample = example
    wrong = sample["output_0"].copy()
    wrong[1, 7] += 0.01
    result = verify(path, tmp_path, image=sample["image"], output_0=wrong)
    assert result.returncode == 5
    assert "largest error 0.01; 1 of 20 values differ; at [1,7]" in result.stdout
    assert verify(path, tmp_path, "--atol=0.02", image=sample["image"], output_0=wrong).returncode == 0


@pytest.mark.parametrize(
    ("x", "y", "code"),
    [
        ([np.nan, np.inf], [np.nan, -np.inf], 0),
        ([np.nan], [1.0], 5),
        ([1.0], [np.nan], 5),
        ([1.0], [-np.inf], 5),
        ([1.0], [[-1.0]], 5),
        ([1.0], [-1], 5),
        ([], [], 0),
    ],
)
def test_special_values(negate, tmp_path, x, y, code):
    assert verify(negate, tmp_path, x=np.array(x), y=np.array(y)).returncode == code


@pytest.mark.parametrize(
    ("declared", "given", "same", "different"),
    [
        ("string", np.array(["é€😀", ""]), np.array(["é€😀".encode(), b""]), np.array(["é€", ""])),
        ("int64", np.array([2**62 + 1]), np.array([2**62 + 1]), np.array([2**62])),
        ("int32", np.array([3]), np.array([3]), np.array([4])),
        ("bool", np.array([True]), np.array([True]), np.array([False])),
        ("float16", np.float16([1]), np.float32([1.001]), np.float32([1.1])),
        ("float", np.complex64([1 + 2j]), np.float32([[1, 2]]), np.float32([[2, 1]])),
        ("float", np.asfortranarray([[1.0, 2], [3, 4]]), np.float32([[1, 2], [3, 4]]), np.float32([[1, 3], [2, 4]])),
    ],
)
def test_array_types(tmp_path, declared, given, same, different):
    dims = ",".join("NM"[: same.ndim])
    model = write_model(tmp_path, f"g ({declared}[{dims}] x) => ({declared}[{dims}] y) {{ y = Identity(x) }}")
    assert verify(model, tmp_path, x=given, y=same).returncode == 0
    assert verify(model, tmp_path, x=given, y=different).returncode == 5


@pytest.mark.parametrize(
    ("arrays", "code", "message"),
    [
        ({"y": np.ones(1)}, 2, "no array for input 'x'"),
        ({"x": np.ones(1), "why": np.ones(1)}, 2, "'why' is no input or output"),
        ({"x": np.ones((1, 2))}, 2, "takes float32[-1], but the sample has float64[1,2]"),
        ({"x": np.array([{}])}, 3, "Python objects"),
        ({"x": np.ones(1, ">f4")}, 3, "'>f4', is not supported"),
    ],
)
def test_bad_samples(negate, tmp_path, arrays, code, message):
    result = verify(negate, tmp_path, **arrays)
    assert (result.returncode, message in result.stderr) == (code, True), result.describe()


@pytest.mark.parametrize("length", [3, 7, 9, 60, 130])
def test_truncated_array(negate, tmp_path, length):
    np.save(tmp_path / "x.npy", np.ones(4))
    with zipfile.ZipFile(tmp_path / "cut.npz", "w") as archive:
        archive.writestr("x.npy", (tmp_path / "x.npy").read_bytes()[:length])
    assert verify(negate, None, "--data", tmp_path / "cut.npz").returncode == 3


def test_generated_inputs_have_two_sizes(tmp_path):
    model = write_model(tmp_path, "g (float[N,W] x, float[W] b) => (float[N,W] y) { y = Add(x, b) }")
    result = verify(model)
    assert result.returncode == 0, result.describe()
    assert "x float32[1,32]  b float32[32]" in result.stdout and "x float32[3,64]  b float32[64]" in result.stdout
    assert "x float32[3,7]" in verify(model, None, "--dim", "W=5,7").stdout
    assert verify(model, None, "--dim", "H=5").returncode == 2


def assert_only_warns(model, tmp_path, warning, **arrays):
    result = verify(model, tmp_path, **arrays)
    assert (result.returncode, warning in result.stderr) == (0, True), result.describe()
    assert "verified" not in result.stdout and "incomplete" in result.stdout.splitlines()[-1]
    assert verify(model, tmp_path, "--strict", **arrays).returncode == 5
    return result


@pytest.mark.parametrize(
    "text",
    [
        "g (float[N,2] x) => (float[2] y) { s = Constant<value_ints=[2]>() y = Reshape(x, s) }",
        "g (float[N] x) => (float[1] y) { y = Neg(x) }",
    ],
    ids=["reshape", "declared_shape"],
)
def test_dynamic_batch_that_only_works_at_size_1(tmp_path, text):
    model = write_model(tmp_path, text)
    result = verify(model)
    assert result.returncode == 5 and "x float32[3" in result.stdout, result.describe()
    assert verify(model, None, "--strict", "--dim", "N=1").returncode == 0
    assert verify(model, None, "--dim", "N=1,3").returncode == 5
    assert verify(model, None, "--dim", "N=3,1").returncode == 5


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("g (float[N,W] x) => (float[N,1] y) { w = Constant<value=float[2,1]{1,2}>() y = MatMul(x, w) }", "W=2"),
        ("g (float[N,2] x, float[1,2] state) => (float[N,4] y) { y = Concat<axis=1>(x, state) }", "N=1"),
    ],
    ids=["weights", "state"],
)
def test_size_that_the_model_dictates(tmp_path, text, size):
    assert_only_warns(write_model(tmp_path, text), tmp_path, f"only one size was found to work: '{size}'")


def test_model_that_runs_at_no_size(tmp_path):
    text = "g (float[N,2] x) => (float[3] y) { s = Constant<value_ints=[3]>() y = Reshape(x, s) }"
    result = verify(write_model(tmp_path, text), None, "--save-inputs", tmp_path / "run")
    assert result.returncode == 5 and "cannot run" in result.stderr
    assert (tmp_path / "run1.npz").exists()


def test_failure_that_shapes_do_not_explain_is_reported(tmp_path):
    text = """g (float[2,W] rows) => (float[2] y) {
        flat = Constant<value_ints=[-1]>() x = Reshape(rows, flat)
        half = Constant<value_float=-1.0>() all = Greater(x, half) kept = Compress(x, all)
        s = Constant<value_ints=[2]>() y = Reshape(kept, s) }"""
    assert_only_warns(write_model(tmp_path, text), tmp_path, "failed on generated inputs that its shapes allow")


@pytest.mark.parametrize("seed", ["", "<seed=1.0>"])
def test_random_output_is_not_called_ok(tmp_path, seed):
    text = f"g (float[N,9] x) => (float[N,9] y, float[N,9] z) {{ y = RandomUniformLike{seed}(x) z = Neg(x) }}"
    result = assert_only_warns(write_model(tmp_path, text), tmp_path, "output 'y' varies from run to run")
    verdicts = {tuple(line.split()[:2]) for line in result.stdout.splitlines() if line.startswith(" ")}
    assert verdicts == {("VARIES", "y"), ("ok", "z")}


def test_draw_with_one_likely_result_is_not_called_ok(tmp_path):
    text = """g (float[N] x) => (float[N] y, int64[1] z) {
        noise = RandomUniformLike(x) rare = Constant<value_float=1e-6>() drops = Less(noise, rare)
        y = Where(drops, rare, x) z = Shape(noise) }"""
    result = assert_only_warns(write_model(tmp_path, text), tmp_path, "output 'y' varies from run to run")
    assert "ok        z" in result.stdout


def test_random_output_in_a_sample(tmp_path):
    model = write_model(tmp_path, "g (float[N] x) => (float[N] y) { y = RandomUniformLike(x) }")
    result = verify(model, tmp_path, x=np.ones(9), y=np.ones(9))
    assert result.returncode == 5 and "leave it out of the sample" in result.stderr


@pytest.mark.parametrize(
    ("nodes", "warning"),
    [
        ("y = Sub(x, x)", "all zeros"),
        ("zero = Sub(x, x) y = Div(zero, zero)", "all NaN"),
        ("tiny = Constant<value_float=1e-6>() y = Mul(x, tiny)", "within the tolerance"),
        ("none = Less(x, x) y = Compress(x, none)", "empty"),
    ],
)
def test_output_that_proves_nothing(tmp_path, nodes, warning):
    model = write_model(tmp_path, f"g (float[N] x) => (float[M] y, float[N] z) {{ {nodes} z = Neg(x) }}")
    assert "BLANK     y" in assert_only_warns(model, tmp_path, warning).stdout


def test_model_that_gives_only_nan_fails(tmp_path):
    result = verify(write_model(tmp_path, "g (float[N] x) => (float[N] y) { zero = Sub(x, x) y = Div(zero, zero) }"))
    assert result.returncode == 5 and "hold no number" in result.stderr
    acosh = write_model(tmp_path, "g (float[N] x) => (float[N] y) { y = Acosh(x) }")
    assert verify(acosh, None, "--strict").returncode == 0


def test_sample_without_outputs(negate, tmp_path):
    assert_only_warns(negate, tmp_path, "holds no expected output", x=np.ones(2))


def test_strict_conversion_writes_nothing(tmp_path):
    source = save_graph(tmp_path / "m.pb", lambda x: x + tf.random.uniform([9], seed=1), x=[9])
    flags = [source, "-o", tmp_path / "m.onnx", "--output-frozen-graph", tmp_path / "frozen.pb"]
    result = convert([*flags, "--strict", "-q"])
    assert result.returncode == 1 and "warning:" in result.stderr and "error: --strict" in result.stderr
    assert list(tmp_path.iterdir()) == [source]

    assert convert([*flags, "--verify", "--report", tmp_path / "report.json"]).returncode == 0
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["verification"]["status"], report["verification"]["outputs"]) == ("incomplete", {"y:0": "varies"})
    assert "varies from run to run" in report["warnings"][-1]["message"]


@pytest.mark.parametrize("flags", [[], ["--large-model"]], ids=str)
def test_strict_verifies_before_it_writes(tmp_path, flags):
    out = tmp_path / "out"
    out.mkdir()
    flags = [*flags, "-o", out / "m.onnx", "--verify", "--strict"]
    result = convert([save_product(tmp_path / "good.pb"), *flags])
    assert result.returncode == 0 and "verified in" in result.stdout, result.describe()
    before = {path: path.read_bytes() for path in out.iterdir()}
    assert len(before) == 1 + flags.count("--large-model")

    result = convert([save_product(tmp_path / "tiny.pb", 1e-9), *flags, "--report", tmp_path / "report.json"])
    assert result.returncode == 5 and "Wrote" not in result.stdout, result.describe()
    assert {path: path.read_bytes() for path in out.iterdir()} == before
    assert json.loads((tmp_path / "report.json").read_text())["files"] == []


def test_unloadable_models(tmp_path):
    assert verify(tmp_path / "absent.onnx").returncode == 3
    assert verify(EXAMPLE / "saved_model.pb").returncode == 5


def test_runtime_is_needed_only_to_verify(tmp_path):
    without = {**os.environ, "TF2ONNX_ONNXRUNTIME": str(tmp_path / "absent.so")}
    result = convert([EXAMPLE, "-o", tmp_path / "m.onnx", "--verify"], env=without)
    assert result.returncode == 2 and "needs ONNX Runtime" in result.stderr
    assert not (tmp_path / "m.onnx").exists()
    result = convert([EXAMPLE, "-o", tmp_path / "m.onnx"], env={**without, "LD_DEBUG": "files"})
    assert result.returncode == 0 and binary().name in result.stderr and "libonnxruntime" not in result.stderr


def test_convert_and_verify(example, tmp_path):
    flags = [EXAMPLE, "-o", tmp_path / "m.onnx", "--report", tmp_path / "report.json"]
    assert "verified in ONNX Runtime" in convert([*flags, "--verify"]).stdout
    np.savez(tmp_path / "wrong.npz", image=example[1]["image"], output_0=np.zeros((2, 10)))
    result = convert([*flags, "-q", f"--verify={tmp_path / 'wrong.npz'}"])
    assert (result.returncode, result.stdout) == (5, "") and "MISMATCH" in result.stderr
    assert json.loads((tmp_path / "report.json").read_text())["exit_code"] == 5
    assert convert([EXAMPLE, "--verify"]).returncode == 2


def test_source_build_verifies_with_the_runtime_of_the_tests(negate):
    if not (binary().parents[1] / "lib" / "tf2onnx-cpp" / "libonnxruntime.so.1").is_symlink():
        pytest.skip("a package brings no ONNX Runtime")
    result = run_cli(["verify", negate], env={**os.environ, "TF2ONNX_ONNXRUNTIME": ""})
    assert f"ONNX Runtime {onnxruntime.__version__}" in result.stdout


def test_saved_inputs_repeat_a_run(tmp_path):
    types = {"float": "float32", "float16": "float16", "uint8": "uint8", "int64": "int64", "bool": "bool"}
    types["string"] = "<U1"
    inputs = ", ".join(f"{kind}[N,2] x_{kind}" for kind in types)
    nodes = " ".join(f"y_{kind} = Identity(x_{kind})" for kind in types)
    model = write_model(tmp_path, f"g ({inputs}, float s) => ({inputs.replace('x_', 'y_')}) {{ {nodes} }}")
    first = verify(model, None, "--save-inputs", tmp_path / "run")
    for run, size in (1, 1), (2, 3):
        saved = np.load(tmp_path / f"run{run}.npz")
        expected = {f"x_{kind}": (np.dtype(dtype), (size, 2)) for kind, dtype in types.items()}
        assert {name: (x.dtype, x.shape) for name, x in saved.items()} == {**expected, "s": (np.float32, ())}
        again = verify(model, None, "--data", tmp_path / f"run{run}.npz")
        assert again.returncode == 0 and again.stdout.splitlines()[0] in first.stdout
    assert verify(model, None, "--save-inputs", tmp_path / "absent" / "run").returncode == 4
