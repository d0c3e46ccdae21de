import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from fiji_cases import IMAGEJ, JYTHON, write_cells

from pydm3d.fiji.menu import install_menu
from pydm3d.fiji.session import Fiji
from pydm3d.pipeline.segment import segment


@pytest.fixture(scope="package")
def display(tmp_path_factory):
    """A screen of its own, and a home for Java's preferences."""
    missing = [str(jar) for jar in (IMAGEJ, JYTHON) if not jar.exists()]
    missing += [program for program in ("java", "Xvfb") if not shutil.which(program)]
    if missing:
        reason = f"needs Debian's libij-java, jython and xvfb; missing: {', '.join(missing)}"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1600x1000x24", "-nolisten", "tcp"]
    options = f"-XX:TieredStopAtLevel=1 -Duser.home={tmp_path_factory.mktemp('home')}"
    with (
        subprocess.Popen([*command, "-noreset"], stdout=subprocess.PIPE, text=True) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("DISPLAY", f":{server.stdout.readline().strip()}")
        patch.setenv("JAVA_TOOL_OPTIONS", f"{os.environ.get('JAVA_TOOL_OPTIONS', '')} {options}")
        yield
        server.terminate()


@pytest.fixture(scope="package")
def imagej_folder(display, tmp_path_factory):
    """Debian's ImageJ laid out as a download is, with Jython and the pydm3d menu."""
    folder = tmp_path_factory.mktemp("programs") / "Image J"
    (folder / "plugins").mkdir(parents=True)
    shutil.copy(IMAGEJ, folder)
    (folder / "plugins" / "jython.jar").symlink_to(JYTHON)
    install_menu(folder)
    return folder


@pytest.fixture(scope="package")
def fiji_layout(display, tmp_path_factory):
    """The folders of a Fiji, with the Jython scripts installed."""
    folder = tmp_path_factory.mktemp("Fiji.app")
    (folder / "jars").mkdir()
    (folder / "jars" / "ij-1.53t.jar").symlink_to(IMAGEJ)
    (folder / "jars" / "jython.jar").symlink_to(JYTHON)
    zipfile.ZipFile(folder / "jars" / "imagej-2.16.0.jar", "w").close()
    install_menu(folder)
    return folder


@pytest.fixture(scope="package")
def running_imagej(imagej_folder):
    with Fiji.start(imagej_folder, memory=0.25) as imagej:
        yield imagej


@pytest.fixture
def imagej(running_imagej):
    yield running_imagej
    running_imagej.run_macro('close("*"); close("ROI Manager"); print("\\\\Clear");')


@pytest.fixture(scope="package")
def segmented(tmp_path_factory):
    folder = tmp_path_factory.mktemp("segmented")
    write_cells(folder / "movie.tif")
    segment(folder / "movie.tif", folder / "out", nuclei=1, membranes=2, start="labels")
    return folder


@pytest.fixture
def result(segmented, tmp_path) -> Path:
    """A result folder of three cells in three frames, under an awkward name."""
    return shutil.copytree(segmented, tmp_path / 'Zoë\'s "best" $run') / "out"
