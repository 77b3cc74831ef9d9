"""Measurements that the CT experiments add to a run."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from proxlab.data.base import ProblemData, Split, Table
from proxlab.data.imaging.base import TEST
from proxlab.data.imaging.tomography import TomographyData
from proxlab.errors import require
from proxlab.problems.imaging import psnr
from proxlab.solvers.base import Solver
from proxlab.solvers.imaging.ffpn_paper import Unrolled
from proxlab.solvers.imaging.fixed_point import FixedPoint
from proxlab.training.fixed_point import FixedPointTraining
from proxlab.training.unrolled import UnrolledTraining

DEPTHS = (10, 20, 50, 100, 200)


@torch.no_grad()
def shift_scans(solver: Solver, data: TomographyData, views: list[int], noise: list[float]) -> Table:
    """The PSNR on the test images when they are scanned with other numbers of views, or other noise."""
    require(
        isinstance(data, TomographyData) and data.noise and data.photons is None,
        "the probe shift_scans needs CT data with data.noise",
    )
    scans: dict[tuple[str, float], TomographyData] = {}
    scans |= {("views", count): data.with_scan(count / data.operator.views, 1) for count in views}
    scans |= {("noise", level): data.with_scan(1, level / data.noise) for level in noise}
    means = []
    for scan in scans.values():
        test: Any = scan.measure(data.splits.test.truth, data.random(TEST, 1))  # type: ignore[arg-type]
        scores = [psnr(solver(test.problem[rows]), test.truth[rows]) for rows in test.batch_rows()]
        means.append(float(torch.cat(scores).mean()))
    return {"key": [key for key, _ in scans], "value": [value for _, value in scans], "psnr": means}


def training_memory(solver: Solver, data: ProblemData) -> Table:
    """The bytes that backpropagation holds for one image, by depth. Empty for a solver without weights."""
    depths = list(DEPTHS) if isinstance(solver, FixedPoint) and list(solver.parameters()) else []
    return {"depth": depths, "bytes": [held_bytes(solver, data.splits.test[:1], depth) for depth in depths]}


def held_bytes(solver: Solver, batch: Split, depth: int) -> int:
    assert isinstance(solver, FixedPoint)
    solver = copy.deepcopy(solver).requires_grad_()
    solver.depth, solver.tol = depth, 0.0
    kind = UnrolledTraining if isinstance(solver, Unrolled) else FixedPointTraining
    total, seen = 0, WeakIdKeyDictionary()

    def count(tensor: Tensor) -> None:
        """Counts and drops it, so that deep unrolling is measured without needing its memory."""
        nonlocal total
        if (storage := tensor.untyped_storage()) not in seen:
            seen[storage] = True
            total += storage.nbytes()

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(count, lambda _: torch.empty(0)):
        kind(solver, epochs=1, steps=1, batch_size=len(batch), lr=1.0).loss(batch, 0)
    return total
