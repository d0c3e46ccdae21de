"""What a run of `segment` finds in its folder: what it may reuse, and what it must not lose."""

from collections.abc import Sequence
from pathlib import Path

from pydm3d.core.errors import InputError
from pydm3d.core.lineage import Lineage
from pydm3d.network.model import Kind
from pydm3d.pipeline.job import Job, hashes
from pydm3d.pipeline.outputs import MESHES, derived_names
from pydm3d.pipeline.record import Run
from pydm3d.pipeline.results import Results

ALL_NAMES = (
    *MESHES.values(),
    *(f"{name}.json" for name in MESHES.values()),
    *derived_names(list(MESHES)),
)
"""Every file that a result can have, but for its record."""


def _same_image(job: Job, run: Run) -> bool:
    return job.movie.geometry.matches(run.geometry) and job.has_pixels(
        run.stamp, run.pixel_checksums
    )


def changes(job: Job, run: Run) -> list[str]:
    """Say in words how a job differs from the one that made a result."""

    def shown(value: object) -> str:
        return "not set" if value is None else str(value).lower()

    found = [
        f"{name} was {shown(run.parameters.get(name))} and is now {shown(value)}"
        for name, value in job.parameters.items()
        if run.parameters.get(name) != value
    ]
    if not found and hashes(job.model) != hashes(run.model):
        found.append("the model has changed")
    if not job.movie.geometry.matches(run.geometry):
        found.append(f"the image had {run.geometry} and now has {job.movie.geometry}")
    elif not _same_image(job, run):
        found.append("the image's pixels have changed")
    elif job.movie.geometry.frame_interval != run.geometry.frame_interval:
        found.append("the image's frame interval has changed")
    return found


def users_files(folder: Path, kinds: Sequence[Kind]) -> list[str]:
    """Return the names of the files that a run would replace and that hold a user's work."""
    names = [*(MESHES[kind] for kind in kinds), *derived_names(kinds)]
    if not Results.is_at(folder):
        return [name for name in names if (folder / name).exists()]
    results = Results(folder)
    run = results.run
    edited = [MESHES[kind] for kind in run.kinds if run.edited and (folder / MESHES[kind]).exists()]
    return sorted({*edited, *results.changed_files({*names, *run.files})})


def corrections(job: Job, folder: Path) -> tuple[list[int], dict[Kind, Lineage]]:
    """Return a folder's corrected frames and the lineages that hold their meshes.

    A run that could not keep those meshes is refused.
    """
    if not Results.is_at(folder):
        return [], {}
    results = Results(folder)
    present = [kind for kind in results.kinds if results.meshes_path(kind).exists()]
    frames = results.corrected_frames if present else []
    if not frames:
        return [], {}
    if not _same_image(job, results.run):
        raise InputError(
            f"{folder} holds your corrections of another image than {job.movie.name}. "
            f"Choose another folder; if the cells are the same, add --keep {folder}."
        )
    if lost := [kind for kind in present if kind not in job.kinds]:
        raise InputError(
            f"{folder} holds corrected frames with {lost[0]}, which this run would lose. "
            f"Add --{lost[0]}, or choose another folder."
        )
    return frames, {kind: results.lineage(kind, lazy=True) for kind in present}
