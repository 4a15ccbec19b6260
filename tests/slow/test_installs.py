"""`make installs`: what a new user does, in fresh environments. It downloads packages."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PYTHONS = os.environ.get("PYTHONS", "").split() or [sys.executable]
OUTSIDE = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "YULOH", "XDG"))}


class Environment:
    _empty_size = 0

    def __init__(self, folder, python=sys.executable):
        subprocess.run([python, "-m", "venv", folder / "venv"], env=OUTSIDE, check=True)
        self.folder, self.programs = folder, folder / "venv/bin"
        (self.programs / "git").symlink_to(shutil.which("git"))
        self._empty_size = self.size()

    def run(self, program, *arguments, **variables):
        """Nothing is on the PATH but the environment's own programs and Git."""
        variables = OUTSIDE | {"PATH": str(self.programs)} | variables
        command = [self.programs / program, *arguments]
        done = subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
        return done.stdout.strip()

    def install(self, *requirements):
        self.run("pip", "install", "--quiet", *requirements)
        return self

    def files(self):
        return [path for path in (self.folder / "venv").rglob("*") if path.is_file() and not path.is_symlink()]

    def size(self):
        return sum(path.stat().st_size for path in self.files()) - self._empty_size

    def trains_on_digits(self):
        self.install("scikit-learn")
        shutil.copy(ROOT / "examples/train_digits.py", self.folder)
        print(self.run("python", "train_digits.py", HOME=str(self.folder / "train_digits.py/no home")))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


def test_the_wheel_is_pure_and_small(wheel):
    print(f"The wheel takes {wheel.stat().st_size / 1e6:.2f} MB")
    assert wheel.name.endswith("py3-none-any.whl") and wheel.stat().st_size < 3e6


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("python", PYTHONS)
def test_the_example_runs(python, source, wheel, folder):
    Environment(folder, python).install(wheel if source == "wheel" else f"git+{ROOT.as_uri()}").trains_on_digits()


def test_beside_paddle(wheel, folder):
    ours = Environment(folder / "ours").install(wheel)
    both = Environment(folder / "both").install("paddlepaddle==3.3.1")
    print(f"With their dependencies, Yuloh takes {ours.size() / 1e6:.0f} MB and Paddle {both.size() / 1e6:.0f} MB")
    assert ours.size() <= 0.6 * both.size()

    def stamps():
        return {path: path.stat().st_mtime_ns for path in both.files() if "paddle" in path.parts}

    before, asking = stamps(), "import paddle; print(paddle.__name__, paddle.ones([99_999]).sum().item())"
    both.install(wheel)
    (both.folder / "ask.py").write_text(asking)
    assert (both.run("python", "ask.py"), both.run("yuloh", "run", "ask.py")) == ("paddle 99999.0", "yuloh 99999.0")
    both.run("pip", "uninstall", "--yes", "yuloh")
    assert before.items() <= stamps().items() and both.run("python", "ask.py") == "paddle 99999.0"
