"""Runs the ``python`` and ``console`` examples of each page, in order, in a scratch folder."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import pydm3d
from pydm3d.pipeline.segment import segment
from pydm3d.pipeline.simulate import write_simulation
from pydm3d.simulate.organoid import Organoid

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(python|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """A folder with ``movie.tif`` and its result, ``out``."""
    truth, folder = tmp_path_factory.mktemp("truth"), tmp_path_factory.mktemp("docs")
    write_simulation(truth, Organoid(n_cells=8, n_frames=4))
    shutil.copy(truth / "image.tif", folder / "movie.tif")
    segment(folder / "movie.tif", folder / "out", nuclei=1, membranes=2)
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(text_of(page))], ids=lambda page: page.name
)
def test_examples_run(page, workplace, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(shutil.copytree(workplace, tmp_path / "work"))
    names = {}
    for language, code in EXAMPLE.findall(text_of(page)):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in re.findall(r"^\$ (.*)", code.replace("\\\n", " "), re.MULTILINE):
            program, *arguments = shlex.split(line, comments=True)
            assert program == "pydm3d"
            outcome = cli(*arguments)
            assert outcome.status == 0, f"{line}\n{outcome.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", text_of(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_names_every_command_and_export(cli):
    reference = text_of(ROOT / "docs" / "reference.md")
    commands = re.findall(r"^  ([a-z][\w-]+)  ", cli("--help").out.split("Commands:")[1], re.M)
    assert len(commands) > 10
    assert [name for name in commands + pydm3d.__all__ if f"`{name}" not in reference] == []
    assert all(getattr(pydm3d, name) for name in pydm3d.__all__)
