"""The solver for a user's scan: a saved model, FBP, TV with a weight from the data, or the better of two."""

import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from proxlab.apps.reconstruct.adapt import adapt
from proxlab.apps.reconstruct.auto import contest, ruled_out
from proxlab.apps.reconstruct.clutter import noise_factor_for
from proxlab.apps.reconstruct.general import General
from proxlab.errors import InputError, require, require_choice, require_count
from proxlab.ops.radon.noise import noise_variance
from proxlab.problems.tomography import Tomography
from proxlab.shipped import FOR_ONE_SCANNER, NAMES, model_path
from proxlab.solvers.base import Solver
from proxlab.solvers.ct.any_scan import AnyScanFFPN
from proxlab.solvers.ct.fbp import FBP
from proxlab.solvers.ct.htc import DiscFFPN
from proxlab.solvers.ct.tvm import TVMinimisation
from proxlab.solvers.ct.tvs import TVSuperiorisation
from proxlab.solvers.imaging.ffpn import FFPN
from proxlab.solvers.imaging.ffpn_paper import FFPNPaper, Unrolled
from proxlab.solvers.imaging.tv import TV, weight_for
from proxlab.solvers.saved import Model, load

SOLVERS: dict[type, str] = {
    TV: "tv",
    FBP: "fbp",
    FFPN: "ffpn",
    AnyScanFFPN: "ffpn",
    DiscFFPN: "ffpn_htc",
    FFPNPaper: "ffpn_paper",
    Unrolled: "unrolled",
    TVMinimisation: "tvm",
    TVSuperiorisation: "tvs",
}
TV_DEPTH, TV_TOL = 300, 2e-4
SLOW_CONTEST = 768
"""Past this size, `auto` takes long enough to say what it is doing."""
SHIPPED_NOISE = 0.07
"""Past this much noise, as a share of the signal, the shipped models for one scanner fall behind TV."""


@dataclass(frozen=True)
class Choice:
    """What the user asked for; or, from `for_scan`, what solves the slices."""

    name: str
    solver: Solver
    model: str | Path | None = None
    trained_on: Tomography | None = None
    adapt: bool = False
    depth: int | None = None
    """`depth=`, if it was given."""
    findings: dict[str, Any] = field(default_factory=dict)
    """How it was chosen or adapted, for the summary."""

    @property
    def is_bounded(self) -> bool:
        """Whether it keeps values at or above 0, unless told otherwise."""
        return not isinstance(self.solver, FBP)

    @property
    def serves_any_scan(self) -> bool:
        """Whether it takes any size, and values below 0."""
        return isinstance(self.solver, FBP | TV | AnyScanFFPN)

    def for_scan(self, probe: Tomography, negative: bool | None, is_wider: bool, progress: bool) -> "Choice":
        """For every slice, given the few in `probe`; or a refusal if it cannot serve them.

        `is_wider` says that the object reaches past the image.
        """
        self._require_served(probe, negative)
        solver, negative, findings = self.solver, bool(negative), {}
        if isinstance(solver, TV):
            weight = float(f"{weight_for(probe, negative):.3g}" if solver.from_data else solver.weight)
            solver = TV(depth=solver.depth, tol=solver.tol, weight=weight, negative=negative)
            if self.name == "auto":
                return _better_of(probe, solver, self.depth, is_wider, progress)
        network = solver
        if isinstance(network, AnyScanFFPN):
            solver = _general(network, probe, negative, is_wider)
            probe = solver.posed(probe)[0]
        if self.adapt and isinstance(network, FFPN):
            findings["adaptation"] = adapt(network, probe, progress)._asdict()
        return replace(self, solver=solver, findings=findings)

    def adapted(self) -> Model | None:
        if not self.adapt or self.trained_on is None:
            return None
        return Model(
            self.solver.network if isinstance(self.solver, General) else self.solver, self.trained_on
        )

    def summary(self) -> dict[str, Any]:
        """A setting that the solver lacks is None."""
        solver = self.solver
        lacking = dict.fromkeys(("weight", "noise_factor", "window", "cutoff", "choice", "adaptation"))
        settings: dict[str, Any] = {"negative": isinstance(solver, TV | General) and solver.negative}
        if isinstance(solver, TV):
            settings["weight"] = float(solver.weight)
        if isinstance(solver, General):
            settings["noise_factor"] = solver.noise_factor
        if isinstance(solver, FBP):
            settings = {"window": solver.window, "cutoff": float(solver.cutoff), "negative": True}
        model = None if self.model is None else str(self.model)
        return {"solver": self.name, "model": model} | lacking | settings | self.findings

    def _require_served(self, probe: Tomography, negative: bool | None) -> None:
        if self.trained_on is not None:
            self.solver.require_trained_for(probe, self.trained_on)
        if self.model in FOR_ONE_SCANNER:
            noise = float((noise_variance(probe.x).sum() / probe.x.square().sum()).sqrt())
            require(
                noise <= SHIPPED_NOISE,
                f"the noise is {noise:.0%} of the signal, past a limit of {SHIPPED_NOISE:.0%}: use solver=tv",
            )
        require(
            self.serves_any_scan or not negative,
            f"the image has negative values, which {self.name} cannot give: "
            "use solver=tv, or negative=false to insist",
        )
        require(
            self.is_bounded or negative is not False,
            "solver=fbp cannot keep values above 0: leave negative= out",
        )


