"""Packaging must fail on a licence that is not allowed, or that it cannot tell."""

import json
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RUNTIME = "GPL-3.0-only WITH GCC-exception-3.1"


def install_licenses(folder, name, license, library="libx.so.1"):
    """Runs the step of packaging on an environment whose one package provides libx.so.1."""
    (folder / "info/licenses").mkdir(parents=True)
    (folder / "info/licenses/COPYING").write_text("The terms.")
    (folder / "conda-meta").mkdir()
    record = {"name": name, "version": "1", "license": license, "files": ["lib/libx.so.1"]}
    (folder / "conda-meta/x.json").write_text(json.dumps({**record, "extracted_package_dir": str(folder)}))
    (folder / "step.cmake").write_text(f"""
        cmake_policy(VERSION 3.24)
        include({ROOT}/cmake/Licenses.cmake)
        install_licenses(CHECK ENVIRONMENT {folder} DESTINATION {folder}/out LIBRARIES {library})""")
    environment = subprocess.check_output([ROOT / "tools/env", "build"], text=True).strip()
    done = subprocess.run([f"{environment}/bin/cmake", "-P", folder / "step.cmake"], capture_output=True, text=True)
    return done.returncode, " ".join(done.stderr.split())


@pytest.mark.parametrize(("name", "license"), [("x", "MIT"), ("x", "MIT AND BSL-1.0"), ("libgcc", RUNTIME)])
def test_allowed_licence_is_copied_and_listed(tmp_path, name, license):
    assert install_licenses(tmp_path, name, license) == (0, "")
    assert (tmp_path / "out" / name / "COPYING").read_text() == "The terms."
    assert (tmp_path / "out/README").read_text() == f"{name} 1: {license}\n"


@pytest.mark.parametrize(
    ("license", "message"),
    [
        ("GPL-2.0-or-later", "x is under GPL-2.0-or-later"),
        ("MIT AND LGPL-2.1-only", "x is under LGPL-2.1-only"),
        ("MPL-2.0", "x is under MPL-2.0"),
        (RUNTIME, f"x is under {RUNTIME}"),
        ("", "x states no licence"),
    ],
)
def test_other_licence_fails(tmp_path, license, message):
    code, errors = install_licenses(tmp_path, "x", license)
    assert code != 0 and message in errors


def test_library_of_no_package_fails(tmp_path):
    code, errors = install_licenses(tmp_path, "x", "MIT", library="liby.so.1")
    assert code != 0 and "provides liby.so.1" in errors
