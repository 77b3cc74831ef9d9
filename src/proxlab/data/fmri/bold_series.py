"""What the fMRI data sets share: their sizes, their design and their preprocessing."""

import numpy as np
import torch
from scipy import signal

from proxlab.data.base import Splits
from proxlab.data.regression import RegressionData
from proxlab.errors import require, require_choice
from proxlab.problems.deconvolution import Design

DESIGNS = {"paper": Design.of_paper, "scan": Design.of_scan}
BAND = (0.01, 0.1)
"""In Hz."""
MOST_FRAMES, MOST_VALUES = 6000, 10**8


class BoldData(RegressionData):
    """Up to `n_series` series of up to `n_frames` frames to train on, and as many to test."""

    def __init__(
        self,
        *,
        lam: float,
        lam_scale: str = "signal",
        n_series: int = 8000,
        n_frames: int = 250,
        design: str = "paper",
        seed: int = 0,
    ) -> None:
        super().__init__(lam=lam, lam_scale=lam_scale)
        for key, size in {"n_series": n_series, "n_frames": n_frames}.items():
            require(isinstance(size, int) and size >= 2, f"data.{key}={size} must be a whole number from 2")
        require(n_frames <= MOST_FRAMES, f"data.n_frames={n_frames} is over the limit of {MOST_FRAMES}")
        require(n_series * n_frames <= MOST_VALUES, f"data.n_series × data.n_frames is over {MOST_VALUES:,}")
        require_choice("data.design", design, tuple(DESIGNS))
        self.n_series, self.n_frames, self.seed = n_series, n_frames, seed
        self.design_for = DESIGNS[design]

    def posed(
        self,
        design: Design,
        bold: np.ndarray,
        n_train: int,
        activity: np.ndarray | None = None,
        held_out: torch.Tensor | None = None,
    ) -> Splits:
        """Each row of `bold` is cleaned and standardised. Its true `activity` is centred and scaled alike."""
        if design.drift is None:
            x = band_passed(bold, design.tr)
        else:
            x = design.clean(design.detrended(design.centred(bold.astype(np.float64))))
        scale, truth = x.std(1, keepdims=True), None
        if activity is not None:
            truth = torch.from_numpy((activity - activity.mean(1, keepdims=True)) / scale)
        return self.split(
            design.linear_operator(self.lam), torch.from_numpy(x / scale), n_train, truth, held_out
        )


def band_passed(x: np.ndarray, tr: float) -> np.ndarray:
    """Each row detrended, filtered forwards and backwards by a Butterworth filter of order 5, and centred."""
    edges, kind = (BAND, "bandpass") if BAND[1] < 0.5 / tr else (BAND[0], "highpass")
    sections = signal.butter(5, edges, kind, fs=1 / tr, output="sos")
    x = signal.detrend(x.astype(np.float64))
    x = signal.sosfiltfilt(sections, x, padtype="even", padlen=x.shape[1] - 1)
    return x - x.mean(1, keepdims=True)
