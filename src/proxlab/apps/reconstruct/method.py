"""The solver for a user's scan: a saved model, FBP, or TV with a weight from the data."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from proxlab.errors import InputError, require, require_choice, require_count
from proxlab.ops.radon.noise import noise_variance
from proxlab.problems.tomography import Tomography
from proxlab.shipped import NAMES, model_path
from proxlab.solvers.base import Solver
from proxlab.solvers.ct.fbp import FBP
from proxlab.solvers.ct.tvm import TVMinimisation
from proxlab.solvers.ct.tvs import TVSuperiorisation
from proxlab.solvers.imaging.ffpn import FFPN
from proxlab.solvers.imaging.ffpn_paper import FFPNPaper, Unrolled
from proxlab.solvers.imaging.tv import TV, weight_for
from proxlab.solvers.saved import load

SOLVERS: dict[type, str] = {
    TV: "tv",
    FBP: "fbp",
    FFPN: "ffpn",
    FFPNPaper: "ffpn_paper",
    Unrolled: "unrolled",
    TVMinimisation: "tvm",
    TVSuperiorisation: "tvs",
}
TV_DEPTH, TV_TOL = 300, 2e-4
SHIPPED_NOISE = 0.07
"""Past this much noise, as a share of the signal, the shipped models fall behind TV."""


class Choice(NamedTuple):
    name: str
    solver: Solver
    trained_on: Tomography | None = None
    noisiest: float = math.inf
    """The largest noise that the model serves, over the signal."""

    @property
    def is_bounded(self) -> bool:
        """Whether it keeps values at or above 0, unless told otherwise."""
        return not isinstance(self.solver, FBP)

    def for_scan(self, probe: Tomography, negative: bool | None) -> Solver:
        """The solver for every slice, given the few in `probe`; or a refusal if it cannot serve them."""
        self._require_served(probe)
        solver = self.solver
        if isinstance(solver, TV):
            negative = bool(negative)
            weight = float(f"{weight_for(probe, negative):.3g}" if solver.from_data else solver.weight)
            return TV(depth=solver.depth, tol=solver.tol, weight=weight, negative=negative)
        if self.is_bounded:
            advice = "use solver=tv, or negative=false to insist"
            require(not negative, f"the image has negative values, which {self.name} cannot give: {advice}")
        else:
            require(negative is not False, "solver=fbp cannot keep values above 0: leave negative= out")
        return solver

    def settings(self, solver: Solver) -> dict[str, Any]:
        """Those of `for_scan`'s solver, for the summary. One that it lacks is None."""
        settings: dict[str, Any] = dict.fromkeys(("weight", "window", "cutoff")) | {"negative": False}
        if isinstance(solver, TV):
            settings |= {"weight": float(solver.weight), "negative": solver.negative}
        if isinstance(solver, FBP):
            settings |= {"window": solver.window, "cutoff": float(solver.cutoff), "negative": True}
        return settings

    def _require_served(self, probe: Tomography) -> None:
        if self.trained_on is not None:
            self.solver.require_trained_for(probe, self.trained_on)
        if math.isfinite(self.noisiest):
            noise = float((noise_variance(probe.x).sum() / probe.x.square().sum()).sqrt())
            require(
                noise <= self.noisiest,
                f"the noise is {noise:.0%} of the signal, past a limit of {self.noisiest:.0%}: use solver=tv",
            )


def choose(
    solver: str | None,
    model: str | Path | None,
    *,
    weight: float | None,
    window: str | None,
    cutoff: float | None,
    depth: int | None,
) -> Choice:
    if solver is not None:
        require_choice("solver", solver, SOLVERS.values())
    require(
        weight is None or (model is None and solver in (None, "tv")),
        "weight= is for solver=tv without a model",
    )
    require(
        (window, cutoff) == (None, None) or (model is None and solver == "fbp"),
        "window= and cutoff= are for solver=fbp without a model",
    )
    if model is not None:
        choice = _saved(model)
        require(
            solver in (None, choice.name),
            f"model={model} holds weights for {choice.name}, not solver={solver}",
        )
    elif solver == "fbp":
        choice = Choice("fbp", FBP(window=window or "hann", cutoff=1.0 if cutoff is None else cutoff))
    else:
        require(
            solver in (None, "tv"),
            f"solver={solver} needs model=: a run's model.ckpt, or for ffpn {' or '.join(NAMES[:2])}",
        )
        choice = Choice("tv", TV(depth=TV_DEPTH, tol=TV_TOL, weight=weight))
    if depth is not None:
        require(choice.name != "fbp", "depth= means nothing to solver=fbp")
        require_count("depth", depth)
        choice.solver.depth = depth
    return choice


def _saved(model: str | Path) -> Choice:
    require(model_path(model).is_file(), f"model={model} is neither a file nor one of {', '.join(NAMES)}")
    saved = load(model_path(model))
    if not isinstance(saved.template, Tomography):
        raise InputError(f"model={model} is not a CT model")
    kind = type(saved.solver)
    noisiest = SHIPPED_NOISE if model in NAMES else math.inf
    return Choice(SOLVERS.get(kind, kind.__name__), saved.solver, saved.template, noisiest)
