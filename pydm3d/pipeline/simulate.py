"""Write a simulated movie and its truth to a folder."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from pydm3d.core.arrays import Array
from pydm3d.core.files import PathLike, refuse_existing
from pydm3d.core.parallel import thread_map
from pydm3d.core.progress import Progress, silent
from pydm3d.io.bmf import write_bmf
from pydm3d.io.images import write_movie
from pydm3d.io.trackmate import write_trackmate
from pydm3d.simulate.organoid import CHANNELS, Organoid, Simulation, simulate

FILES = ("image.tif", "nuclei_labels.tif", "cell_labels.tif", "nuclei.bmf", "tracks.xml")


def write_simulation(
    folder: PathLike, spec: Organoid, *, overwrite: bool = False, progress: Progress = silent
) -> Simulation:
    """Simulate an organoid and write its image, label images, meshes and tracks."""
    image, nuclei, cells, meshes, tracks = paths = [Path(folder) / name for name in FILES]
    for path in paths:
        refuse_existing(path, overwrite)
    simulation = simulate(spec)

    def write(path: Path, make: Callable[[int], list[Array]], channels: tuple[str, ...]) -> None:
        def frames() -> Iterator[Array]:
            for done, volumes in enumerate(thread_map(make, range(spec.n_frames)), 1):
                yield np.stack(volumes)
                progress(f"Simulating {path.name}", done, spec.n_frames)

        write_movie(
            path,
            frames(),
            simulation.geometry,
            n_frames=spec.n_frames,
            dtype=np.dtype(np.uint16),
            channels=channels,
            compress=path != image,
        )

    write(image, lambda t: [simulation.movie.read(t, 0), simulation.movie.read(t, 1)], CHANNELS)
    write(nuclei, lambda t: [simulation.nuclei_labels(t)], ("",))
    write(cells, lambda t: [simulation.cell_labels(t)], ("",))
    write_bmf(meshes, simulation.nuclei)
    write_trackmate(tracks, simulation.nuclei, image=image, n_frames=spec.n_frames)
    return simulation
