"""A learned solver that lives outside proxlab."""

from collections.abc import Iterator

from denoiser import Denoiser
from torch import Tensor, nn

from proxlab.ops.sampling import as_channels
from proxlab.problems.imaging import Imaging
from proxlab.solvers.base import Solver


class LearnedDescent(Solver):
    """u ← Rₖ(u − Aᵀ(Au − x)/‖A‖²), with a network Rₖ for each step."""

    serves = (Imaging,)

    def setup(self, problem: Imaging) -> None:
        self.networks = nn.ModuleList(Denoiser(problem.channels) for _ in range(self.depth))

    def iterates(self, problem: Imaging) -> Iterator[Tensor]:
        A, u = problem.operator, problem.start()
        for network in self.networks:
            u = u - A.adjoint(A(u) - problem.x) / A.squared_norm
            u = network(as_channels(u)).reshape(u.shape)
            yield u
