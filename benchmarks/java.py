"""Timing Java DM3D in a child process, through ``TimeDm3d.java``.

Times are CPU seconds of the whole JVM. They leave out its start and the loading of images, and
short jobs are warmed up first.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile

from pydm3d.core.arrays import Array
from pydm3d.core.geometry import Geometry
from pydm3d.core.lineage import Lineage, Track
from pydm3d.core.mesh import Mesh
from pydm3d.io.bmf import read_bmf, write_bmf

_SOURCE = Path(__file__).with_name("TimeDm3d.java")


@dataclass(frozen=True)
class Timed:
    """The CPU seconds of each stage of a job, and the meshes that it made."""

    stages: dict[str, float]
    meshes: dict[int, Mesh]

    @property
    def seconds(self) -> float:
        """The CPU seconds of all stages."""
        return sum(self.stages.values())


@dataclass(frozen=True)
class Dm3d:
    """An installed Java DM3D. Images are (z, y, x) uint8, and meshes are in µm."""

    class_path: str

    @classmethod
    def find(cls, place: str) -> Dm3d:
        """Take a Fiji folder or a class path, and make sure that DM3D runs from it."""
        if not shutil.which("java"):
            raise SystemExit("--dm3d needs a JDK, 11 or later, on the PATH.")
        jars = [] if os.pathsep in place else sorted(Path(place).rglob("*.jar"))
        dm3d = cls(os.pathsep.join(map(str, jars)) or place)
        dm3d._call("check")
        return dm3d

    def _call(self, *arguments: object) -> dict[str, float]:
        options = ["-Djava.awt.headless=true", "-XX:MaxRAMPercentage=60", str(_SOURCE)]
        done = subprocess.run(
            ["java", *options, *map(str, arguments)],
            env=os.environ | {"CLASSPATH": self.class_path},
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise SystemExit(f"Java DM3D did not run from --dm3d:\n{done.stderr[:1500]}")
        rows = (line.split("\t") for line in done.stdout.splitlines())
        return {row[1]: float(row[2]) for row in rows if row[0] == "cpu"}

    def _job(
        self, job: str, image: Array, geometry: Geometry, meshes: Mapping[int, Mesh], *rest: object
    ) -> Timed:
        with tempfile.TemporaryDirectory(prefix="pydm3d-java-") as folder:
            pixels, given, made = (Path(folder, name) for name in ("in.tif", "in.bmf", "out.bmf"))
            pz, py, px = geometry.voxel_size
            tifffile.imwrite(
                pixels,
                np.asarray(image, np.uint8),
                imagej=True,
                resolution=(1 / px, 1 / py),
                metadata={"axes": "ZYX", "spacing": pz, "unit": "um"},
            )
            tracks = tuple(Track(cell, {0: mesh}) for cell, mesh in meshes.items())
            write_bmf(given, Lineage(geometry, tracks))
            stages = self._call(job, pixels, given, made, *rest)
            return Timed(stages, read_bmf(made, geometry).at(0))

    def steps(self, distance: Array, geometry: Geometry, mesh: Mesh) -> Timed:
        """Take 100 steps with the paper's values for nuclei."""
        return self._job("steps", distance, geometry, {1: mesh})

    def nuclei(self, distance: Array, geometry: Geometry, level: int = 3) -> Timed:
        """Run the paper's recipe on one frame: stages ``seeds``, ``deform`` and ``labels``.

        DM3D 1.0.0 seeds by ray casting, as in the paper; its successor seeds with spheres.
        """
        return self._job("nuclei", distance, geometry, {}, level)

    def membranes(self, distance: Array, geometry: Geometry, starts: Mapping[int, Mesh]) -> Timed:
        """Grow each mesh for 8 x 100 steps, remeshing to 0.75-1.6 µm: ``deform`` and ``labels``."""
        return self._job("membranes", distance, geometry, starts)

    def training_labels(self, geometry: Geometry, meshes: Mapping[int, Mesh]) -> Timed:
        """Make one frame's packed training labels from its meshes."""
        return self._job("training", np.zeros(geometry.shape, np.uint8), geometry, meshes)

    def files(self, source: Path, copy: Path) -> dict[str, float]:
        """Return the CPU seconds to ``read`` a .bmf file and to ``write`` it again."""
        return self._call("files", source, copy)
