"""Meshes as PLY, STL, OBJ and GLB files, in µm from the centre of the image's first voxel.

Each mesh keeps its cell number, frame and mother: in PLY as properties of its vertices, and in the
other formats in its name, ``cell<number>_t<frame>[_p<mother>]``.
"""

import gc
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from natsort import natsorted

from pydm3d.core.arrays import Array, Floats, Ints
from pydm3d.core.errors import InputError
from pydm3d.core.files import PathLike, replacing
from pydm3d.core.geometry import Geometry
from pydm3d.core.lineage import Lineage, Track
from pydm3d.core.mesh import Mesh
from pydm3d.core.movie import Movie
from pydm3d.io.bmf_raw import MOST_FRAMES
from pydm3d.io.names import identify, track_colour

_NAME = re.compile(r"cell([1-9][0-9]{0,8})_t([0-9]{1,6})(?:_p([1-9][0-9]{0,8}))?")
_PROPERTIES = ("cell", "frame", "mother")
_PLY_FACE = np.dtype([("corners", "u1"), ("indices", "<i4", 3)])
_DM3D_COMMENT = b"comment meshes created by deformable mesh plugin"


@dataclass(frozen=True, eq=False)
class _Part:
    """Triangles from a file, with their (cell, frame, mother or 0) if it says."""

    vertices: Floats
    faces: Ints
    identity: tuple[int, int, int] | None


def write_surfaces(path: PathLike, lineage: Lineage, *, movie: Movie | None = None) -> None:
    """Write every mesh of a lineage into one file, in the format of its extension.

    The vertices of a PLY file also get their ``curvature`` (1/µm) and, with a `movie`, the
    ``intensity_<channel from 1>`` at their place.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if not lineage.frames:
        raise InputError(f"{path} was not written, as there is no mesh to put in it.")
    surfaces = (
        _surface(lineage.cells[cell], frame, mesh, coloured=suffix == ".glb")
        for frame in lineage.frames
        for cell, mesh in lineage.at(frame).items()
    )
    with replacing(path) as temporary:
        if suffix == ".stl":
            # Only the text form of STL has names, and keeps touching cells apart.
            with temporary.open("w", encoding="ascii") as file:
                file.writelines(map(trimesh.exchange.stl.export_stl_ascii, surfaces))
        elif suffix == ".ply":
            _write_ply(temporary, lineage, movie)
        else:
            with _without_collection():
                scene = trimesh.Scene({surface.metadata["name"]: surface for surface in surfaces})
                scene.export(str(temporary), suffix[1:])


@contextmanager
def _without_collection() -> Iterator[None]:
    """Keep Python from searching a growing scene for garbage, a third of the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _colours(track: Track, mesh: Mesh) -> Array:
    """Return the track's colour as (V, 4) bytes: red, green, blue and opacity."""
    rgba = bytes.fromhex(track_colour(track)[1:] + "ff")
    return np.frombuffer(rgba * len(mesh.vertices), np.uint8).reshape(-1, 4)


def _surface(track: Track, frame: int, mesh: Mesh, *, coloured: bool) -> trimesh.Trimesh:
    name = f"cell{track.cell}_t{frame}" + (f"_p{track.mother}" if track.mother else "")
    colours = _colours(track, mesh) if coloured else None
    return trimesh.Trimesh(
        mesh.vertices, mesh.faces, vertex_colors=colours, process=False, metadata={"name": name}
    )


def _write_ply(path: Path, lineage: Lineage, movie: Movie | None) -> None:
    """Write all meshes as one. trimesh would hold several times the file in copies."""
    from pydm3d.mesh.measures import curvature
    from pydm3d.mesh.sampling import intensity_at

    intensities = [f"intensity_{i}" for i, _ in enumerate(movie.channels if movie else (), 1)]
    vertex = np.dtype(
        [("position", "<f4", 3), ("colour", "u1", 4), ("identity", "<i4", 3)]
        + [(name, "<f4") for name in ("curvature", *intensities)]
    )
    vertices, faces, count = [], [], 0
    for frame in lineage.frames:
        pixels = [movie.read(frame, c) for c in range(len(movie.channels))] if movie else []
        for cell, mesh in lineage.at(frame).items():
            track = lineage.cells[cell]
            vertices.append(rows := np.empty(len(mesh.vertices), vertex))
            rows["position"], rows["colour"] = mesh.vertices, _colours(track, mesh)
            rows["identity"], rows["curvature"] = (cell, frame, track.mother or 0), curvature(mesh)
            for name, channel in zip(intensities, pixels, strict=True):
                rows[name] = intensity_at(mesh.vertices, channel, lineage.geometry)
            faces.append(rows := np.empty(len(mesh.faces), _PLY_FACE))
            rows["corners"], rows["indices"] = 3, mesh.faces + count
            count += len(mesh.vertices)
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {count}",
        *(f"property float {name}" for name in "xyz"),
        *(f"property uchar {name}" for name in ("red", "green", "blue", "alpha")),
        *(f"property int {name}" for name in _PROPERTIES),
        *(f"property float {name}" for name in ("curvature", *intensities)),
        f"element face {sum(map(len, faces))}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    with path.open("wb") as file:
        file.write("\n".join(header).encode())
        file.writelines(rows.tobytes() for rows in (*vertices, *faces))


