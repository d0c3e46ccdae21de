"""The commands that make tables and the report."""

from pathlib import Path
from typing import Annotated

import typer

from pydm3d.cli import options
from pydm3d.cli.progress import progress_bars

app = typer.Typer()


@app.command()
def measure(
    meshes: Annotated[Path, typer.Argument(help="A .bmf file, a label image or a result folder.")],
    output: options.Output,
    organoid: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="Also write count, drift and rotation by frame."),
    ] = None,
    image: Annotated[
        Path | None, typer.Option(help="The image of the meshes, for their intensities.")
    ] = None,
    reach: Annotated[
        float | None,
        typer.Option(
            metavar="UM", help="Closer surfaces touch. By default, a tenth of the cells' diameter."
        ),
    ] = None,
    overwrite: options.Overwrite = False,
    voxel_size: options.VoxelSize = None,
    axes: options.Axes = None,
    position: options.Position = None,
) -> None:
    """Write a table with a row for each cell and frame."""
    from pydm3d.pipeline.measure import measure

    with progress_bars() as progress:
        measure(
            meshes,
            output,
            organoid=organoid,
            image=image,
            reach=reach,
            overwrite=overwrite,
            voxel_size=voxel_size,
            axes=axes,
            position=position,
            progress=progress,
        )


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(help="A result folder.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the page here instead.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write report.html again; after edits to the meshes, labels, tracks and tables too."""
    from pydm3d.pipeline.results import report

    with progress_bars() as progress:
        path = report(folder, output, overwrite=overwrite, progress=progress)
    print(f"Report: {path}")
