"""Lengths and times as files spell them."""

import math
import unicodedata
from typing import Any

# Inches are left out on purpose: they are a printer's default, never a microscope's measure.
_MICROMETRES = {
    spelling: factor
    for factor, spellings in {
        1e-6: "pm picometer",
        1e-4: "å angstrom",
        1e-3: "nm nanometer",
        1.0: r"um μm \u00b5m \u03bcm micron micrometer",
        1e3: "mm millimeter",
        1e4: "cm centimeter",
        1e6: "m meter",
    }.items()
    for spelling in spellings.split()
}
_SECONDS = {
    spelling: factor
    for factor, spellings in {
        1e-6: "us μs microsecond",
        1e-3: "ms msec millisecond",
        1.0: "s sec second",
        60.0: "m min minute",
        3600.0: "h hr hour",
        86400.0: "d day",
    }.items()
    for spelling in spellings.split()
}


def _convert(value: Any, unit: Any, factors: dict[str, float]) -> float | None:
    word = unicodedata.normalize("NFKC", str(unit)).strip().casefold().replace("metre", "meter")
    factor = factors.get(word) or factors.get(word.removesuffix("s"))
    try:
        # A stack taken from the top down has a negative spacing.
        amount = abs(float(value)) * (factor or 0)
    except TypeError, ValueError:
        return None
    return amount if 0 < amount < math.inf else None


def micrometres(value: Any, unit: Any) -> float | None:
    """Convert a length to µm. None if it is absent or zero, or in pixels or an unknown unit."""
    return _convert(value, unit, _MICROMETRES)


def seconds(value: Any, unit: Any) -> float | None:
    """Convert a time to seconds. None if it is absent or zero, or in frames or an unknown unit."""
    return _convert(value, unit, _SECONDS)
