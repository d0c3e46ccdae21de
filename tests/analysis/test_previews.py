import base64

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pydm3d.analysis import previews
from pydm3d.core.geometry import Geometry
from pydm3d.core.mesh import Mesh
from pydm3d.mesh.shapes import ellipsoid, icosphere


@pytest.mark.parametrize("winding", [1, -1])
def test_radii_are_those_of_the_ellipsoid(winding):
    mesh, detail = (
        ellipsoid((5, 6, 7), (3, 6, 4), subdivisions=4),
        previews.Detail([], [], 1, 2, 12),
    )
    packed = previews.pack_shapes({4: Mesh(mesh.vertices, mesh.faces[:, ::winding])}, {}, detail)
    reach = np.frombuffer(base64.b64decode(packed["values"]), "<f4")[3]
    radii = np.frombuffer(base64.b64decode(packed["radii"]), "u1") / 255 * reach
    exact = 1 / np.linalg.norm(icosphere(2).vertices / (3, 6, 4), axis=1)
    assert radii == pytest.approx(exact, rel=0.01)


@given(st.integers(1, 5000), st.integers(0, 20_000), st.tuples(*[st.integers(1, 3000)] * 3))
def test_any_movie_stays_within_the_limits(n_frames, n_meshes, shape):
    geometry = Geometry(shape, (1, 1, 1))
    detail = previews.choose_detail(range(n_frames), n_meshes, 2, np.array([0.0]), geometry)
    assert detail.frames[0] == 0 and len(detail.frames) <= previews.MOST_FRAMES
    assert 0 <= detail.slices[0] <= detail.slices[-1] < shape[0]
    radii = len(icosphere(detail.subdivisions).vertices)
    assert len(detail.frames) * n_meshes * radii <= 4e6
    pixels = 2 * len(detail.frames) * len(detail.slices) * shape[1] * shape[2] / detail.binning**2
    assert pixels <= 6e7


def test_the_papers_movies_keep_every_frame():
    geometry = Geometry((400,) * 3, (0.175,) * 3)
    detail = previews.choose_detail(range(135), 100, 2, np.array([10.0, 60.0]), geometry)
    assert len(detail.frames) == 135 and len(detail.slices) >= 5 and detail.subdivisions == 2
