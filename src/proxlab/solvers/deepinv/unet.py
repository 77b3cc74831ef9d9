"""A U-Net after a rough inverse, as in FBPConvNet (Jin, McCann, Froustey and Unser 2017)."""

from collections.abc import Iterator

from torch import Tensor, nn

from proxlab.errors import require, require_count
from proxlab.extras import import_deepinv
from proxlab.problems.imaging import Imaging
from proxlab.solvers.deepinv.base import Borrowed, channels_last
from proxlab.solvers.deepinv.normalised import Normalised


class UNet(Borrowed):
    """One step. The network has `width` channels at full resolution, and twice as many at each halving."""

    def __init__(self, *, depth: int, width: int = 32, scales: int = 4, batch_norm: bool = True) -> None:
        super().__init__(depth=depth)
        require_count("solver.width", width)
        require(scales in range(2, 9), f"solver.scales={scales} must be from 2 to 8")
        self.widths, self.batch_norm = [width * 2**scale for scale in range(scales)], batch_norm

    def setup(self, problem: Imaging) -> None:
        colours = problem.channels
        self.network = channels_last(
            import_deepinv().models.UNet(
                colours, colours, batch_norm=self.batch_norm, channels_per_scale=self.widths
            )
        )
        for weights in self.network.get_submodule("Conv_1x1").parameters():
            nn.init.zeros_(weights)  # training starts from the rough inverse, not from noise

    def estimates(self, problem: Normalised) -> Iterator[Tensor]:
        yield self.quickly(self.network, problem.rough_inverse(problem.y))
