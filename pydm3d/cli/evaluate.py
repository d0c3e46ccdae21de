"""The ``evaluate`` command."""

import json
import logging
from pathlib import Path
from typing import Annotated

import typer

from pydm3d.cli import options
from pydm3d.cli.progress import progress_bars

app = typer.Typer()

_SIDE = "a .bmf file, a label image, or a folder from segment or simulate."


@app.command()
def evaluate(
    truth: Annotated[Path, typer.Argument(help=f"The true objects: {_SIDE}")],
    predicted: Annotated[Path, typer.Argument(help=f"The objects to score: {_SIDE}")],
    membranes: Annotated[
        bool, typer.Option("--membranes", help="Score a folder's cells instead of its nuclei.")
    ] = False,
    frames: options.Frames = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A CSV with a row for each true object.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="The paper's scatter plot, as .png, .pdf or .svg.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
    image: options.Image = None,
    voxel_size: options.VoxelSize = None,
    axes: options.Axes = None,
    position: options.Position = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Score a segmentation against the truth."""
    from pydm3d.pipeline.evaluate import evaluate

    if as_json:
        logging.getLogger("pydm3d").setLevel(logging.WARNING)
    with progress_bars() as progress:
        scores = evaluate(
            truth,
            predicted,
            membranes=membranes,
            frames=options.parse_frames(frames),
            image=image,
            voxel_size=voxel_size,
            axes=axes,
            position=position,
            table=output,
            plot=plot,
            overwrite=overwrite,
            progress=progress,
        )
    print(json.dumps(scores.as_dict(), indent=2) if as_json else scores)
