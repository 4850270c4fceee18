"""docs/benchmark.json, the one source of the figures that the manual shows. Each benchmark mode owns a part of it."""

import hashlib
import json
import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FILE = Path("docs/benchmark.json")

Record = dict[str, Any]  # The first field names the record.


@dataclass(frozen=True)
class Setup:
    """Figures are comparable only if their setups are equal."""

    description: str
    converter_sha256: str


@dataclass(frozen=True)
class Part:
    setup: Setup
    records: list[Record]


def setup(converter: Path, *details: str) -> Setup:
    program = converter.read_bytes()
    build = "dynamic" if b"libonnx.so" in program else "static"
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    machine = f"{_processor()}, {os.cpu_count()} cores, {memory:.0f} GiB"
    return Setup("; ".join([machine, f"{build} build", *details]), hashlib.sha256(program).hexdigest()[:16])


def load(root: Path) -> dict[str, Part]:
    stored = json.loads((root / FILE).read_text())
    return {name: Part(Setup(**part["setup"]), part["records"]) for name, part in stored.items()}


def add(root: Path, name: str, new: Part) -> None:
    """Keeps the part's other records if they have the same setup, so that a benchmark can be run in pieces."""
    parts = load(root)
    replaced = {_name(record) for record in new.records}
    earlier = parts[name].records if parts[name].setup == new.setup else []
    parts[name] = Part(new.setup, [record for record in earlier if _name(record) not in replaced] + new.records)
    save(root, parts)


def save(root: Path, parts: dict[str, Part]) -> None:
    """Writes one record on each line, which keeps diffs readable."""
    texts = []
    for name, part in parts.items():
        records = ",\n".join(f"  {json.dumps(record)}" for record in part.records)
        texts.append(f'"{name}": {{\n "setup": {json.dumps(vars(part.setup))},\n "records": [\n{records}\n]}}')
    replace_file(root / FILE, "{\n" + ",\n".join(texts) + "\n}\n")


def replace_file(path: Path, text: str) -> None:
    """An interrupted run leaves the old text or the new one."""
    partial = path.with_name(f"{path.name}.partial")
    partial.write_text(text)
    partial.replace(path)


def _name(record: Record) -> Any:
    return next(iter(record.values()))


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"^model name\s*: (.*)", info.read_text(), re.M) if info.exists() else None
    return found[1].replace("(R)", "") if found else platform.machine()
