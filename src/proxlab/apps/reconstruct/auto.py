"""`solver=auto`: the model `general` or `tv`, whichever predicts held-out views better."""

import math
from typing import NamedTuple

from torch import Tensor

from proxlab.apps.reconstruct.general import General
from proxlab.apps.reconstruct.held_out import SHORTEST_ARC, arc_of, held_out_error
from proxlab.errors import DivergedError
from proxlab.problems.tomography import Tomography
from proxlab.solvers.imaging.tv import TV

SMALLEST_SIZE, FEWEST_VIEWS = 64, 15
"""What the model is for."""


class Verdict(NamedTuple):
    general_wins: bool
    reason: str
    lead: float | None = None
    """`tv`'s error on held-out views over the model's, in dB. Both include those views' own noise."""


def ruled_out(probe: Tomography) -> Verdict | None:
    """The verdict on a scan that leaves no choice."""
    radon = probe.operator
    if radon.size < SMALLEST_SIZE or radon.views < FEWEST_VIEWS:
        return Verdict(False, f"general needs {SMALLEST_SIZE} pixels a side and {FEWEST_VIEWS} views")
    if (arc := arc_of(radon.angles)) < SHORTEST_ARC:
        return Verdict(False, f"held-out views cannot judge a model on an arc of {arc:.0f}°")
    return None


def contest(probe: Tomography, general: General, tv: TV) -> Verdict:
    # Thinning the views would flatter the model, and hardly speeds the Fourier projector up.
    folds, settled = probe.folds(1) if probe.operator.uses_fourier else probe.held_out_folds(), []
    alone = General(network=general.network, negative=general.negative, noise_factor=general.noise_factor)

    def by_general(known: Tomography) -> Tensor:
        u = alone(known)
        settled.append(bool(alone.converged.all()))
        return u

    def by_tv(known: Tomography) -> Tensor:
        # Fewer views call for another weight, by the rule that gave this one.
        factor = (known.expected_weight(1) or 1) / (probe.expected_weight(1) or 1)
        return TV(depth=tv.depth, tol=tv.tol, weight=factor * tv.weight, negative=tv.negative)(known)

    try:
        of_general = held_out_error(folds, by_general)
    except DivergedError:
        settled = [False]
    if not all(settled):
        return Verdict(False, "general did not converge on a trial")
    lead = 10 * math.log10(held_out_error(folds, by_tv) / of_general)
    winner, loser = ("general", "tv") if lead > 0 else ("tv", "general")
    reason = f"{winner} predicts held-out views {abs(lead):.2f} dB better than {loser}"
    return Verdict(lead > 0, reason, round(lead, 3))
