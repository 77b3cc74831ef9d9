"""The searches and filters of one design. They are dear to build, and serve any series, context and lam."""

from dataclasses import dataclass
from functools import cached_property

from proxlab.apps.deconvolve.estimate.blocks import Blocks
from proxlab.apps.deconvolve.estimate.detections import Detector
from proxlab.apps.deconvolve.estimate.edges import Edges
from proxlab.apps.deconvolve.estimate.spectra import Spectra, spectra_of
from proxlab.apps.deconvolve.estimate.wiener import Wiener
from proxlab.problems.deconvolution import Design


@dataclass(frozen=True)
class Searches:
    design: Design
    n_pieces: int = 1
    """In how many pieces a series is tested for events."""

    @cached_property
    def spectra(self) -> Spectra:
        return spectra_of(self.design)

    @property
    def is_blind(self) -> bool:
        """Whether too little of a filter's band is left to tell activity from noise."""
        return self.spectra.design.passband != self.design.passband

    @cached_property
    def edges(self) -> Edges:
        return Edges(self.spectra)

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks(self.spectra)

    @cached_property
    def detector(self) -> Detector:
        return Detector(self.edges, self.n_pieces)

    @cached_property
    def wiener(self) -> Wiener:
        return Wiener(self.spectra)
