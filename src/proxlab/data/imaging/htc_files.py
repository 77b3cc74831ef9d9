"""The measured discs of the Helsinki challenge, under the names that they were published with."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from proxlab.errors import require
from proxlab.io.files import reading
from proxlab.io.helsinki import HelsinkiScan, read_helsinki
from proxlab.io.matlab import open_arrays
from proxlab.io.stacks import whole
from proxlab.problems.disc_frame import resampled
from proxlab.problems.discs import BIN_SIZE, BINS, DETECTOR_DISTANCE, SIZE, SOURCE_DISTANCE, centred_arc

TEACHING = {name: [name] for name in ("solid_disc", "ta", "tb", "tc", "td")} | {"others": ["tb", "tc", "td"]}
DISCS = (*TEACHING, "test")
LEVELS = {90: 1, 80: 2, 70: 3, 60: 4, 50: 5, 40: 6, 30: 7}
"""For each arc, the level whose three test discs were scanned over it."""
SAME_VIEW = 0.01
"""In degrees."""


def measured_discs(folder: Path, discs: str, arc: float, starts: list[float]) -> tuple[Tensor, Tensor]:
    """The readings over the arc, and the segmentations turned with it. A test disc has its own start."""
    if discs == "test":
        require(
            arc in LEVELS, f"data.arc={arc} must be one of {', '.join(map(str, LEVELS))} for the test discs"
        )
        stems = [(f"0{LEVELS[int(arc)]}{letter}_limited", f"0{LEVELS[int(arc)]}{letter}") for letter in "abc"]
    else:
        stems = [(f"{name}_full", f"{name}_full") for name in TEACHING[discs]]
    about_middle, readings, truths = centred_arc(arc).numpy(), [], []
    for measured, segmented in stems:
        path = folder / f"htc2022_{measured}.mat"
        scan, truth = _scan(path), _segmentation(folder / f"htc2022_{segmented}_recon_fbp_seg.mat")
        for start in scan.angles[:1] if discs == "test" else starts:
            middle = start - about_middle[0]
            apart = np.abs((scan.angles - (middle + about_middle)[:, None] + 180) % 360 - 180)
            require(
                apart.min(1).max() <= SAME_VIEW,
                f"{path} lacks views at each half degree from {start:g}° to {start + arc:g}°: "
                "check data.start, data.starts and data.arc",
            )
            readings.append(scan.sinogram[apart.argmin(1)])
            truths.append(resampled(truth[None], -np.radians(middle), SIZE))
    return torch.from_numpy(np.stack(readings)), torch.cat(truths)


def _scan(path: Path) -> HelsinkiScan:
    _require_file(path)
    scan = read_helsinki(path)
    found = scan.source_distance, scan.detector_distance, scan.bin_size, scan.sinogram.shape[1]
    require(
        np.allclose(found, (SOURCE_DISTANCE, DETECTOR_DISTANCE, BIN_SIZE, BINS), rtol=1e-3),
        f"{path} is not from the challenge's scanner",
    )
    require(np.isfinite(scan.sinogram).all(), f"{path} holds NaN or infinity")
    return scan


def _segmentation(path: Path) -> Tensor:
    """The file has y upwards along its columns, and an image has x and y as its axes."""
    _require_file(path)
    with ExitStack() as stack, reading(path, Exception):  # scipy raises many types
        masks = [whole(array) for array in open_arrays(path, stack).values() if array.shape == (SIZE, SIZE)]
    require(len(masks) == 1, f"{path} does not hold one segmentation of {SIZE}×{SIZE}")
    return torch.from_numpy(masks[0][::-1].T > 0).float()


def _require_file(path: Path) -> None:
    require(path.is_file(), f"data.path lacks {path.name}: the files are at doi:10.5281/zenodo.8041800")
