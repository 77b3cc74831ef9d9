"""What the projector's two implementations, in torch and in numba, need to know of a scanner."""

from typing import Protocol

from torch import Tensor


class Strips(Protocol):
    """The geometry of a `Radon`, which explains each name."""

    @property
    def size(self) -> int: ...

    @property
    def angles(self) -> Tensor: ...

    @property
    def views(self) -> int: ...

    @property
    def bins(self) -> int: ...

    @property
    def bin_width(self) -> float: ...

    @property
    def center(self) -> float: ...

    @property
    def taps(self) -> int: ...
