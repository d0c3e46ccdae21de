"""Outlines of meshes on slices."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pydm3d.core.mesh import Mesh
from pydm3d.mesh.measures import volume
from pydm3d.mesh.sections import outlines
from pydm3d.mesh.shapes import ellipsoid, sphere


def signed_area(loop):
    x, y = loop.T
    return (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2


def test_a_sphere_gives_circles_also_through_its_nodes():
    below, equator, upper, pole = outlines(sphere((5, 6, 7), 4, 4), [2, 7, 9, 11])
    assert below == pole == []
    for (loop,), radius in ((equator, 4), (upper, 12**0.5)):
        assert np.linalg.norm(loop - (5, 6), axis=1) == pytest.approx(radius, rel=3e-3)
        assert signed_area(loop) == pytest.approx(np.pi * radius**2, rel=5e-3)


def test_a_cavity_runs_the_other_way():
    outer, inner = sphere((0, 0, 0), 4), sphere((0, 0, 0), 2)
    faces = np.vstack([outer.faces, inner.faces[:, ::-1] + len(outer.vertices)])
    (loops,) = outlines(Mesh(np.vstack([outer.vertices, inner.vertices]), faces), [0.3])
    assert sorted(np.sign(list(map(signed_area, loops)))) == [-1, 1]


@given(st.tuples(*[st.floats(1, 5)] * 3), st.floats(-1, 1))
def test_the_areas_add_up_to_the_volume(radii, shift):
    mesh = ellipsoid((1, 2, shift), radii, subdivisions=1)
    cuts = outlines(mesh, np.arange(-7, 7, 0.05))
    total = 0.05 * sum(signed_area(loop) for loops in cuts for loop in loops)
    assert total == pytest.approx(volume(mesh), rel=5e-3)
