"""The bundled models with no options, scored from the final meshes on images they never saw."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks._scenes import PAPER_GRID
from benchmarks.bench import Bench, Figure
from pydm3d.analysis.scores import Scores, pool, score_frame
from pydm3d.mesh.measures import is_sound
from pydm3d.mesh.rasterize import rasterize
from pydm3d.pipeline.evaluate import evaluate
from pydm3d.pipeline.frame import Settings, segment_frame, settle
from pydm3d.pipeline.segment import segment
from pydm3d.simulate.organoid import Organoid, simulate
from pydm3d.simulate.tissue import Tissue

SEEDS = range(9000, 9008)


def figures(name: str, scores: Scores, f1: str = "", jaccard: str = "") -> Iterator[Figure]:
    """Yield F1 at Jaccard 0.5 and the mean best Jaccard, with their goals."""
    counts = f"{scores.n_true} true, {scores.n_predicted} found, {scores.errors[0.5]} errors"
    yield Figure(f"{name}: F1", f"{scores.f1[0.5]:.3f}", f1, counts)
    yield Figure(f"{name}: Jaccard", f"{scores.mean_jaccard:.3f}", jaccard)


def _embryos(data: Path, scratch: Path) -> Iterator[Figure]:
    parts = []
    for image in sorted(data.glob("images/*.tif")):
        results = segment(image, scratch / image.stem)
        parts.append(evaluate(data / "labels" / image.name, results.labels_path()))
    yield from figures("BBBC050 validation", pool(parts), "0.96", "0.77")


def _organoid(data: Path, scratch: Path) -> Iterator[Figure]:
    results = segment(data / "image.tif", scratch / "organoid", nuclei=1, membranes=2)
    nuclei = evaluate(data / "nuclei_labels.tif", results.labels_path("nuclei"))
    yield from figures("LSTree nuclei", nuclei, "0.97")
    cells = evaluate(data / "cell_labels.tif", results.labels_path("membranes"))
    yield from figures("LSTree cells", cells, "0.90", "0.75")
    tracks = [track for kind in results.kinds for track in results.lineage(kind).tracks]
    sound = [is_sound(mesh) for track in tracks for mesh in track.meshes.values()]
    yield Figure("LSTree meshes closed and outward", f"{sum(sound)} of {len(sound)}", "all")


def _simulated() -> Iterator[Figure]:
    nuclei, cells, grid = [], [], PAPER_GRID
    for seed in SEEDS:
        tissue = Tissue(form="cyst" if seed % 2 else "ball", division_rate=0.02)
        simulation = simulate(Organoid(30, 3, grid.voxel_size, grid.shape, seed, tissue=tissue))
        found = segment_frame(simulation.movie, 2, settle(simulation.movie, Settings(0, 1), [2]))
        for parts, fits, truth in (
            (nuclei, found.nuclei, simulation.nuclei_labels(2)),
            (cells, found.membranes, simulation.cell_labels(2)),
        ):
            labels = rasterize({number: fit.mesh for number, fit in fits.items()}, grid)
            parts.append(score_frame(truth, labels, grid.voxel_size))
    scores = pool(nuclei)
    yield from figures("Simulated nuclei", scores, "", "0.90")
    yield Figure("Simulated nuclei: true positives", f"{scores.true_positive_rate:.1%}", "99%")
    yield Figure("Simulated nuclei: above Jaccard 0.7", f"{scores.share_above(0.7):.1%}", "98%")
    yield from figures("Simulated cells", pool(cells), "", "0.85")


def run(bench: Bench) -> Iterator[Figure]:
    """Score real embryos, a real organoid, and simulations on the paper's grid."""
    if bench.shared:
        yield from _embryos(bench.shared / "data/bbbc050/validation", bench.folder)
        yield from _organoid(bench.shared / "data/lstree_budding", bench.folder)
    yield from _simulated()
