"""Finding the user's Fiji or ImageJ, and a Java that can run it."""

import os
import platform
import re
import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydm3d.core.errors import InputError, needs_extra
from pydm3d.core.files import PathLike

OLDEST_JAVA = 11
DM3D_ADVICE = (
    "To add DM3D: in Fiji, choose Help > Update > Manage Update Sites, add "
    "https://sites.imagej.net/Odinsbane and restart Fiji."
)

_LINUX_PACKAGE = Path("/usr/share/java/ij.jar")
_LAUNCHERS = ("fiji", "ImageJ-linux64", "fiji-linux-x64", "ImageJ-win64", "fiji-windows-x64")


@dataclass(frozen=True)
class Installation:
    """A Fiji or a plain ImageJ 1 on this computer.

    Attributes
    ----------
    folder
        The folder that holds, or may be given, ``plugins``.
    jars
        Everything on its class path.
    """

    folder: Path
    jars: tuple[Path, ...]

    @property
    def location(self) -> Path:
        """Where the program itself is."""
        return _LINUX_PACKAGE if _LINUX_PACKAGE in self.jars else self.folder

    @cached_property
    def is_fiji(self) -> bool:
        """Whether it has ImageJ2, and so is started by pyimagej."""
        return any(re.fullmatch(r"imagej(-\d.*)?\.jar", jar.name) for jar in self.jars)

    def jar_with(self, java_class: str) -> Path | None:
        """Return the jar that holds a class, whatever the jar is called."""
        entry = java_class.replace(".", "/") + ".class"
        for jar in filter(zipfile.is_zipfile, self.jars):
            with zipfile.ZipFile(jar) as archive:
                if entry in archive.namelist():
                    return jar
        return None


@dataclass(frozen=True)
class Java:
    """A Java runtime: its home folder and its major version."""

    home: Path
    version: int


def find_fiji(path: PathLike | None = None) -> Installation | None:
    """Return the installation at `path`, at ``PYDM3D_FIJI``, or in one of the usual places.

    A path may name the folder, the launcher in it, or ``ij.jar``. A path that holds no ImageJ is
    an error; None means that no path was given and nothing was found.
    """
    if chosen := path or os.environ.get("PYDM3D_FIJI"):
        found = _installation_at(Path(chosen).expanduser())
        if found is None:
            raise InputError(
                f"{chosen} is not a Fiji or ImageJ installation. Set "
                f"{'--fiji' if path else 'PYDM3D_FIJI'} to the folder that holds Fiji's "
                "'jars' and 'plugins', or ImageJ's 'ij.jar'."
            )
        return found
    return next(filter(None, map(_installation_at, _usual_places())), None)


def find_java(installation: Installation | None) -> Java | None:
    """Return the Java inside the installation, else the system's, passing over any unfit."""
    with needs_extra("fiji"):
        import jpype

    releases: list[Path] = []
    if installation is not None:
        for pattern in ("java/**/release", "jre/**/release"):
            releases += installation.folder.glob(pattern)
    bundled = sorted(map(_java_of, releases), key=lambda java: -java.version)
    if bundled and bundled[0].version >= OLDEST_JAVA:
        return bundled[0]
    try:
        library = Path(jpype.getDefaultJVMPath()).resolve()
    except jpype.JVMNotFoundException, jpype.JVMNotSupportedException:
        return None
    for folder in library.parents[:4]:
        for release in (folder / "release", folder / "Home" / "release"):
            if release.is_file() and (java := _java_of(release)).version >= OLDEST_JAVA:
                return java
    return None


def _java_of(release: Path) -> Java:
    """Describe a Java. One that this Python cannot load, as Intel's on ARM, gets version 0."""
    text = release.read_bytes()
    version = re.search(rb'JAVA_VERSION="(?:1\.)?(\d+)', text)
    is_arm = platform.machine() in ("arm64", "aarch64")
    foreign = re.search(rb'OS_ARCH="(x86|amd64)' if is_arm else rb'OS_ARCH="aarch64', text)
    return Java(release.parent, int(version[1]) if version and not foreign else 0)


def _installation_at(path: Path) -> Installation | None:
    if not path.exists():
        return None
    path = path.absolute()
    if path == _LINUX_PACKAGE:
        folder = Path.home() / ".imagej"
        jython = path.with_name("jython.jar")
        return Installation(folder, (path, *filter(Path.exists, [jython]), *_jars(folder)))
    # A download unpacks to a folder around Fiji.app; on macOS, Fiji.app may be only the launcher.
    for folder in (path, path / "Fiji.app", path / "Fiji", path.resolve().parent):
        cores = [*folder.glob("ij.jar"), *folder.glob("Contents/Java/ij.jar")]
        if cores or any(folder.glob("jars/ij-[0-9]*.jar")):
            return Installation(folder, (*cores, *_jars(folder)))
    return None


def _jars(folder: Path) -> list[Path]:
    return [jar for part in ("jars", "plugins") for jar in sorted(folder.glob(f"{part}/**/*.jar"))]


def _usual_places() -> Iterator[Path]:
    yield from map(Path, filter(None, map(shutil.which, _LAUNCHERS)))
    home = Path.home()
    parents = [home / name for name in ("", "Applications", "Desktop", "Downloads", "bin", "opt")]
    parents += map(Path, ("/Applications", "/opt", "/usr/local", home.anchor))
    parents += map(Path, filter(None, map(os.environ.get, ("PROGRAMFILES", "LOCALAPPDATA"))))
    for pattern in ("[Ff]iji*", "ImageJ*"):
        for parent in parents:
            places = sorted(parent.glob(pattern))
            yield from (place for place in places if os.access(place, os.X_OK))
    yield _LINUX_PACKAGE
