"""The Python in the manual runs. The blocks of one page share their names, in a process and a folder of their own."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {
    page: re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S) for page in (ROOT / "docs").glob("*.md")
}


@pytest.mark.parametrize("page", sorted(page for page, blocks in PAGES.items() if blocks), ids=lambda page: page.name)
def test_examples(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(PAGES[page]))
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr[-2000:]
