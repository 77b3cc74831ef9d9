"""LPGD-LPGD for images and volumes: a learned filter, then a few learned dual steps in place of the prox."""

from collections.abc import Iterator
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from proxlab.errors import require_choice
from proxlab.ops.blur import Blur
from proxlab.ops.record import per_record
from proxlab.problems.tv2d import ImageRegression
from proxlab.solvers.network import Network
from proxlab.solvers.tv.image_admm import LEAST_GAIN, ImageADMM, Settings, Step
from proxlab.solvers.tv.weights import zeros

# How far a unit of each parameter moves the logarithm of what it sets. BFGS needs units of like effect.
REACHES = {
    "penalty": 3.5,
    "coupling": 1.7,
    "stiffness": 0.8,
    "primal_relaxation": 0.8,
    "dual_relaxation": 0.5,
    "lead": 0.5,
    "flattening": 0.8,
    "bound": 0.2,
}
INNER_REACHES, FILTER_REACH = (3.0, 3.0, 1.7), 1.2

JOINT_DEPTH, ENDING = 5, 2
"""A deeper rung trains only its new layers and its last two. Through more, the gradient is mostly noise."""

KNOTS, LEVELS, DECADES = 5, 256, 2.3
"""A filter is learned at KNOTS gains of DᵀD, which span this many decades below the largest.

Lower frequencies, which a patch hardly has, share the last. In between, it is tabulated at LEVELS gains.
"""
USUAL_STRENGTH, STRENGTH_FOLDS = 3.0, 3.0
"""Layers follow the strength for about this many e-folds each way, and no further, where none was trained."""


class ImageLayer(nn.Module):
    """The logarithms of factors on one step of the algorithm. None depends on the size of an image."""

    def __init__(self, inner_depth: int) -> None:
        super().__init__()
        self.settings, self.slopes = zeros(len(REACHES)), zeros(len(REACHES))
        self.inner, self.filter = zeros(inner_depth, len(INNER_REACHES)), zeros(KNOTS)


class ImageLPGD(ImageADMM, Network):
    """Each layer learns the `Settings` of a step, a smooth filter, and each of its dual steps.

    Those only act on residuals, so an `adaptive` layer leaves the optimum where it is; its settings also
    follow each image's strength. A `plain` layer learns a multiple of mu instead.
    `weights=step` learns no filter, and `inner_weights=fixed` no dual steps.
    """

    def __init__(
        self,
        *,
        layers: str = "plain",
        inner_depth: int = 24,
        inner_weights: str = "per_layer",
        **options: Any,
    ) -> None:
        super().__init__(inner_depth=inner_depth, **options)
        require_choice("solver.layers", layers, ("adaptive", "plain"))
        require_choice("solver.inner_weights", inner_weights, ("fixed", "per_layer"))
        require_choice("solver.weights", self.weights, ("auto", "convolution", "step"))
        adapts = layers == "adaptive"
        reaches = REACHES | {"bound": 0} if adapts else REACHES
        self.reaches = _constant([reaches[name] for name in Settings._fields])
        self.inner_reaches = _constant([reach * (inner_weights != "fixed") for reach in INNER_REACHES])
        self.adapts, self.filter_reach = adapts, FILTER_REACH * (self.weights != "step")

    def new_layer(self, index: int) -> nn.Module:
        return ImageLayer(self.inner_depth)

    def kept_layers(self, below: int) -> int:
        return max(below - ENDING, 0) if self.depth > JOINT_DEPTH else 0

    @torch.no_grad()
    def grow_from(self, below: Self) -> None:
        """A stack ends by flattening the image, so the new layers go before its ending.

        They share the weights of one layer among them: a bold step is only stable if it is not repeated.
        """
        sources, new = list(below.layers), self.depth - below.depth
        place = max(below.depth - ENDING, 1)
        sources[place:place] = [sources[min(place, below.depth - 1)]] * new
        for index, (layer, source) in enumerate(zip(self.layers, sources, strict=True)):
            for weight, given in zip(layer.parameters(), source.parameters(), strict=True):
                weight.copy_(given / new if place <= index < place + new else given)

    def schedule(self, problem: ImageRegression, strength: Tensor, dtype: torch.dtype) -> Iterator[Step]:
        def learned(name: str) -> Tensor:
            return torch.stack([getattr(layer, name) for layer in self.layers])

        feature = ((strength / USUAL_STRENGTH).log() / STRENGTH_FOLDS).tanh() * self.adapts
        logarithms = torch.addcmul(learned("settings")[..., None], learned("slopes")[..., None], feature)
        usual = torch.stack(self.usual_settings(problem, strength, self.depth), 1)
        settings = Settings(*(usual * (self.reaches[:, None] * logarithms).exp()).unbind(1))
        inner_factors = (self.inner_reaches * learned("inner")).exp()[:, None]
        knots = self.filter_reach * learned("filter")[None]
        tables = interpolate(knots, LEVELS, mode="linear", align_corners=True)[0].exp().to(dtype)
        filters = (table.index_select(0, _levels(problem.operator)).view(problem.shape) for table in tables)
        steps = self.steps_for(problem, settings, dtype, inner_factors, filters)
        for layer, step in zip(self.layers, steps, strict=True):
            # The backward pass need not go through the layers that a rung keeps.
            yield step if layer.settings.requires_grad else Step(*(part.detach() for part in step))


def _constant(values: list[float]) -> Tensor:
    return nn.Buffer(torch.tensor(values, dtype=torch.float64), persistent=False)


@per_record
def _levels(blur: Blur) -> Tensor:
    """Each frequency's place in a filter's table."""
    decades = -(blur.laplacian.flatten() / (4 * blur.gains.ndim)).clamp_min(LEAST_GAIN).log10()
    return ((decades / DECADES).clamp_max(1) * (LEVELS - 1)).round().int()
