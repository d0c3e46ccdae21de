"""The bundled models, from pixels to meshes."""

from dataclasses import replace

import numpy as np
import pytest

from pydm3d import InputError, Movie, evaluate, load_meshes
from pydm3d.analysis.scores import score_frame
from pydm3d.io.images import open_movie, write_movie
from pydm3d.mesh.measures import centroid, is_sound, volume
from pydm3d.mesh.rasterize import rasterize, voxelize
from pydm3d.mesh.shapes import sphere
from pydm3d.mesh.solver import Fit, Status
from pydm3d.network.grid import Grid
from pydm3d.network.model import load_model
from pydm3d.network.prediction import predict_view
from pydm3d.network.view import view_of
from pydm3d.pipeline.frame import Settings, _cells_around, _Objects, segment_frame, settle
from pydm3d.simulate.organoid import Organoid, simulate
from pydm3d.simulate.tissue import Tissue

CYST = Organoid(24, 1, (0.8, 0.4, 0.4), seed=3, tissue=Tissue(form="cyst"))


@pytest.fixture(scope="module")
def cyst():
    return simulate(CYST)


def labels_of(fits, geometry):
    return rasterize({number: fit.mesh for number, fit in fits.items()}, geometry)


def find(pixels, voxel_size, **options):
    movie = Movie.from_array(pixels[None, None], voxel_size)
    settings = settle(movie, Settings(**options), [0])
    cells = segment_frame(movie, 0, settings)
    return labels_of(cells.nuclei or cells.membranes, movie.geometry), settings


