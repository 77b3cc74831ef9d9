import pytest
import torch

from proxlab.ops.linear import Dense
from proxlab.problems.tv import TVRegression


@pytest.fixture
def pose():
    """A problem whose A has the given condition number."""

    def make(m=10, k=8, n=12, lam=0.2, cond=10.0, seed=0):
        generator = torch.Generator().manual_seed(seed)
        left, _, right = torch.linalg.svd(
            torch.randn(m, k, generator=generator).double(), full_matrices=False
        )
        A = left * torch.linspace(3, 3 / cond, min(m, k)).double() @ right
        return TVRegression.pose(Dense(A), torch.randn(n, m, generator=generator).double(), lam)

    return make
