"""No command overwrites what it reads, and its exit code agrees with what is on disk."""

import contextlib
import ctypes
import gzip
import json
import os
import shutil
import signal
import struct
import subprocess

import numpy as np
import onnx
import pytest

from harness import binary, compare, convert, run_cli, run_onnx
from harness.cli_models import EXAMPLE, KERNEL, save_checkpoints, save_product, save_tfjs
from harness.processes import obey_permissions, snapshot, stalled, unreadable

SHARD = "net/variables/variables.data-00000-of-00001"
X = np.ones([1, len(KERNEL)], np.float32)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    shutil.copytree(EXAMPLE, folder / "net")
    save_product(folder / "m.pb")
    save_product(folder / "twice.pb", 2)
    save_checkpoints(folder / "run", [1])
    save_tfjs(folder / "web")
    save_tfjs(folder / "packed", name="model.json.gz", pack=gzip.compress)
    np.savez(folder / "sample.npz", x=X)
    return folder


@pytest.fixture(autouse=True)
def here(originals, tmp_path, monkeypatch):
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def hidden_files(folder):
    return list(folder.glob(".tf2onnx*"))


def run_to(output, args, **options):
    return subprocess.run([binary(), *args], stdout=output, stderr=subprocess.PIPE, text=True, check=False, **options)


@pytest.mark.parametrize(
    "line",
    [
        "m.pb -o m.pb",
        "m.pb -o hard_link",
        "m.pb -o soft_link",
        "soft_link -o linked_folder/../m.pb",
        "m.pb -o out.onnx --output-frozen-graph ./m.pb",
        "m.pb -o out.onnx --value-map ./m.pb",
        "m.pb -o out.onnx --value-map out.onnx.data",
        "m.pb --report m.pb --opset 99",
        "m.pb --report m.pb --outputs nothing",
        "m.pb -o sample.npz --verify=sample.npz",
        "m.pb -o out.onnx --report ./out.onnx",
        "m.pb -o out.onnx --report out.onnx.data",
        "m.pb -o out.onnx --report dangling_link",
        "m.pb -o net/out.onnx --output-frozen-graph linked_folder/out.onnx",
        "m.pb --dump-ir=ir -o ir/01-lower.ir",
        "m.pb --dump-ir=ir --report ir",
        "00-import.ir --dump-ir=.",
        "weights.data -o weights --large-model",
        "net -o net/saved_model.pb",
        "net -o net/fingerprint.pb",
        f"net --signature-def nothing --report {SHARD}",
        f"--tflite net --report {SHARD}",
        "net/variables --report net/variables/variables.index",
        "run -o run/checkpoint",
        "run/ckpt-1 --outputs x:0 -o run/ckpt-1.data-00000-of-00001",
        "web -o web/b.bin",
        "packed/model.json.gz --opset 99 --report packed/b.bin",
    ],
)
def test_a_clash_changes_nothing(line, here):
    os.link("m.pb", "hard_link")
    os.symlink("m.pb", "soft_link")
    os.symlink("net", "linked_folder")
    os.symlink("out.onnx", "dangling_link")
    for name in "00-import.ir", "weights.data":
        shutil.copy("m.pb", name)
    before = snapshot(here)
    result = convert(line.split())
    assert result.returncode == 2 and "both name the same file" in result.stderr, result.describe()
    assert snapshot(here) == before


def test_a_shard_that_a_failure_never_reaches_is_protected(here):
    (here / "web/a.bin").unlink()
    before = snapshot(here)
    assert convert(["web", "--report", "web/b.bin"]).returncode == 2
    assert snapshot(here) == before


@pytest.mark.parametrize(
    "line",
    [
        "net -o net/model.onnx --report net/report.json",
        "web -o web/model.onnx --report web/report.json",
        "run --outputs y:0 -o run/ckpt-1.onnx",
        "odd -o odd/model.onnx",
        "m.pb -o /dev/null --report /dev/null",
    ],
)
def test_outputs_may_lie_beside_the_model(line, here):
    (here / "odd").mkdir()
    shutil.copy("m.pb", "odd/frozen.bin")
    for _ in range(2):
        result = convert(line.split())
        assert result.returncode == 0, result.describe()


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "log"])
def test_a_report_appends_to_standard_output(name, here):
    (here / "log").write_text("earlier\n")
    with open("log", "a") as log:
        assert run_to(log, ["convert", "m.pb", "-o", "out.onnx", "-q", "--report", name]).returncode == 0
    earlier, report = (here / "log").read_text().split("\n", 1)
    assert (earlier, json.loads(report)["files"]) == ("earlier", ["out.onnx"])


