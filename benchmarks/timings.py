"""Seconds of every solver and program as a user meets them, start-up included: tiny, and ten times the usual.

Prints the table of docs/speed.md. Arguments narrow it to the rows that contain one of them.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from fmri_signals import bold, stimulus
from programs import measure

from proxlab.data.imaging.ellipses import Ellipses

ALGORITHMS = ["exact", "pgd", "apgd", "ista", "fista", "dual_pgd", "admm", "condat_vu"]
NETWORKS = ["lpgd_taut", "lista", "lista_analysis", "lpgd_dual", "lpgd_lpgd"]
TV = "data.n=20 data.m=10", "data.n=20000 data.m=10"
CT = "data=ellipses data.n_val=1 data.n_test=1", "data=ellipses data.n_val=4 data.n_test=160"
SLOW_CT = CT[0], "data=ellipses data.n_val=1 data.n_test=10"
RUNS = {
    **{name: (f"solver={name}", TV) for name in ALGORITHMS},
    **{name: (f"solver={name} depth=3", TV) for name in NETWORKS},
    "apgd on images": ("solver=apgd data=images depth=10", ("data.n=4", "data.n=64 data.size=100")),
    **{name: (f"solver={name}", CT) for name in ("fbp", "tvs", "tvm", "tv")},
    "ffpn": ("solver=ffpn model=ellipses train=false", CT),
    **{name: (f"solver={name} train=false", SLOW_CT) for name in ("unrolled", "ffpn_paper")},
}
PROGRAMS = {
    "proxlab-deconvolve": ("tr=2 bold={}.csv", "out"),
    "proxlab-reconstruct": ("detector=diagonal sinogram={}.npy", "out.npy"),
    "proxlab-reconstruct model=ellipses": ("detector=diagonal model=ellipses sinogram={}.npy", "out.npy"),
}


def write_inputs(folder: Path) -> None:
    random = np.random.default_rng(7)
    series = bold(stimulus("blocks", 300, 2.0, random), 2.0, random.uniform(0, 2, 10_000), random).T
    sinograms = Ellipses(n_val=1, n_test=160, seed=7).splits.test.problem.x.numpy()
    for size, columns, slices in [("tiny", 1, 0), ("large", 10_000, slice(None))]:
        np.savetxt(folder / f"{size}.csv", series[:, :columns], "%.5f", ",")
        np.save(folder / f"{size}.npy", sinograms[slices])


def run_cell(overrides: str, folder: Path) -> str:
    with TemporaryDirectory(dir=folder) as out:
        seconds, memory = measure("proxlab", *overrides.split(), f"out={out}", cwd=folder)
        spent = json.loads(Path(out, "result.json").read_text())["seconds"]
    return f"{seconds:.1f} | {spent['train'] + spent['solve']:.2g} | {memory:.1f}"


def program_cell(program: str, arguments: str, out: str, folder: Path) -> str:
    with TemporaryDirectory(dir=folder) as home:
        seconds, memory = measure(program, *arguments.split(), f"out={home}/{out}", cwd=folder)
    return f"{seconds:.1f} | | {memory:.1f}"


def main(*only: str) -> None:
    def wanted(rows: dict) -> list:
        return [(name, row) for name, row in rows.items() if not only or any(word in name for word in only)]

    print("| | Tiny: s | in the solver | GB | Large: s | in the solver | GB |\n|---|---|---|---|---|---|---|")
    with TemporaryDirectory() as home:
        write_inputs(folder := Path(home))
        for name, (overrides, sizes) in wanted(RUNS):
            cells = [run_cell(f"{overrides} {size}", folder) for size in sizes]
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
        for name, (arguments, out) in wanted(PROGRAMS):
            cells = [
                program_cell(name.split()[0], arguments.format(s), out, folder) for s in ("tiny", "large")
            ]
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
