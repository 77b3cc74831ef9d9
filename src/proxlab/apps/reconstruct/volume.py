"""Solving a stack a few slices at a time, so that memory does not grow with it."""

from collections.abc import Iterator
from contextlib import closing
from importlib import metadata
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from proxlab.apps.reconstruct.cleaning import Cleaned
from proxlab.apps.reconstruct.field import Field
from proxlab.apps.reconstruct.misfit import judged
from proxlab.apps.reconstruct.progress import Progress
from proxlab.apps.reconstruct.slices import Slices
from proxlab.apps.reconstruct.store import InMemory, OnDisk
from proxlab.ops.record import fingerprint
from proxlab.solvers.base import Solver
from proxlab.solvers.imaging.fixed_point import CHUNK_PIXELS
from proxlab.solvers.imaging.stopping import Stopping


class Volume:
    image: np.ndarray
    """(slices, size, size), once they are solved."""

    def __init__(self, slices: Slices, field: Field, out: Path | None) -> None:
        """With an `out`, a stack is kept beside it and not in memory, and a killed job can be resumed."""
        self.slices, self.field, self.out = slices, field, out
        self.shape = slices.scan.slices, field.size, field.size
        self.batch_size = max(1, CHUNK_PIXELS // field.size**2)
        self.residual: np.ndarray | None = None
        """With an `out`: the shown slice's projections less its sinogram, for views in order of angle."""

    def solve(self, solver: Solver, tolerance: float, progress: bool) -> list[dict[str, Any]]:
        """Make `image`, and give a record of each slice."""
        out = self.out if self.shape[0] > self.batch_size else None  # one batch has nothing to resume
        store = OnDisk(self.shape, out, self._job(solver, tolerance)) if out else InMemory(self.shape)
        with closing(store) as kept:
            notes = kept.recovered()
            with closing(Progress(self.shape[0], kept.slices, solver.depth, progress)) as shown:
                for batch in self._batches(kept.slices):
                    images, note = self._solved(batch, kept.slices, solver, tolerance, shown)
                    kept.add(images, note)
                    notes.append(note)
                    shown.finished(len(batch))
            self.image = kept.images()
        self.residual = next(
            (np.asarray(note["residual"], np.float32) for note in notes if "residual" in note), None
        )
        return [record for note in notes for record in note["records"]]

    def _batches(self, first: int) -> Iterator[list[Cleaned]]:
        """Slices that are solved together share their views."""
        for _, alike in groupby(self.slices.starting_at(first), lambda piece: piece.usable.tobytes()):
            while batch := list(islice(alike, self.batch_size)):
                yield batch

    def _solved(
        self, batch: list[Cleaned], first: int, solver: Solver, tolerance: float, progress: Progress
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """The images of a batch that begins at slice `first`, and a note of all else that it gives."""
        usable = batch[0].usable
        problem = self.field.problem(torch.from_numpy(np.stack([piece.x[usable] for piece in batch])), usable)
        for step, u in enumerate(solver.iterates(problem), 1):  # noqa: B007 (the last u is used below)
            progress.stepped(step, len(batch))
        verdicts, residuals = judged(*solver.claim(problem, u), tolerance, self.field.pixel_size)
        outcomes = {"converged": [None] * len(u)} | (
            solver.outcomes() if isinstance(solver, Stopping) else {}
        )
        note: dict[str, Any] = {
            "records": [
                verdicts[i] | {key: each[i] for key, each in outcomes.items()} | piece.corrections
                for i, piece in enumerate(batch)
            ]
        }
        if self.out and 0 <= (place := self.slices.shown - first) < len(u):
            note["residual"] = residuals[place].numpy()
        return self.field.cropped(u).numpy(), note

    def _job(self, solver: Solver, tolerance: float) -> str:
        """A hash of all that decides the images and their records."""
        slices, field = self.slices, self.field
        scan = slices.scan.digest.hexdigest(), slices.corrections, slices.rings, slices.center
        geometry = field.radon, field.pixel_size
        method = type(solver).__name__, solver.options, solver.depth, *solver.state_dict().values()
        return fingerprint(metadata.version("proxlab"), *scan, *geometry, *method, f"{tolerance:.4g}")
