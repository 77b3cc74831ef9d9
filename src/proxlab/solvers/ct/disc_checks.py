"""Whether a scan is one of those that the model `htc` has learned. It would draw a disc for any other."""

import math

from proxlab.errors import require
from proxlab.ops.radon.redundancy import TURN, view_gaps
from proxlab.problems.disc_frame import COARSER
from proxlab.problems.discs import BINS, PIXEL, RADIUS, SOURCE_DISTANCE, as_disc_scan, pixel_size
from proxlab.problems.tomography import Tomography
from proxlab.solvers.ct.disc_fit import framed_with_its_disc

SHORTEST_ARC, WIDEST_GAP = 29, 2.1
"""In degrees. A few views may be missing."""
OFF_CENTRE, OFF_RADIUS = 0.15, 0.5
"""In mm: how far the axis may be from the detector's middle, and the disc's radius from the challenge's."""
LONGEST_RAY = 2.3 * RADIUS


def require_disc_scan(problem: Tomography) -> None:
    radon = problem.operator
    width = radon.bin_width * pixel_size(radon)
    _require(
        math.isclose(radon.bins * width, BINS * PIXEL, rel_tol=0.005),
        f"the Helsinki challenge's scanner: a fan beam whose source is {SOURCE_DISTANCE} mm from the axis, "
        f"where the detector spans {BINS * PIXEL:.1f} mm",
    )
    _require(
        radon.bins % (BINS // COARSER) == 0,
        f"a multiple of {BINS // COARSER} bins, not {radon.bins} (bin= and a small size= merge them)",
    )
    _require(
        abs(radon.center - (radon.bins - 1) / 2) * width <= OFF_CENTRE,
        f"the axis at the detector's middle, center={(BINS - 1) / 2}",
    )
    *gaps, _ = sorted(view_gaps(radon.angles, TURN)[0].rad2deg().tolist())
    _require(sum(gaps) >= SHORTEST_ARC, f"an arc of at least 30°, not {sum(gaps):.3g}°")
    _require(max(gaps) <= WIDEST_GAP, f"one arc of close views, but these leave a gap of {max(gaps):.3g}°")

    scan, _ = framed_with_its_disc(as_disc_scan(problem))
    pixel = pixel_size(scan.operator)
    has_radius = (scan.disc[:, 2] * pixel - RADIUS).abs() <= OFF_RADIUS
    _require(
        bool(has_radius.all() and (scan.x * pixel <= LONGEST_RAY).all()),
        "an acrylic disc 70 mm wide, and lengths in mm",
    )


def _require(met: bool, need: str) -> None:
    require(met, f"the model htc needs {need}. For other scans use solver=tv")
