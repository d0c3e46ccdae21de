"""DM3D's parameter files, such as ``~/.dmesh3d``: a name, a tab and a number on each line."""

import logging
import re
from pathlib import Path

from pydm3d.core.errors import InputError
from pydm3d.core.files import PathLike
from pydm3d.mesh.forces import Parameters

log = logging.getLogger(__name__)

_FIELDS = {
    "alpha": "alpha",
    "beta": "beta",
    "gamma": "gamma",
    "image-weight": "weight",
    "pressure": "pressure",
    "steric-weight": "steric",
}
_FOR_SEEDS_ONLY = "divisions"
_LARGEST = 100_000  # bytes
_LINE = re.compile(r"([^\W\d][\w-]*(?: weight)?)(?:\s*[=:]|[,;])?(.*)")
_REMEDY = "Each line must be a name, a tab and a number, as DM3D saves its parameters."


def _number(text: str) -> float:
    """Read a decimal, or the hexadecimal notation that DM3D writes."""
    text = text.replace("−", "-")
    return float.fromhex(text) if "0x" in text else float(text)


def read_parameters(path: PathLike) -> Parameters:
    """Return the values in a DM3D parameter file; those it lacks are the paper's.

    DM3D does not save the choice of energy, so that is always the perpendicular intensity.
    """
    path = Path(path)
    if path.stat().st_size > _LARGEST:
        raise InputError(f"{path} is too large to be a DM3D parameter file. {_REMEDY}")
    values: dict[str, float] = {}
    skipped = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        plain = line.partition("#")[0].replace('"', "").strip().lower()
        name, text = match.groups() if (match := _LINE.fullmatch(plain)) else (plain, "")
        field = _FIELDS.get(re.sub("[ _]", "-", name))
        if field is None:
            if name.strip(",;") not in ("", _FOR_SEEDS_ONLY):
                skipped.append(f"{number} ({line.strip()[:30]!r})")
            continue
        try:
            value = _number(text := text.rstrip(",; \t").lstrip())
        except ValueError, OverflowError:
            raise InputError(
                f"{path}, line {number}: {name} is {text[:30]!r}, which is not a number. "
                "Write it with a decimal point, as in 0.1."
            ) from None
        if field in values and values[field] != value:
            raise InputError(f"{path}, line {number}: {name} is set twice. Keep one of the two.")
        values[field] = value
    if not values:
        raise InputError(f"{path} has none of {', '.join(_FIELDS)} as UTF-8 text. {_REMEDY}")
    if skipped:
        log.warning("%s: skipped line %s: not a DM3D parameter.", path, ", ".join(skipped[:5]))
    try:
        return Parameters(**values)  # type: ignore[arg-type]
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
