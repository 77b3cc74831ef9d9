"""Data Exchange HDF5 files, read by the rules of dxchange's `read_aps_tomoscan_hdf5`."""

from typing import Any

import numpy as np

ACQUISITION = "process/acquisition"
FIELDS = {
    "flat": ("exchange/data_white", f"{ACQUISITION}/flat_fields/flat_field_value"),
    "dark": ("exchange/data_dark", f"{ACQUISITION}/dark_fields/dark_field_value"),
}
"""Where a field's frames are, and the one value that stands for them if none were taken."""


def field(file: Any, key: str) -> Any:
    """The flat or dark frames, their value, or None. TomoScan writes one frame of zeros if it took none."""
    frames, value = (file.get(name) for name in FIELDS[key])
    if frames is not None and frames.size and any(np.any(frame) for frame in _frames(frames)):
        return frames
    return None if value is None else np.asarray(_number(value))


def angles(file: Any, views: int) -> np.ndarray | None:
    """In degrees, or None if the file does not say."""
    theta = file.get("exchange/theta")
    if theta is not None and np.any(theta[()]):
        in_radians = "rad" in str(theta.attrs.get("units", "")).lower()
        return np.degrees(theta[()]) if in_radians else theta[()]
    for prefix in "rotation_", "":  # TomoScan has used both spellings
        start, step = (file.get(f"{ACQUISITION}/rotation/{prefix}{name}") for name in ("start", "step"))
        if start is not None and step is not None:
            return _number(start) + _number(step) * np.arange(views)
    return None


def layout(data: Any) -> str:
    axes = str(np.asarray(data.attrs.get("axes", "")).astype(str).ravel()[0])
    return "sinograms" if axes.startswith("y") else "projections"


def _frames(frames: Any) -> Any:
    return frames if frames.ndim == 3 else [frames[()]]


def _number(dataset: Any) -> float:
    return float(np.ravel(dataset[()])[0])
