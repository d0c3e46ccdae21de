"""Writing files so that a failure leaves nothing half done."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydm3d.core.errors import InputError

type PathLike = str | Path


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block succeeds.

    The block may make a file or a folder there. The temporary path has the same name as `path`,
    for writers that look at the extension.
    """
    path = Path(path)
    # Not mkdtemp: on Windows, what is made in its folder stays unreadable to colleagues.
    staging = path.parent / f".pydm3d-{os.urandom(6).hex()}"
    staging.mkdir(parents=True)
    try:
        written = staging / path.name
        yield written
        if written.is_dir() and path.is_dir():
            path.rename(staging / f"{path.name}.old")
        written.replace(path)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def refuse_existing(path: PathLike, overwrite: bool) -> None:
    """Stop before any work is done if the output is there and the user has not given it up."""
    if Path(path).exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or add --overwrite.")


def check_name(path: PathLike, what: str, *suffixes: str) -> None:
    """Refuse to write `what`, such as "a table", under a name that promises something else."""
    if Path(path).suffix.lower() not in suffixes or Path(path).is_dir():
        raise InputError(f"{path} is no name for {what}. End it in {' or '.join(suffixes)}.")


def refuse_input(path: PathLike, *inputs: PathLike | None) -> None:
    """Stop an output from replacing an input or the folder around one, whatever the user allows."""
    for source in filter(None, inputs):
        if Path(source).resolve().is_relative_to(Path(path).resolve()):
            raise InputError(f"Writing {path} would destroy {source}. Choose another name.")
