"""Any model of deepinv as a solver."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from proxlab import targets
from proxlab.errors import require
from proxlab.extras import import_deepinv
from proxlab.problems.imaging import Imaging
from proxlab.solvers.deepinv.base import Borrowed
from proxlab.solvers.deepinv.normalised import Normalised
from proxlab.solvers.trial import require_keeps_shape

KEY = "solver.network"


class AnyModel(Borrowed):
    """A reconstructor is called as network(y, physics). A denoiser is applied to the rough inverse."""

    named_parts = ("network",)

    def __init__(self, *, depth: int, network: dict[str, Any]) -> None:
        super().__init__(depth=depth)
        require(targets.is_node(network), f"{KEY} needs a _target_, such as deepinv.models.DnCNN")
        self.node = network

    def setup(self, problem: Imaging) -> None:
        models = import_deepinv().models
        # Many of deepinv's constructors would download and unpickle weights unless told not to.
        defaults = {"in_channels": problem.channels, "out_channels": problem.channels, "pretrained": None}
        network = targets.build(KEY, self.node, lambda kind: issubclass(kind, nn.Module), defaults)
        require(isinstance(network, nn.Module), f"{KEY}: {self.node['_target_']} is not an nn.Module")
        is_denoiser = isinstance(network, models.Denoiser) and not isinstance(network, models.Reconstructor)
        self.network = models.ArtifactRemoval(network, "pinv") if is_denoiser else network
        trial = Normalised(problem.with_data(problem.operator(torch.ones(1, *problem.image_shape))))
        shape = (1, problem.channels, *problem.image_shape[-2:])
        require_keeps_shape(KEY, self, lambda: next(self.estimates(trial)), shape)

    def estimates(self, problem: Normalised) -> Iterator[Tensor]:
        yield self.network(problem.y, physics_of(problem))


def physics_of(problem: Normalised) -> Any:
    """deepinv's form of the problem. Its noise is Gaussian, with each sample's mean variance."""
    physics = import_deepinv().physics

    class Physics(physics.LinearPhysics):  # type: ignore[name-defined]
        def A_dagger(self, y: Tensor, **options: Any) -> Tensor:
            """deepinv's own is undamped least squares, which is slow, and drowns in noise."""
            return problem.rough_inverse(y)

    sigma = problem.problem.variance(problem.scale).flatten(1).mean(1).sqrt() / problem.norm
    return Physics(
        lambda u, **options: problem.forward(u),
        lambda y, **options: problem.adjoint(y),
        noise_model=physics.GaussianNoise(sigma),
        device=problem.y.device,
    )
