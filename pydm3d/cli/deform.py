"""The ``deform`` command."""

from pathlib import Path
from typing import Annotated

import typer

from pydm3d.cli import options
from pydm3d.cli.progress import progress_bars

app = typer.Typer()


@app.command()
def deform(
    meshes: Annotated[Path, typer.Argument(help="A .bmf file, a label image or a result folder.")],
    image: Annotated[Path, typer.Argument(help="The image that pulls on them.")],
    output: options.Output,
    channel: Annotated[
        str | None, typer.Option(metavar="CH", help="A name, or a number from 1.")
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="nuclei or membranes: take the weight from the image."),
    ] = None,
    parameters: Annotated[
        Path | None, typer.Option(help="A DM3D parameter file. Options replace its values.")
    ] = None,
    energy: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="perpendicular-intensity (the default), perpendicular-gradient, intensity, "
            "gradient, smoothing or none.",
        ),
    ] = None,
    alpha: Annotated[float | None, typer.Option(help="Tension; 1 by default.")] = None,
    beta: Annotated[float | None, typer.Option(help="Bending; 0.1 by default.")] = None,
    gamma: Annotated[float | None, typer.Option(help="Drag; 1000 by default.")] = None,
    weight: Annotated[
        float | None, typer.Option(help="DM3D's image weight; negative for a distance image.")
    ] = None,
    pressure: Annotated[float | None, typer.Option(help="Inflates; negative deflates.")] = None,
    steric: Annotated[float | None, typer.Option(help="Repulsion between meshes.")] = None,
    normalize: Annotated[float | None, typer.Option(help="Evens out the triangles.")] = None,
    steps: Annotated[
        int | None, typer.Option(help="Take exactly so many. By default, stop when settled.")
    ] = None,
    remesh: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="MIN MAX", help="Remesh to these edges, in µm, every 100 steps."),
    ] = None,
    inside: Annotated[bool, typer.Option("--inside", help="Keep nodes within the image.")] = False,
    frames: options.Frames = None,
    voxel_size: options.VoxelSize = None,
    axes: options.Axes = None,
    position: options.Position = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Deform meshes on an image, with a preset or with DM3D's own values."""
    from pydm3d.pipeline.deform import deform

    with progress_bars() as progress:
        deform(
            meshes,
            image,
            output,
            channel=channel,
            preset=preset,
            parameters=parameters,
            energy=energy,
            alpha=alpha,
            beta=beta,
            gamma=gamma,
            weight=weight,
            pressure=pressure,
            steric=steric,
            normalize=normalize,
            steps=steps,
            remesh=remesh,
            inside=inside,
            frames=options.parse_frames(frames),
            voxel_size=voxel_size,
            axes=axes,
            position=position,
            overwrite=overwrite,
            progress=progress,
        )
