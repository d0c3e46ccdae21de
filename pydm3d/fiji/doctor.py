"""Checking what the bridge needs, and naming the fix for what is missing."""

import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass

from pydm3d.core.errors import InputError
from pydm3d.core.files import PathLike
from pydm3d.fiji.installation import DM3D_ADVICE, OLDEST_JAVA, Installation, find_fiji, find_java
from pydm3d.fiji.menu import is_installed
from pydm3d.fiji.process import has_display
from pydm3d.fiji.session import Fiji

_GET_FIJI = "Get Fiji from https://fiji.sc, then set --fiji or PYDM3D_FIJI to its folder."


@dataclass(frozen=True)
class Check:
    """One thing that the bridge uses: what was found, and a `fix` unless all is well.

    Without something `needed`, Fiji cannot be opened at all.
    """

    name: str
    found: str
    fix: str | None = None
    needed: bool = True


def diagnose(path: PathLike | None = None) -> Iterator[Check]:
    """Check pyimagej, Fiji, Java, the display and the plugins, then try to start.

    Nothing is downloaded. `path` is as for `find_fiji`.
    """
    has_library = importlib.util.find_spec("imagej") is not None
    install = 'In the pydm3d source folder, run: pip install ".[fiji]"'
    yield _check("pyimagej", has_library and "installed", install)
    try:
        installation, advice = find_fiji(path), _GET_FIJI
    except InputError as error:
        installation, advice = None, str(error)
    kind = "Fiji" if installation and installation.is_fiji else "plain ImageJ 1"
    yield _check("Fiji", installation and f"{kind} in {installation.location}", advice)
    java = find_java(installation) if has_library else None
    yield _check(
        "Java",
        java and f"{java.version} in {java.home}",
        f"Install Java {OLDEST_JAVA} or later and set JAVA_HOME, or use a Fiji that includes it.",
    )
    yield _check(
        "Display",
        has_display() and "available",
        "Set DISPLAY: work on your own computer, or log in with ssh -X.",
    )
    yield from _plugins(installation)
    if installation and java:
        yield _try_start(path)


def _check(name: str, found: object, fix: str, *, needed: bool = True) -> Check:
    return Check(name, str(found or "not found"), None if found else fix, needed)


def _plugins(installation: Installation | None) -> Iterator[Check]:
    for name, java_class, fix in (
        ("DM3D", "deformablemesh.SegmentationController", DM3D_ADVICE),
        (
            "TrackMate",
            "fiji.plugin.trackmate.LoadTrackMatePlugIn",
            "TrackMate comes with Fiji: get Fiji, or restore it with Help > Update.",
        ),
    ):
        jar = installation and installation.jar_with(java_class)
        yield _check(name, jar and jar.name, fix, needed=False)
    present = installation and is_installed(installation)
    yield _check("Menu", present and "Plugins > pydm3d", "Run: pydm3d fiji install", needed=False)


def _try_start(path: PathLike | None) -> Check:
    try:
        with Fiji.start(path, headless=not has_display()) as fiji:
            found = fiji.abilities
    except InputError as error:
        return Check("Start", "failed", str(error).partition("\n")[2] or str(error))
    return Check("Start", f"ImageJ {found.imagej} on Java {found.java}")
