"""The shipped networks against the published ones and tuned TV. Arguments pick among the PARTS."""

import sys
from collections import deque

import numpy as np
import torch
from ct_reference import CHEST, ROOT, reference
from omegaconf import OmegaConf
from timing import best_seconds, show, show_ratio

from proxlab import load
from proxlab.cli.command import CONF
from proxlab.data.base import Split
from proxlab.data.imaging.ct_images import CTImages
from proxlab.data.imaging.ellipses import Ellipses
from proxlab.data.imaging.tomography import simulate
from proxlab.ops.radon import Radon
from proxlab.ops.ssim import ssim
from proxlab.problems.imaging import psnr
from proxlab.solvers.base import Solver
from proxlab.solvers.ct.fbp import FBP
from proxlab.solvers.ct.tvm import TVMinimisation
from proxlab.solvers.ct.tvs import TVSuperiorisation
from proxlab.solvers.imaging.ffpn_paper import FFPNPaper, Unrolled
from proxlab.solvers.imaging.tv import TV
from proxlab.solvers.saved import read

GAINS = {"ellipses": 0.5, "chest": 1.7}
SCANS = ((20, 0.015), (45, 0.015), (60, 0.015), (30, 0.005), (30, 0.03), (20, 0.03), (60, 0.005))


def authors(name: str, unrolled: bool = False) -> Solver:
    regulariser, depth = {"ellipses": ("ellipses", 20), "chest": ("lodopab", 12)}[name]
    solver = (
        Unrolled(depth=depth, regulariser=regulariser)
        if unrolled
        else FFPNPaper(depth=101, regulariser=regulariser)
    )
    solver.load_state_dict(
        read(ROOT / f"reference/published/{'unrolled' if unrolled else 'ffpn'}_{regulariser}.pt")
    )
    return solver


def validation(name: str) -> Split:
    """The images on which the shipped model was selected."""
    if name == "ellipses":
        return Ellipses().splits.val
    return CTImages(path=CHEST, **OmegaConf.load(CONF / "experiment/train_chest.yaml").data).splits.val


def scores(u: torch.Tensor, test: Split) -> tuple[float, float]:
    return float(psnr(u, test.truth).mean()), float(ssim(u, test.truth).mean())


def speed(name: str) -> None:
    problem, ours, theirs = reference(name)[0].problem, load(name).solver, authors(name)
    # The published network does best on one image at a time, which its features then fit the cache for.
    batched, single, peer = best_seconds(
        lambda: ours(problem),
        lambda: [ours(problem[i : i + 1]) for i in range(len(problem))],
        lambda: theirs(problem[:1]),
        rounds=2,
    )
    show_ratio(f"{name}: s an image, in a batch", batched / len(problem), "ffpn_paper", peer, 30)
    show_ratio(f"{name}: s an image, one by one", single / len(problem), "ffpn_paper", peer, 30)


def published(name: str) -> None:
    test, expected = reference(name)
    solver = authors(name)
    u = torch.cat([solver(test.problem[i : i + 1]) for i in range(len(test))])
    miss = float((psnr(u, test.truth) - expected).abs().max())
    show(f"{name}: ffpn_paper's largest miss", f"{miss:.4f} dB", "the authors' code", "0.05 dB", miss <= 0.05)
    print(f"{name}: ffpn_paper {solver.summary() | solver.diagnosis()}")
    theirs, ours = scores(u, test), scores(load(name).solver(test.problem), test)
    gain = ours[0] - theirs[0]
    show(
        f"{name}: PSNR",
        f"{ours[0]:.2f}",
        f"ffpn_paper {theirs[0]:.2f}",
        f"{gain:+.2f}, target +{GAINS[name]}",
        gain >= GAINS[name],
    )
    show(f"{name}: SSIM", f"{ours[1]:.3f}", f"ffpn_paper {theirs[1]:.3f}", "no lower", ours[1] >= theirs[1])


def baselines(name: str) -> None:
    test, val = reference(name)[0], validation(name)[:8]
    solvers = {
        "fbp": FBP(),
        "fbp_tuned": FBP(cutoff=None),
        "tvs": TVSuperiorisation(depth=20),
        "tvm": TVMinimisation(depth=250),
        "tv": TV(depth=300),
        "unrolled": authors(name, unrolled=True),
    }
    for label, solver in solvers.items():
        solver.tune(val.problem, val.truth)
        print("{}: {} PSNR {:.2f}, SSIM {:.3f}".format(name, label, *scores(solver(test.problem), test)))


def convergence(name: str) -> None:
    test = reference(name)[0]
    for model in [name, *["ellipses_lipschitz"] * (name == "ellipses")]:
        solver = load(model).solver
        steps = list(solver.iterates(test.problem))
        print(
            "{}: PSNR {:.2f}, SSIM {:.3f}".format(model, *scores(steps[-1], test)),
            f"{len(steps)} steps,",
            solver.summary() | solver.diagnosis(),
        )
        solver.depth, solver.tol = 500, 1e-5
        print(f"{model}: 1e-5 after {sum(1 for _ in solver.iterates(test.problem))} steps at most")
        solver.tol = 0.0
        before, final = deque(solver.iterates(test.problem), 2)
        move = float(((final - before).norm(dim=(1, 2)) / final.norm(dim=(1, 2))).max())
        drift = float((psnr(final, test.truth) - psnr(steps[-1], test.truth)).abs().max())
        show(f"{model}: largest move at step 500", f"{move:.0e}", "", "1e-5", move < 1e-5)
        show(f"{model}: largest drift to step 500", f"{drift:.4f} dB", "", "0.05 dB", drift <= 0.05)


def robustness(name: str) -> None:
    test, val, ours = reference(name)[0], validation(name)[:8], load(name).solver
    for views, noise in SCANS:
        radon, rng, tv = Radon.standard(128, views), np.random.default_rng(0), TV(depth=300)
        tv.tune(simulate(radon, val.truth, noise, rng), val.truth)
        problem = simulate(radon, test.truth, noise, rng)
        score, peer = scores(ours(problem), test)[0], scores(tv(problem), test)[0]
        result = f"{score:.2f}, {ours.converged.float().mean():.0%} converged"
        show(f"{name}: {views} views, {noise:.1%} noise", result, f"tv {peer:.2f}", "no lower", score >= peer)


PARTS = {part.__name__: part for part in (speed, published, baselines, convergence, robustness)}
with torch.no_grad():
    for part in sys.argv[1:] or PARTS:
        for images in GAINS:
            PARTS[part](images)
