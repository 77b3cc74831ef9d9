"""A scan's geometry: what the keys and the file say, completed from the views and checked against them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from proxlab.apps.reconstruct.axis import Axis, find_axis
from proxlab.apps.reconstruct.beam import NO_CONE, Beam
from proxlab.apps.reconstruct.fan import turns_backwards
from proxlab.apps.reconstruct.layout import require_layout
from proxlab.apps.reconstruct.scan import Scan
from proxlab.apps.reconstruct.sketch import FEWEST_VIEWS
from proxlab.apps.reconstruct.slices import Slices
from proxlab.apps.reconstruct.verdict import require_geometry
from proxlab.errors import is_number, require

MOST_CLIMB = 2
"""A row counts as a cone's middle one if its rays leave their slice by at most this many bins."""


class Geometry(NamedTuple):
    beam: Beam
    degrees: np.ndarray
    """Of all the scan's views."""
    axis: Axis
    is_reversed: bool
    """Whether the given angles were negated, since the fan turned the other way."""

    def summary(self) -> dict[str, Any]:
        """Places are in the file's bins."""
        beam, search = self.beam, self.axis.search
        curve = search and {
            "measure": search.measure,
            "centers": [beam.in_file(center) for center in search.centers.tolist()],
            "errors": search.errors.tolist(),
        }
        return {
            "beam": "fan" if beam.source else "parallel",
            "source_distance": beam.source_distance,
            "detector_distance": beam.detector_distance,
            "bin_size": beam.bin_size,
            "bin": beam.bin,
            "reversed": self.is_reversed,
            "center": beam.in_file(self.axis.center),
            "center_from": self.axis.source,
            "axis_search": curve,
            "angles": self.degrees.tolist(),
        }


def given_axis(center: float | None, beam: Beam, bins: int) -> float | None:
    """`center=` in the scan's bins."""
    if center is None:
        return None
    last = bins * beam.bin - 1
    require(is_number(center) and 0 <= center <= last, f"center={center} must be a bin from 0 to {last}")
    return beam.in_scan(float(center))


def require_no_cone(scan: Scan, beam: Beam) -> None:
    """The rows of a point source's projections make a cone. A stack of sinograms is a stack of fans."""
    if beam.source is None or scan.layout in ("sinograms", "transposed"):
        return
    height = abs(scan.rows.start + scan.rows.stop - scan.file_rows) / 2 / beam.bin
    first = (scan.file_rows - beam.bin + 1) // 2
    require(
        scan.slices == 1 and height * scan.bins / 2 / beam.source <= MOST_CLIMB,
        f"these rows make a cone beam, and {NO_CONE}: rows={first}:{first + beam.bin} is the middle one, "
        "which is a fan (beam=fan insists that each row is one)",
    )


def geometry_of(
    slices: Slices,
    beam: Beam,
    center: float | None,
    max_misfit: float | None,
    as_projections: Callable[[], Scan] | None,
) -> Geometry:
    """`as_projections` reads the scan again in that layout, unless the user has stated one."""
    scan, source = slices.scan, beam.source
    assumed = scan.angles_from == "the default"
    require(
        not (source and assumed),
        f"a fan beam needs angles=, such as angles=0:{360 - 360 / scan.views:g} for a full turn",
    )
    x, usable = slices.probes()
    insists = max_misfit is not None and max_misfit >= 1
    is_reversed = source is not None and not insists and turns_backwards(x, scan.angles[usable], source)
    angles = 0.0 - scan.angles if is_reversed else scan.angles
    degrees = angles[usable]
    axis = find_axis(x, degrees, source) if center is None else Axis(center, "center=")
    if as_projections and scan.layout == "sinograms" and scan.slices >= FEWEST_VIEWS and source is None:
        require_layout(x, degrees, axis.center, as_projections)
    require_geometry(x, degrees, axis, beam, max_misfit, assumed)
    return Geometry(beam, angles, axis, is_reversed)
