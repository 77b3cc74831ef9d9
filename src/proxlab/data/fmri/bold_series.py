"""What the fMRI data sets share: their design and preprocessing, and reading scans into series."""

import logging
import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import signal

from proxlab.data.base import Splits, Table
from proxlab.data.fmri import scans as selection
from proxlab.data.fmri.scans import FoundScan
from proxlab.data.regression import RegressionData
from proxlab.errors import require, require_choice
from proxlab.io.masks import computed_mask, faults, given_mask, without_cause
from proxlab.io.nifti import opened
from proxlab.io.scans import apply_filters, count_skipped, kept, name_of
from proxlab.io.volumes import read_series
from proxlab.problems.deconvolution import Design

DESIGNS = {"paper": Design.of_paper, "scan": Design.of_scan}
BAND = (0.01, 0.1)
"""In Hz."""
MOST_FRAMES, MOST_VALUES = 6000, 10**8

log = logging.getLogger(__name__)


class BoldData(RegressionData):
    """Up to `n_series` series of up to `n_frames` frames to train on, and as many to test."""

    def __init__(
        self,
        *,
        lam: float,
        lam_scale: str = "signal",
        n_series: int = 8000,
        n_frames: int = 250,
        design: str = "paper",
        seed: int = 0,
    ) -> None:
        super().__init__(lam=lam, lam_scale=lam_scale)
        for key, size in {"n_series": n_series, "n_frames": n_frames}.items():
            require(isinstance(size, int) and size >= 2, f"data.{key}={size} must be a whole number from 2")
        require(n_frames <= MOST_FRAMES, f"data.n_frames={n_frames} is over the limit of {MOST_FRAMES}")
        require(n_series * n_frames <= MOST_VALUES, f"data.n_series × data.n_frames is over {MOST_VALUES:,}")
        require_choice("data.design", design, tuple(DESIGNS))
        self.n_series, self.n_frames, self.design, self.seed = n_series, n_frames, design, seed

    def design_for(self, tr: float, n_frames: int) -> Design:
        design = DESIGNS[self.design](tr, n_frames)
        if not design.at_rest:
            design.require_enough_frames()
        return design

    def cleaned(self, x: np.ndarray, design: Design) -> np.ndarray:
        """The rows of x as the solvers get them, but for their scale."""
        if self.design == "paper":
            return band_passed(x, design.tr)
        return design.target(design.detrended(design.centred(x.astype(np.float64))), self.lam)


def band_passed(x: np.ndarray, tr: float) -> np.ndarray:
    """Each row detrended, filtered forwards and backwards by a Butterworth filter of order 5, and centred."""
    edges, kind = (BAND, "bandpass") if BAND[1] < 0.5 / tr else (BAND[0], "highpass")
    sections = signal.butter(5, edges, kind, fs=1 / tr, output="sos")
    x = signal.detrend(x.astype(np.float64))
    x = signal.sosfiltfilt(sections, x, padtype="even", padlen=x.shape[1] - 1)
    return x - x.mean(1, keepdims=True)


class ScanData(BoldData):
    """Voxels drawn evenly from the scans that `find` yields under `path`."""

    private = True

    def __init__(
        self,
        *,
        path: str,
        mask: str | None = None,
        tr: float | None = None,
        subject: Any = None,
        session: Any = None,
        task: Any = None,
        space: Any = None,
        **sizes: Any,
    ) -> None:
        super().__init__(**sizes)
        self.root, self.tr = Path(str(path)).expanduser(), tr
        self.mask = None if mask is None else Path(str(mask)).expanduser()
        self.filters = {"subject": subject, "session": session, "task": task, "space": space}
        require(self.root.is_dir(), f"data.path={path} is not a folder")
        require(self.mask is None or self.mask.is_file(), f"data.mask={mask} does not exist")

    def find(self) -> Iterator[FoundScan]:
        """Every candidate, the best version of an acquisition first."""
        raise NotImplementedError

    @cached_property
    def scans(self) -> list[FoundScan]:
        return list(self.find())

    def load(self) -> Splits:
        apply_filters(self.scans, self.filters)
        selection.take_each_once(self.scans, self.root)
        self._require_two()
        n_frames = selection.common_length(self.scans, self.n_frames)
        self._require_two()
        tr = selection.common_tr(self.scans, self.root, self.tr)
        selection.halve(self.scans, self.root)
        design = self.design_for(tr, n_frames)
        if skipped := count_skipped(self.scans):
            used = len(list(kept(self.scans)))
            log.warning("Using %d scans%s. tables/scans.csv lists them all.", used, skipped)
        random = np.random.default_rng(self.seed)
        train, sources = self._draw("train", n_frames, random)
        test = self._draw("test", n_frames, random)[0] if self.reads_test else train[:0]
        selection.hold_out(self.scans)
        held_out = torch.tensor([scan.validates for scan in sources])
        x = self.cleaned(np.vstack([train, test]), design)
        standard = torch.from_numpy(x / x.std(1, keepdims=True))
        operator = design.linear_operator(self.lam)
        return self.split(operator, standard, len(train), held_out=held_out if held_out.any() else None)

    def tables(self) -> dict[str, Table]:
        rows = [
            {"file": name_of(scan, self.root), **scan.labels, "split": scan.split or "skipped"}
            | {"reason": scan.skipped, "tr": scan.tr, "frames": scan.frames, "series": scan.series}
            | {"validates": scan.validates}
            for scan in self.scans
        ]
        return {"scans": {key: [row[key] for row in rows] for key in rows[0]}}

    def _draw(
        self, split: str, n_frames: int, random: np.random.Generator
    ) -> tuple[np.ndarray, list[FoundScan]]:
        """Series in a random order, and the scan that each is from."""
        scans = [scan for scan in kept(self.scans) if scan.split == split]
        drawn: list[np.ndarray] = []
        for place, scan in enumerate(scans):
            share = math.ceil((self.n_series - sum(map(len, drawn))) / (len(scans) - place))
            if not share:
                scan.split, scan.skipped = "", "data.n_series was reached"
                continue
            series = self._read(scan, n_frames)
            voxels = random.permutation(np.flatnonzero(without_cause(faults(series))))[:share]
            require(len(voxels), f"{scan.file} has no voxel in its mask that varies")
            scan.series = len(voxels)
            drawn.append(series[:, voxels].T)
        sources = [scan for scan in scans for _ in range(scan.series)]
        order = random.permutation(len(sources))
        return np.vstack(drawn)[order], [sources[row] for row in order]

    def _read(self, scan: FoundScan, n_frames: int) -> np.ndarray:
        with opened(scan.file) as image:
            if mask := self.mask or scan.mask:
                inside = given_mask(mask, image.shape[:3], image.affine)
            else:
                inside = computed_mask(image, scan.file, n_frames)
            return read_series(image, scan.file, inside, n_frames)

    def _require_two(self) -> None:
        found = len(list(kept(self.scans)))
        require(
            found >= 2,
            f"{self.root} holds {found} usable scans, but one must train and another test"
            + count_skipped(self.scans),
        )
