"""The loss of an unrolled network, and the signals that it is measured on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from proxlab.problems.tv import Regression, per_sample
from proxlab.solvers.network import Network
from proxlab.solvers.tv.exact import optimum

MIXING = 0.7
STRETCH = 1.5
MAX_MIXED_ENTRIES = 2**18


def resample(problem: Regression, count: int, generator: torch.Generator) -> Regression:
    """`count` signals: an even subset, or all of them and then random mixtures of three with rescaled levels.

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
    stretch = (STRETCH * torch.randn(len(x), dtype=x.dtype, generator=generator)).to(x.device).expm1()
    x = x + per_sample(stretch * replace(base, x=x).level, x) * base.flat_response
    return replace(problem, x=torch.cat([problem.x, x]), mu=torch.cat([problem.mu, base.mu]))


@dataclass(frozen=True)
class Team:
    """The processes that share the signals under DDP, of which this is number `rank`."""

    rank: int
    size: int

    def total(self, part: Tensor) -> Tensor:
        """The sum of every process's `part`, without a gradient. All of them must call this together."""
        total = part.detach().clone()
        if self.size > 1:
            torch.distributed.all_reduce(total)
        return total


ALONE = Team(rank=0, size=1)


class LogGap:
    """The logarithm of the mean gap over some signals. With `lam_range`, each has its own lam in it.

    Each process of a team solves its share of the signals. It gets the whole loss and its own part of the
    gradient.
    """

    def __init__(self, problem: Regression, lam_range: Sequence[float] | None, team: Team) -> None:
        if lam_range is not None:
            # Golden-ratio steps cover √lam evenly, which favours the small lams: they are the hard ones.
            shares = torch.arange(len(problem)).to(problem.mu) * (5**0.5 - 1) / 2 % 1
            low, high = (end**0.5 for end in lam_range)
            problem = replace(problem, mu=(low + shares * (high - low)).square() * problem.lam_scale())
        self.team, self.count = team, len(problem)
        if len(problem) < team.size:  # too few to share, so every process solves them all
            self.count *= team.size
        elif team.size > 1:
            problem = problem[torch.arange(team.rank, len(problem), team.size)]
        best = optimum(problem)
        self.problem = problem
        # Measured from just under the optimum, so that the logarithm is always defined.
        self.bound = problem.objective(best.u) - best.gap - problem.rounding()

    def __call__(self, network: Network) -> Tensor:
        gaps = self.problem.objective(network(self.problem)) - self.bound
        part = gaps.sum() / self.count
        # The second term is 0, and only carries the gradient.
        mean = self.team.total(part) + (part - part.detach())
        return mean.clamp_min(1e-300).log()
