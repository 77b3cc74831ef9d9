"""Data Exchange HDF5 files, read by the rules of dxchange's `read_aps_tomoscan_hdf5`."""

from typing import Any

import numpy as np

from proxlab.io.hdf5 import attribute, require_sources
from proxlab.io.named_arrays import Arrays, degrees_of
from proxlab.io.recording import Recording

DATA, THETA, ACQUISITION = "/exchange/data", "/exchange/theta", "/process/acquisition"
FLAT = ("/exchange/data_white", f"{ACQUISITION}/flat_fields/flat_field_value")
DARK = ("/exchange/data_dark", f"{ACQUISITION}/dark_fields/dark_field_value")
"""Where a field's frames are, and the one value that stands for them if none were taken."""


def read_exchange(arrays: Arrays) -> Recording:
    data = arrays[DATA]
    in_sinograms = attribute(data, "axes").startswith("y")
    views = data.shape[1] if in_sinograms and data.ndim == 3 else len(data)
    layout = "sinograms" if in_sinograms or data.ndim == 2 else "projections"
    flat, dark = _field(arrays, *FLAT), _field(arrays, *DARK)
    return Recording(data, layout, flat, dark, angles=_angles(arrays, views), name=DATA)


def _field(arrays: Arrays, frames: str, value: str) -> Arrays:
    """TomoScan writes one frame of zeros if it took none."""
    if (data := arrays.get(frames)) is not None:
        require_sources(data)
        if any(np.any(frame) for frame in (data if data.ndim == 3 else [data[()]])):
            return {frames: data}
    return {value: np.asarray(_number(arrays[value]))} if value in arrays else {}


def _angles(arrays: Arrays, views: int) -> dict[str, Any]:
    if THETA in arrays and np.any(arrays[THETA][()]):
        return {THETA: degrees_of(arrays, THETA)}
    for prefix in "rotation_", "":  # TomoScan has used both spellings
        start, step = (arrays.get(f"{ACQUISITION}/rotation/{prefix}{name}") for name in ("start", "step"))
        if start is not None and step is not None:
            return {f"{ACQUISITION}/rotation": _number(start) + _number(step) * np.arange(views)}
    return {}


def _number(dataset: Any) -> float:
    return float(np.ravel(dataset[()])[0])
