"""Which axes of the stored data count slices, views and bins. What is in doubt is left to the user."""

import re
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from proxlab.apps.reconstruct.angles import Angles
from proxlab.apps.reconstruct.defects import running_median
from proxlab.apps.reconstruct.files import is_array
from proxlab.errors import require, require_choice
from proxlab.io.recording import LAYOUT_WORDS, Recording
from proxlab.io.stacks import whole

NAMES = ("slices", "views", "bins")
LAYOUTS = {"sinograms": (0, 1, 2), "projections": (1, 0, 2), "transposed": (0, 2, 1)}
"""Which of the data's axes count slices, views and bins."""
SPELT_OUT = {"-".join(order): tuple(map(order.index, NAMES)) for order in permutations(NAMES)}
"""The same for any order, as in bins-views-slices."""
ORDERS = LAYOUTS | SPELT_OUT
SUSPECT, CERTAIN = 3.0, 5.0
"""How many times more unevenly the mass must lie along one axis than along the other."""
SAMPLED_FRAMES, NARROWEST_FRAME = 7, 16
"""The axis's direction is judged on this many projections, if they have this many rows and columns."""


class Oriented(NamedTuple):
    data: Any
    """With three axes."""
    layout: str
    tilt_axis: str
    is_assumed: bool
    """Whether the data may yet be (bins, views), for all that the file, the angles and the user say."""

    @property
    def axes(self) -> tuple[int, ...]:
        slices, views, bins = ORDERS[self.layout]
        return (bins, views, slices) if self.tilt_axis == "horizontal" else (slices, views, bins)


def oriented(scan: Recording, given: Any, layout: Any, tilt_axis: Any, angles: Angles) -> Oriented:
    """`scan` was read from `given`. The user's `layout` and `tilt_axis` may be None."""
    require(
        layout in [None, *ORDERS],
        f"layout={layout} is not one of {', '.join(LAYOUTS)}, nor an order such as bins-views-slices",
    )
    if tilt_axis is not None:
        require_choice("tilt_axis", tilt_axis, ("vertical", "horizontal"))
    single, flat = len(scan.data.shape) == 2, next(iter(scan.flat.values()), None)
    data = whole(scan.data) if single else scan.data

    layout = layout or scan.layout or ("projections" if tilt_axis == "horizontal" else None)
    is_assumed = False
    if layout is None and is_array(given):
        fit_views, fit_bins = (size in angles.counts() for size in data.shape[-2:])
        layout, is_assumed = "sinograms", fit_bins or not fit_views
    elif layout is None and single:
        layout = _layout_of_sinogram(data, angles, flat)
        layout, is_assumed = layout or "sinograms", layout is None
    elif layout is None:
        layout = _layout_of_stack(scan, angles, flat, scan.name or (scan.frames or [Path(given)])[0].name)
    if single:
        data = np.expand_dims(data, ORDERS[layout][0])

    if tilt_axis is None:
        lies = layout == "projections" and flat is None and _axis_is_horizontal(data)
        tilt_axis = "horizontal" if lies else "vertical"
    require(
        tilt_axis == "vertical" or layout == "projections", "tilt_axis=horizontal is for layout=projections"
    )
    return Oriented(data, layout, tilt_axis, is_assumed)


def _layout_of_sinogram(x: np.ndarray, angles: Angles, flat: Any) -> str | None:
    """By the angles' number, the flat field's width, or the values. None if nothing shows it."""
    fits = _fitting(("sinograms", "transposed"), (1, *x.shape), angles, flat)
    if len(fits) == 1:
        return fits[0]
    finite = np.nan_to_num(x.astype(np.float32), posinf=0, neginf=0)
    # A shadow that ends within the detector leaves the first and the last bin alike.
    masses = finite.mean(1)
    has_margins = abs(masses[0] - masses[-1]) < np.ptp(masses) / 4
    return "transposed" if has_margins and looks_transposed(finite, CERTAIN) else None


def _layout_of_stack(scan: Recording, angles: Angles, flat: Any, name: str) -> str:
    """By the angles' number, the flat field's shape, or the stack's name."""
    doubt = f"a stack of shape {scan.data.shape} may"
    require(
        not scan.any_order, f"{doubt} have its axes in any order: name them, as in layout=bins-views-slices"
    )
    fits = _fitting(tuple(LAYOUT_WORDS), scan.data.shape, angles, flat)
    if len(fits) == 2:
        fits = [layout for layout in fits if re.search(LAYOUT_WORDS[layout], name.lower())]
    require(len(fits) == 1, f"{doubt} be either: set layout=projections or layout=sinograms")
    return fits[0]


def _fitting(layouts: tuple[str, ...], shape: tuple[int, ...], angles: Angles, flat: Any) -> list[str]:
    """Evidence that fits none of the layouts is ignored here, and refused where its cause can be named."""

    def fits_flat(layout: str) -> bool:
        slices, _, bins = (shape[axis] for axis in LAYOUTS[layout])
        frame = (bins,) if slices == 1 else (slices, bins)
        return flat is not None and flat.shape[-len(frame) :] == frame

    fits = [layout for layout in layouts if shape[LAYOUTS[layout][1]] in angles.counts()] or list(layouts)
    return list(filter(fits_flat, fits)) or fits


def require_angle_count(angles: Angles, shape: tuple[int, ...], views: int) -> None:
    if isinstance(angles.values, np.ndarray):
        hints = [
            f"; they fit layout={name}" for name, axes in LAYOUTS.items() if shape[axes[1]] in angles.counts()
        ]
        where = f" in {angles.file}" if angles.source == "the file" else ""
        advice = hints[0] if hints else ": give angles=" if where else ""
        require(
            views in angles.counts(),
            f"there are {len(angles.values)} angles{where} for {views} views{advice}",
        )


def looks_transposed(x: np.ndarray, ratio: float = SUSPECT) -> bool:
    """Every view sees the same mass, but for blocked views and a drift of the beam; every bin does not."""
    masses = running_median(x.mean(1, dtype=float), len(x) // 8)
    place = np.linspace(-1, 1, len(x))
    by_view = (masses - place * (masses @ place) / (place @ place)).std()
    return bool(by_view > ratio * x.mean(0, dtype=float).std() and by_view > 0.05 * abs(x.mean()))


def _axis_is_horizontal(frames: Any) -> bool:
    """Nothing moves along the axis, so the sums across it are the same in every view."""
    if min(frames.shape[1:]) < NARROWEST_FRAME:
        return False
    rows, columns = [], []
    for view in np.linspace(0, frames.shape[0] - 1, SAMPLED_FRAMES).astype(int):
        frame = np.nan_to_num(frames[view : view + 1, :, :][0].astype(float), posinf=0, neginf=0)
        rows.append(frame.mean(1) - frame.mean())
        columns.append(frame.mean(0) - frame.mean())
    across_rows, across_columns = (np.std(sums, 0).mean() for sums in (rows, columns))
    # The change must be the object's, so it is smooth along the frame, as noise and stripes are not.
    is_smooth = np.std(np.diff(rows), 0).mean() < across_rows / 2
    is_large = across_rows > 0.1 * np.std(rows)
    return bool(is_smooth and is_large and across_rows > CERTAIN * across_columns)
