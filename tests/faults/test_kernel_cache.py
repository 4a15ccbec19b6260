"""The folder of compiled kernels: damaged, full, shared, crowded or missing."""

import os
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest
from processes import forked, printed

from yuloh.engine.cache import cached_code

WORK = "import paddle; print((paddle.arange(100_000) * 2).sum().item())"
TOTAL = ["9999900000"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("YULOH_CACHE_DIR", str(tmp_path))
    return tmp_path / "kernels"


def entries(folder):
    return {path.name: path.stat().st_ino for path in folder.iterdir()}


def test_many_processes_fill_it_at_once_and_later_ones_only_read(folder):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(printed, [WORK] * 4)) == [TOTAL] * 4
    assert (filled := entries(folder)) and not list(folder.glob("*.tmp"))
    assert printed(WORK) == TOTAL and entries(folder) == filled


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "swapped"])
def test_a_damaged_entry_is_rebuilt(folder, damage):
    cached_code("a", lambda: b"right"), cached_code("b", lambda: b"other")
    whole, other = ((folder / name).read_bytes() for name in "ab")
    (folder / "a").write_bytes({"empty": b"", "cut": whole[:-1], "flipped": b"R" + whole[1:], "swapped": other}[damage])
    assert cached_code("a", lambda: b"right") == cached_code("a", pytest.fail) == b"right"


def test_it_drops_its_oldest_entries(folder):
    folder.mkdir(0o700)
    for age, name in enumerate(["new", "old"], 1):
        with open(folder / name, "wb") as file:
            file.truncate(150 << 20)
        os.utime(folder / name, (0, 1e9 - age))
    cached_code("a", bytes)
    assert entries(folder).keys() == {"a", "new"}


@pytest.mark.parametrize("intruder", ["writer", "owner"])
def test_it_is_private_and_unused_if_someone_else_could_write_there(folder, intruder, monkeypatch):
    cached_code("a", lambda: b"planted")
    assert folder.stat().st_mode & 0o077 == 0
    if intruder == "writer":
        folder.chmod(0o777)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert cached_code("a", lambda: b"compiled") == b"compiled"


def test_a_full_disk_leaves_nothing_in_it(folder):
    def compile_with_no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))
        assert cached_code("a", lambda: bytes(100)) == bytes(100)

    assert forked(compile_with_no_room) == 0 and not entries(folder)


NO_ACCOUNT = "import pwd; pwd.getpwuid = {}.__getitem__\n"  # as for a container's arbitrary user


@pytest.mark.parametrize("home", ["unwritable", "unknown"])
def test_a_program_runs_without_a_home_and_leaves_no_litter(home, tmp_path):
    (tmp_path / "file").touch()  # nothing can be made below it, even by the superuser
    variables = {"HOME": tmp_path / "file/home" if home == "unwritable" else None}
    assert printed(NO_ACCOUNT + WORK, cwd=tmp_path, YULOH_CACHE_DIR=None, XDG_CACHE_HOME=None, **variables) == TOTAL
    assert os.listdir(tmp_path) == ["file"]
