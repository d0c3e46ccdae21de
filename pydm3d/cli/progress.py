"""Progress on standard error: bars on a terminal, plain lines for logs and for Fiji."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pydm3d.core.progress import Progress


def _print_line(stage: str, done: int, total: int) -> None:
    if done and done * 20 // total > (done - 1) * 20 // total:
        print(f"{stage}: {done}/{total}", file=sys.stderr, flush=True)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Yield a callback that shows each stage. Off a terminal it prints ``stage: done/total``."""
    if not sys.stderr.isatty():
        yield _print_line
        return
    from rich import console, markup, progress

    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def show(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(markup.escape(stage))
            bars.update(tasks[stage], completed=done, total=total)

        yield show
