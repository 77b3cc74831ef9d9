"""How well the activity of single voxels correlates with the stimulus, beside BOLD that is merely shifted;
and how much of the BOLD's response to the stimulus the fit keeps.

Real scans are read from $PROXLAB_TEST_DATA/data/fmri. The constants of the estimate were set on runs 1 to 6
of haxby2001, and on simulations with other seeds.
"""

import os
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import nibabel
import numpy as np
import pandas as pd
from fmri_signals import PARADIGMS, band_passed, bold, stimulus
from scipy.io import loadmat
from scipy.ndimage import distance_transform_cdt, gaussian_filter, gaussian_filter1d, shift
from sklearn.linear_model import lasso_path
from timing import show

from proxlab import deconvolve
from proxlab.apps.deconvolve.result import Deconvolution
from proxlab.problems.deconvolution import Design

LONGEST_LAG, SMOOTHINGS = 10.0, (0, 1.75, 3.5)
"""In seconds. At haxby2001's TR they are lags of 0 to 4 frames, and Gaussians of 0, 0.7 and 1.4 frames."""
random = np.random.default_rng(100)


class Scan(NamedTuple):
    x: np.ndarray
    """(*grid, frames)"""
    tr: float
    stimulus: np.ndarray
    """(frames,), or one row for each of the `scored`."""
    scored: np.ndarray
    """Of the grid's shape."""
    mask: np.ndarray | None = None
    fitted_to: pd.DataFrame | None = None
    """Timings for `hrf=fit`."""


def correlation(u: np.ndarray, target: np.ndarray) -> np.ndarray:
    u, target = u - u.mean(-1, keepdims=True), target - target.mean(-1, keepdims=True)
    return np.vecdot(u, target) / np.maximum(
        np.linalg.norm(u, axis=-1) * np.linalg.norm(target, axis=-1), 1e-9
    )


def cleaned(x: np.ndarray, tr: float) -> np.ndarray:
    design = Design.of_scan(tr, x.shape[1])
    return design.clean(design.centred(x))


def shifted_bold(scan: Scan, x: np.ndarray) -> float:
    """The high-passed series, at the smoothing and the lag that suit the stimulus best."""
    x, best = cleaned(x[scan.scored], scan.tr), 0.0
    for seconds, lag in product(SMOOTHINGS, range(int(LONGEST_LAG / scan.tr) + 1)):
        smooth = gaussian_filter1d(x, seconds / scan.tr) if seconds else x
        best = max(best, correlation(shift(smooth, (0, -lag), order=0, mode="nearest"), scan.stimulus).mean())
    return best


def sparse_events(scan: Scan) -> float:
    """A lasso on the activity itself, at the weight that suits the stimulus best."""
    x, n = cleaned(scan.x[scan.scored], scan.tr), scan.x.shape[-1]
    responses = cleaned(Design.of_scan(scan.tr, n).convolved(np.eye(n)), scan.tr)
    paths = np.array([lasso_path(responses.T, row, eps=0.03, alphas=6, tol=1e-2)[1].T for row in x])
    return correlation(paths.swapaxes(0, 1), scan.stimulus).mean(1).max()


def height_kept(scan: Scan, result: Deconvolution) -> float:
    """The least-squares height of the response to the stimulus in the fit, over that in the BOLD."""
    task = cleaned(result.design.convolved(np.atleast_2d(scan.stimulus)), scan.tr)
    return np.vecdot(result.fitted[scan.scored], task).sum() / np.vecdot(scan.x[scan.scored], task).sum()


def scores(scan: Scan) -> pd.Series:
    settings = {"spatial=0": {"spatial": 0}, "lam=0.03": {"lam": 0.03}}
    fitting = {} if scan.fitted_to is None else {"events": scan.fitted_to, "hrf": "fit"}
    row, heights = {"shifted BOLD": shifted_bold(scan, scan.x)}, {}
    if scan.x.shape[-1] <= 500:
        row["sparse events"] = sparse_events(scan)
    if scan.x.ndim == 4:
        row["smoothed, shifted"] = shifted_bold(scan, gaussian_filter(scan.x, (1, 1, 1, 0)))
        settings["spatial=auto"] = {"spatial": "auto"}
    for name, options in settings.items():
        result = deconvolve(scan.x, tr=scan.tr, mask=scan.mask, **options, **fitting)
        row[name] = correlation(result.activity[scan.scored], scan.stimulus).mean()
        heights[name] = height_kept(scan, result)
    return pd.concat({"correlation": pd.Series(row), "height kept": pd.Series(heights)})


def haxby(folder: Path, run: int) -> Scan:
    """The 50 voxels that follow the blocks best are scored. The published onsets are 5 s late."""
    mask = nibabel.load(folder / "mask.nii.gz").get_fdata() > 0
    x = nibabel.load(folder / f"run-{run:02}_bold.nii.gz").get_fdata()
    events = pd.read_csv(folder / f"run-{run:02}_events.tsv", sep="\t")
    since = np.arange(x.shape[-1])[:, None] * 2.5 + 5 - events.onset.to_numpy()
    blocks = ((since >= 0) & (since < events.duration.to_numpy())).any(1) * 1.0
    return Scan(x, 2.5, blocks, most_responsive(x, mask, 2.5, blocks), mask)