def choose(
    solver: str | None,
    model: str | Path | None,
    *,
    weight: float | None,
    window: str | None,
    cutoff: float | None,
    depth: int | None,
    adapt: bool,
) -> Choice:
    if solver is not None:
        require_choice("solver", solver, dict.fromkeys(["auto", *SOLVERS.values()]))
    require(isinstance(adapt, bool), f"adapt={adapt} must be true or false")
    if solver in (None, "auto"):  # the other keys may settle it
        solver = "tv" if weight is not None else None
    if model is None and (solver == "ffpn" or (solver is None and adapt)):
        model = "general"
    require(weight is None or (model is None and solver == "tv"), "weight= is for solver=tv without a model")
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
        require(solver in (None, "tv"), f"solver={solver} needs model=: the model.ckpt of a run")
        choice = Choice(solver or "auto", TV(depth=TV_DEPTH, tol=TV_TOL, weight=weight))
    require(not adapt or isinstance(choice.solver, FFPN), f"adapt=true is for solver=ffpn, not {choice.name}")
    if depth is not None:
        require(choice.name != "fbp", "depth= means nothing to solver=fbp")
        require_count("depth", depth)
        choice.solver.depth = depth
    return replace(choice, adapt=adapt, depth=depth)


def _saved(model: str | Path) -> Choice:
    require(model_path(model).is_file(), f"model={model} is neither a file nor one of {', '.join(NAMES)}")
    saved = load(model_path(model))
    if not isinstance(saved.template, Tomography):
        raise InputError(f"model={model} is not a CT model")
    kind = type(saved.solver)
    return Choice(SOLVERS.get(kind, kind.__name__), saved.solver, model, saved.template)


def _general(
    network: AnyScanFFPN, probe: Tomography, negative: bool, is_wider: bool, fallback: TV | None = None
) -> General:
    factor = noise_factor_for(network, probe, negative) if is_wider else 1.0
    return General(network=network, negative=negative, noise_factor=factor, fallback=fallback)


def _better_of(probe: Tomography, tv: TV, depth: int | None, is_wider: bool, progress: bool) -> Choice:
    chosen = Choice("tv", tv)
    if (verdict := ruled_out(probe)) is None:
        if progress and probe.operator.size > SLOW_CONTEST:
            print("Comparing general with tv, which takes as long as a slice of each", file=sys.stderr)
        learned = _saved("general")
        network: Any = learned.solver
        network.depth = depth or network.depth
        general = _general(network, probe, tv.negative, is_wider, fallback=tv)
        verdict = contest(probe, general, tv)
        if verdict.general_wins:
            chosen = replace(learned, solver=general)
    return replace(chosen, findings={"choice": {"reason": verdict.reason, "lead_db": verdict.lead}})
