"""What `make demo` runs, or with the argument `paper` what `make paper` runs, and `--help`."""

import sys
from tempfile import TemporaryDirectory

from programs import measure
from timing import show

PLANS = {"demo": (["demo"], 180), "paper": (["simulation", "iterative", "norm_ratio", "inexact_prox"], 1800)}
JOBS = {"demo": 2, "paper": 1}


def main(plan: str = "demo") -> None:
    experiments, limit = PLANS[plan]
    parallel = "hydra/launcher=joblib", f"hydra.launcher.n_jobs={JOBS[plan]}"
    with TemporaryDirectory() as folder:
        steps = [
            measure(
                "proxlab",
                "-m",
                f"experiment={name}",
                *parallel,
                f"out=outputs/{name}",
                cwd=folder,
            )
            for name in experiments
        ]
        seconds, memory = zip(*steps, measure("proxlab-report", cwd=folder), strict=True)
        show(f"make {plan}, s", f"{sum(seconds):.0f}", "", f"target {limit}", sum(seconds) <= limit)
        show(f"make {plan}, GB", f"{max(memory):.2f}", "", "target 2", max(memory) < 2)
        for program in ("proxlab", "proxlab-report", "proxlab-deconvolve", "proxlab-reconstruct"):
            waited, _ = measure(program, "--help", cwd=folder)
            show(f"{program} --help, s", f"{waited:.2f}", "", "target 1", waited < 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
