"""Random specimens and microscopes, far more varied than any one laboratory's."""

from typing import get_args

import numpy as np

from pydm3d.simulate.microscope import Microscope
from pydm3d.simulate.organoid import Organoid
from pydm3d.simulate.staining import Stain
from pydm3d.simulate.tissue import Form, Tissue


def random_organoid(seed: int) -> Organoid:
    """Return a short movie of random kind. Its last frame often has mitoses and young nuclei."""
    rng = np.random.default_rng([seed, 5])

    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def sometimes(chance: float, value: float) -> float:
        return value if rng.random() < chance else 0.0

    form: Form = get_args(Form)[rng.choice(3, p=[0.45, 0.43, 0.12])]
    spacing = between(0.78, 1.3) if rng.random() < 0.75 else between(1.3, 2.3)
    flat = form == "sheet" or rng.random() < 0.2
    tissue = Tissue(
        form=form,
        spacing=spacing,
        height=between(0.8, 1.4) if flat else between(1.3, 2.8) / spacing**0.7,
        stagger=rng.uniform(0, 0.35),
        elongation=between(0.45, 1) if flat else between(1, 2.1),
        size_spread=between(0.04, 0.2),
        roughness=between(0.015, 0.11),
        division_rate=sometimes(0.7, between(0.02, 0.12)),
        motility=between(0.2, 1.3),
    )
    pixel = tissue.diameter / between(8, 24)
    slices = float(np.clip(tissue.diameter / between(2.8, 18), pixel, 8 * pixel))
    across = between(0.12, 0.6)
    microscope = Microscope(
        blur=(float(np.clip(across * between(1.2, 5), 0.25 * slices, 1.7)), across),
        haze=sometimes(0.8, between(0.05, 1.0)),
        fading=1 - sometimes(0.7, rng.uniform(0, 0.85)),
        photons=between(7, 2000),
        background=between(0.2, 10),
        read_noise=between(0.3, 2.5),
    )
    stain = Stain(
        brightness_spread=between(0.08, 0.55),
        texture=between(0.08, 0.65),
        grain=between(0.025, 0.1),
        rim=sometimes(0.6, rng.uniform(-0.5, 1.0)) + sometimes(0.06, between(1, 4)),
        nucleoli=int(rng.choice([0, 0, 1, 1, 2, 3])),
        cytoplasm=sometimes(0.7, between(0.02, 0.3)),
        outer_wall=between(0.3, 1.6),
        specks=sometimes(0.6, between(0.1, 3)),
    )
    most = 100 / spacing ** (2.5 if form == "ball" else 1.5)
    n_cells = int(between(0.25 * most, most) if rng.random() < 0.93 else between(1, 8))
    return Organoid(
        n_cells, 3, (slices, pixel, pixel), None, seed, 660.0, tissue, stain, microscope
    )
