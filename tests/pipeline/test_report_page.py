"""The report in a real browser."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import made
import pytest
import tifffile
from lxml import html

from pydm3d.pipeline.segment import segment

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)
NAME = "=</script><img src=x onerror=alert(1)>&é"
WATCH = "<script>errors = []; onerror = onunhandledrejection = (e) => errors.push(`${e}`)</script>"
USE = f"<script>{Path(__file__).with_name('use_report.js').read_text()}</script></body>"


def use(report, tmp_path):
    """Load the page, work its controls, and return what was seen."""
    if BROWSER is None:
        pytest.skip("needs Chromium")
    page = tmp_path / "used.html"
    text = report.read_text("utf-8").replace("<body>", "<body>" + WATCH)
    page.write_text(text.replace("</body>", USE), "utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom virtual-time-budget=5000"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [BROWSER, *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    shown = subprocess.run(command, capture_output=True, timeout=180, check=True)
    return json.loads(html.fromstring(shown.stdout).body.get("data-seen"))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    movie = made.save(folder / "a&b {{1}}.tif", radii=(3.5, 5.4))
    results = segment(movie, folder / "out", nuclei=1, membranes=2, start="labels")
    made.edit(results, 1, name=NAME)
    made.edit(results, 2, meshes=made.without(2))
    results.refresh()
    return results


def test_the_page_draws_and_answers(results, tmp_path):
    seen = use(results.report_path, tmp_path)
    assert seen["errors"] == [] and seen["tracks"] == 5
    assert seen["slice"] > 20_000 and seen["scene"] > 20_000
    assert seen["under"] == tifffile.imread(results.labels_path())[0, 9, 10, 10]
    imaged, steady = seen["drift"]
    assert imaged > 15 and abs(steady) < imaged / 5
    assert seen["reviewed"][0].startswith(f"Frame {seen['reviewed'][1]} ")
    assert NAME in seen["selection"] and seen["images"] == 0 and seen["title"] == "a&b {{1}}.tif"


def test_the_page_of_an_empty_result(tmp_path):
    movie = made.save(tmp_path / "blank.tif", 1, change=lambda t, pixels: 0 * pixels)
    seen = use(segment(movie, tmp_path / "out", start="labels").report_path, tmp_path)
    assert seen["errors"] == [] and seen["tracks"] == 0


def test_the_page_refers_to_nothing_outside_and_names_stay_text(results):
    page = html.parse(results.report_path).getroot()
    assert not list(page.iterlinks()) and len(page.findall(".//script")) == 2
    assert any(row["name"].startswith(f"'{NAME}") for row in made.rows(results.cells_path))
