"""Changing a result folder safely: one writer at a time, and all files or none."""

import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from pydm3d.core.errors import InputError
from pydm3d.io.bmf import sidecar_path

WORK = ".pydm3d"
"""The subfolder for the lock and the saved frames. A finished result does not need it."""

_PATIENCE = 2.0  # seconds


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only writer of a folder. A thread may nest this; a killed process lets go."""
    lock = FileLock(folder.resolve() / WORK / "lock", timeout=_PATIENCE, is_singleton=True)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another pydm3d run is writing to {folder}. Wait for it, or choose another folder."
        ) from None
    try:
        _move_in(folder)
        yield
    finally:
        lock.release()


def recover(folder: Path) -> None:
    """Complete a change that was cut off while its files were being moved in."""
    if (folder / WORK / "ready").is_dir():
        with locked(folder):
            pass


def _move_in(folder: Path) -> None:
    ready = folder / WORK / "ready"
    if ready.is_dir():
        for path in sorted(ready.iterdir()):
            path.replace(folder / path.name)
        ready.rmdir()


@contextmanager
def changing(folder: Path) -> Iterator[Path]:
    """Yield an empty draft folder. Its files replace the folder's if the block succeeds."""
    draft = folder / WORK / "draft"
    with locked(folder):
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        try:
            yield draft
            draft.rename(draft.with_name("ready"))
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        _move_in(folder)


def back_up(folder: Path, paths: Iterable[Path]) -> Path:
    """Copy files and their sidecars into a new dated subfolder of ``backups``; return it."""
    (folder / "backups").mkdir(exist_ok=True)
    now = time.strftime("%Y-%m-%d_%H-%M-%S_")
    backup = Path(tempfile.mkdtemp(prefix=now, dir=folder / "backups"))
    shutil.copymode(folder, backup)
    for path in paths:
        for part in filter(Path.exists, (path, sidecar_path(path))):
            shutil.copy2(part, backup)
    return backup
