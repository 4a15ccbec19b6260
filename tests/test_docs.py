"""The Python in the manual runs. The blocks of one page share their names, in a process and a folder of their own."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
TEXTS = {page: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *MANUAL]}
PAGES = {page: re.findall(r"^```python\n(.*?)^```", text, re.M | re.S) for page, text in TEXTS.items()}


@pytest.mark.parametrize("page", sorted(page for page, blocks in PAGES.items() if blocks), ids=lambda page: page.name)
def test_examples(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(PAGES[page]))
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr[-2000:]


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)
    return {re.sub(r"[^\w -]", "", title).replace(" ", "-").lower() for title in re.findall(r"^#+ (.*)", prose, re.M)}


@pytest.mark.parametrize("page", TEXTS, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", re.sub(r"`[^`]*`", "", TEXTS[page])):
        target = page.parent / (path or page.name)
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[[^]]+\]\(docs/([\w-]+\.md)\) \|", TEXTS[ROOT / "README.md"], re.M)
    assert sorted(listed) == [page.name for page in MANUAL]


def test_the_reference_is_written_from_the_source(tmp_path):
    subprocess.run([sys.executable, ROOT / "docs/write_reference.py", tmp_path], check=True, timeout=120)
    pages = {page.stem: page.read_text(encoding="utf-8") for page in tmp_path.iterdir()}
    assert "- `flip(x, axis, name=None)`: The elements in reverse order" in pages["paddle"]
    assert "- `cat` is `concat`." in pages["paddle"]
    assert "  - `sublayers(include_self=False)`: All the layers below" in pages["nn"]
    assert not [name for name, text in pages.items() if " at 0x" in text]
