"""The counts of the open beam (flat) and of no beam (dark), which turn counts into line integrals."""

import logging
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from proxlab.apps.reconstruct.files import naming
from proxlab.errors import require
from proxlab.io.recording import Recording
from proxlab.io.stacks import size_of, whole

log = logging.getLogger(__name__)

ROLES = ("flat", "dark")
TRANSMITTED = (0.02, 3.0)
"""The brightest counts of a scan, over those of a flat field that goes with it, lie in this range."""
BLANK = 0.25
"""A frame of the flat field with under this share of the others' counts was taken with the shutter closed."""


def drop_unsuited(scan: Recording, roles: Collection[str]) -> None:
    """Leave out those fields, which were found by their names, unless the data are counts to match."""
    found = {name: data for role in roles for name, data in getattr(scan, role).items()}
    if not found:
        return
    flat, dark = (_field_level([*field.values()]) if field else None for field in (scan.flat, scan.dark))
    level = _level(scan.data)
    # Without a flat field, only whole numbers show that the values are counts.
    are_counts = (
        scan.data.dtype.kind != "f" if flat is None else TRANSMITTED[0] * flat < level < TRANSMITTED[1] * flat
    )
    # Only the axis that counts a field's frames may have a length that the scan lacks.
    have_its_shape = all(
        sum(size not in scan.data.shape for size in data.shape) <= 1 for data in found.values()
    )
    if not (are_counts and have_its_shape and (dark is None or dark < level)):
        log.warning(f"{next(iter(found))} is not used, as it does not suit the data: flat= and dark= insist")
        for role in roles:
            setattr(scan, role, {})


def mean_frame(
    key: str, stacks: dict[str, Any], shape: tuple[int, ...], axes: tuple[int, ...], rows: range
) -> np.ndarray:
    """The frames' mean, (rows, bins), for data of this `shape` and these `axes`. Blank flats are left out."""
    total, count, brightest = np.zeros((len(rows), shape[axes[2]])), 0, 0.0
    for name, data in stacks.items():
        with naming(key, name):
            for frame in _frames(key, data, shape, axes, slice(rows.start, rows.stop)):
                if key == "flat":
                    level = np.mean(frame, where=np.isfinite(frame), dtype=float)
                    if level < BLANK * brightest:
                        continue
                    if brightest < BLANK * level:  # all frames so far were blank
                        total[:], count = 0, 0
                    brightest = max(brightest, level)
                total += frame
                count += 1
    require(count, f"{key}= holds no counts")
    return total / count


def _frames(
    key: str, data: Any, shape: tuple[int, ...], axes: tuple[int, ...], rows: slice
) -> Iterator[np.ndarray]:
    """A field's frames may be counted first, or where the scan counts views. One row stands for all."""
    height, _, width = (shape[axis] for axis in axes)
    turned = axes[0] > axes[2]
    stored, region = (
        ((width, height), [slice(None), rows]) if turned else ((height, width), [rows, slice(None)])
    )
    along = [axis for axis in (0, axes[1]) if data.shape[:axis] + data.shape[axis + 1 :] == stored]
    if len(data.shape) == 3 and along:
        for number in range(data.shape[along[0]]):
            frame = data[*region[: along[0]], slice(number, number + 1), *region[along[0] :]].squeeze(
                along[0]
            )
            yield frame.T if turned else frame
    elif data.shape == stored:
        yield data[*region].T if turned else data[*region]
    elif size_of(data) == 1 or (size_of(data) == width and width in data.shape):
        yield whole(data).ravel()
    else:
        require(
            height == 1 and width in data.shape[-2:],
            f"{key} has shape {data.shape}, but a frame of this scan has shape {stored}",
        )
        values = whole(data)  # several frames of a single row
        yield from (values if data.shape[-1] == width else values.swapaxes(-1, -2)).reshape(-1, width)


def _field_level(stacks: list[Any]) -> float:
    """The first or the last may be blank."""
    return max(_level(stacks[0]), _level(stacks[-1]))


def _level(data: Any) -> float:
    """The brightest values of a frame in the middle, but for hot pixels."""
    middle = data.shape[0] // 2 if len(data.shape) == 3 else None
    return float(np.nanpercentile(whole(data) if middle is None else data[middle : middle + 1, :, :], 99))