def most_responsive(x: np.ndarray, mask: np.ndarray, tr: float, activity: np.ndarray) -> np.ndarray:
    following = np.full(mask.shape, -1.0)
    following[mask] = correlation(cleaned(x[mask], tr), Design.of_scan(tr, x.shape[-1]).convolved(activity))
    return following >= np.sort(following, axis=None)[-50]


def v1(folder: Path) -> Scan:
    """A stimulus of 4 s starts 2 s into each trial."""
    x, trials = loadmat(folder / "lv1_tseries.mat")["lv1"], loadmat(folder / "design.mat")["design"][:, 1]
    events = pd.DataFrame({"onset": (trials - 1.0) / 2 + 2, "duration": 4})  # MATLAB counts frames from 1
    since = np.arange(x.shape[1])[:, None] / 2 - events.onset.to_numpy()
    on = ((since >= 0) & (since < 4)).any(1) * 1.0
    return Scan(x, 0.5, on, most_responsive(x, np.ones(len(x), bool), 0.5, np.roll(on, 6)), fitted_to=events)


def simulated(paradigm: str, snr: float, tr: float, own: bool) -> Scan:
    """Of 80 series, 20 respond: all to one stimulus, or each to its own."""
    n, scored = int(300 / tr), np.arange(80) < 20
    stimuli = np.array([stimulus(paradigm, n, tr, random) for _ in range(20 if own else 1)])
    activity = np.resize(stimuli, (80, n))
    return Scan(bold(activity, tr, snr * scored, random), tr, stimuli, scored)


def region(snr: float) -> Scan:
    """A cube of 3³ voxels in a volume of 12 × 12 × 8."""
    scored, activity = np.zeros((12, 12, 8), bool), stimulus("irregular blocks", 150, 2, random)
    scored[4:7, 4:7, 3:6] = True
    return Scan(bold(activity, 2, snr * scored.ravel(), random).reshape(12, 12, 8, -1), 2, activity, scored)


def spread(scan: Scan) -> float:
    """The response's height two voxels from the region, over its height inside."""
    activity = deconvolve(scan.x, tr=scan.tr, spatial="auto").activity
    heights = activity @ (scan.stimulus - scan.stimulus.mean())
    return heights[distance_transform_cdt(~scan.scored, "taxicab") == 2].mean() / heights[scan.scored].mean()


def cases(folder: Path) -> Iterator[tuple[str, list[Scan]]]:
    first, *others = (haxby(folder / "haxby2001", run) for run in range(1, 13))
    others = [scan._replace(scored=first.scored) for scan in others]
    yield "haxby2001, runs 2 to 6", others[:5]
    yield "haxby2001, runs 7 to 12", others[5:]
    yield "band-passed, runs 7 to 12", [scan._replace(x=band_passed(scan.x, scan.tr)) for scan in others[5:]]
    table = pd.read_csv(folder / "nitime" / "event_related_fmri.csv")
    runs = zip(np.split(table.bold.to_numpy(), 12), np.split(table.events.to_numpy(), 12), strict=True)
    yield "nitime, 12 pieces", [Scan(x[None], 2.0, (on > 0) * 1.0, np.ones(1, bool)) for x, on in runs]
    late = v1(folder / "v1_attention")
    yield "v1_attention", [late._replace(fitted_to=None)]
    yield "v1_attention, hrf=fit", [late]
    for paradigm, snr, own in product(PARADIGMS, (0.5, 2), (False, True)):
        if not own or paradigm in ("irregular blocks", "events"):
            scans = [simulated(paradigm, snr, tr, own) for tr in (0.735, 2, 3)]
            yield f"{'own ' * own}{paradigm}, SNR {snr:g}", scans
    for snr in (0.5, 1):
        yield f"a region, SNR {snr:g}", [region(snr) for _ in range(3)]


def main() -> None:
    folder = Path(os.environ["PROXLAB_TEST_DATA"], "data", "fmri")
    by_scan = pd.concat({name: pd.DataFrame(map(scores, scans)) for name, scans in cases(folder)})
    means = by_scan.groupby(level=0, sort=False).mean()
    table, runs = means["correlation"], by_scan["height kept"].filter(like="haxby2001", axis=0)
    for title, values in ("Correlation", table), ("Height kept", means["height kept"]), ("By run", runs):
        print(title, values.round(2).to_string(na_rep=""), sep="\n")
    real = table.loc["haxby2001, runs 7 to 12"]
    print("Runs 2 to 12:", ((5 * table.iloc[0] + 6 * real) / 11).round(3).to_dict())
    for ours, theirs in ("spatial=0", "shifted BOLD"), ("spatial=auto", "smoothed, shifted"):
        lead = real[ours] - real[theirs]
        show(f"runs 7 to 12, {ours}", f"{lead:+.3f}", f"over {theirs}", "target +0.03", lead >= 0.03)
    lead = table.loc["nitime, 12 pieces", "spatial=0"] - table.loc["nitime, 12 pieces", "shifted BOLD"]
    show("nitime, spatial=0", f"{lead:+.3f}", "over shifted BOLD", "target 0", lead >= 0)
    for name in "spatial=0", "spatial=auto":
        least = runs[name].min()
        show(f"least height kept in a run, {name}", f"{least:.0%}", "", "target 60%", least >= 0.6)
    leak = max(abs(spread(region(snr))) for snr in (1, 2, 5))
    show("height two voxels from a region", f"{leak:.1%}", "", "target 5%", leak <= 0.05)


if __name__ == "__main__":
    main()
