"""The error that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Something the user can put right. The message names the file, the cause and the remedy."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import in the block into the command that installs the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs the package '{error.name}', which is not installed. "
            f'In the pydm3d source folder, run: pip install ".[{extra}]"'
        ) from error
