"""From a user's sinogram to an image, with nothing about the geometry left to a silent guess."""

import logging
import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import avg_pool1d
from tqdm import tqdm

from proxlab.ct import output
from proxlab.ct.axis import find_center
from proxlab.ct.destination import destination
from proxlab.ct.geometry import binned, projector
from proxlab.ct.method import choose
from proxlab.ct.misfit import fit_of
from proxlab.ct.scan import Scan
from proxlab.ct.verdict import Judge
from proxlab.errors import require
from proxlab.ops.radon import Radon
from proxlab.problems.tomography import Tomography
from proxlab.solvers.base import Solver, last
from proxlab.solvers.ct.fixed_point import CHUNK_PIXELS, Stopping
from proxlab.solvers.ct.tv import TV

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reconstruction:
    image: np.ndarray
    """float32, (size, size) or (slices, size, size). `image[i, j]` lies at x = i, y = j."""
    summary: dict[str, Any]
    """The geometry, the units, the solver, and each slice's misfit and convergence."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.image, dtype, copy=copy)


def reconstruct(
    sinogram: Any,
    out: str | Path | None = None,
    *,
    solver: str | None = None,
    model: str | Path | None = None,
    angles: Any = None,
    size: int | None = None,
    detector: str = "width",
    center: float | None = None,
    pixel_size: float | None = None,
    flat: Any = None,
    dark: Any = None,
    input: str | None = None,
    layout: str | None = None,
    weight: float | None = None,
    depth: int | None = None,
    max_misfit: float = 0.03,
    overwrite: bool = False,
    progress: bool = False,
) -> Reconstruction:
    """Reconstruct a parallel-beam scan, given as an array or a file. The keys are `proxlab-reconstruct`'s.

    With `out` the image is streamed to disk and saved with its summary and a preview. Bad input, and a
    misfit far above the noise, raise `InputError` and leave no file.
    """
    files = None if out is None else destination(out, [sinogram, angles, flat, dark, model], overwrite)
    for key, value in {"pixel_size": pixel_size, "max_misfit": max_misfit}.items():
        require(
            value is None or (_is_number(value) and 1e-12 <= value <= 1e12),
            f"{key}={value} must be a positive number",
        )
    choice = choose(solver, model, weight, depth)
    with ExitStack() as stack, torch.no_grad():
        scan = Scan(stack, sinogram, angles=angles, flat=flat, dark=dark, input=input, layout=layout)
        radon = projector(scan.angles, scan.bins, size, detector)
        probes = _probes(scan, radon)
        method = "center="
        if center is None:
            center, method = find_center(Tomography(radon, probes))
        require(
            _is_number(center) and 0 <= center <= scan.bins - 1,
            f"center={center} must be a bin from 0 to {scan.bins - 1}",
        )
        radon = replace(radon, center=float(center))
        merged, factor = binned(radon)

        def posed(x: torch.Tensor) -> Tomography:
            return Tomography(merged, avg_pool1d(x, factor) / (pixel_size or 1))

        probe = posed(probes)
        choice.require_served(probe)
        judge = Judge(scan, Tomography(radon, probes), max_misfit)
        judge.require_geometry()
        chosen = choice.for_scan(probe)

        image = _canvas((scan.slices, radon.size, radon.size), files.image.parent if files else None)
        slices: list[dict[str, Any]] = []
        sinograms = iter(scan)
        bar = stack.enter_context(tqdm(total=scan.slices, unit="slice", disable=not progress, leave=False))
        while batch := list(islice(sinograms, max(1, CHUNK_PIXELS // radon.size**2))):
            problem, first = posed(torch.from_numpy(np.stack(batch))), len(slices)
            u = last(_counted(chosen, problem, bar))
            image[first : first + len(u)] = u.numpy()
            slices += _records(chosen, problem, u, pixel_size or 1)
            for index in range(first, len(slices)):
                slices[index] |= {"repaired_values": int(scan.repaired[index])}
                if isinstance(chosen, Stopping):  # the others do not aim at the noise level
                    judge.require_slice(index, slices[index], choice.doubt)
            bar.update(len(u))

    summary = {
        "program": "proxlab-reconstruct",
        "format": 1,
        "sinogram": str(sinogram) if isinstance(sinogram, str | Path) else None,
        "input": "line_integrals" if scan.flat is None else "counts",
        "geometry": {
            "beam": "parallel",
            "layout": scan.layout,
            "views": scan.views,
            "angles_from": scan.angles_from,
            "bins": scan.bins,
            "detector": detector,
            "center": radon.center,
            "center_from": method,
            "size": radon.size,
            "pixel_size": pixel_size and float(pixel_size),
            "angles": scan.angles.tolist(),
        },
        "units": "attenuation per pixel" if pixel_size is None else "attenuation per unit of pixel_size",
        "solver": choice.name,
        "model": None if model is None else str(model),
        "weight": float(chosen.weight) if isinstance(chosen, TV) else None,
        "slices": slices,
    }
    if unsettled := sum(record["converged"] is False for record in slices):
        log.warning(
            "%d of %d slices did not converge in %d steps: raise depth=, or use solver=tv",
            unsettled,
            len(slices),
            chosen.depth,
        )
    result = Reconstruction(image[0] if scan.single else image, summary)
    if files:
        files = destination(files.image, [], overwrite)  # the work took time
        output.write(files, result.image, summary, image[int(scan.strength.argmax())])
    return result


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and not isinstance(value, bool) and math.isfinite(value)


def _probes(scan: Scan, radon: Radon) -> torch.Tensor:
    """The few sinograms that decide the axis and the weight: spread over those that hold the object."""
    full = np.flatnonzero(scan.strength >= scan.strength.max() / 2)
    count = min(len(full), 4, max(1, CHUNK_PIXELS // radon.size**2))
    return torch.from_numpy(
        np.stack([scan[int(full[(2 * i + 1) * len(full) // (2 * count)])] for i in range(count)])
    )


def _canvas(shape: tuple[int, int, int], folder: Path | None) -> np.ndarray:
    """In memory or, for a stack that will be saved, in a nameless file beside its destination."""
    if folder is None:
        return np.empty(shape, np.float32)
    existing = next(parent for parent in (folder, *folder.absolute().parents) if parent.exists())
    needed = 2 * 4 * math.prod(shape)
    require(
        shutil.disk_usage(existing).free > needed,
        f"{existing} lacks the {needed / 1e9:.1f} GB that this needs",
    )
    with tempfile.TemporaryFile(dir=existing) as file:
        return np.memmap(file, np.float32, "w+", shape=shape)


def _counted(solver: Solver, problem: Tomography, bar: tqdm) -> Iterator[torch.Tensor]:
    for step, u in enumerate(solver.iterates(problem), 1):
        if step % 10 == 0:
            bar.set_postfix(step=step)
        yield u


def _records(solver: Solver, problem: Tomography, u: torch.Tensor, length: float) -> list[dict[str, Any]]:
    """The misfit and the noise are root mean squares, in the units of the line integrals."""
    misfit, noise = ((values * length).tolist() for values in fit_of(problem, u))
    converged = solver.converged.tolist() if isinstance(solver, Stopping) and solver.tol else [None] * len(u)
    return [
        {"misfit": m, "noise": n, "converged": c} for m, n, c in zip(misfit, noise, converged, strict=True)
    ]
