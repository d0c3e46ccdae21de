import logging
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from pydm3d.cli.main import main

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def golden():
    """Outputs of Java DM3D."""
    return Path(__file__).parent / "data" / "golden"


@pytest.fixture(scope="session")
def shared():
    """Real images and other programs' files, which are not part of the repository."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the ../shared folder of real images")
    return folder


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run the command line in this process: ``cli("info", path)``."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    yield run
    log = logging.getLogger("pydm3d")
    log.handlers, log.propagate = [], True
