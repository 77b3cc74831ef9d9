"""Solving a stack a few slices at a time, so that memory does not grow with it."""

import math
import shutil
import tempfile
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from proxlab.apps.reconstruct.cleaning import Cleaned
from proxlab.apps.reconstruct.field import Field
from proxlab.apps.reconstruct.misfit import judged, within_reach
from proxlab.apps.reconstruct.slices import Slices
from proxlab.errors import require
from proxlab.problems.tomography import Tomography
from proxlab.solvers.base import Solver, last
from proxlab.solvers.ct.fbp import FBP
from proxlab.solvers.imaging.fixed_point import CHUNK_PIXELS
from proxlab.solvers.imaging.stopping import Stopping


class Volume:
    def __init__(self, slices: Slices, field: Field, folder: Path | None) -> None:
        """With a `folder` the images are kept on its disk, not in memory."""
        self.image = _canvas((slices.scan.slices, field.size, field.size), folder)
        self.slices, self.field = slices, field
        self.residual: np.ndarray | None = None
        """The shown slice's projections less its sinogram, once it is solved."""

    def solve(self, solver: Solver, tolerance: float, progress: bool) -> list[dict[str, Any]]:
        """Fill `image`, and give a record of each slice."""
        records: list[dict[str, Any]] = []
        with tqdm(total=len(self.image), unit="slice", disable=not progress, leave=False) as bar:
            for batch in self._batches():
                usable = batch[0].usable
                problem = self.field.problem(torch.from_numpy(np.stack([s.x[usable] for s in batch])), usable)
                u = last(_counted(solver, problem, bar))
                self.image[len(records) : len(records) + len(u)] = self.field.cropped(u).numpy()
                claimed = within_reach(problem, u) if isinstance(solver, FBP) else u
                verdicts = judged(problem, claimed, tolerance, self.field.pixel_size)
                if 0 <= (place := self.slices.shown - len(records)) < len(u):
                    residual = problem.operator(claimed[place : place + 1])[0] - problem.x[place]
                    self.residual = residual.numpy() * self.field.pixel_size
                settled = _converged(solver, len(u))
                for piece, verdict, converged in zip(batch, verdicts, settled, strict=True):
                    records.append(verdict | {"converged": converged} | piece.corrections)
                bar.update(len(u))
        return records

    def _batches(self) -> Iterator[list[Cleaned]]:
        """Slices that are solved together share their views."""
        for _, alike in groupby(self.slices, lambda piece: piece.usable.tobytes()):
            while batch := list(islice(alike, max(1, CHUNK_PIXELS // self.field.size**2))):
                yield batch


def _converged(solver: Solver, count: int) -> list[bool | None]:
    """None where the solver has no tolerance to reach."""
    return solver.converged.tolist() if isinstance(solver, Stopping) and solver.tol else [None] * count


def _counted(solver: Solver, problem: Tomography, bar: tqdm) -> Iterator[Tensor]:
    for step, u in enumerate(solver.iterates(problem), 1):
        if step % 10 == 0:
            bar.set_postfix(step=step)
        yield u


def _canvas(shape: tuple[int, int, int], folder: Path | None) -> np.ndarray:
    """In memory or, for a stack that will be saved, in a nameless file beside its destination."""
    if folder is None:
        return np.empty(shape, np.float32)
    needed = 2 * 4 * math.prod(shape)  # float32, here and in the saved file
    free = shutil.disk_usage(folder).free
    require(free > needed, f"{folder} lacks the {needed / 1e9:.1f} GB that this needs")
    with tempfile.TemporaryFile(dir=folder) as file:
        return np.memmap(file, np.float32, "w+", shape=shape)
