"""The best linear estimate of activity: each cosine is kept as far as it is signal, and the HRF is undone.

Where noise hides the edges, or events come too fast to tell apart, this is nearer to the truth than any few
jumps are.
"""

import numpy as np
from scipy.fft import dct
from scipy.ndimage import gaussian_filter1d

from proxlab.apps.deconvolve.estimate.edges import EDGE_HZ, WAVE_WIDTH, Found
from proxlab.apps.deconvolve.estimate.evidence import RHYTHM, own_gain
from proxlab.apps.deconvolve.estimate.frequencies import gain_of
from proxlab.apps.deconvolve.estimate.spectra import Spectra, Spectrum
from proxlab.problems.deconvolution import TINY

RIDGE, SMOOTHNESS = 0.06, 0.01
"""Undoing the HRF has a penalty of RIDGE·u² + SMOOTHNESS·(du/dt)², however clean the series. A real HRF is
never quite the assumed one, and they differ most where it passes little."""


BESIDE_THE_PEAK, PEAK_COSINES = 0.1, 2.5
"""A shared response also holds physiology, which is taken to have this share of its peak power in every band.
Its power is smoothed by a Gaussian of this many cosines first."""


class Wiener:
    def __init__(self, spectra: Spectra) -> None:
        design, n = spectra.design, len(spectra.hertz)
        self.spectra, self.count = spectra, max(spectra.count_below(EDGE_HZ), WAVE_WIDTH)
        responses, differences = design.convolved(np.eye(n)), np.diff(np.eye(n)) / design.tr
        normal = responses @ responses.T + RIDGE * np.eye(n) + SMOOTHNESS * differences @ differences.T
        self.inverse = (1 + RIDGE) * np.linalg.solve(normal, dct(responses, norm="ortho")[:, : self.count]).T
        """(cosines, frames)"""

    def __call__(
        self, spectrum: Spectrum, found: Found, chance: np.ndarray, following: np.ndarray
    ) -> np.ndarray:
        """The activity of each series, given its `chances`.

        A Wiener filter would also lower a weak response, so it is raised to a peak of 1. That is not done
        beside a rhythm, nor as far as a series is `following` shared responses: the rest keeps its weight.
        """
        peak, gain = spectrum.signal_share.max(1) + TINY, own_gain(chance)
        beside = np.maximum(following, chance[RHYTHM])
        shape = spectrum.signal_share * (gain / (peak + beside * (1 - peak)))[:, None]
        kept = shape @ self.spectra.between_bands[:, : self.count]
        wave = np.arange(len(kept))[:, None], found.rhythm.first[:, None] + np.arange(WAVE_WIDTH)
        kept[wave] = np.maximum(kept[wave], chance[RHYTHM, :, None])
        return kept * spectrum.cosines[:, : self.count] @ self.inverse

    def tempered(self, spectrum: Spectrum) -> Spectrum:
        """For shared responses, which have hardly any noise left: their weak bands are trusted less.

        That adds nothing to RIDGE where the activity is as quick as the HRF allows, as with rapid events.
        """
        spectra = self.spectra
        power = gaussian_filter1d(np.square(spectrum.cosines), PEAK_COSINES) @ spectra.mixing
        kept = power / (power + BESIDE_THE_PEAK * power.max(1, keepdims=True) + TINY) * (1 + BESIDE_THE_PEAK)
        passed = gain_of(spectra.design) ** 2 @ spectra.mixing
        by_ridge = passed / (passed + RIDGE) * (1 + RIDGE) + TINY
        return spectrum._replace(signal_share=spectrum.signal_share * np.minimum(kept / by_ridge, 1))