@pytest.mark.parametrize(("appended", "output"), [("m.pb", "out.onnx"), ("twice.pb", "/dev/stdout")])
def test_a_file_that_standard_output_is_appended_to_is_kept(appended, output, here):
    before = (here / appended).read_bytes()
    with open(appended, "a") as stream:
        assert run_to(stream, ["convert", "m.pb", "-o", output]).returncode == 2
    assert (here / appended).read_bytes() == before


def test_a_report_goes_down_a_pipe():
    assert json.loads(convert(["m.pb", "-q", "--report", "/dev/stdout"]).stdout)["exit_code"] == 0
    assert json.loads(convert(["m.pb", "-q", "--report", "/dev/stderr"]).stderr)["exit_code"] == 0


@pytest.mark.parametrize(
    "flags", [["-o", ""], ["--output=", "-q"], ["--report", ""], ["--output-frozen-graph", ""]], ids=" ".join
)
def test_an_empty_path_is_an_error(flags):
    result = convert(["m.pb", *flags])
    assert result.returncode == 2 and "it is empty" in result.stderr


@pytest.mark.parametrize("report", ["absent/report.json", "web", "/dev/full"])
def test_an_unwritable_report_leaves_no_model(report, here):
    before = snapshot(here)
    outputs = ["-o", "out.onnx", "--output-frozen-graph", "frozen.pb", "--value-map", "map.json"]
    result = convert(["m.pb", *outputs, "--report", report])
    assert (result.returncode, result.stderr.count("error:")) == (4, 1)
    assert snapshot(here) == before


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's file")
def test_another_users_report_in_a_shared_folder_leaves_no_model(here):
    (here / "shared").mkdir()
    (here / "shared").chmod(0o1777)
    (here / "shared/report.json").touch()
    os.chown("shared", 1, 1)
    os.chown("shared/report.json", 1, 1)
    result = convert(["m.pb", "-o", "out.onnx", "--report", "shared/report.json"], preexec_fn=obey_permissions)
    assert (result.returncode, os.path.exists("out.onnx")) == (4, False)


@pytest.mark.parametrize(
    "line",
    ["inspect m.pb", "ops", "manual", "--version", "convert --help", "convert m.pb --dump-ir", "batch web -o out"],
)
def test_standard_output_on_a_full_disk(line):
    with open("/dev/full", "w") as full:
        result = run_to(full, line.split())
    assert result.returncode == 4 and "standard output" in result.stderr


@pytest.mark.parametrize("preexec_fn", [None, lambda: os.close(1)], ids=["full", "closed"])
def test_a_lost_summary_leaves_no_model(preexec_fn, here):
    with open("/dev/full", "w") as full:
        result = run_to(full, ["convert", "m.pb", "-o", "out.onnx", "--report", "r.json"], preexec_fn=preexec_fn)
    report = json.loads((here / "r.json").read_text())
    assert (result.returncode, report["exit_code"], report["files"], os.path.exists("out.onnx")) == (4, 4, [], False)


@contextlib.contextmanager
def recorded_renames(folder):
    """Yields a list that ends up with (name, whether it appeared) for each entry that was moved or deleted."""
    moved_from, moved_to, deleted = 0x40, 0x80, 0x200
    libc, events = ctypes.CDLL(None), []
    with open(libc.inotify_init(), "rb", buffering=0) as watcher:
        libc.inotify_add_watch(watcher.fileno(), bytes(folder), moved_from | moved_to | deleted)
        yield events
        data = watcher.read(1 << 16)
    while data:
        _, mask, _, size = struct.unpack_from("iIII", data)
        events.append((data[16 : 16 + size].rstrip(b"\0").decode(), mask == moved_to))
        data = data[16 + size :]


