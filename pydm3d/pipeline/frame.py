"""One frame of a movie, from pixels to the meshes of its nuclei and cells."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import cc3d
import numpy as np

from pydm3d.core.arrays import Array, Floats
from pydm3d.core.errors import InputError
from pydm3d.core.geometry import Geometry
from pydm3d.core.movie import Movie
from pydm3d.mesh.fitting import fit_distance, fit_labels
from pydm3d.mesh.solver import Fit, Status
from pydm3d.network.grid import Grid, drawn
from pydm3d.network.instances import CORE, find_objects, grow_cells
from pydm3d.network.model import Kind, Model, load_model, model_path
from pydm3d.network.prediction import predict_view
from pydm3d.network.view import View, view_of
from pydm3d.pipeline.inputs import input_channels, movie_diameter
from pydm3d.pipeline.meshes import is_mask
from pydm3d.pipeline.walls import cells_on, corrected

_CELL_OVER_NUCLEUS = 1.4


@dataclass(frozen=True)
class Settings:
    """What to find in each frame, and how.

    Attributes
    ----------
    nuclei, membranes
        Channel indices from 0; None for what is not wanted.
    source
        What those channels hold: an image for the network, a distance, or labels.
    diameter, cell_diameter
        Of a typical nucleus and a typical cell, in µm; `settle` estimates those not given.
        Without nuclei, `diameter` stands for that of the cells.
    model, membrane_model
        Model files, or None for the bundled ones. `model` may be of either kind.
    """

    nuclei: int | None = 0
    membranes: int | None = None
    source: Literal["image", "distance", "labels"] = "image"
    diameter: float | None = None
    model: str | None = None
    membrane_model: str | None = None
    cell_diameter: float | None = None

    @property
    def channels(self) -> dict[Kind, int]:
        """The channel of each kind of object that is wanted."""
        both: dict[Kind, int | None] = {"nuclei": self.nuclei, "membranes": self.membranes}
        return {kind: channel for kind, channel in both.items() if channel is not None}

    def model_name(self, kind: Kind) -> str:
        """Return the file or bundled name of the model that finds one kind of object."""
        if kind == "membranes" and self.membrane_model:
            return self.membrane_model
        return self.model if self.model and load_model(self.model).kind == kind else kind

    def diameter_of(self, kind: Kind) -> float | None:
        """Return the typical diameter of one kind of object, in µm."""
        alone = self.diameter if self.nuclei is None else None
        return self.diameter if kind == "nuclei" else self.cell_diameter or alone


@dataclass(frozen=True)
class FrameCells:
    """The meshes of one frame. A nucleus and its cell have the same key."""

    nuclei: dict[int, Fit]
    membranes: dict[int, Fit]


def _models(settings: Settings) -> dict[Kind, Model]:
    """Load the models that the settings use, and refuse one that they would leave unused."""
    if settings.source != "image":
        return {}
    names = {kind: settings.model_name(kind) for kind in settings.channels}
    for name in filter(None, (settings.model, settings.membrane_model)):
        kind = load_model(name).kind
        if names.get(kind) != name:
            raise InputError(
                f"The model {name} finds {kind}. Give it as --model, "
                f"with the channel that shows them as --{kind}."
            )
    return {kind: load_model(name) for kind, name in names.items()}


def model_identity(settings: Settings) -> dict[str, Any]:
    """Return the name and the SHA-256 hash of each model in use."""
    names = {kind: settings.model_name(kind) for kind in _models(settings)}
    return {
        kind: {"name": name, "sha256": hashlib.sha256(model_path(name).read_bytes()).hexdigest()}
        for kind, name in names.items()
    }


def memory_needed(movie: Movie, settings: Settings) -> int:
    """Return about how many bytes one frame needs beyond its pixels."""
    geometry = movie.geometry
    voxels = float(np.prod(geometry.shape, dtype=float))
    needed = voxels * (8 if settings.source != "image" or movie.dtype.kind != "u" else 2)
    for kind, model in _models(settings).items():
        step = model.grid_size(geometry.voxel_size, settings.diameter_of(kind))
        needed += 40 * voxels * np.prod(np.divide(geometry.voxel_size, step)) + 4e8
    return int(needed)


def settle(movie: Movie, settings: Settings, frames: Sequence[int]) -> Settings:
    """Return the settings with the diameters filled in, so that all frames share them."""
    for kind, model in _models(settings).items():
        channels = input_channels(movie, model, settings.channels[kind])
        guess = None
        if kind == "membranes" and settings.nuclei is not None and settings.diameter:
            guess = _CELL_OVER_NUCLEUS * settings.diameter
        diameter = movie_diameter(movie, channels, model, frames, settings.diameter_of(kind), guess)
        field = "diameter" if kind == "nuclei" else "cell_diameter"
        settings = replace(settings, **{field: diameter})  # type: ignore[arg-type]
    return settings


def _alive(fits: Mapping[int, Fit]) -> dict[int, Fit]:
    return {number: fit for number, fit in fits.items() if fit.status is not Status.COLLAPSED}


@dataclass(frozen=True, eq=False)
class _Objects:
    """(z, y, x) labels on a grid. With an `occupancy`, its 0.5 level is their surface."""

    labels: Array
    occupancy: Floats | None
    grid: Grid

    @property
    def inside(self) -> Array:
        return self.labels > 0 if self.occupancy is None else self.occupancy > 0.5

    def fit(self, image: Geometry, kind: Kind) -> dict[int, Fit]:
        inside_image = np.array([np.zeros(3), image.extent]) - image.spacing / 2
        fits = fit_labels(
            self.labels,
            self.grid.voxel_size,
            occupancy=self.occupancy,
            origin=self.grid.origin[::-1],
            exclusive=kind == "membranes",
            bounds=inside_image,
        )
        return _alive(fits)


def _drawn(fits: Mapping[int, Fit], grid: Grid, scale: float = 1.0) -> Array:
    return drawn({number: fit.mesh for number, fit in fits.items()}, grid, scale)


def _refitted(
    fits: Mapping[int, Fit], nuclei: _Objects, labels: Array, image: Geometry
) -> dict[int, Fit]:
    """Return the fits of nuclei that have new labels. Only those that changed are made again."""
    moved = (labels != nuclei.labels) & nuclei.inside
    changed = np.union1d(labels[moved], nuclei.labels[moved])
    kept = {number: fit for number, fit in fits.items() if number not in changed}
    return kept | replace(nuclei, labels=labels * np.isin(labels, changed)).fit(image, "nuclei")


def _cells_around(
    fits: Mapping[int, Fit], nuclei: _Objects, view: View, model: Model, image: Geometry
) -> FrameCells:
    """Grow each nucleus into its cell, which holds all of it, once the walls have corrected it."""
    guided = view.guided_by(_drawn(fits, view.grid, CORE)) if model.guided else view
    walls = predict_view(guided, model)
    labels = corrected(nuclei.labels, nuclei.inside, cells_on(nuclei.grid, walls, model))
    fits = _refitted(fits, nuclei, labels, image)
    whole = _drawn(fits, walls.grid)
    labels = np.where(whole > 0, whole, grow_cells(walls, _drawn(fits, walls.grid, CORE)))
    cells = _Objects(labels, np.maximum(walls.mask, whole > 0), walls.grid)
    return FrameCells(fits, cells.fit(image, "membranes"))


def _paired(nuclei: Mapping[int, Fit], cells: Mapping[int, Fit], grid: Grid) -> dict[int, Fit]:
    """Give each cell the number of the nucleus that fills most of it, and the rest new numbers."""
    inner, outer = _drawn(nuclei, grid), _drawn(cells, grid)
    both = (inner > 0) & (outer > 0)
    pairs, shared = np.unique(np.stack([inner[both], outer[both]]), axis=1, return_counts=True)
    numbers: dict[int, int] = {}
    taken = set()
    for nucleus, cell in pairs.T[np.argsort(-shared, kind="stable")].tolist():
        if cell not in numbers and nucleus not in taken:
            numbers[cell] = nucleus
            taken.add(nucleus)
    first_free = max(nuclei, default=0)
    return {numbers.get(cell, first_free + cell): fit for cell, fit in cells.items()}


def _labels(movie: Movie, frame: int, channel: int) -> Array:
    """Return a frame of a label image or, for a binary mask, its connected objects."""
    pixels = movie.read(frame, channel)
    alone = replace(
        Movie.from_array(pixels[None, None], movie.geometry.voxel_size), path=movie.path
    )
    return cc3d.connected_components(pixels, connectivity=6) if is_mask(alone, [0]) else pixels


def segment_frame(movie: Movie, frame: int, settings: Settings) -> FrameCells:
    """Find the nuclei and cells of one frame. Threads may call this at the same time."""
    geometry = movie.geometry
    grid = Grid(geometry.shape, geometry.voxel_size)
    models = _models(settings)
    found: dict[Kind, dict[int, Fit]] = {"nuclei": {}, "membranes": {}}
    objects: dict[Kind, _Objects] = {}
    for kind, channel in settings.channels.items():
        seeded = kind == "membranes" and settings.nuclei is not None
        if settings.source == "labels":
            found[kind] = _Objects(_labels(movie, frame, channel), None, grid).fit(geometry, kind)
        elif settings.source == "distance":
            fits = fit_distance(movie.read(frame, channel), geometry.voxel_size)
            found[kind] = _alive(dict(enumerate(fits, 1)))
        else:
            model = models[kind]
            pixels = [movie.read(frame, index) for index in input_channels(movie, model, channel)]
            view = view_of(pixels, geometry.voxel_size, model, settings.diameter_of(kind))
            if seeded and model.distance == "relative":
                return _cells_around(found["nuclei"], objects["nuclei"], view, model, geometry)
            prediction = predict_view(view, model)
            occupancy = prediction.mask if model.distance == "relative" else None
            objects[kind] = _Objects(find_objects(prediction, model)[0], occupancy, prediction.grid)
            found[kind] = objects[kind].fit(geometry, kind)
        if seeded:
            found[kind] = _paired(found["nuclei"], found[kind], grid)
    return FrameCells(found["nuclei"], found["membranes"])
