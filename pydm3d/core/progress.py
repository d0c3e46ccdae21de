"""How long jobs tell their caller where they are."""

from collections.abc import Callable

type Progress = Callable[[str, int, int], None]
"""Called with the name of a stage, the steps done and the steps in all."""


def silent(stage: str, done: int, total: int) -> None:
    """Ignore progress."""
