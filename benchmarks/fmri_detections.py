"""How many series of noise have a detection, and how well 20 s blocks of 3 noise SDs are found."""

from itertools import product

import numpy as np
import pandas as pd
from fmri_signals import autoregressive, band_passed
from scipy.ndimage import binary_dilation, gaussian_filter, gaussian_filter1d
from scipy.signal import lfilter
from scipy.special import softmax
from timing import show

from proxlab import deconvolve
from proxlab.problems.hrf import double_gamma

TR, FRAMES, GRID, FINER = 2.0, 300, (12, 12, 8), 10
random = np.random.default_rng(100)  # no seed that the constants were set on


def noise(rho: float = 0.0) -> np.ndarray:
    return autoregressive(int(np.prod(GRID)), FRAMES, rho, random).reshape(*GRID, FRAMES)


def false_alarms() -> pd.DataFrame:
    noises = {f"lag-one correlation {rho}": noise(rho) for rho in (0, 0.5, 0.9)}
    noises["0.5, smoothed in space"] = gaussian_filter(noise(0.5), (1, 1, 1, 0))
    noises["heavy tails"] = random.standard_t(3, (*GRID, FRAMES))
    noises["smoothed in time"] = gaussian_filter1d(noise(), 1.5)
    noises["band-passed"] = band_passed(noise(), TR)
    noises["ringing at 0.03 Hz"] = lfilter([1], [1, -1.6, 0.75], noise())
    noises["through the HRF"] = lfilter(double_gamma(TR), 1, noise()) + 0.2 * noise()
    return pd.DataFrame(
        {
            f"spatial={spatial}": {
                name: deconvolve(x, tr=TR, spatial=spatial).detections.any(-1).mean()
                for name, x in noises.items()
            }
            for spatial in (0, "auto")
        }
    )


def blocks(longest_rest: float) -> tuple[np.ndarray, np.ndarray]:
    """BOLD, and +1 or −1 at the first frame after each edge. Blocks start between frames."""
    periods = 20 + random.uniform(20, longest_rest, FRAMES)
    onsets = random.uniform(16, 56) + np.r_[0, periods.cumsum()]
    since = np.arange(FRAMES * FINER)[:, None] * TR / FINER - onsets[onsets < FRAMES * TR - 32]
    on = ((since >= 0) & (since < 20)).any(1) * 1.0
    return lfilter(double_gamma(TR / FINER), 1, on)[::FINER], np.diff(on[::FINER], prepend=0)


def found(rho: float, longest_rest: float, shared: bool) -> dict[str, float]:
    bold, edges = map(
        np.array, zip(*(blocks(longest_rest) for _ in range(1 if shared else 200)), strict=True)
    )
    detections = deconvolve(3 * bold + autoregressive(200, FRAMES, rho, random), tr=TR).detections
    edges, a_frame = np.broadcast_to(edges, detections.shape), np.ones((1, 3), bool)
    return {
        "onsets found": binary_dilation(detections > 0, a_frame)[edges > 0].mean(),
        "detections astray": 1 - binary_dilation(edges != 0, a_frame)[detections != 0].mean(),
    }


def oracle(rho: float) -> float:
    """The share of onsets found by the best guess that knows the noise, the height and every other edge."""
    onsets, count = np.arange(10 * FINER, 20 * FINER), 4000
    on = np.arange(40 * FINER) >= onsets[:, None]
    bold, frames = 3 * lfilter(double_gamma(TR / FINER), 1, on)[:, ::FINER], on[:, ::FINER].argmax(1)
    true = random.choice(np.flatnonzero(frames == 15), count)
    x = bold[true] + autoregressive(count, 40, rho, random)
    x, bold = ((rows[:, 1:] - rho * rows[:, :-1]) / (1 - rho**2) ** 0.5 for rows in (x, bold))
    chances = softmax(x @ bold.T - np.vecdot(bold, bold) / 2, axis=1)
    guesses = (chances @ (np.abs(frames[:, None] - np.arange(40)) <= 1)).argmax(1)
    return np.mean(np.abs(guesses - 15) <= 1)


def main() -> None:
    alarms = false_alarms()
    print("Series of noise with any detection:", alarms.round(3), sep="\n")
    cases = product((True, False), (20, 44), (0, 0.4))
    table = pd.DataFrame({case: found(*case[::-1]) for case in cases}).T
    print(table.rename_axis(["shared", "longest rest", "correlation"]).round(2))
    print("Onsets that an oracle finds:", {rho: f"{oracle(rho):.0%}" for rho in (0, 0.4)})
    worst = alarms.max(axis=None)
    show(f"worst: {alarms.max(axis=1).idxmax()}", f"{worst:.1%}", "", "target 5%", worst <= 0.05)
    for (shared, rest, rho), (share, astray) in table.iterrows():
        case = f"{'shared' if shared else 'own'}, rests to {rest} s, correlation {rho}"
        show(
            case,
            f"{share:.0%} found",
            f"{astray:.0%} astray",
            "target 90%, 10%",
            share >= 0.9 and astray <= 0.1,
        )


if __name__ == "__main__":
    main()
