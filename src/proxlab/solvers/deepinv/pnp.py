"""Plug-and-play as in DPIR (Zhang, Li, Zuo, Zhang, Van Gool and Timofte 2021), with deepinv's DRUNet."""

from collections.abc import Iterator

from torch import Tensor

from proxlab.errors import require_count
from proxlab.extras import import_deepinv
from proxlab.ops.sampling import as_channels
from proxlab.problems.imaging import Imaging
from proxlab.solvers.deepinv.base import Borrowed, channels_last
from proxlab.solvers.deepinv.normalised import Normalised

FIRST_SIGMA = 49 / 255
"""The noise that the first denoising removes, as in DPIR."""
SCALES = 4


class PlugAndPlay(Borrowed):
    """u ← D(P(u), σ), with D a denoiser for Gaussian noise σ, and σ falling from step to step to `sigma`.

    P is the problem's data step, damped by weight·variance/σ². Unlike DPIR's, it knows each measurement's
    noise, as that of `ffpn` does. The denoiser is trained on the images alone.
    """

    free_options = ("depth", "sigma", "weight")

    sigma: float
    weight: float

    def __init__(
        self,
        *,
        depth: int,
        width: int = 32,
        blocks: int = 1,
        sigma: float | None = None,
        weight: float | None = None,
    ) -> None:
        super().__init__(depth=depth)
        require_count("solver.width", width)
        require_count("solver.blocks", blocks)
        self.widths, self.blocks = [width * 2**scale for scale in range(SCALES)], blocks
        self.setting("sigma", sigma, start=0.02)
        self.setting("weight", weight, start=0.2)

    def setup(self, problem: Imaging) -> None:
        colours = problem.channels
        self.network = channels_last(
            import_deepinv().models.DRUNet(colours, colours, nc=self.widths, nb=self.blocks, pretrained=None)
        )

    def denoised(self, images: Tensor, sigma: Tensor) -> Tensor:
        """With one σ an image. The network gives the correction, which is quicker to learn."""
        return images + self.quickly(self.network, images, sigma)

    def estimates(self, problem: Normalised) -> Iterator[Tensor]:
        scan, scale = problem.problem, problem.scale
        variance, scale = scan.variance(scale), scan.per_image(scale)
        u = problem.rough_inverse(problem.y)
        for k in range(1, self.depth + 1):
            sigma = FIRST_SIGMA * (self.sigma / FIRST_SIGMA) ** (k / self.depth)
            project = scan.data_step((self.weight / sigma**2 * variance)[:, None])
            feasible = project(u.reshape(-1, *scan.image_shape) * scale, slice(None), 0) / scale
            u = self.denoised(as_channels(feasible), u.new_full((len(u),), sigma))
            yield u
