"""`ffpn` after five minutes of training against tuned `tv`, on the problems beside CT.

Arguments are data sets to run, and overrides such as data.path=DIR.
"""

import sys
import tempfile
from pathlib import Path

from programs import run
from timing import show

BUDGET = ["solver.training.epochs=1000", "solver.training.steps=1500", "+trainer.max_time=00:00:05:00"]
TARGET = 2.0

names = [word for word in sys.argv[1:] if "=" not in word] or ["deblurring", "inpainting", "mri"]
keys = [word for word in sys.argv[1:] if "=" in word]
with tempfile.TemporaryDirectory() as scratch:
    for name in names:
        tv, ffpn = (
            run(Path(scratch) / f"{name}_{solver}", f"data={name}", f"solver={solver}", *budget, *keys)
            for solver, budget in (("tv", []), ("ffpn", BUDGET))
        )
        ours, peer = (
            "{psnr:.2f} dB, {ssim:.3f}, {converged:.0%} converged, ".format(**result["metrics"])
            + f"{result['seconds']['solve']:.2f} s"
            for result in (ffpn, tv)
        )
        gain = ffpn["metrics"]["psnr"] - tv["metrics"]["psnr"]
        met = gain >= TARGET and ffpn["metrics"]["converged"] == 1
        show(name, ours, f"tv {peer}", f"{gain:+.2f} dB, target +{TARGET:g}", met)