def test_cells_hold_their_nuclei_and_keep_out_of_the_lumen_and_each_other(cyst):
    cells = segment_frame(cyst.movie, 0, settle(cyst.movie, Settings(0, 1), [0]))
    assert cells.nuclei.keys() == cells.membranes.keys()
    assert all(is_sound(fit.mesh) for fit in (*cells.nuclei.values(), *cells.membranes.values()))
    nuclei, bodies = (labels_of(fits, cyst.geometry) for fits in (cells.nuclei, cells.membranes))
    for found, truth in ((nuclei, cyst.nuclei_labels(0)), (bodies, cyst.cell_labels(0))):
        scores = score_frame(truth, found, CYST.voxel_size)
        assert scores.f1[0.5] == 1 and scores.mean_jaccard > 0.85
    assert (nuclei == bodies)[nuclei > 0].mean() > 0.99
    assert bodies[tuple(n // 2 for n in bodies.shape)] == 0
    filled = sum(voxelize(fit.mesh, cyst.geometry)[1].sum() for fit in cells.membranes.values())
    assert filled < 1.002 * np.count_nonzero(bodies)


def cells_around(meshes, simulation, cell_diameter):
    """Go on from these meshes as if the nuclei model had found them."""
    model, geometry = load_model("membranes"), simulation.geometry
    fits = {number: Fit(mesh, Status.CONVERGED) for number, mesh in meshes.items()}
    nuclei = _Objects(rasterize(meshes, geometry), None, Grid(geometry.shape, CYST.voxel_size))
    view = view_of([simulation.movie.read(0, 1)], CYST.voxel_size, model, cell_diameter)
    return _cells_around(fits, nuclei, view, model, geometry)


@pytest.mark.parametrize(("radius", "stays"), [(2.2, False), (3.2, True)])
def test_debris_that_passes_for_a_nucleus_does_not_fill_the_lumen(radius, stays):
    hollow = simulate(replace(CYST, n_cells=45))
    meshes = hollow.nuclei_meshes(0)
    meshes[99] = sphere(np.mean([centroid(mesh) for mesh in meshes.values()], axis=0), radius)
    cells = cells_around(meshes, hollow, 11).membranes
    assert len(cells) == 45 + stays
    assert not stays or volume(cells[99].mesh) < 1.5 * volume(meshes[99])


@pytest.mark.parametrize(("gap", "count"), [(0, 24), (2, 25)])
def test_pieces_that_touch_within_one_cell_are_one_nucleus(gap, count):
    roomy = simulate(replace(CYST, tissue=Tissue(spacing=1.8)))
    meshes = roomy.nuclei_meshes(0)
    for number, side in ((5, -1), (99, 1)):
        centre = centroid(roomy.nuclei_meshes(0)[5])
        meshes[number] = sphere(centre + side * np.array([2 + gap / 2, 0, 0]), 2.2)
    cells = cells_around(meshes, roomy, 15)
    assert len(cells.nuclei) == count and cells.nuclei.keys() == cells.membranes.keys()
    both = sum(volume(cells.membranes[n].mesh) for n in {5, 99} & cells.nuclei.keys())
    truth = (roomy.cell_labels(0) == 5).sum() * np.prod(CYST.voxel_size)
    assert both == pytest.approx(truth, rel=0.1)


def test_the_main_job_on_a_real_organoid(shared, cli, tmp_path):
    data = shared / "data" / "lstree_budding"
    assert cli("segment", data / "image.tif", "--nuclei", 1, "-o", tmp_path / "out").status == 0
    assert evaluate(data / "nuclei_labels.tif", tmp_path / "out").f1[0.5] >= 0.9
    tracks = load_meshes(tmp_path / "out").tracks
    assert all(is_sound(mesh) for track in tracks for mesh in track.meshes.values())


def test_membranes_alone(cyst):
    found, _ = find(cyst.movie.read(0, 1), CYST.voxel_size, nuclei=None, membranes=0)
    assert score_frame(cyst.cell_labels(0), found, CYST.voxel_size).f1[0.5] > 0.95


def with_holes(pixels):
    holes = np.random.default_rng(0).random(pixels.shape) < 0.001
    return np.where(holes, np.nan, pixels).astype(np.float32)


@pytest.mark.parametrize(
    "change",
    [
        lambda pixels: pixels + 30_000,
        lambda pixels: pixels.astype(np.float32) / 65535,
        lambda pixels: pixels.astype(np.int16) - 500,
        lambda pixels: np.uint8(255 * (pixels / pixels.max())),
        lambda pixels: pixels.astype(np.uint32) + 10**9,
        with_holes,
    ],
)
def test_offset_gain_and_bit_depth_do_not_matter(cyst, change):
    pixels = cyst.movie.read(0, 0)
    clean, changed = (find(p, CYST.voxel_size)[0] for p in (pixels, change(pixels)))
    assert score_frame(clean, changed, CYST.voxel_size).mean_jaccard > 0.98


def test_a_bright_speck_does_not_make_dim_tissue_pass_for_empty_space():
    simulation = simulate(Organoid(80, 1, (0.7, 0.7, 0.7), (44, 48, 48), seed=5))
    pixels = simulation.movie.read(0, 1).astype(np.float32)
    pixels[:9, :9, :9] += 30 * np.ptp(pixels)
    view = view_of([pixels], simulation.geometry.voxel_size, load_model("membranes"), 12)
    assert predict_view(view, load_model("membranes")).grid == view.grid


def test_padding_changes_nothing(cyst):
    pixels, padding = cyst.movie.read(0, 0), [(3, 0), (11, 6), (5, 40)]
    clean, padded = (find(p, CYST.voxel_size)[0] for p in (pixels, np.pad(pixels, padding)))
    assert score_frame(np.pad(clean, padding), padded, CYST.voxel_size).mean_jaccard > 0.999


@pytest.mark.parametrize("ratio", [1, 4, 8])
def test_coarse_slices(ratio):
    simulation = simulate(Organoid(10, 1, (0.3 * ratio, 0.3, 0.3), seed=ratio))
    size = simulation.geometry.voxel_size
    found, _ = find(simulation.movie.read(0), size)
    scores = score_frame(simulation.nuclei_labels(0), found, size)
    assert scores.f1[0.5] == 1 and scores.mean_jaccard > 0.82


@pytest.mark.parametrize("factor", [0.35, 1, 3.5])
def test_the_diameter_is_found_from_the_image(cyst, factor):
    _, settings = find(cyst.movie.read(0), tuple(np.multiply(CYST.voxel_size, factor)))
    assert settings.diameter == pytest.approx(8 * factor, rel=0.15)


@pytest.mark.parametrize("slices", [1, 3])
def test_thin_stacks(cyst, slices):
    middle = slice(cyst.geometry.shape[0] // 2, cyst.geometry.shape[0] // 2 + slices)
    found, _ = find(cyst.movie.read(0)[middle], CYST.voxel_size, diameter=8)
    assert score_frame(cyst.nuclei_labels(0)[middle], found, CYST.voxel_size).f1[0.5] > 0.7


@pytest.mark.parametrize("noise", [0, 0.3, 20])
@pytest.mark.parametrize("channels", [{}, {"nuclei": None, "membranes": 0}])
def test_an_empty_frame_has_nothing(noise, channels):
    pixels = np.random.default_rng(0).normal(100, noise, (30, 90, 100)).astype(np.uint16)
    assert not find(pixels, (1.5, 0.5, 0.5), **channels)[0].any()


def test_tiles_leave_no_seams(cyst):
    model = load_model("nuclei")
    view = view_of([cyst.movie.read(0)], CYST.voxel_size, model, 8)
    whole, tiled = (predict_view(view, model, tile=tile) for tile in (999, 64))
    assert min(whole.grid.shape) > 64
    assert np.abs(whole.mask - tiled.mask).max() < 0.05
    assert np.abs(whole.distance - tiled.distance).max() < 0.05


def test_a_model_of_the_wrong_kind_and_a_silly_diameter_are_refused(cyst):
    with pytest.raises(InputError, match="finds membranes"):
        settle(cyst.movie, Settings(model="membranes"), [0])
    for diameter in (0, -3, 0.01, np.nan):
        with pytest.raises(InputError, match="diameter in µm"):
            settle(cyst.movie, replace(Settings(), diameter=diameter), [0])


def test_a_prediction_can_be_segmented_as_dm3d_users_do(cyst, cli, tmp_path):
    image, prediction = tmp_path / "image.tif", tmp_path / "prediction.tif"
    write_movie(image, [cyst.movie.read(0)[None]], cyst.geometry, n_frames=1, dtype=np.uint16)
    assert cli("predict", image, "-o", prediction).status == 0
    movie, truth = open_movie(prediction), cyst.nuclei_labels(0)
    assert movie.channels == ("border", "mask", "distance") and movie.dtype == np.uint8
    assert movie.geometry.matches(cyst.geometry)
    assert ((movie.read(0, 1) > 127) != (truth > 0)).sum() < 0.15 * np.count_nonzero(truth)
    found, _ = find(movie.read(0, 2), CYST.voxel_size, source="distance")
    scores = score_frame(truth, found, CYST.voxel_size)
    assert scores.f1[0.5] == 1 and scores.mean_jaccard > 0.85
