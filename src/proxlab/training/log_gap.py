"""The loss of an unrolled network, and the signals that it is measured on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from proxlab.problems.tv import Regression, per_sample
from proxlab.solvers.exact import optimum
from proxlab.solvers.network import Network

LAMS_IN_RANGE = 16
MIXING = 0.7
MAX_MIXED_ENTRIES = 2**18


def resample(problem: Regression, count: int, generator: torch.Generator) -> Regression:
    """`count` signals: an even subset, or all of them and then random mixtures of three.

    Training needs no truth, so a mixture is as good as a measured signal, and mixtures fill the thin
    tails on which a network would otherwise overfit. Long signals and images need none.
    """
    n = len(problem)
    if count <= n or problem.x.ndim > 2:
        count = min(count, n)
        return problem[torch.arange(count) * n // count]
    base = problem[torch.arange(max(min(count, MAX_MIXED_ENTRIES // problem.x[0].numel()) - n, 0)) % n]
    x = base.x
    for _ in range(2):
        share = MIXING * torch.randn(len(x), dtype=x.dtype, generator=generator).to(x.device)
        x = x + per_sample(share, x) * problem.x[torch.randint(n, (len(x),), generator=generator)]
    x = x * per_sample((base.lam_max() / replace(base, x=x).lam_max()).nan_to_num(0.0, 0.0), x)
    return replace(problem, x=torch.cat([problem.x, x]), mu=torch.cat([problem.mu, base.mu]))


class LogGap:
    """The logarithm of the mean gap over some signals; for a range of lam, its mean over the range."""

    def __init__(self, problem: Regression, lam_range: Sequence[float] | None) -> None:
        self.groups = 1
        if lam_range is not None:
            self.groups, each = LAMS_IN_RANGE, -(-len(problem) // LAMS_IN_RANGE)
            problem = problem[torch.arange(each * self.groups) % len(problem)]
            # Evenly in √lam: a large lam is easy for the algorithm, so it must not be neglected.
            lams = np.linspace(*np.sqrt(lam_range), self.groups) ** 2
            problem = replace(problem, mu=problem.mu.new_tensor(lams).repeat(each) * problem.lam_scale())
        best = optimum(problem)
        self.problem = problem
        # Measured from just under the optimum, so that the logarithm is always defined.
        self.bound = problem.objective(best.u) - best.gap - problem.rounding()

    def __call__(self, network: Network) -> Tensor:
        gaps = self.problem.objective(network(self.problem)) - self.bound
        return gaps.view(-1, self.groups).mean(0).clamp_min(1e-300).log().mean()
