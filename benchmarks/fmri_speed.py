"""`proxlab.deconvolve` beside pySPFM on the same series, with and without choosing the weight."""

import numpy as np
from fmri_signals import bold, stimulus
from pySPFM import SparseDeconvolution
from timing import best_seconds, show_ratio

from proxlab import deconvolve

TR, FRAMES, SERIES = 0.735, 250, 200


def main() -> None:
    random = np.random.default_rng(0)
    x = bold(stimulus("blocks", FRAMES, TR, random), TR, random.uniform(0, 2, SERIES), random)
    for case, lam, criterion in (("chosen", None, "bic"), ("fixed", 0.03, "mad")):
        peer = SparseDeconvolution(tr=TR, criterion=criterion)
        ours, theirs = best_seconds(
            lambda lam=lam: deconvolve(x, tr=TR, lam=lam).activity, lambda peer=peer: peer.fit(x.T), rounds=2
        )
        show_ratio(f"deconvolve {SERIES}×{FRAMES}, {case} weight, s", ours, f"pySPFM {criterion}", theirs, 50)


if __name__ == "__main__":
    main()