def read_surfaces(path: PathLike, geometry: Geometry | None = None) -> tuple[Track, ...]:
    """Read closed surfaces as tracks, wound outward.

    Each connected surface that pydm3d did not name becomes a cell of its own in frame 0.
    `geometry` is needed only for a PLY file from DM3D, whose coordinates are normalized.
    """
    from pydm3d.mesh.measures import wound_outward

    path = Path(path)
    try:
        parts = list(_parts(path))
    except OSError, MemoryError:
        raise
    except Exception as error:
        raise InputError(
            f"{path} cannot be read as {path.suffix[1:].upper()} ({error}). Export it again."
        ) from error
    if not parts:
        raise InputError(f"{path} holds no triangles. Export surfaces, not points or lines.")
    with path.open("rb") as file:
        normalized = _DM3D_COMMENT in file.read(200)
    if normalized and geometry is None:
        raise InputError(f"{path} is in DM3D's own coordinates. Name its image with --image.")

    named: dict[str, dict[int, Mesh]] = defaultdict(dict)
    others = []
    for part in sorted(parts, key=lambda part: part.identity or (0, 0, 0)):
        vertices = geometry.from_normalized(part.vertices) if normalized and geometry else None
        mesh = _closed(part.vertices if vertices is None else vertices, part.faces, path)
        if part.identity is None:
            others += [("", {0: wound_outward(piece)}) for piece in _pieces(mesh)]
            continue
        cell, frame, mother = part.identity
        name = f"#000000-{cell}" + (f"-p{mother}" if mother else "")
        if frame in named[name]:
            others.append(("", {frame: wound_outward(mesh)}))
        else:
            named[name][frame] = wound_outward(mesh)
    names, meshes = zip(*named.items(), *others, strict=True)
    found = identify(names, meshes)
    return tuple(map(Track, found.cells, meshes, found.mothers, strict=True))


def _parts(path: Path) -> Iterator[_Part]:
    data, kind = path.read_bytes(), path.suffix[1:].lower()
    # trimesh passes over an unfinished solid at the end of a text STL.
    if kind == "stl" and b"vertex " in data[-200:].rpartition(b"endsolid")[2]:
        raise ValueError("it ends too soon")
    # It also counts relative indices back from the end of the file, instead of from their line.
    if kind == "obj" and 0 <= data.find(b"\nf -") < data.rfind(b"\nv "):
        raise ValueError("its faces need absolute indices, not negative ones")
    scene = trimesh.load_scene(
        BytesIO(data),  # Without a path, the file gets no other file that it may ask for.
        kind,
        process=False,
        skip_materials=True,
        group_material=False,
        split_objects=True,
    )
    for node in natsorted(scene.graph.nodes_geometry, key=str):
        transform, key = scene.graph[node]
        surface = scene.geometry[key]
        if not isinstance(surface, trimesh.Trimesh) or not len(surface.faces):
            continue
        vertices = trimesh.transform_points(surface.vertices, transform)
        faces = np.asarray(surface.faces)
        if not np.isfinite(vertices).all() or faces.min() < 0 or faces.max() >= len(vertices):
            raise ValueError("it has positions that are not numbers, or indices out of range")
        properties = surface.metadata.get("_ply_raw", {}).get("vertex", {})
        if set(_PROPERTIES) <= set(properties.get("properties", ())):
            yield from _tagged_parts(vertices, faces, properties["data"])
        elif match := _NAME.match(str(node)):
            yield _Part(vertices, faces, (int(match[1]), int(match[2]), int(match[3] or 0)))
        else:
            yield _Part(vertices, faces, None)


def _tagged_parts(vertices: Floats, faces: Ints, data: Any) -> Iterator[_Part]:
    tags = np.stack([np.ravel(data[key]) for key in _PROPERTIES], axis=1).astype(np.int64)
    tags = tags[faces[:, 0]]
    if tags.min() < 0 or tags[:, 1].max() >= MOST_FRAMES:
        raise ValueError("a cell, frame or mother is out of range")
    for group in _groups(tags[:, 0] << 32 | tags[:, 1]):
        cell, frame, mother = tags[group[0]].tolist()
        yield _Part(vertices, faces[group], (cell, frame, mother))


def _groups(keys: Ints) -> list[Ints]:
    """Return the indices of each distinct key, in their order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def _compact(vertices: Floats, faces: Ints) -> Mesh:
    used, renumbered = np.unique(faces, return_inverse=True)
    return Mesh(vertices[used], renumbered)


def _is_closed(mesh: Mesh) -> bool:
    """Whether every edge is run through as often in one direction as in the other."""
    start, end = mesh.faces.astype(np.int64), mesh.faces[:, [1, 2, 0]].astype(np.int64)
    return np.array_equal(np.sort(start << 32 | end, None), np.sort(end << 32 | start, None))


def _closed(vertices: Floats, faces: Ints, path: Path) -> Mesh:
    """Join loose triangles, as STL stores them, and turn any that face the other way."""
    mesh = _compact(vertices, faces)
    if _is_closed(mesh):
        return mesh
    points, welded = np.unique(mesh.vertices, axis=0, return_inverse=True)
    faces = welded.ravel()[mesh.faces]
    mesh = _compact(points, faces[(faces != faces[:, [1, 2, 0]]).all(axis=1)])
    if not _is_closed(mesh):
        surface = trimesh.Trimesh(mesh.vertices, mesh.faces.copy(), process=False)
        if surface.is_watertight:
            trimesh.repair.fix_winding(surface)
        mesh = Mesh(surface.vertices, surface.faces)
    if not len(mesh.faces) or not _is_closed(mesh):
        raise InputError(
            f"{path} has a surface with holes, but a cell must be closed. "
            "Close it first, for example with MeshLab's Close Holes filter."
        )
    return mesh


def _pieces(mesh: Mesh) -> list[Mesh]:
    labels = trimesh.graph.connected_component_labels(mesh.edges, len(mesh.vertices))
    groups = _groups(labels[mesh.faces[:, 0]])
    return [_compact(mesh.vertices, mesh.faces[group]) for group in groups]
