"""Adaptive layers on data=simulated, over five seeds: against plain layers, and against each algorithm.

An algorithm gets the better of its two starts, and of momentum with and without restarts, at each depth.
"""

import sys
from tempfile import TemporaryDirectory

import pandas as pd
from timing import show_ratio

from proxlab import load_runs
from proxlab.cli.run import main as proxlab
from proxlab.solvers.network import RUNGS

RIVALS = {"lpgd_taut": "apgd", "lpgd_lpgd": "apgd", "lista": "fista", "lista_analysis": "condat_vu"}
BELOW_PLAIN = {0.1: 20, 0.8: 75}
BOTH_STARTS = "solver.start=pinv,zero"
SWEEPS = (
    [f"solver={','.join(RIVALS)},lpgd_taut_plain"],
    ["solver=apgd,fista", "solver.restart=false,true", BOTH_STARTS],
    ["solver=condat_vu", BOTH_STARTS],
)


def main(folder: str) -> None:
    for index, sweep in enumerate(SWEEPS):
        common = "lam=0.1,0.8", "seed=0,1,2,3,4", "logger=none", "hydra/launcher=joblib"
        proxlab(["-m", *sweep, *common, f"out={folder}/{index}"])
    runs = load_runs(folder)
    steps = load_runs(folder, curves=True).merge(runs[["folder", "solver", "lam", "seed"]])
    steps = steps[(steps.step == steps.depth) & steps.step.isin(RUNGS)]
    gaps = steps.pivot_table("gap", ["lam", "seed", "step"], "solver", "min")
    pd.set_option("display.float_format", "{:.1e}".format, "display.width", 200, "display.max_columns", None)
    print(gaps.xs(40, level="step"), gaps.groupby(["lam", "step"]).mean(), sep="\n")

    for lam, target in BELOW_PLAIN.items():
        deepest = gaps.loc[lam].xs(40, level="step")
        worst = deepest.loc[(deepest.lpgd_taut / deepest.lpgd_taut_plain).idxmax()]
        show_ratio(
            f"lam {lam}, depth 40, worst seed",
            max(worst.lpgd_taut, 1e-16),
            "plain",
            worst.lpgd_taut_plain,
            target,
        )
    for network, algorithm in RIVALS.items():
        place = (gaps[network] / gaps[algorithm]).idxmax()
        case = "{} at lam {}, seed {}, depth {}".format(network, *place)
        show_ratio(case, gaps[network][place], algorithm, gaps[algorithm][place], 1)
    seconds = runs.groupby("solver")["seconds.train"].mean()
    print(seconds[list(RIVALS)].round(1).to_dict())
    show_ratio("lpgd_taut, seconds to train", seconds.lpgd_taut, "plain", seconds.lpgd_taut_plain, 1)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(sys.argv[1] if sys.argv[1:] else scratch)
