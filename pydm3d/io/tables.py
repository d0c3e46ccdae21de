"""Tables that spreadsheets, R and pandas read alike."""

import csv
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from pydm3d.core.files import PathLike, replacing

_FORMULA_STARTS = ("=", "+", "-", "@")


def _field(value: object) -> object:
    if isinstance(value, float | np.floating):
        return f"{value:.7g}" if math.isfinite(value) else ""
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table in UTF-8, one row at a time.

    None and NaN become empty fields, and fractions keep seven digits. Text that a spreadsheet
    would run as a formula gets a leading apostrophe.
    """
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_field, header))
        writer.writerows(map(_field, row) for row in rows)


def write_columns(path: PathLike, columns: Mapping[str, Iterable[object]]) -> None:
    """Write a table that is given as columns by heading; see `write_csv`."""
    write_csv(path, list(columns), zip(*columns.values(), strict=True))
