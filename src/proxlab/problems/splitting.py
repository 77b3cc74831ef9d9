"""How a set of signals gets its weights, and which of them validate."""

import torch
from torch import Tensor

from proxlab.errors import require, require_choice
from proxlab.ops.linear import Operator
from proxlab.problems.tv import Regression

VALIDATION_EVERY = 5


def require_lam_scale(lam_scale: str) -> None:
    require_choice("data.lam_scale", lam_scale, ("signal", "dataset"))


def pose_signals(
    kind: type[Regression], operator: Operator, x: Tensor, n_train: int, lam: float, lam_scale: str
) -> Regression:
    """mu is `lam` times λmax: each signal's own (`signal`) or the first `n_train`'s largest (`dataset`)."""
    scale = None
    if lam_scale == "dataset":
        require(n_train > 0, "data.lam_scale=dataset needs training samples")
        scale = float(kind.pose(operator, x[:n_train], 1.0).mu.max())
    return kind.pose(operator, x, lam, scale)


def hold_out(n_train: int, held_out: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The rows that train and those that validate: the ones that `held_out` marks, by default every fifth."""
    rows = torch.arange(n_train)
    if held_out is None:
        held_out = rows % VALIDATION_EVERY == 0
    return rows[~held_out], rows[held_out]
