"""The manual's links lead somewhere, and the contributor guide quotes real code."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    """As GitHub makes them, except that a repeated heading gets no number."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if "://" in link:
            continue
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("## The `--fp16` flag\n[a](#the---fp16-flag) [b](page.md#other) [c](gone.md) `f[0](x)`\n")
    assert broken_links(page) == ["page.md#other", "gone.md"]


def test_the_readme_leads_to_every_page():
    linked = {ROOT / path for path in re.findall(r"\]\((docs/[^)#]+)", prose(ROOT / "README.md"))}
    assert [page for page in PAGES[2:] if page not in linked] == []


def test_the_guide_quotes_the_code():
    files = [*(ROOT / "src").rglob("*.cc"), *(ROOT / "tests/unit").rglob("*.cc")]
    files += (ROOT / "tests/differential").glob("*.py")
    code = "".join("".join(file.read_text().split()) for file in files)
    guide = (ROOT / "docs/contributing/extending.md").read_text()
    examples = re.findall(r"```(?:cpp|python)\n(.*?)```", guide, re.S)
    assert examples
    assert [example for example in examples if "".join(example.split()) not in code] == []
