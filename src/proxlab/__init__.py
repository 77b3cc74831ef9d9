"""Classic and learned solvers for TV regression, CT and other imaging problems."""

from importlib import import_module
from typing import Any

# Imported on first use, so that a program's --help does not wait for torch.
_HOMES = {
    "prox_tv": "ops.tv.prox",
    "prox_tv2d": "ops.tv.prox",
    "lam_max": "problems.given",
    "solve_tv": "solvers.tv.solve",
    "tv_path": "solvers.tv.path",
    "fit": "training.on_arrays",
    "load": "solvers.saved",
    "deconvolve": "apps.deconvolve.deconvolve",
    "deconvolve_study": "apps.deconvolve.study.study",
    "reconstruct": "apps.reconstruct.reconstruct",
    "load_runs": "report.frames",
    "InputError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'proxlab' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"proxlab.{_HOMES[name]}"), name)
    return globals()[name]