def test_no_moment_pairs_a_model_with_the_data_of_another_run(here):
    convert(["m.pb", "-o", "out.onnx", "--large-model"])
    with recorded_renames(here) as events:
        convert(["twice.pb", "-o", "out.onnx", "--large-model"])
    run_of = {"out.onnx": "old", "out.onnx.data": "old"}
    for name, appeared in events:
        run_of[name] = "new" if appeared else None
        assert run_of["out.onnx"] in (None, run_of["out.onnx.data"])
    assert run_of["out.onnx"] == "new" and not hidden_files(here)
    compare(run_onnx(here / "out.onnx", {"x:0": X})["y:0"], X @ (2 * KERNEL))


def test_only_the_replaced_models_own_data_file_is_removed(here):
    convert(["m.pb", "-o", "out.onnx", "--large-model"])
    convert(["twice.pb", "-o", "out.onnx"])
    assert not (here / "out.onnx.data").exists()
    (here / "out.onnx.data").write_text("notes")
    convert(["m.pb", "-o", "out.onnx"])
    assert (here / "out.onnx.data").read_text() == "notes"


def test_a_link_cannot_part_a_model_from_its_data(here):
    convert(["m.pb", "-o", "web/out.onnx", "--large-model"])
    os.symlink("web/out.onnx", "out.onnx")
    before = snapshot(here)
    assert convert(["twice.pb", "-o", "out.onnx", "--large-model"]).returncode == 4
    assert snapshot(here) == before


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGPIPE, signal.SIGKILL])
def test_a_killed_run_leaves_the_old_model_and_nothing_for_good(number, here):
    convert(["m.pb", "-o", "out.onnx", "--large-model"])
    before = snapshot(here)
    with stalled(["convert", "twice.pb", "-o", "out.onnx", "--large-model"]) as (process, _):
        process.send_signal(number)
        process.wait()
    assert bool(hidden_files(here)) == (number == signal.SIGKILL)
    convert(["m.pb", "-o", "other.onnx"])
    (here / "other.onnx").unlink()
    assert snapshot(here) == before


def test_a_live_runs_temporary_file_is_left_alone(here):
    with stalled(["convert", "twice.pb", "-o", "out.onnx"]) as (_, finish):
        assert convert(["m.pb", "-o", "other.onnx"]).returncode == 0
        assert finish()[0] == 0
    onnx.checker.check_model("out.onnx")


def rewrite_keeping_the_time(path):
    status = os.stat(path)
    with open(path, "r+b") as file:
        file.seek(status.st_size // 2)
        file.write(bytes(16))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(("model", "path"), [("m.pb", "m.pb"), ("net", SHARD)])
@pytest.mark.parametrize(
    "change",
    [rewrite_keeping_the_time, lambda path: os.truncate(path, 0), lambda path: os.replace("twice.pb", path)],
    ids=["rewritten", "truncated", "replaced"],
)
def test_an_input_that_changes_is_an_error(model, path, change, here):
    with stalled(["convert", model, "-o", "out.onnx", "--dump-ir", "--report", "r.json"]) as (_, finish):
        change(path)
        code, messages = finish()
    assert code == 3 and f"'{path}': it changed" in messages
    assert json.loads((here / "r.json").read_text())["exit_code"] == 3
    assert not (here / "out.onnx").exists() and not hidden_files(here)


@pytest.mark.parametrize(("has_changed", "code"), [(True, 3), (False, -signal.SIGABRT)])
def test_a_crash_is_blamed_only_on_an_input_that_changed(has_changed, code):
    with stalled(["convert", "m.pb", "--dump-ir"]) as (process, finish):
        if has_changed:
            rewrite_keeping_the_time("m.pb")
        process.send_signal(signal.SIGABRT)
        assert finish()[0] == code


@pytest.mark.parametrize(
    ("model", "folder"), [("net", "net"), ("net", "net/variables"), ("net/saved_model.pb", "net"), ("top", "top/2")]
)
def test_an_unreadable_folder_is_named_as_the_cause(model, folder, here):
    for version in "12":
        shutil.copytree("net", here / "top" / version)
    with unreadable(here / folder):
        result = run_cli(["convert", model], preexec_fn=obey_permissions)
    assert result.returncode == 3 and "permission denied" in result.stderr.lower() and f"'{folder}" in result.stderr
