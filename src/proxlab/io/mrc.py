"""MRC tilt series, as electron microscopes and IMOD write them."""

import re
import warnings
from pathlib import Path
from typing import Any

import mrcfile
import numpy as np

from proxlab.errors import require
from proxlab.io.recording import Recording
from proxlab.io.stacks import unmapped

TILT_FILES = (".tlt", ".rawtlt")
"""IMOD's refined angles, and else the microscope's."""


def read_mrc(path: Path) -> Recording:
    # Many microscopes write headers that break the standard in harmless ways.
    with warnings.catch_warnings(record=True) as faults:
        warnings.simplefilter("always")
        with mrcfile.mmap(path, permissive=True) as file:
            causes = "; ".join(str(fault.message) for fault in faults)
            require(file.data is not None, f"{path} is truncated or not an MRC file: {causes}")
            # The standard's bytes are signed, but those of older programs are not.
            unsigned = file.data.dtype == np.int8 and file.header.dmax > np.iinfo(np.int8).max
            dtype = np.uint8 if unsigned else file.data.dtype
            data = np.memmap(path, dtype, "r", file.data.offset, file.data.shape)
            angles = _tilt_file(path) or _header_angles(file)
    if data.ndim == 2:
        return Recording(data, angles=angles)
    return Recording(unmapped(data), "projections", angles=angles, needs_angles=True, is_tilt_series=True)


def _tilt_file(path: Path) -> dict[str, Any]:
    stems = (path.stem, path.name, re.sub(r"_(pre)?ali$", "", path.stem))  # IMOD's aligned series
    beside = {file.name.lower(): file for file in path.parent.iterdir()}
    names = [f"{stem}{ending}".lower() for stem in stems for ending in TILT_FILES]
    return next(({str(beside[name]): beside[name]} for name in names if name in beside), {})


def _header_angles(file: Any) -> dict[str, Any]:
    if file.header.exttyp not in (b"FEI1", b"FEI2") or (frames := file.indexed_extended_header) is None:
        return {}
    angles = np.array(frames["Alpha tilt"], float)
    return {"extended header": angles} if np.ptp(angles) else {}
