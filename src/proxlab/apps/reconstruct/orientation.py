"""Which axes of the stored data count slices, views and bins. What is in doubt is left to the user."""

import re
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from proxlab.apps.reconstruct.angles import Angles
from proxlab.apps.reconstruct.defects import running_median
from proxlab.errors import require, require_choice

NAMES = ("slices", "views", "bins")
LAYOUTS = {"sinograms": (0, 1, 2), "projections": (1, 0, 2), "transposed": (0, 2, 1)}
"""Which of the data's axes count slices, views and bins."""
SPELT_OUT = {"-".join(order): tuple(map(order.index, NAMES)) for order in permutations(NAMES)}
"""The same for any order, as in bins-views-slices."""
SUSPECT, CERTAIN = 3.0, 5.0
"""How many times more unevenly the mass must lie along one axis than along the other."""
SAMPLED_FRAMES = 7


class Orientation(NamedTuple):
    layout: str
    is_assumed: bool
    """Whether the data may yet be (bins, views), for all that the file, the angles and the user say."""


def axes_of(layout: str, tilt_axis: str = "vertical") -> tuple[int, ...]:
    slices, views, bins = (LAYOUTS | SPELT_OUT)[layout]
    return (bins, views, slices) if tilt_axis == "horizontal" else (slices, views, bins)


def require_layout_name(layout: Any) -> None:
    require(
        layout is None or layout in list(LAYOUTS | SPELT_OUT),
        f"layout={layout} is not one of {', '.join(LAYOUTS)}, nor an order such as bins-views-slices",
    )


def layout_of_sinogram(x: np.ndarray, angles: Angles, flat: Any) -> Orientation:
    """For one sinogram in a format with no rule: by the angles' number, the flat's width, or the values."""
    fits = _fitting(("sinograms", "transposed"), (1, *x.shape), angles, flat)
    if len(fits) == 1:
        return Orientation(fits[0], False)
    finite = np.nan_to_num(x.astype(np.float32), posinf=0, neginf=0)
    # Besides, a shadow that ends within the detector leaves the first and the last bin alike.
    masses = finite.mean(1)
    has_margins = abs(masses[0] - masses[-1]) < np.ptp(masses) / 4
    certain = has_margins and looks_transposed(finite, CERTAIN)
    return Orientation("transposed" if certain else "sinograms", not certain)


def layout_of_stack(shape: tuple[int, ...], angles: Angles, flat: Any, name: str) -> str:
    """For a stack in a format with no rule: by the angles' number, the flat's shape, or the frames' name."""
    fits = _fitting(("sinograms", "projections"), shape, angles, flat)
    if len(fits) == 2:
        fits = [
            layout for layout in fits if re.search(rf"(?<![a-z]){layout[:4]}(?!ect(?!ion))", name.lower())
        ]
    require(
        len(fits) == 1, f"a stack of shape {shape} may be either: set layout=projections or layout=sinograms"
    )
    return fits[0]


def _fitting(layouts: tuple[str, ...], shape: tuple[int, ...], angles: Angles, flat: Any) -> list[str]:
    """Evidence that fits none of the layouts is ignored here, and refused where its cause can be named."""
    sizes = {layout: [shape[axis] for axis in LAYOUTS[layout]] for layout in layouts}
    fits = [layout for layout in layouts if sizes[layout][1] in angles.counts() - {1, 2}] or list(layouts)
    frame = () if flat is None else flat.shape[-1 if shape[0] == 1 else -2 :]
    return [layout for layout in fits if frame and tuple(sizes[layout][::2][-len(frame) :]) == frame] or fits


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


def tilt_axis_of(given: Any, layout: str, frames: Any, may_search: bool) -> str:
    """The axis's direction in a projection: vertical, unless the user or the frames clearly say otherwise.

    Nothing moves along the axis, so the sums across it are the same in every view.
    """
    if given is not None:
        require_choice("tilt_axis", given, ("vertical", "horizontal"))
        require(
            given == "vertical" or layout == "projections", "tilt_axis=horizontal is for layout=projections"
        )
        return given
    if not may_search or layout != "projections" or min(frames.shape[1:]) < 16:
        return "vertical"
    rows, columns = [], []
    for view in np.linspace(0, frames.shape[0] - 1, SAMPLED_FRAMES).astype(int):
        frame = np.nan_to_num(frames[view : view + 1, :, :][0].astype(float), posinf=0, neginf=0)
        rows.append(frame.mean(1) - frame.mean())
        columns.append(frame.mean(0) - frame.mean())
    across_rows, across_columns = (np.std(sums, 0).mean() for sums in (rows, columns))
    # The change must be the object's, so it is smooth along the frame, as noise and stripes are not.
    is_smooth = np.std(np.diff(rows), 0).mean() < across_rows / 2
    is_large = across_rows > 0.1 * np.std(rows)
    return "horizontal" if is_smooth and is_large and across_rows > CERTAIN * across_columns else "vertical"
