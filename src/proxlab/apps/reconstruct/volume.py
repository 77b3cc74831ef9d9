"""Solving a stack a few slices at a time, so that memory does not grow with it."""

from collections.abc import Iterator
from contextlib import closing
from importlib import metadata
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from proxlab.apps.reconstruct.cleaning import Cleaned
from proxlab.apps.reconstruct.field import Field
from proxlab.apps.reconstruct.general import General
from proxlab.apps.reconstruct.misfit import MOST_VIEWS, judged, within_reach
from proxlab.apps.reconstruct.progress import Progress
from proxlab.apps.reconstruct.sketch import spread
from proxlab.apps.reconstruct.slices import Slices
from proxlab.apps.reconstruct.store import InMemory, OnDisk
from proxlab.ops.record import fingerprint
from proxlab.problems.discs import without_hardening
from proxlab.problems.tomography import Tomography
from proxlab.solvers.base import Solver
from proxlab.solvers.ct.fbp import FBP
from proxlab.solvers.ct.htc import DiscFFPN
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
        claimed = within_reach(problem, u) if isinstance(solver, FBP) else u
        if isinstance(solver, DiscFFPN):  # it undoes the beam's hardening, so it explains the corrected views
            problem = without_hardening(problem)
        verdicts = judged(problem, claimed, tolerance, self.field.pixel_size)
        note: dict[str, Any] = {
            "records": [
                verdict | {"converged": converged} | piece.corrections
                for verdict, converged, piece in zip(verdicts, _converged(solver, len(u)), batch, strict=True)
            ]
        }
        if isinstance(solver, General) and solver.fallback:
            for record, fell_back in zip(note["records"], solver.fell_back.tolist(), strict=True):
                record["solver"] = "tv" if fell_back else "ffpn"
        if self.out and 0 <= (place := self.slices.shown - first) < len(u):
            note["residual"] = self._residual(problem[place : place + 1], claimed[place : place + 1])
        return self.field.cropped(u).numpy(), note

    def _residual(self, problem: Tomography, u: Tensor) -> np.ndarray:
        few = problem.from_views(torch.from_numpy(spread(problem.operator.angles.numpy(), MOST_VIEWS)))
        return (few.operator(u) - few.x)[0].numpy() * self.field.pixel_size

    def _job(self, solver: Solver, tolerance: float) -> str:
        """A hash of all that decides the images and their records."""
        slices, field = self.slices, self.field
        scan = slices.scan.digest.hexdigest(), slices.corrections, slices.rings, slices.center
        geometry = field.problem(*slices.probes()).operator, field.size, field.pixel_size
        method = type(solver).__name__, solver.options, solver.depth, *solver.state_dict().values()
        return fingerprint(metadata.version("proxlab"), *scan, *geometry, *method, f"{tolerance:.4g}")


def _converged(solver: Solver, count: int) -> list[bool | None]:
    """None where the solver has no tolerance to reach."""
    return solver.converged.tolist() if isinstance(solver, Stopping) and solver.tol else [None] * count
