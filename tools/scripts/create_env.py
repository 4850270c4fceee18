"""Creates a conda environment with py-rattler, for machines without conda: create_env.py ENVIRONMENT_YML PREFIX."""

import asyncio
import os
import re
import sys
from pathlib import Path

import rattler


def read_lists(path: Path) -> dict[str, list[str]]:
    """Reads the top-level lists of an environment file, which is all of YAML that ours use."""
    lists: dict[str, list[str]] = {}
    items: list[str] = []
    for line in path.read_text().splitlines():
        text = line.partition("#")[0].strip()
        if text.startswith("- "):
            items.append(text[2:])
        elif text.endswith(":"):
            items = lists.setdefault(text[:-1], [])
    return lists


def detect_machine() -> list[rattler.VirtualPackage]:
    """Names the CPU by its level, as micromamba does: TensorFlow needs x86_64_v3, and not every model is listed."""
    overrides = rattler.VirtualPackageOverrides.from_env()
    cpu_info = Path("/proc/cpuinfo")
    if cpu_info.exists() and {"avx2", "bmi2", "f16c", "fma", "movbe"} <= set(cpu_info.read_text().split()):
        overrides.archspec = rattler.Override.string("x86_64_v3")
    return list(rattler.VirtualPackage.detect(overrides))


async def create(file: Path, prefix: Path) -> None:
    lists = read_lists(file)
    # rattler reads conda's name=version=build only with a space before the build.
    specs = [re.sub(r"^([^=]+=[^=]+)=", r"\1 ", spec) for spec in lists["dependencies"]]
    platform = rattler.Platform(os.environ.get("CONDA_SUBDIR") or str(rattler.Platform.current()))
    platforms = [platform, rattler.Platform("noarch")]
    records = await rattler.solve(lists["channels"], specs, platforms=platforms, virtual_packages=detect_machine())
    await rattler.install(
        records, prefix, platform=platform, execute_link_scripts=True, show_progress=sys.stderr.isatty()
    )


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2])))
