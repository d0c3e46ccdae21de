"""Reaching into Java's windows."""

from collections.abc import Callable, Iterator
from typing import Any

from jpype import JClass


def components(part: Any) -> Iterator[Any]:
    """Yield a window, or a part of one, and everything in it."""
    yield part
    if isinstance(part, JClass("java.awt.Container")):
        for child in part.getComponents():
            yield from components(child)


def on_swing_thread(work: Callable[[], Any]) -> None:
    """Do something on the one thread that may change Swing's windows, and wait for it."""
    queue = JClass("java.awt.EventQueue")
    if queue.isDispatchThread():
        work()
    else:
        queue.invokeAndWait(work)
