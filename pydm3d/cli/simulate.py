"""The ``simulate`` command."""

from typing import Annotated

import typer

from pydm3d.cli import options
from pydm3d.cli.progress import progress_bars

app = typer.Typer()


@app.command()
def simulate(
    output: options.Output,
    cells: Annotated[int, typer.Option(min=1, help="Cells in the first frame.")] = 20,
    frames: Annotated[int, typer.Option(min=1, help="The number of frames.")] = 5,
    voxel_size: Annotated[
        tuple[float, float, float], typer.Option(metavar="Z Y X", help="In µm.")
    ] = (1.0, 0.4, 0.4),
    shape: Annotated[
        tuple[int, int, int] | None,
        typer.Option(metavar="Z Y X", help="In voxels. By default the organoid just fits."),
    ] = None,
    lumen: Annotated[bool, typer.Option("--lumen", help="Grow a cyst, not a ball.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same movie.")] = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Make a synthetic organoid movie with its true meshes, labels and tracks."""
    from pydm3d.pipeline.simulate import FILES, write_simulation
    from pydm3d.simulate.organoid import Organoid
    from pydm3d.simulate.tissue import Tissue

    tissue = Tissue(form="cyst" if lumen else "ball")
    spec = Organoid(cells, frames, voxel_size, shape, seed, tissue=tissue)
    with progress_bars() as progress:
        simulation = write_simulation(output, spec, overwrite=overwrite, progress=progress)
    print(f"Simulated {frames} frames of {simulation.geometry}.")
    print(f"Wrote to {output}: {', '.join(FILES)}")
