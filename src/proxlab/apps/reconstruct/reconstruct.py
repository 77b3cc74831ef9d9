"""From a user's sinogram to an image, with nothing about the geometry left to a silent guess."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from proxlab.apps.reconstruct import output
from proxlab.apps.reconstruct.beam import beam_of, require_beam_options, require_positive
from proxlab.apps.reconstruct.destination import destination
from proxlab.apps.reconstruct.field import Field, require_options
from proxlab.apps.reconstruct.geometry import geometry_of, given_axis, require_no_cone
from proxlab.apps.reconstruct.method import Choice, choose
from proxlab.apps.reconstruct.misfit import USUAL_MAX_MISFIT, WIDER
from proxlab.apps.reconstruct.scan import Scan
from proxlab.apps.reconstruct.sign import has_negative_values, require_not_inverted
from proxlab.apps.reconstruct.slices import Slices
from proxlab.apps.reconstruct.volume import Volume
from proxlab.errors import require
from proxlab.files import nearest_existing
from proxlab.ops.radon.noise import root_mean_square
from proxlab.solvers.saved import Model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reconstruction:
    image: np.ndarray
    """float32, (size, size) or (slices, size, size). `image[i, j]` lies at x = i, y = j."""
    summary: dict[str, Any]
    """The geometry, the units, the solver, and each slice's corrections, misfit and convergence."""
    model: Model | None = None
    """With `adapt`, the fine-tuned network. `model.save(path)` keeps it for the next scans."""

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
    beam: str | None = None,
    source_distance: float | None = None,
    detector_distance: float | None = None,
    bin_size: float | None = None,
    flat: Any = None,
    dark: Any = None,
    input: str | None = None,
    layout: str | None = None,
    dataset: str | None = None,
    rows: Any = None,
    bin: int = 1,
    drop: Any = None,
    tilt_axis: str | None = None,
    corrections: bool = True,
    rings: bool = True,
    negative: bool | None = None,
    weight: float | None = None,
    window: str | None = None,
    cutoff: float | None = None,
    depth: int | None = None,
    adapt: bool = False,
    max_misfit: float | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Reconstruction:
    """Reconstruct a parallel-beam or fan-beam scan, given as an array or a file.

    The keys are `proxlab-reconstruct`'s. With `out` the image is streamed to disk and saved with its summary,
    a preview and a page. Bad input, and a geometry that the views contradict, raise `InputError` before any
    slice is solved, and leave no file.
    """
    size, depth, bin = map(_plain, (size, depth, bin))
    guarded = partial(destination, overwrite=overwrite, with_model=adapt is True)
    files = None if out is None else guarded(out, [sinogram, angles, flat, dark, model])
    lengths = {
        "source_distance": source_distance,
        "detector_distance": detector_distance,
        "bin_size": bin_size,
    }
    require_positive(lengths | {"pixel_size": pixel_size, "max_misfit": max_misfit})
    require_beam_options(beam, lengths)
    for key, value in {"corrections": corrections, "rings": rings}.items():
        require(isinstance(value, bool), f"{key}={value} must be true or false")
    require(isinstance(negative, bool | None), f"negative={negative} must be true or false")
    require_options(size, detector)
    choice = choose(solver, model, weight=weight, window=window, cutoff=cutoff, depth=depth, adapt=adapt)

    with ExitStack() as stack, torch.no_grad():
        folder = nearest_existing(files.image.parent) if files else None
        sources = {"dataset": dataset, "angles": angles, "flat": flat, "dark": dark, "input": input}
        part = {"rows": rows, "bin": bin, "drop": drop}
        read = partial(Scan, stack, sinogram, **sources, **part, tilt_axis=tilt_axis, folder=folder)
        scan = read(layout=layout, progress=progress)
        if files:
            guarded(files.image, scan.paths)  # with the inputs that were found, not given
        rays = beam_of(beam, lengths, scan.stated, scan.bins, scan.bin)
        if beam != "fan":
            require_no_cone(scan, rays)
        center = given_axis(center, rays, scan.bins)
        slices = Slices(scan, center, corrections, rings)
        if negative is None:
            require_not_inverted(slices.probes()[0])
        as_projections = partial(read, layout="projections") if layout is None else None
        geometry = geometry_of(slices, rays, center, max_misfit, as_projections)

        slices.set_axis(geometry.axis.center)
        x, usable = slices.probes()
        kind = {"iterative": choice.is_bounded, "may_widen": choice.serves_any_scan}
        field = Field(x, usable, geometry, size, detector, pixel_size, **kind)
        volume = Volume(slices, field, files and files.image)
        if negative is None and field.lacks_level and choice.is_bounded:
            negative = choice.serves_any_scan  # details may lie below a level that is only a guess
        if negative is None and choice.is_bounded:
            negative = has_negative_values(
                slices.sample(), geometry.degrees, geometry.axis.center, geometry.beam.source
            )
        chosen = choice.for_scan(field.problem(x, usable), negative, field.outside is not None, progress)
        usual_misfit = USUAL_MAX_MISFIT * (WIDER if field.outside else 1)
        tolerance = (max_misfit or usual_misfit) * float(root_mean_square(x).max())
        records = volume.solve(chosen.solver, tolerance, progress)

    summary = {
        "program": "proxlab-reconstruct",
        "format": 1,
        "sinogram": str(sinogram) if isinstance(sinogram, str | Path) else None,
        "files": scan.files,
        "input": "line_integrals" if scan.flat is None else "counts",
        "geometry": {
            "layout": scan.layout,
            "tilt_axis": scan.tilt_axis,
            "rows": [scan.rows.start, scan.rows.stop],
            "dropped_views": scan.dropped,
            "views": scan.views,
            "angles_from": scan.angles_from,
            "bins": scan.bins,
            "detector": detector,
            "wider_than_image": field.outside is not None,
            "size": field.size,
            "bins_a_pixel": field.bins_a_pixel * rays.bin,
            "pixel_size": field.pixel_size if field.has_unit else None,
            **geometry.summary(),
        },
        "units": _units(pixel_size, bin_size, rays.bin_size),
        **chosen.summary(),
        "slices": records,
    }
    _warn(records, chosen)
    result = Reconstruction(volume.image[0] if scan.single else volume.image, summary, chosen.adapted())
    if files:
        files = guarded(files.image, [])  # another run may have written them meanwhile
        output.write(files, result.image, summary, volume, result.model)
    return result


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _units(pixel_size: float | None, typed_bin_size: float | None, bin_size: float | None) -> str:
    if pixel_size or typed_bin_size:
        return f"attenuation per unit of {'pixel_size' if pixel_size else 'bin_size'}"
    return "attenuation per mm" if bin_size else "attenuation per pixel"  # files are read in millimetres


def _warn(records: list[dict[str, Any]], chosen: Choice) -> None:
    if unsettled := sum(record["converged"] is False for record in records):
        fallback = getattr(chosen.solver, "fallback", None)
        advice = "raise depth=" if chosen.name == "tv" or fallback else "raise depth=, or use solver=tv"
        depth = (fallback or chosen.solver).depth
        log.warning(f"{unsettled} of {len(records)} slices did not converge in {depth} steps: {advice}")
    if unfit := sum(not record["fits"] for record in records):
        log.warning(
            f"{unfit} of {len(records)} slices fit their views badly: "
            "the values may be faulty, the solver or its weight= unsuited (as fbp is to a limited arc), "
            "or these slices alone wider than the detector (then take them apart, with rows=)"
        )
