"""Getting meshes from whichever file holds them."""

from collections import defaultdict
from pathlib import Path

from pydm3d.core.arrays import VoxelSize
from pydm3d.core.errors import InputError
from pydm3d.core.files import PathLike
from pydm3d.core.lineage import Lineage, Track
from pydm3d.core.mesh import Mesh
from pydm3d.core.movie import Movie
from pydm3d.core.progress import Progress, silent
from pydm3d.io.bmf import read_bmf
from pydm3d.io.formats import IMAGES, Format, format_of
from pydm3d.io.images import open_movie
from pydm3d.io.labels import open_labels


def load_meshes(
    path: PathLike,
    *,
    image: PathLike | Movie | None = None,
    voxel_size: VoxelSize | None = None,
    axes: str | None = None,
    position: int | None = None,
    lazy: bool = False,
    progress: Progress = silent,
) -> Lineage:
    """Return the meshes in a file or folder, in µm.

    Parameters
    ----------
    path
        A ``.bmf`` file; a result folder (its nuclei, or else its membranes); or a label image,
        in which each value becomes a track.
    image
        The image of the meshes, needed where `path` does not hold its geometry. Meshes that
        belong to another image are refused.
    voxel_size, axes, position
        As for `open_movie`. They describe `image` if there is one, and otherwise the labels.
    lazy
        Leave the meshes of a ``.bmf`` file on disk until they are asked for.
    """
    path = Path(path)
    kind = format_of(path)
    if image is not None and not isinstance(image, Movie):
        image = open_movie(image, voxel_size=voxel_size, axes=axes, position=position)
    if kind is Format.BMF:
        lineage = read_bmf(path, image.geometry if image else None, lazy=lazy)
    elif kind is Format.RESULTS:
        from pydm3d.pipeline.results import Results

        lineage = Results(path).lineage()
    elif kind in IMAGES:
        labels = open_labels(path, like=image, voxel_size=voxel_size, axes=axes, position=position)
        lineage = meshes_from_labels(labels, progress=progress)
    else:
        raise InputError(
            f"{path} is {kind} and holds no meshes. Give a .bmf file, a label image or a result "
            "folder."
        )
    if image is not None:
        check_belongs(lineage, path, image)
    return lineage


def meshes_from_labels(labels: Movie, *, progress: Progress = silent) -> Lineage:
    """Fit a mesh to each label in each frame. The label's value is its cell number."""
    from pydm3d.mesh.fitting import fit_labels

    meshes: dict[int, dict[int, Mesh]] = defaultdict(dict)
    for frame in range(labels.n_frames):
        for cell, fit in fit_labels(labels.read(frame), labels.geometry.voxel_size).items():
            meshes[int(cell)][frame] = fit.mesh
        progress("Fitting meshes", frame + 1, labels.n_frames)
    return Lineage(labels.geometry, tuple(Track(cell, meshes[cell]) for cell in sorted(meshes)))


def check_belongs(lineage: Lineage, source: object, movie: Movie) -> None:
    """Refuse meshes that lie on another grid, after the last frame, or mostly outside the image."""
    firsts = [track.meshes[track.frames[0]].bounds for track in lineage.tracks if track.meshes]
    extent = movie.geometry.extent
    outside = sum(bool((high < 0).any() or (low > extent).any()) for low, high in firsts)
    if not lineage.geometry.matches(movie.geometry):
        cause = f"they were made on {lineage.geometry}, and it has {movie.geometry}"
    elif firsts and lineage.frames[-1] >= movie.n_frames:
        cause = f"they reach frame {lineage.frames[-1]}, and its last is {movie.n_frames - 1}"
        cause += " (if its time points were saved as slices, set --axes)"
    elif 2 * outside > len(firsts):
        cause = f"{outside} of {len(firsts)} lie wholly outside it"
    else:
        return
    raise InputError(
        f"The meshes in {source} do not belong to {movie.name}: {cause}. "
        "Give the image that they were made on."
    )
