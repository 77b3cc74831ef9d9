"""The counts of the open beam (flat) and of no beam (dark), which turn counts into line integrals."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from proxlab.apps.reconstruct.air import air_of
from proxlab.apps.reconstruct.cleaning import untouched
from proxlab.apps.reconstruct.defects import running_median, sampled
from proxlab.apps.reconstruct.files import naming
from proxlab.errors import require
from proxlab.io.gaps import interpolated
from proxlab.io.stacks import whole


def mean_frame(
    key: str, stacks: dict[str, Any], shape: tuple[int, int], rows: range, turned: bool
) -> np.ndarray:
    """The `rows` of the mean of all frames, for a scan whose frames have `shape` (slices, bins).

    `turned` frames are stored as (bins, slices). A number, or one row, stands for every slice.
    """
    stored, wanted = shape[::-1] if turned else shape, slice(rows.start, rows.stop)
    region = (slice(None), wanted) if turned else (wanted, slice(None))
    total, count = np.zeros((len(rows), shape[1])), 0
    for name, data in stacks.items():
        with naming(key, name):
            if len(data.shape) == 3 and data.shape[1:] == stored:
                frames: Iterable[Any] = (
                    data[slice(each, each + 1), *region][0] for each in range(data.shape[0])
                )
            elif data.shape == stored:
                frames = [data[region]]
            else:
                one_row = data.shape in ((), (1, 1), shape[1:], (1, shape[1]), (shape[1], 1))
                several = shape[0] == 1 and data.shape[1:] == shape[1:]
                require(
                    one_row or several,
                    f"{key} has shape {data.shape}, but a frame of this scan has shape {stored}",
                )
                frames = [whole(data).ravel()] if one_row else whole(data)
            for frame in frames:
                total, count = total + (frame.T if turned else frame), count + 1
    return total / count


def looks_like_counts(x: np.ndarray) -> bool:
    """An object casts a shadow in counts, and a hump in line integrals."""
    profile = running_median(np.median(sampled(x), 0), 2)
    edge = max(1, len(profile) // 50)
    return bool(min(profile[:edge].mean(), profile[-edge:].mean()) > profile.mean() > 0)


def air_levels(sinograms: Iterable[np.ndarray], contrast: float) -> np.ndarray | None:
    """The air's value at each slice's margins, or at its neighbours'. None if no slice has air there."""
    levels = []
    for x in sinograms:
        filled, usable, _ = untouched(sampled(x))
        floor = (
            filled[usable].min(initial=np.inf) - 1
        )  # so that a level of 0 can only mean that there is no air
        level = air_of(filled[usable] - floor, contrast).level
        levels.append(np.median(level) + floor if level.any() else np.nan)
    unknown = np.isnan(levels)
    return None if unknown.all() else interpolated(np.array(levels), unknown)
