"""The MATLAB structs of the University of Helsinki's CT data sets, such as CtDataFull and CtDataLimited."""

from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from proxlab.errors import require
from proxlab.io import matlab
from proxlab.io.files import reading
from proxlab.io.named_arrays import Arrays
from proxlab.io.recording import Recording
from proxlab.io.stacks import whole

GEOMETRY = {
    "source_distance": "distanceSourceOrigin",
    "detector_distance": "distanceSourceDetector",
    "bin_size": "pixelSizePost",
}


class HelsinkiScan(NamedTuple):
    sinogram: np.ndarray
    """Line integrals, (views, bins), in float32."""
    angles: np.ndarray
    """In degrees."""
    source_distance: float
    """From the source to the axis. Lengths are in mm."""
    detector_distance: float
    """From the source to the detector."""
    bin_size: float


def read_helsinki(path: Path) -> HelsinkiScan:
    with ExitStack() as stack, reading(path, Exception):  # scipy raises many types
        arrays = matlab.open_arrays(path, stack)
        scans = [recording_of(arrays, name) for name in arrays if is_sinogram(arrays, name)]
        require(
            len(scans) == 1 and len(scans[0].geometry) == len(GEOMETRY),
            f"{path} does not hold one struct such as CtDataFull, with a sinogram and its parameters",
        )
        [angles] = scans[0].angles.values()
        return HelsinkiScan(whole(scans[0].data).astype(np.float32), np.asarray(angles), **scans[0].geometry)


def is_sinogram(arrays: Arrays, name: str) -> bool:
    needed = (_parameter(name, key) for key in ("angles", GEOMETRY["source_distance"]))
    return name.endswith("/sinogram") and all(path in arrays for path in needed)


def recording_of(arrays: Arrays, name: str) -> Recording:
    data, listed = arrays[name], _parameter(name, "angles")
    require(
        len(data.shape) == 2,
        f"{name} has shape {data.shape}, so it is a cone-beam scan: proxlab takes parallel and fan beams",
    )
    paths = {key: _parameter(name, stored) for key, stored in GEOMETRY.items()}
    geometry = {key: float(whole(arrays[path]).item()) for key, path in paths.items() if path in arrays}
    angles = whole(arrays[listed]).astype(float).ravel()
    layout = "sinograms" if data.shape[0] == len(angles) else None
    return Recording(data, layout, angles={listed: angles}, geometry=geometry, name=name)


def _parameter(sinogram: str, key: str) -> str:
    return f"{sinogram.rpartition('/')[0]}/parameters/{key}"
