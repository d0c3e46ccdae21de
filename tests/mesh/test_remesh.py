import numpy as np
import pytest
from golden_scenes import Scene
from hypothesis import given, settings
from hypothesis import strategies as st

from pydm3d.core.errors import InputError
from pydm3d.core.mesh import Mesh
from pydm3d.mesh.measures import edge_lengths, is_sound, volume
from pydm3d.mesh.proximity import signed_distances
from pydm3d.mesh.remesh import remesh
from pydm3d.mesh.seeding import enclose
from pydm3d.mesh.shapes import ellipsoid, sphere


def euler(mesh):
    return len(mesh.vertices) - len(mesh.faces) // 2


def rough(seed, radii, subdivisions, noise):
    mesh = ellipsoid((0, 0, 0), radii, subdivisions=subdivisions)
    scales = np.random.default_rng(seed).uniform(1 - noise, 1 + noise, (len(mesh.vertices), 1))
    return mesh.with_vertices(mesh.vertices * scales)


@pytest.mark.parametrize("geometry", ["iso", "aniso"])
@pytest.mark.parametrize("case", ["split", "collapse", "mixed", "needle"])
def test_javas_cases_end_within_the_limits(golden, geometry, case):
    scene = Scene(golden / geometry)
    shortest, longest = scene.record("remesh")[f"{case}_limits"] * scene.geometry.scale
    before, javas = scene.mesh("remesh", f"{case}_in_"), scene.mesh("remesh", f"{case}_out_")
    after = remesh(before, shortest, longest)
    assert is_sound(after)
    assert shortest <= edge_lengths(after).min() <= edge_lengths(after).max() <= longest
    assert volume(after) == pytest.approx(volume(before), rel=0.02)
    assert len(after.vertices) == pytest.approx(len(javas.vertices), rel=0.3)


@settings(max_examples=100)
@given(
    seed=st.integers(0, 99),
    radii=st.tuples(*[st.floats(3, 9)] * 3),
    subdivisions=st.integers(1, 3),
    shortest=st.floats(0.3, 1.5),
    ratio=st.floats(2, 4),
)
def test_cells_end_within_the_limits(seed, radii, subdivisions, shortest, ratio):
    before = rough(seed, radii, subdivisions, 0.02)
    after = remesh(before, shortest, shortest * ratio)
    assert is_sound(after)
    assert euler(after) == 2
    assert edge_lengths(after).min() >= shortest * (1 - 1e-9)
    assert edge_lengths(after).max() <= shortest * ratio * (1 + 1e-9)
    assert volume(after) == pytest.approx(volume(before), rel=0.05)
    assert np.abs(signed_distances(after.vertices, before)).max() < shortest / 2
    assert remesh(after, shortest * 0.999, shortest * ratio * 1.001) is after


@settings(max_examples=100)
@given(
    seed=st.integers(0, 99),
    radii=st.tuples(*[st.floats(0.05, 5)] * 3),
    subdivisions=st.integers(0, 2),
    noise=st.floats(0, 0.9),
    shortest=st.floats(0.5, 20),
    ratio=st.floats(1.01, 4),
)
def test_any_shape_stays_sound_at_any_limits(seed, radii, subdivisions, noise, shortest, ratio):
    after = remesh(rough(seed, radii, subdivisions, noise), shortest, shortest * ratio)
    assert is_sound(after)
    assert euler(after) == 2
    assert edge_lengths(after).max() <= shortest * ratio * (1 + 1e-9)


@pytest.mark.parametrize("shortest", [0.5, 3, 50])
def test_a_ring_keeps_its_hole(shortest):
    z, y, x = np.indices((9, 30, 30)) - np.array([4, 14.5, 14.5])[:, None, None, None]
    after = remesh(enclose(np.hypot(np.hypot(x, y) - 10, z) < 3, (1, 1, 1)), shortest, 2 * shortest)
    assert is_sound(after)
    assert euler(after) == 0


def test_nodes_that_coincide_are_merged():
    mesh = sphere((0, 0, 0), 5, 3)
    after = remesh(mesh.with_vertices(np.round(mesh.vertices)), 0.75, 1.6)
    assert is_sound(after)
    assert edge_lengths(after).min() > 0.5


@pytest.mark.parametrize("limits", [(2, 1), (1, 1), (-1, 1), (1, np.nan), (1, np.inf), (0, 1e-4)])
def test_impossible_limits_are_refused(limits):
    with pytest.raises(InputError, match="µm"):
        remesh(sphere((0, 0, 0), 5), *limits)


def test_an_open_mesh_is_refused():
    mesh = sphere((0, 0, 0), 5)
    with pytest.raises(InputError, match="closed"):
        remesh(Mesh(mesh.vertices, mesh.faces[1:]), 0.2, 0.5)
