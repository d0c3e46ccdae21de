"""Putting the macros and Jython scripts into Fiji's Plugins > pydm3d menu."""

import hashlib
import json
import sys
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from pydm3d.core.arrays import VoxelSize
from pydm3d.core.errors import InputError
from pydm3d.core.files import PathLike, replacing
from pydm3d.fiji.installation import Installation, find_fiji
from pydm3d.io.units import micrometres

MACROS = Path(__file__).with_name("macros")
SCRIPTS = Path(__file__).with_name("fiji_scripts")

_FORMAT = 1
_RECORD = "pydm3d-menu.json"


def install_menu(path: PathLike | None = None, *, overwrite: bool = False) -> list[Path]:
    """Install the menu, set to call this Python; return its files. `path` is as for `find_fiji`.

    Fiji gets the Jython scripts, and the macros that no script replaces. Plain ImageJ gets the
    macros. A file that the user has changed since is replaced only with `overwrite`.
    """
    installation = find_fiji(path)
    if installation is None:
        raise InputError("No Fiji was found. Set --fiji or PYDM3D_FIJI to its folder.")
    folder, files = installation.folder, _files(installation)
    recorded = _recorded(folder)
    for name in {*files, *recorded}:
        target = folder / name
        ours = (recorded.get(name), _hash(files.get(name, b"")))
        if target.exists() and _hash(target.read_bytes()) not in ours and not overwrite:
            raise InputError(f"{target} has been edited. Rename it to keep it, or add --overwrite.")
    record = {"format": _FORMAT, "files": {name: _hash(data) for name, data in files.items()}}
    for name, data in {**files, _RECORD: json.dumps(record, indent=1).encode()}.items():
        with replacing(folder / name) as temporary:
            temporary.write_bytes(data)
    for name in recorded.keys() - files.keys():
        (folder / name).unlink(missing_ok=True)
    return [folder / name for name in files]


def is_installed(installation: Installation) -> bool:
    """Whether the menu is there, is this version's, and calls this Python."""
    expected = {name: _hash(data) for name, data in _files(installation).items()}
    present = all((installation.folder / name).exists() for name in expected)
    return present and _recorded(installation.folder) == expected


def voxel_size_in_fiji(sides: Sequence[float], unit: str) -> VoxelSize:
    """Convert the (z, y, x) voxel size that Fiji shows to µm."""
    z, y, x = (micrometres(side, unit) for side in sides)
    if z is None or y is None or x is None:
        raise InputError(
            f"The image is measured in '{unit}'. Give its voxel size, in micron, in "
            "Image > Properties."
        )
    return z, y, x


def macro_text(text: str) -> str:
    """Return a macro expression for any text, in ASCII, as ImageJ and Fiji decode differently."""
    parts = ['""']
    for plain, letters in groupby(text, lambda c: " " <= c <= "~" and c not in '"\\'):
        run = "".join(letters)
        units = memoryview(run.encode("utf-16")).cast("H")[1:]
        parts += [f'"{run}"'] if plain else [f"fromCharCode({unit})" for unit in units]
    return " + ".join(parts)


def _files(installation: Installation) -> dict[str, bytes]:
    """Return the contents of each file by its path in the installation."""
    files, scripts = {}, []
    if installation.is_fiji and installation.jar_with("org.python.util.PythonInterpreter"):
        scripts = sorted(SCRIPTS.glob("[A-Z]*.py"))
        for script in scripts:
            files[f"scripts/Plugins/pydm3d/{script.name}"] = script.read_bytes()
        for module in sorted(SCRIPTS.glob("pydm3d_*.py")):
            files[f"jars/Lib/{module.name}"] = module.read_bytes()
        files["jars/Lib/pydm3d_settings.py"] = f"PYTHON = u{sys.executable!a}\n".encode()
    library = f"var python = {macro_text(sys.executable)};\n".encode()
    library += (MACROS / "library.ijm").read_bytes()
    place = "scripts/Plugins/pydm3d" if installation.is_fiji else "plugins/pydm3d"
    for macro in sorted(MACROS.glob("[A-Z]*_*.ijm")):
        if all(script.stem != macro.stem for script in scripts):
            files[f"{place}/{macro.name}"] = library + b"\n" + macro.read_bytes()
    return files


def _recorded(folder: Path) -> dict[str, str]:
    try:
        files = json.loads((folder / _RECORD).read_bytes())["files"]
        return {
            name: known for name, known in files.items() if "pydm3d" in name and ".." not in name
        }
    except FileNotFoundError, ValueError, LookupError, TypeError, AttributeError:
        return {}


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
