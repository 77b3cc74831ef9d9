"""A job's config as flat keys, and what makes the configs of different releases comparable.

Resuming and reports both compare configs through `comparable`.
"""

from collections.abc import Collection
from typing import Any

MOVED = {
    "proxlab.bench.ct_probes": "proxlab.runner.ct_probes",
    "proxlab.bench.tv_probes": "proxlab.runner.tv_probes",
    "proxlab.data.arrays": "proxlab.data.tv.arrays",
    "proxlab.data.bold": "proxlab.data.fmri.bold",
    "proxlab.data.bold_simulated": "proxlab.data.fmri.bold_simulated",
    "proxlab.data.ct_images": "proxlab.data.imaging.ct_images",
    "proxlab.data.ellipses": "proxlab.data.imaging.ellipses",
    "proxlab.data.images": "proxlab.data.tv.images",
    "proxlab.data.lodopab": "proxlab.data.imaging.lodopab",
    "proxlab.data.simulated": "proxlab.data.tv.simulated",
    "proxlab.data.ukbb": "proxlab.data.fmri.ukbb",
    "proxlab.solvers.admm": "proxlab.solvers.tv.admm",
    "proxlab.solvers.condat_vu": "proxlab.solvers.tv.condat_vu",
    "proxlab.solvers.ct.ffpn": "proxlab.solvers.imaging.ffpn",
    "proxlab.solvers.ct.ffpn_paper": "proxlab.solvers.imaging.ffpn_paper",
    "proxlab.solvers.ct.tv": "proxlab.solvers.imaging.tv",
    "proxlab.solvers.dual_pgd": "proxlab.solvers.tv.dual_pgd",
    "proxlab.solvers.exact": "proxlab.solvers.tv.exact",
    "proxlab.solvers.ista": "proxlab.solvers.tv.ista",
    "proxlab.solvers.lpgd_lpgd": "proxlab.solvers.tv.lpgd_lpgd",
    "proxlab.solvers.pgd": "proxlab.solvers.tv.pgd",
}
"""Each module that a `_target_` or a checkpoint names and that has moved, with its path today."""

SCANNER = {"arc": 180, "photons": None, "source_distance": None}
LAYERS = "solver.layers"
"""The one new key whose default is new too. A job that goes on from older work runs without it."""
PLAIN = {"layers": "plain"}
PAPER_DESIGN = {"design": "paper"}
ADDED: dict[str, dict[str, Any]] = {
    "": {"split": "test"},
    "proxlab.solvers.tv.condat_vu.AnalysisLISTA": PLAIN,
    "proxlab.solvers.tv.dual_pgd.LPGDDual": {"start": "pinv", **PLAIN},
    "proxlab.solvers.tv.ista.LISTA": PLAIN,
    "proxlab.solvers.tv.lpgd_lpgd.LPGDLPGD": PLAIN,
    "proxlab.solvers.tv.pgd.LPGDTaut": PLAIN,
    "proxlab.data.imaging.ct_images.CTImages": {"patient_by": None, "hounsfield_offset": None, **SCANNER},
    "proxlab.data.imaging.ellipses.Ellipses": SCANNER,
    "proxlab.data.fmri.bold.Bold": PAPER_DESIGN,
    "proxlab.data.fmri.bold_simulated.BoldSimulated": PAPER_DESIGN,
    "proxlab.data.fmri.ukbb.UKBiobank": PAPER_DESIGN,
    "proxlab.data.tv.images.Images": {"dims": 2},
    "proxlab.solvers.tv.image_lpgd.ImageLPGD": PLAIN,
    "proxlab.data.imaging.lodopab.LoDoPaB": SCANNER,
}
"""For each `_target_`, the keys that it has gained since 0.1.0, at the value that gives the old behaviour.

Top-level keys go under "".
"""

NOW_TUNED: dict[str, dict[str, float]] = {
    "proxlab.solvers.tv.admm.ADMM": {"solver.penalty": 2.0},
    "proxlab.solvers.tv.condat_vu.CondatVu": {"solver.dual_step": 0.125},
}
"""For each solver, the keys that are null by default today, with their default in 0.1.0."""


def former_defaults(then: dict[str, Any], now: dict[str, Any]) -> dict[str, float]:
    """The keys that flat settings of 0.1.0 have at that release's default, and `now` leaves to be tuned."""
    if "split" in then:  # which every later release writes
        return {}
    defaults = NOW_TUNED.get(now.get("solver._target_", ""), {})
    return {key: value for key, value in defaults.items() if then.get(key) == value and now.get(key) is None}


def lacks_new_default(then: dict[str, Any]) -> bool:
    """Whether a stored job's flat settings are without `LAYERS`, so that it goes on without that key."""
    return LAYERS not in then


def without_new_default(now: dict[str, Any], typed: Collection[str]) -> dict[str, Any]:
    """The flat settings that such a job has, if it is from the same command. That sets the `typed` keys."""
    return {key: value for key, value in now.items() if key != LAYERS or key in typed}


def usual_arc(source_distance: float | None) -> int:
    """The degrees that `data.arc=null` stands for: a fan beam needs more than half a turn."""
    return 180 if source_distance is None else 360


def moved(name: str) -> str:
    """Today's path of a class or a function."""
    module, dot, attribute = name.rpartition(".")
    return MOVED.get(module, module) + dot + attribute


def flatten(tree: dict[str, Any], prefix: str = "", joint: str = ".") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}{joint}", joint)
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def comparable(settings: dict[str, Any]) -> dict[str, Any]:
    """Flat `settings` with today's class names, and without `ADDED` keys that have their old value."""
    targets = {key: moved(str(name)) for key, name in settings.items() if key.endswith("._target_")}
    if "data.source_distance" in settings and settings.get("data.arc", 0) is None:
        settings = settings | {"data.arc": usual_arc(settings["data.source_distance"])}
    old = old_values(targets)
    return {key: value for key, value in (settings | targets).items() if key not in old or value != old[key]}


def old_values(settings: dict[str, Any]) -> dict[str, Any]:
    """The `ADDED` keys of the classes that flat `settings` name, each at its old value."""
    values = dict(ADDED.get("", {}))
    for key, target in settings.items():
        if key.endswith("._target_"):
            values |= flatten(ADDED.get(target, {}), prefix=key.removesuffix("_target_"))
    return values
