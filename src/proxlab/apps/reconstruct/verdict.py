"""Refusing a geometry when another one predicts held-out views clearly better, and naming that one.

A large misfit alone is no reason: real scans have rings, beam hardening and motion, whatever the geometry.
A sketch is solved only when there is a rival to judge, so a scan that raises no doubt passes quickly.
"""

from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from proxlab.apps.reconstruct import rivals
from proxlab.apps.reconstruct.axis import FINE_CELLS, RESOLVED, Axis, estimates, find_axis, sketch_for_axes
from proxlab.apps.reconstruct.beam import FAN_KEYS, NO_CONE, Beam
from proxlab.apps.reconstruct.fan import fan_angle, other_fan
from proxlab.apps.reconstruct.sketch import CLEARLY, FEWEST_VIEWS, SHORT, Sketch, is_limited, relative_misfit
from proxlab.errors import InputError, require

ROUND = 0.005
"""Views that differ by less than this share of the signal differ only by how pixels draw a circle."""
HANDICAP = 0.5
"""A rival that is shorter than the stated arc also excuses drift, and a sketch of a limited arc is rough. In
both cases the rival's whole error, noise included, must be under this share of the stated angles'."""
INSIST = "max_misfit=1 insists"


class Rival(NamedTuple):
    claim: str
    degrees: np.ndarray


def require_geometry(
    x: Tensor, degrees: np.ndarray, axis: Axis, beam: Beam, max_misfit: float | None, assumed: bool
) -> None:
    """For sinograms (slices, views, bins). A misfit under `max_misfit` of the signal is not questioned.

    `assumed` says that the angles are the default, which nobody has stated.
    """
    if len(degrees) < FEWEST_VIEWS:
        return
    mean = x.mean(0).numpy()
    if beam.source is None:
        _require_beam(mean, degrees, axis.center, beam)
        if assumed:  # a fan is nearly always turned all the way round
            _require_beam(mean, 2 * degrees, axis.center, beam)
    if max_misfit is not None and relative_misfit(x, degrees, axis.center, beam.source) <= max_misfit:
        return
    if axis.source == "center=":
        _require_axis(x, degrees, axis.center, beam)

    # A round object on the axis looks the same from every angle, so its angles cannot be wrong.
    sketch = Sketch(x, degrees, ignore_stripes=True, source=beam.source, details=True)
    if sketch.variety > max(3 * sketch.noise, ROUND * sketch.signal):
        _require_angles(x, degrees, axis.center, beam, sketch, assumed)
    if beam.source is not None:
        _require_beam(mean, degrees, axis.center, beam)


def _require_angles(
    x: Tensor, degrees: np.ndarray, center: float, beam: Beam, sketch: Sketch, assumed: bool
) -> None:
    """Refuse if rival angles predict held-out views better, and also fit the known views better.

    Prediction alone favours views that are closer, or that repeat on a symmetric object, even if wrong.
    """
    mean = x.mean(0).numpy()
    error, misfit = (cache(partial(each, degrees)) for each in (sketch.error, sketch.misfit))
    winners = []
    for rival in _rivals(mean, degrees, sketch, assumed):
        found = estimates(x, rival.degrees, beam.source)
        centers = [found[0].center] if found else {center, sketch.middle}
        theirs, axis = min((sketch.error(rival.degrees, each), each) for each in centers)
        is_fair = np.ptp(rival.degrees) >= np.ptp(degrees) and not is_limited(degrees)
        if (
            sketch.beats(theirs, error(center))
            and (assumed or is_fair or theirs < HANDICAP * error(center))
            and sketch.beats(sketch.misfit(rival.degrees, axis), misfit(center))
            # The gain must come from the rival's angles, not from its axis.
            and sketch.beats(theirs, error(axis))
        ):
            winners.append((theirs, axis, rival))
    if winners:
        lowest, axis, winner = min(winners, key=lambda entry: entry[0])
        if beam.source is None:
            _require_beam(mean, winner.degrees, axis, beam)
        raise InputError(f"{winner.claim} ({_evidence(lowest, error(center))}; {INSIST})")
    # The last rival is the mean view, which stands for angles in no order at all.
    if not sketch.is_cut_off and rivals.is_erratic(mean, degrees):
        require(
            error(center) < CLEARLY * sketch.variety or misfit(center) < sketch.variety / 2,
            f"the views do not follow from their angles: check angles= and layout= ({INSIST})",
        )


def _require_beam(x: np.ndarray, degrees: np.ndarray, center: float, beam: Beam) -> None:
    angle = other_fan(x, degrees, center, beam.source)
    if angle is None:
        return
    seen = f"a fan beam of about {angle:.0f}°" if angle else "a parallel beam"
    require(
        beam.source is not None,
        f"opposite views show {seen}: give {FAN_KEYS} ({NO_CONE}, but their middle row is a fan)",
    )
    raise InputError(
        f"opposite views show {seen}, not the fan of {fan_angle(x.shape[1], beam.source):.0f}° that "
        f"bin_size= and detector_distance= make: that distance is from the source ({INSIST})"
    )


def _require_axis(x: Tensor, degrees: np.ndarray, center: float, beam: Beam) -> None:
    resolved, is_short = max(0.5, RESOLVED * x.shape[-1] / FINE_CELLS), is_limited(degrees, SHORT)

    def agrees(other: Axis) -> bool:
        """On a short arc, a sketch cannot settle what an estimate leaves in doubt."""
        return abs(other.center - center) <= max(resolved, other.doubt if is_short else 0)

    if any(map(agrees, estimates(x, degrees, beam.source))):
        return
    found = find_axis(x, degrees, beam.source)
    if not agrees(found):
        sketch = sketch_for_axes(x, degrees, beam.source)
        theirs, error = (sketch.error(degrees, candidate) for candidate in (found.center, center))
        require(
            not sketch.beats(theirs, error),
            f"the axis seems to be elsewhere, so set center={beam.in_file(found.center):.2f} "
            f"({_evidence(theirs, error)}; {INSIST})",
        )


def _rivals(x: np.ndarray, degrees: np.ndarray, sketch: Sketch, assumed: bool) -> Iterator[Rival]:
    for claim, angles in rivals.other_orders(x, degrees):
        yield Rival(f"{claim}: give angles= in the order of the views", angles)
    spans = rivals.span_by_mirror(x, degrees)
    if not sketch.is_cut_off:
        spans += rivals.span_by_moments(x, degrees)
    elif assumed:
        spans += rivals.USUAL_SPANS
    for span in spans:
        angles = rivals.stretched(degrees, span)
        # One limited arc cannot be told from another: it would show the same object, but stretched.
        if is_limited(degrees) and is_limited(angles):
            continue
        if abs(span / np.ptp(degrees) - 1) > rivals.SAME_SPAN:
            claim = f"the views seem to span {span:.0f}° or so, not {np.ptp(degrees):.0f}°"
            yield Rival(f"{claim}: give their angles={_example(angles, assumed)}", angles)


def _example(degrees: np.ndarray, assumed: bool) -> str:
    """How to type these angles, if they are evenly spread."""
    steps = np.diff(degrees)
    if not np.allclose(steps, steps[0], rtol=0.01):
        return ""
    first, last = degrees[[0, -1]] - (degrees[0] if assumed else 0)
    return f", such as angles={first:.4g}:{last:.4g}"


def _evidence(theirs: float, ours: float) -> str:
    return f"that predicts held-out views with {1 - theirs / ours:.0%} less error"
