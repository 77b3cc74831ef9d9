"""`proxlab.deconvolve` beside pySPFM on the same series, with and without choosing the weight."""

import numpy as np
from fmri_signals import bold, stimulus
from pySPFM import SparseDeconvolution
from timing import best_seconds, show_ratio

from proxlab import deconvolve

TR, FRAMES = 0.735, 250
CASES = ((200, "chosen", None, "bic"), (200, "fixed", 0.03, "mad"), (2000, "fixed", 0.03, "mad"))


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


if __name__ == "__main__":
    main()
