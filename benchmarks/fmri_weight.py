"""How well activity correlates with the stimulus under each rule for the weight, and how well the BOLD does.

Each cell is the correlation of the responsive region's mean, then the mean correlation of its single voxels.
Real scans are read from $PROXLAB_TEST_DATA/data/fmri.
"""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import nibabel
import numpy as np
import pandas as pd
from fmri_signals import PARADIGMS, bold, stimulus
from scipy.ndimage import gaussian_filter1d, shift
from timing import show

from proxlab import deconvolve
from proxlab.apps.deconvolve.design import Design
from proxlab.apps.deconvolve.weight import held_out_errors
from proxlab.problems.hrf import double_gamma

LAMS = (0.5, 0.25, 0.1, 0.06, 0.03, 0.015, 0.0075, 0.004, 0.002)
LONGEST_LAG, SMOOTHINGS = 10.0, (0, 1.75, 3.5)
"""In seconds. At haxby2001's TR they are lags of 0 to 4 frames, and Gaussians of 0, 0.7 and 1.4 frames."""


class Scan(NamedTuple):
    x: np.ndarray
    tr: float
    stimulus: np.ndarray
    region: slice = slice(None)
    voxels: slice | np.ndarray = slice(None)


def correlation(u: np.ndarray, target: np.ndarray) -> np.ndarray:
    u, target = u - u.mean(-1, keepdims=True), target - target.mean()
    return u @ target / np.maximum(np.linalg.norm(u, axis=-1) * np.linalg.norm(target), 1e-9)


def design_of(n_frames: int, tr: float) -> Design:
    return Design(double_gamma(tr), tr, 128.0, np.empty((n_frames, 0)), np.ones(n_frames, bool))


def estimates(scan: Scan) -> dict[str, np.ndarray]:
    x, design = scan.x - scan.x.mean(1, keepdims=True), design_of(scan.x.shape[1], scan.tr)
    path, u = [], None
    for lam in LAMS:
        path.append(u := design.solve(x, lam, near=u).u)
    n, every = design.degrees_of_freedom + 1, np.arange(len(x))
    misfit = np.array([np.square(design.clean(x - u @ design.response.T)).sum(1) for u in path])
    segments = (np.diff(path) != 0).sum(2) + 1
    bic, gcv = n * np.log(misfit) + segments * np.log(n), misfit / np.maximum(n - segments, 0.1) ** 2
    default = deconvolve(x, tr=scan.tr)
    return {
        "BIC": np.array(path)[bic.argmin(0), every],
        "GCV": np.array(path)[gcv.argmin(0), every],
        "held out": path[np.argmin(list(held_out_errors(design, x.T, every, LAMS)))],
        "lam 0.1": path[LAMS.index(0.1)],
        "lam 0.03": path[LAMS.index(0.03)],
        "default": default.activity,
        "no anchor": replace(design, anchor=0).solve(x, default.summary["lam"]).u,
    }


def shifted_bold(scan: Scan) -> Iterator[np.ndarray]:
    """What needs no deconvolution: the high-passed series, smoothed and moved earlier, in every way."""
    design = design_of(scan.x.shape[1], scan.tr)
    cleaned = design.clean(scan.x - scan.x.mean(1, keepdims=True))
    for seconds, lag in product(SMOOTHINGS, range(int(LONGEST_LAG / scan.tr) + 1)):
        smooth = gaussian_filter1d(cleaned, seconds / scan.tr) if seconds else cleaned
        yield shift(smooth, (0, -lag), order=0, mode="nearest")


def scores(scan: Scan) -> pd.DataFrame:
    def score(u: np.ndarray) -> list[float]:
        region = correlation(u[scan.region].mean(0), scan.stimulus)
        return [float(region), correlation(u[scan.voxels], scan.stimulus).mean()]

    # The baseline's lag and smoothing are chosen on the stimulus, for each scan and each score.
    baseline = np.max([score(u) for u in shifted_bold(scan)], axis=0)
    return pd.DataFrame({"BOLD": baseline} | {rule: score(u) for rule, u in estimates(scan).items()})


def haxby(folder: Path, run: int) -> Scan:
    """The whole mask, and the 50 voxels that follow the blocks best. The published onsets are 5 s late."""
    mask = nibabel.load(folder / "mask.nii.gz").get_fdata() > 0
    x = nibabel.load(folder / f"run-{run:02}_bold.nii.gz").get_fdata()[mask]
    events, design = pd.read_csv(folder / f"run-{run:02}_events.tsv", sep="\t"), design_of(x.shape[1], 2.5)
    since = np.arange(x.shape[1])[:, None] * 2.5 + 5 - events.onset.to_numpy()
    blocks = ((since >= 0) & (since < events.duration.to_numpy())).any(1) * 1.0
    following = correlation(design.clean(x), design.response @ blocks)
    return Scan(x, 2.5, blocks, voxels=np.argsort(-following)[:50])


def cases(folder: Path) -> Iterator[tuple[str, list[Scan]]]:
    first, *others = (haxby(folder / "haxby2001", run) for run in range(1, 13))
    others = [scan._replace(voxels=first.voxels) for scan in others]
    yield "haxby2001, run 1", [first]
    yield "haxby2001, runs 2 to 6", others[:5]
    yield "haxby2001, runs 7 to 12", others[5:]
    table = pd.read_csv(folder / "nitime" / "event_related_fmri.csv")
    runs = zip(np.split(table.bold.to_numpy(), 12), np.split(table.events.to_numpy(), 12), strict=True)
    yield "nitime, 12 pieces", [Scan(x[None], 2.0, (events > 0) * 1.0) for x, events in runs]
    random = np.random.default_rng(100)  # no seed that the constants were set on
    for paradigm, (snr, share) in product(PARADIGMS, ((0.5, 0.25), (2, 0.25), (10, 1))):
        scans, responsive = [], slice(int(80 * share))
        for tr in (0.735, 2, 3):
            activity = stimulus(paradigm, int(300 / tr), tr, random)
            x = bold(activity, tr, snr * (np.arange(80) < responsive.stop), random)
            scans.append(Scan(x, tr, activity, responsive, responsive))
        yield f"{paradigm}, SNR {snr:g}", scans


def main() -> None:
    folder = Path(os.environ["PROXLAB_TEST_DATA"], "data", "fmri")
    results = {name: sum(map(scores, scans)) / len(scans) for name, scans in cases(folder)}
    results["largest shortfall"] = (
        pd.concat([-table.sub(table.max(axis=1), axis=0) for table in results.values()])
        .groupby(level=0)
        .max()
    )
    cells = {name: table.apply(lambda r: f"{r[0]:.2f} / {r[1]:.2f}") for name, table in results.items()}
    print(pd.DataFrame(cells).T.to_string())
    first = results["haxby2001, run 1"]["default"][0]
    show("haxby2001 run 1, correlation", f"{first:.2f}", "", "target 0.65", first >= 0.65)


if __name__ == "__main__":
    main()
