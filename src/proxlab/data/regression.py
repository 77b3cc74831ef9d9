"""What all data sets for TV regression share: the weight and the validation split."""

from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from proxlab.data.base import ProblemData, Split, Splits
from proxlab.errors import require
from proxlab.ops.linear import Operator
from proxlab.problems.splitting import hold_out, pose_signals, require_lam_scale
from proxlab.problems.tv import Regression, TVRegression, require_lam


class RegressionData(ProblemData):
    """mu is `lam` times λmax: each signal's own (`signal`) or the training set's largest (`dataset`)."""

    poses: ClassVar[type[Regression]] = TVRegression

    def __init__(self, *, lam: float, lam_scale: str = "signal") -> None:
        super().__init__()
        require_lam(lam)
        require_lam_scale(lam_scale)
        self.lam = lam
        self.lam_scale = lam_scale

    def train_dataloader(self) -> DataLoader:
        """Training is full-batch: an epoch is one batch, which lists every row of the training split."""
        rows: Any = [torch.arange(len(self.splits.train or ()))]
        return DataLoader(rows, batch_size=None)

    def split(
        self,
        operator: Operator,
        x: Tensor,
        n_train: int,
        truth: Tensor | None = None,
        held_out: Tensor | None = None,
    ) -> Splits:
        """The first `n_train` rows train, but for those `held_out` for validation: by default every fifth.

        The rest test.
        """
        most = len(x) - 1 if self.reads_test else len(x)
        require(
            isinstance(n_train, int) and 0 <= n_train <= most,
            f"data.n_train={n_train} must be a whole number that leaves some of the {len(x)} samples to test",
        )
        whole = Split(
            pose_signals(self.poses, operator, x.double(), n_train, self.lam, self.lam_scale), truth
        )
        train, val = hold_out(n_train, held_out)
        return Splits(whole[train], whole[val], whole[n_train:])
