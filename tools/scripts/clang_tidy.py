"""Runs clang-tidy in parallel on GCC's compile commands, and skips what was clean before and has not changed."""

import argparse
import dataclasses
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# The flags that change how a file parses. The others, such as GCC's precompiled header, are not for clang.
PARSER_FLAG = re.compile(r"-[DUI]|-std=|-isystem")
# clang cannot parse GCC's SIMD headers, so Abseil must take its portable paths.
NO_SIMD = ["-U__SSE__", "-U__SSE2__", "-U__ARM_NEON"]


@dataclasses.dataclass
class Unit:
    """A source file, how it is compiled, and the project's files that it consists of."""

    source: Path
    directory: Path
    flags: list[str]
    files: set[Path]


@functools.cache
def included_names(path: Path) -> list[str]:
    return re.findall(r'^\s*#\s*include\s*["<]([^">]+)', path.read_text(), re.MULTILINE)


def project_files(source: Path, search: list[Path]) -> set[Path]:
    found, pending = {source}, [source]
    while pending:
        path = pending.pop()
        for name in included_names(path):
            header = next((folder / name for folder in [path.parent, *search] if (folder / name).is_file()), None)
            if header and (header := header.resolve()) not in found:
                found.add(header)
                pending.append(header)
    return found


def read_unit(entry: dict[str, str]) -> Unit:
    directory = Path(entry["directory"])
    words = shlex.split(entry["command"].replace(" -isystem ", " -isystem"))
    flags = [word for word in words if PARSER_FLAG.match(word)]
    folders = [(directory / found[1]).resolve() for flag in flags if (found := re.match("(?:-I|-isystem)(.+)", flag))]
    source = (directory / entry["file"]).resolve()
    files = project_files(source, [folder for folder in folders if folder.is_relative_to(ROOT)])
    return Unit(source, directory, flags, files)


@functools.cache
def standard_library_flags(compiler: Path) -> list[str]:
    """Points clang at GCC's headers, since the clang-tools package has none."""
    output = subprocess.run([compiler, "-xc++", "-E", "-v", "-"], input="", capture_output=True, text=True, check=True)
    listing = output.stderr.partition("<...> search starts here:\n")[2].partition("End of search list")[0]
    folders = [os.path.normpath(line.strip()) for line in listing.splitlines()]
    return ["-nostdinc", *(f"-isystem{folder}" for folder in folders), *NO_SIMD]


def fingerprint(unit: Unit, env: Path) -> str:
    """The environment's name stands for clang-tidy's version and the libraries' headers."""
    configs = [folder / ".clang-tidy" for folder in unit.source.parents if folder.is_relative_to(ROOT)]
    files = [*sorted(unit.files), *filter(Path.exists, configs), Path(__file__).resolve()]
    names = "\n".join([env.name, *unit.flags, *map(str, files)]).replace(str(ROOT), "")
    return hashlib.sha256(b"\0".join([names.encode(), *(path.read_bytes() for path in files)])).hexdigest()


def is_clean(unit: Unit, env: Path) -> bool:
    marker = env.parent / "clang-tidy" / fingerprint(unit, env)
    if marker.exists():
        return True
    command = [str(env / "bin/clang-tidy"), "--quiet", "--warnings-as-errors=*", str(unit.source), "--"]
    command += [*unit.flags, *standard_library_flags(env / "bin/g++")]
    done = subprocess.run(command, cwd=unit.directory, capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        print(done.stdout or f"{unit.source}: {done.stderr}", end="", flush=True)
        return False
    marker.parent.mkdir(exist_ok=True)
    marker.touch()
    return True


def select_units(units: list[Unit], files: list[Path]) -> list[Unit]:
    """A header is checked as part of a source file that includes it: its namesake, or else the smallest."""
    wanted = set(files)
    selected = [unit for unit in units if unit.source in wanted]
    for header in files:
        users = [unit for unit in units if header in unit.files]
        if users and not any(header in unit.files for unit in selected):
            selected.append(min(users, key=lambda unit: (unit.source.stem != header.stem, len(unit.files))))
    return selected


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", type=Path, required=True, help="the build environment")
    parser.add_argument("files", type=Path, nargs="+")
    options = parser.parse_args()
    entries = json.loads((ROOT / "build/compile_commands.json").read_text())
    ours = [entry for entry in entries if not Path(entry["file"]).resolve().is_relative_to(ROOT / "build")]
    units = select_units([read_unit(entry) for entry in ours], [path.resolve() for path in options.files])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        clean = sum(pool.map(lambda unit: is_clean(unit, options.env), units))
    print(f"{clean} of {len(units)} source files are clean")
    return 0 if clean == len(units) else 1


if __name__ == "__main__":
    sys.exit(main())
