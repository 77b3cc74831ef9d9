"""From the scans that a data set finds to series for training and testing."""

import logging
import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from proxlab.data.base import Splits, Table
from proxlab.data.fmri import scans as selection
from proxlab.data.fmri.bold_series import BoldData
from proxlab.data.fmri.scans import FoundScan
from proxlab.errors import require
from proxlab.io.masks import computed_mask, faults, given_mask, without_cause
from proxlab.io.nifti import opened
from proxlab.io.scans import apply_filters, count_skipped, kept, name_of
from proxlab.io.volumes import read_series

log = logging.getLogger(__name__)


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
        x = np.vstack([train, test])
        return self.posed(design, x, len(train), held_out=held_out if held_out.any() else None)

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
