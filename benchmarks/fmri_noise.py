"""What the default makes of noise alone, of drift alone, and of blocks that are as slow as drift."""

import numpy as np
import pandas as pd
from fmri_signals import autoregressive, band_passed
from scipy.signal import lfilter

from proxlab import deconvolve
from proxlab.problems.hrf import double_gamma

TR, FRAMES = 2.0, 600
random = np.random.default_rng(100)  # no seed that the constants were set on


def noise(n_series: int, rho: float = 0.0) -> np.ndarray:
    return autoregressive(n_series, FRAMES, rho, random)


def blocks(seconds: float, noise_sd: float, n_series: int) -> float:
    """The mean height found for blocks of height 1, in 20 series that are given `n_series` at a time."""
    on = np.arange(FRAMES) * TR // seconds % 2 == 1
    x = lfilter(double_gamma(TR), 1, on * 1.0) + noise_sd * noise(20, 0.3)
    u = np.vstack([deconvolve(scan, tr=TR).activity for scan in np.split(x, 20 // n_series)])
    return u[:, on].mean() - u[:, ~on].mean()


def main() -> None:
    t = np.linspace(-1, 1, FRAMES)
    silent = {f"noise, rho {rho}": noise(200, rho) for rho in (0, 0.5, 0.9)}
    silent["white noise and a drift of 40 SDs"] = noise(200) + 20 * t + 10 * t**2
    passed = band_passed(silent["noise, rho 0"], TR)
    silent["band-passed noise"] = passed / passed.std()
    for name, x in silent.items():
        result = deconvolve(x, tr=TR)
        spread, explained = result.activity.std(1).mean(), result.voxels.explained.mean()
        print(f"{name}: activity of {spread:.2f} noise SDs, {explained:.2f} explained")
    heights = {
        f"{n_series} series, noise {sd}": {
            length: blocks(length, sd, n_series) for length in (20, 60, 120, 300)
        }
        for n_series, sd in ((20, 0.1), (20, 0.5), (20, 1), (1, 0.1), (1, 0.5), (1, 1))
    }
    print("Height of blocks, by their seconds:", pd.DataFrame(heights).T.round(2), sep="\n")


if __name__ == "__main__":
    main()
