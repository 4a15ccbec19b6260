"""The local file system, behind the interface that Paddle's training scripts use for any."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

__all__ = ["LocalFS", "FSFileExistsError", "FSFileNotExistsError"]

FSFileExistsError, FSFileNotExistsError = FileExistsError, FileNotFoundError


class LocalFS:
    """Files and folders of this machine."""

    is_file, is_dir, is_exist = map(staticmethod, (os.path.isfile, os.path.isdir, os.path.exists))

    def need_upload_download(self) -> bool:
        return False

    def ls_dir(self, fs_path: str) -> tuple[list[str], list[str]]:
        """The names of the folders, and of the files. What does not exist has none."""
        _, folders, files = next(os.walk(fs_path), ("", [], []))
        return sorted(folders), sorted(files)

    def list_dirs(self, fs_path: str) -> list[str]:
        return self.ls_dir(fs_path)[0]

    def mkdirs(self, fs_path: str) -> None:
        os.makedirs(fs_path, exist_ok=True)

    def touch(self, fs_path: str, exist_ok: bool = True) -> None:
        Path(fs_path).touch(exist_ok=exist_ok)

    def delete(self, fs_path: str) -> None:
        """Remove a file, or a folder and all that it holds, if it is there."""
        if os.path.isdir(fs_path) and not os.path.islink(fs_path):
            shutil.rmtree(fs_path)
        else:
            Path(fs_path).unlink(missing_ok=True)

    def rename(self, fs_src_path: str, fs_dst_path: str) -> None:
        os.rename(fs_src_path, fs_dst_path)

    def mv(self, src_path: str, dst_path: str, overwrite: bool = False, test_exists: bool = False) -> None:
        """Rename, but replace what is at `dst_path` only with `overwrite`."""
        source = Path(src_path).resolve(strict=True)
        if os.path.exists(dst_path):
            if not overwrite or source.is_relative_to(Path(dst_path).resolve()):
                raise FileExistsError(f"(AlreadyExists) cannot move {src_path} over {dst_path}")
            self.delete(dst_path)
        shutil.move(src_path, dst_path)
