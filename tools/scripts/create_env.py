"""Creates a conda environment with py-rattler, for machines without conda: create_env.py ENVIRONMENT_YML PREFIX."""

import asyncio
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


async def create(file: Path, prefix: Path) -> None:
    lists = read_lists(file)
    records = await rattler.solve(
        lists["channels"], lists["dependencies"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, execute_link_scripts=True, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2])))
