"""The solver for a user's scan: a saved model, FBP, or TV with a weight from the data."""

import math
from pathlib import Path
from typing import NamedTuple

from proxlab.errors import require, require_choice
from proxlab.ops.radon_noise import noise_variance
from proxlab.problems.tomography import Tomography
from proxlab.shipped import NAMES, model_path
from proxlab.solvers.base import Solver
from proxlab.solvers.ct.fbp import FBP
from proxlab.solvers.ct.ffpn import FFPN
from proxlab.solvers.ct.ffpn_paper import FFPNPaper, Unrolled
from proxlab.solvers.ct.tv import TV, weight_for
from proxlab.solvers.ct.tvm import TVMinimisation
from proxlab.solvers.ct.tvs import TVSuperiorisation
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
"""Past this share of noise the shipped models fall behind TV."""


class Choice(NamedTuple):
    name: str
    solver: Solver
    trained_on: Tomography | None = None
    noisiest: float = math.inf
    """The largest noise that the model serves, over the signal."""

    def require_served(self, probe: Tomography) -> None:
        if self.trained_on is not None:
            self.solver.require_trained_for(probe, self.trained_on)
        noise = float((noise_variance(probe.x).sum() / probe.x.square().sum()).sqrt())
        require(
            noise <= self.noisiest,
            f"the noise is {noise:.0%} of the signal, past the model's {self.noisiest:.0%}: use solver=tv",
        )

    @property
    def doubt(self) -> str:
        """What to suspect if a slice fits badly although the geometry is sound."""
        if self.trained_on is not None:
            return "the model may not suit this object, so try solver=tv"
        return "the slice has faulty values, or weight= is too large, or size= too small"

    def for_scan(self, probe: Tomography) -> Solver:
        """The solver for every slice, given the few in `probe`."""
        if isinstance(self.solver, TV) and self.solver.from_data:
            return TV(depth=self.solver.depth, tol=self.solver.tol, weight=float(f"{weight_for(probe):.3g}"))
        return self.solver


def choose(solver: str | None, model: str | Path | None, weight: float | None, depth: int | None) -> Choice:
    if solver is not None:
        require_choice("solver", solver, SOLVERS.values())
    require(
        weight is None or (model is None and solver in (None, "tv")),
        "weight= is for solver=tv without a model",
    )
    if model is not None:
        choice = _saved(model)
        require(
            solver in (None, choice.name),
            f"model={model} holds weights for {choice.name}, not solver={solver}",
        )
    elif solver == "fbp":
        choice = Choice("fbp", FBP())
    else:
        require(
            solver in (None, "tv"),
            f"solver={solver} needs model=: a run's model.ckpt, or for ffpn {' or '.join(NAMES[:2])}",
        )
        choice = Choice("tv", TV(depth=TV_DEPTH, tol=TV_TOL, weight=weight))
    if depth is not None:
        require(choice.name != "fbp", "depth= means nothing to solver=fbp")
        require(type(depth) is int and depth >= 1, f"depth={depth} must be a whole number from 1")
        choice.solver.depth = depth
    return choice


def _saved(model: str | Path) -> Choice:
    require(model_path(model).is_file(), f"model={model} is neither a file nor one of {', '.join(NAMES)}")
    saved = load(model_path(model))
    require(isinstance(saved.template, Tomography), f"model={model} is not a CT model")
    assert isinstance(saved.template, Tomography)
    kind = type(saved.solver)
    noisiest = SHIPPED_NOISE if model in NAMES else math.inf
    return Choice(SOLVERS.get(kind, kind.__name__), saved.solver, saved.template, noisiest)
