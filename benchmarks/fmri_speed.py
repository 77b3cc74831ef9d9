"""`proxlab.deconvolve` beside pySPFM on the same series, and its time against the number of frames."""

from functools import partial
from itertools import product

import numpy as np
from fmri_signals import band_passed, bold, stimulus
from pySPFM import SparseDeconvolution
from timing import best_seconds, show, show_ratio

from proxlab import deconvolve

TR, FRAMES = 0.735, 250
CASES = ((200, "chosen", None, "bic"), (200, "fixed", 0.03, "mad"), (2000, "fixed", 0.03, "mad"))


def filtered_beside_white() -> None:
    white = np.random.default_rng(0).standard_normal((3000, 490))
    passed = band_passed(white, TR)
    plain, slow = best_seconds(*(partial(deconvolve, x, tr=TR) for x in (white, passed)), rounds=1)
    case, ratio = "3000×490 of band-passed noise, s", slow / plain
    show(case, f"{slow:.3g}", f"white noise {plain:.3g}", f"{ratio:.1f}x, target 2x", ratio <= 2)


def main() -> None:
    random = np.random.default_rng(0)
    series = bold(stimulus("blocks", FRAMES, TR, random), TR, random.uniform(0, 2, 2000), random)
    for n, case, lam, criterion in CASES:
        x = series[:n]
        peer = SparseDeconvolution(tr=TR, criterion=criterion)
        ours, theirs = best_seconds(
            lambda x=x, lam=lam: deconvolve(x, tr=TR, lam=lam).activity,
            lambda x=x, peer=peer: peer.fit(x.T),
            rounds=2,
        )
        show_ratio(f"deconvolve {n}×{FRAMES}, {case} weight, s", ours, f"pySPFM {criterion}", theirs, 50)
    for (n, tr), lam in product(((4, 2), (500, 0.735)), (None, 0.03)):
        x = bold(stimulus("blocks", 6000, tr, random), tr, random.uniform(0, 2, n), random)
        short, long = best_seconds(
            *(partial(deconvolve, x[:, :k], tr=tr, lam=lam) for k in (600, 6000)), rounds=1
        )
        case, ratio = f"{n}×6000 at TR {tr}, lam={lam}, s", long / short
        show(case, f"{long:.3g}", f"600 frames {short:.3g}", f"{ratio:.1f}x, target 13x", ratio <= 13)
    filtered_beside_white()


if __name__ == "__main__":
    main()
