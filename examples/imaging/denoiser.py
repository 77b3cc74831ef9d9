"""A regulariser that lives outside proxlab."""

from torch import Tensor, nn


class Denoiser(nn.Module):
    """Any module will do that keeps the shape (n, channels, h, w). Start it near the identity."""

    def __init__(self, channels: int = 1, width: int = 16) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(channels, width, 3, padding=1, padding_mode="replicate"),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1, padding_mode="replicate"),
            nn.ReLU(),
            nn.Conv2d(width, channels, 3, padding=1, padding_mode="replicate"),
        )

    def forward(self, images: Tensor) -> Tensor:
        return images + 0.1 * self.layers(images)
