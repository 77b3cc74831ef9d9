"""Adaptive layers on data=simulated, over five seeds: against plain layers, and against each algorithm.

At each depth an algorithm gets the best of its starts, with and without restarts, and its steps tuned.
The dual solvers need full column rank, and so have m = 10.
"""

import time
from itertools import product

import pandas as pd
import torch
from joblib import Parallel, delayed
from timing import show_ratio

from proxlab import fit
from proxlab.data.tv.simulated import Simulated
from proxlab.problems.splitting import hold_out
from proxlab.solvers.base import Solver
from proxlab.solvers.network import RUNGS
from proxlab.solvers.tv.condat_vu import CondatVu
from proxlab.solvers.tv.dual_pgd import DualPGD
from proxlab.solvers.tv.exact import optimum
from proxlab.solvers.tv.ista import ISTA
from proxlab.solvers.tv.pgd import ProximalGradient

STARTS = [{"start": "pinv"}, {"start": "zero"}]
MOMENTA = [{"momentum": True, "restart": restart} for restart in (False, True)]
ACCELERATED = [start | momentum for start, momentum in product(STARTS, MOMENTA)]
RIVALS = {
    "lpgd_taut": (ProximalGradient, ACCELERATED),
    "lpgd_taut_plain": (ProximalGradient, ACCELERATED),
    "lpgd_lpgd": (ProximalGradient, ACCELERATED),
    "lista": (ISTA, ACCELERATED),
    "lista_analysis": (CondatVu, [start | {"dual_step": None} for start in STARTS]),
    "lpgd_dual": (DualPGD, MOMENTA),
}
BELOW_PLAIN = {0.1: 20, 0.8: 75}


def measure(name: str, lam: float, seed: int) -> list[dict]:
    """For each rung, the mean test gaps of a network and of its algorithm."""
    torch.set_num_threads(1)
    splits = Simulated(lam=lam, seed=seed, m=10 if name == "lpgd_dual" else 5).splits
    train, val, test = (split.problem for split in splits)
    best, floor = test.objective(optimum(test).u), float(test.rounding().mean())
    # In their first order, so that the network is the one that `proxlab` trains.
    x = torch.cat([train.x, val.x])[torch.cat(hold_out(len(train) + len(val))).argsort()]
    began = time.process_time()
    network = fit(test.operator.matrix, x, lam, RUNGS[-1], solver=name, seed=seed).solver
    case = {"network": name, "lam": lam, "seed": seed, "floor": floor, "seconds": time.process_time() - began}

    def gap(solver: Solver) -> float:
        return max(float((test.objective(solver(test)) - best).mean()), floor)

    def tuned(depth: int, options: dict) -> Solver:
        algorithm = RIVALS[name][0](depth=depth, **options)
        algorithm.setup(val)
        algorithm.tune(val, None)
        return algorithm

    rows = []
    for rung in network.rungs():
        rival = min(gap(tuned(rung.depth, options)) for options in RIVALS[name][1])
        rows.append(case | {"depth": rung.depth, "gap": gap(rung), "rival": rival})
    return rows


def main() -> None:
    cases = product(RIVALS, BELOW_PLAIN, range(5))
    rows = pd.concat(
        map(pd.DataFrame, Parallel(-1)(delayed(measure)(*case) for case in cases)), ignore_index=True
    )
    for (name, lam), same in rows.groupby(["network", "lam"]):
        for column in "gap", "rival":
            medians = " ".join(f"{gap:.1e}" for gap in same.groupby("depth")[column].median())
            print(f"{name}, lam {lam}, median {column} by rung: {medians}")
    seconds = rows.groupby("network").seconds.mean()
    print("CPU-seconds to train:", seconds.round(1).to_dict())
    show_ratio("lpgd_taut, seconds to train", seconds.lpgd_taut, "plain", seconds.lpgd_taut_plain, 1)

    deepest = rows[rows.depth == RUNGS[-1]].pivot(index=["lam", "seed"], columns="network", values="gap")
    for (lam, seed), gaps in deepest.iterrows():
        case = f"lpgd_taut, lam {lam}, seed {seed}, depth 40"
        show_ratio(case, gaps.lpgd_taut, "plain", gaps.lpgd_taut_plain, BELOW_PLAIN[lam])
    judged = rows[(rows.gap > rows.floor) & (rows.rival > rows.floor) & (rows.network != "lpgd_taut_plain")]
    for name, same in judged.groupby("network"):
        worst = same.loc[(same.gap / same.rival).idxmax()]
        case = f"{name}, lam {worst.lam}, seed {worst.seed}, depth {worst.depth}"
        show_ratio(case, worst.gap, "at its worst, algorithm", worst.rival, 1)


if __name__ == "__main__":
    main()
