"""BOLD series that need no files: bursts of activity through the HRF, with noise, then preprocessed."""

from typing import Any

import numpy as np

from proxlab.data.base import Splits
from proxlab.data.fmri.bold_series import BoldData
from proxlab.errors import is_number, require
from proxlab.io.timing import require_tr

BURST_SECONDS, REST_SECONDS = 10.0, 20.0


class BoldSimulated(BoldData):
    """Bursts and rests have exponential lengths, and bursts normal heights. `snr` is in dB, before filtering.

    The truth is the activity, scaled as its series is. It keeps the slow part that the filter takes from x.
    """

    def __init__(self, *, tr: float = 0.735, snr: float = 0.0, **sizes: Any) -> None:
        super().__init__(**sizes)
        require_tr(tr, "data.tr")
        require(is_number(snr) and abs(snr) <= 200, f"data.snr={snr} must be in dB, within ±200")
        self.tr, self.snr = tr, snr

    def load(self) -> Splits:
        random = np.random.default_rng(self.seed)
        design = self.design_for(self.tr, self.n_frames)
        response = design.response
        u = self._activity(2 * self.n_series, response.shape[1], random)
        clean = u @ response.T
        noise = random.normal(size=clean.shape) * clean.std(1, keepdims=True) * 10 ** (-self.snr / 20)
        return self.posed(design, clean + noise, self.n_series, u)

    def _activity(self, n: int, k: int, random: np.random.Generator) -> np.ndarray:
        u = np.zeros((n, k))
        sure_burst = random.integers(1, k, n)  # so that no series is empty
        for frame in range(1, k):
            active = u[:, frame - 1] != 0
            switch = random.exponential(np.where(active, BURST_SECONDS, REST_SECONDS)) < self.tr
            starts = ~active & (switch | (frame == sure_burst))
            u[:, frame] = np.where(starts, random.normal(size=n), u[:, frame - 1] * ~switch)
        return u
