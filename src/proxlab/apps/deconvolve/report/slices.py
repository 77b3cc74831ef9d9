"""Maps of a brain, drawn by nilearn."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from nibabel import Nifti1Image, as_closest_canonical
from nibabel.affines import obliquity, voxel_sizes

from proxlab.apps.deconvolve.layouts import Volume

FAINT = 1e-4
"""nilearn leaves zeros blank, so lower values are raised to this share of the scale."""
LEAST_TILT = 1e-3
"""Radians. A scan that is tilted more is oblique."""


def axial_slices(layout: Volume, maps: dict[str, tuple[np.ndarray, float]], width: float) -> Figure:
    """One row for each map: a value a series, NaN where it is not drawn, and the least top of its scale."""
    from nilearn.plotting import plot_img  # only now, as it takes a second to import

    figure = Figure((width, 2.2 * len(maps)))
    for row, (name, (values, least_top)) in enumerate(maps.items(), 1):
        top = max(np.nanpercentile(values, 99), least_top)
        upright, oblique = _upright(layout.map(np.nan_to_num(np.maximum(values, FAINT * top)), name))
        levels = np.flatnonzero(np.asarray(upright.dataobj).any((0, 1)))
        bottom, height = 1 - row / len(maps), 1 / len(maps)
        axes: Any = figure.add_axes((0.01, bottom + 0.03 * height, 0.9, 0.82 * height))
        display = plot_img(
            upright,
            cut_coords=(upright.affine[2, 2] * levels + upright.affine[2, 3]).tolist(),
            display_mode="z",
            axes=axes,
            threshold=FAINT * top / 2,
            vmin=0,
            vmax=top,
            cmap="viridis",
            colorbar=False,
            annotate=False,
        )
        display.annotate(left_right=False, positions=not oblique, size=8)
        axes.set_title(
            f"{name} ({'oblique ' * oblique}axial slices, left on the left)", loc="left", fontsize=9
        )
        scale = figure.add_axes((0.925, bottom + 0.1 * height, 0.012, 0.7 * height))
        figure.colorbar(next(iter(display.axes.values())).ax.images[0], scale, ticks=ticks_for(values))
    return figure


def ticks_for(values: np.ndarray) -> MaxNLocator:
    """Counts get whole ticks."""
    return MaxNLocator("auto", steps=[1, 2, 5, 10], integer=not np.nansum(values % 1))


def _upright(image: Nifti1Image) -> tuple[Nifti1Image, bool]:
    """With a diagonal affine, and whether it was oblique: nilearn would cut across tilted slices."""
    image = as_closest_canonical(Nifti1Image(image.dataobj, image.header.get_best_affine()))
    affine = np.diag([*voxel_sizes(image.affine), 1])
    affine[:3, 3] = image.affine[:3, 3]
    return Nifti1Image(image.dataobj, affine), bool(obliquity(image.affine).max() > LEAST_TILT)
