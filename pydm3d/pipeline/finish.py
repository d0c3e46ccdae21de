"""The end of `segment`: from the saved frames and the user's meshes to the result's files."""

import logging
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from pydm3d import __version__
from pydm3d.core.lineage import Lineage
from pydm3d.core.mesh import Mesh
from pydm3d.core.progress import Progress
from pydm3d.io.bmf import read_bmf, write_bmf
from pydm3d.network.model import Kind
from pydm3d.pipeline import earlier, keeping
from pydm3d.pipeline.checkpoints import Checkpoints
from pydm3d.pipeline.folder import back_up, changing
from pydm3d.pipeline.frame import Settings
from pydm3d.pipeline.job import Job
from pydm3d.pipeline.outputs import MESHES, Contents
from pydm3d.pipeline.record import Run, file_hash
from pydm3d.pipeline.results import Results
from pydm3d.tracking.link import follow, link_meshes
from pydm3d.tracking.repair import Repair

log = logging.getLogger(__name__)


def _track(
    job: Job,
    found: Mapping[int, keeping.FrameMeshes],
    corrected: Sequence[int],
    corrections: Mapping[Kind, Lineage],
) -> tuple[dict[Kind, Lineage], list[Repair], list[int]]:
    """Track the found meshes with the user's in their place; return also repairs and frames."""
    geometry, kept, meshes = job.movie.geometry, job.kept(), dict(found)
    with_kept = {frame for lineage in kept.values() for frame in lineage.frames} - {*corrected}
    nothing: keeping.FrameMeshes = {kind: {} for kind in job.kinds}
    links = []
    for theirs, frames, add in ((kept, with_kept, True), (corrections, {*corrected}, False)):
        for frame, own in keeping.by_frame(theirs, frames).items():
            meshes[frame] = keeping.merge(own, found.get(frame, nothing), geometry, add=add)
        if job.kinds[0] in theirs and job.tracking == "assignment":
            links += keeping.links_within(theirs[job.kinds[0]], frames)

    def of(kind: Kind) -> dict[int, Mapping[int, Mesh]]:
        return {frame: meshes[frame][kind] for frame in sorted(meshes)}

    tracked = link_meshes(
        of(job.kinds[0]),
        geometry,
        method=job.tracking,
        repair=job.repair,
        fixed=with_kept.union(corrected),
        links=links,
    )
    companions = {kind: follow(tracked, of(kind)) for kind in job.kinds[1:]}
    return {job.kinds[0]: tracked.lineage, **companions}, tracked.repairs, sorted(meshes)


def _replace_files(job: Job, contents: Contents, progress: Progress) -> None:
    """Put all files of a result in place at once, and take away those of an earlier one."""
    folder = contents.folder
    old = Results(folder).run.files if Results.is_at(folder) else {}
    with changing(folder) as draft:
        paths = {kind: draft / MESHES[kind] for kind in job.kinds}
        for kind, path in paths.items():
            write_bmf(path, contents.lineages[kind])
        # Reading back makes every other file what a refresh from these meshes would make it.
        written = {kind: read_bmf(path, lazy=True) for kind, path in paths.items()}
        hashes = {path.name: file_hash(path) for path in paths.values()}
        Contents(folder, contents.run, written, job.movie).write(draft, hashes, progress)
        if theirs := earlier.users_files(folder, job.kinds):
            backup = back_up(folder, (folder / name for name in theirs))
            log.info("The earlier %s went to %s.", ", ".join(theirs), backup)
        obsolete = {name for name in earlier.ALL_NAMES if name.removesuffix(".json") in old}
        obsolete -= {path.name for path in draft.iterdir()}
    for name in obsolete:
        (folder / name).unlink(missing_ok=True)


def finish(
    job: Job,
    folder: Path,
    frames: Sequence[int],
    settings: Settings,
    failed: dict[int, str],
    progress: Progress,
) -> None:
    """Track the saved ones among the frames, and write the result folder."""
    movie, saved = job.movie, Checkpoints.of(folder, job.key)
    done = [frame for frame in frames if frame not in failed]
    corrected, corrections = earlier.corrections(job, folder)
    found = {frame: saved.meshes(frame, job.kinds) for frame in done}
    progress("Tracking", 0, 1)
    lineages, repairs, tracked_frames = _track(job, found, corrected, corrections)
    progress("Tracking", 1, 1)
    checksums = saved.checksums()
    run = Run(
        versions={
            "pydm3d": __version__,
            "python": platform.python_version(),
            **{name: version(name) for name in ("numpy", "scipy", "numba", "keras")},
        },
        image=job.link(folder, done[0]),
        geometry=movie.geometry,
        n_frames=movie.n_frames,
        channels=list(movie.channels),
        parameters=job.parameters,
        diameters={kind: settings.diameter_of(kind) for kind in job.kinds},
        model=job.model,
        frames=tracked_frames,
        failed_frames=failed,
        corrected_frames=corrected,
        edited=False,
        repairs=list(map(asdict, repairs)),
        unconverged=[e.fingerprint for t in done for e in saved.entries(t) if not e.converged],
        job=job.key,
        stamp=job.stamp,
        pixel_checksums={frame: checksums[frame] for frame in done},
        mesh_checksums={},
        files={},
    )
    _replace_files(job, Contents(folder, run, lineages), progress)
    saved.discard_others()
