"""The model `general` and `solver=auto` on what they were not trained on. Arguments name parts to run."""

import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import unseen
from beamline import psnr, scanned, scanner, timed, tuned_svmbir
from ct_reference import ROOT, reference
from timing import show, show_ratio

from proxlab import load, reconstruct
from proxlab.apps.reconstruct.method import Choice
from proxlab.problems.tomography import Tomography
from proxlab.solvers.imaging.tv import TV

SCANS = (256, 60), (512, 90)
"""Sizes and views."""
METHODS = {"tv": {"solver": "tv"}, "general": {"model": "general"}, "auto": {}}
WALNUT = {"angles": "0:357", "source_distance": 110, "detector_distance": 300, "bin_size": 0.35}
MEASURED = {
    "tooth": ("tooth/tooth.h5", {}, 6),
    "dendrite": ("dendrite/RealDataDend.mat", {}, 6),
    "savu": ("savu_tiffs", {}, 6),
    "walnut": ("walnut/walnut_sinogram.png", WALNUT, 4),
}
INSERTS, INSERT_RADIUS, INSERT_CONTRASTS = 12, 3.0, (0.03, 0.1, 0.3)
"""The radius is in pixels, and a contrast is a share of soft tissue's value."""


def compared(picture: np.ndarray, size: int, views: int) -> dict[str, tuple[float, float]]:
    """Each method's seconds and PSNR."""
    x, truth = scanned(picture, size, views, finer=2)
    results = {name: timed(partial(reconstruct, x, **keys)) for name, keys in METHODS.items()}
    return {name: (seconds, psnr(result.image, truth)) for name, (seconds, result) in results.items()}


def anatomy() -> None:
    slices = unseen.anatomy(4)
    reconstruct(scanned(slices[0], 256, 60, finer=1)[0])  # imports and compiled kernels are not timed
    for size, views in SCANS:
        rows = [
            compared(each, size, views) | {"svmbir": tuned_svmbir(*scanned(each, size, views, finer=2))}
            for each in slices
        ]
        seconds, score = ({name: np.mean([row[name][k] for row in rows]) for name in rows[0]} for k in (0, 1))
        case = f"anatomy, {size}², {views} views"
        for peer, target in ("tv", 2.5), ("svmbir", 3):
            lead = score["auto"] - score[peer]
            ours = f"{score['auto']:.2f} dB"
            show(
                f"{case}, auto",
                ours,
                f"{peer} {score[peer]:.2f}",
                f"{lead:+.2f}, target {target}",
                lead >= target,
            )
        show_ratio(f"{case}, general, s", seconds["general"], "svmbir", seconds["svmbir"], 2)
        print(f"general: {score['general']:.2f} dB; auto: {seconds['auto']:.2f} s; tv: {seconds['tv']:.2f} s")


def families() -> None:
    for name, draw in unseen.FAMILIES.items():
        for size, views in (256, 45), (512, 90):
            score = {method: result[1] for method, result in compared(draw(), size, views).items()}
            ours, lead = f"{score['auto']:.2f} ({score['general']:.2f})", score["auto"] - score["tv"]
            case = f"{name}, {size}², auto (general)"
            show(case, ours, f"tv {score['tv']:.2f}", f"{lead:+.2f}, at least -0.3", lead >= -0.3)


def specialists() -> None:
    for name in "chest", "ellipses":
        test = reference(name)[0]
        ours, theirs = (
            test.problem.psnr(load(m)(test.problem.x), test.truth).mean() for m in ("general", name)
        )
        show(
            f"{name}'s test images", f"{ours:.2f}", f"{name} {theirs:.2f}", "within 0.3", ours > theirs - 0.3
        )


def lodopab() -> None:
    pair = np.load(ROOT / "data/ct/lodopab_pair/sample.npz")
    solve = partial(reconstruct, pair["observation"], detector="diagonal", pixel_size=0.26 / 362)
    score = {
        name: -10 * np.log10(np.mean((solve(**keys).image - pair["ground_truth"]) ** 2))
        for name, keys in (METHODS | {"fbp": {"solver": "fbp"}}).items()
    }
    peers, lead = f"fbp {score['fbp']:.2f}, tv {score['tv']:.2f}", score["general"] - score["fbp"]
    show(
        "lodopab_pair, general (auto)",
        f"{score['general']:.2f} ({score['auto']:.2f})",
        peers,
        "fbp + 2",
        lead >= 2,
    )


def measured() -> None:
    """Images from a few of the views predict the others. All views set the geometry and the corrections."""
    for name, (file, keys, stride) in MEASURED.items():
        scan, negative, is_wider = corrected(ROOT / "data/ct" / file, keys)
        known = torch.arange(scan.operator.views) % stride == 0
        few, others = scan.from_views(known), scan.from_views(~known)
        general = Choice("ffpn", load("general").solver).for_scan(few, negative, is_wider, progress=False)
        solvers = general.solver, TV(depth=300, tol=2e-4, negative=negative)
        ours, theirs = (
            (others.operator(solve(few)) - others.x).norm() / others.x.norm() for solve in solvers
        )
        show(f"{name}, 1 view in {stride}: error", f"{ours:.4f}", f"tv {theirs:.4f}", "lower", ours < theirs)


def corrected(path: Path, keys: dict) -> tuple[Tomography, bool, bool]:
    """The problem that the program poses for a scan's first probe, and its `negative` and `is_wider`."""
    with patch.object(Choice, "for_scan", side_effect=StopIteration) as asked, suppress(StopIteration):
        reconstruct(path, **keys)
    probe, negative, is_wider, _ = asked.call_args.args
    return probe[:1], bool(negative), is_wider


def inserts() -> None:
    """The share of a faint disc's contrast that comes through, from two scans with the same noise."""
    rng, (size, views) = np.random.default_rng(0), SCANS[0]
    kept: dict[tuple[str, float], list[float]] = {}
    for picture in unseen.anatomy(3):
        x, truth = scanned(picture, size, views, finer=2)
        tissue = np.median(truth[truth > 0.3 * truth.max()])
        places = rng.permutation(np.argwhere(np.abs(truth / tissue - 1) < 0.05))[:INSERTS]
        apart = np.linalg.norm(np.indices(truth.shape).T[:, :, None] - places, axis=-1).T
        discs = (apart.min(0) <= INSERT_RADIUS).astype(np.float32)
        shadow = scanner(size, views).by_strips(torch.from_numpy(discs)[None])[0].numpy()
        for name, keys in {
            "fbp": {"solver": "fbp"},
            "tv": METHODS["tv"],
            "general": METHODS["general"],
        }.items():
            solve = partial(reconstruct, center=(size - 1) / 2, corrections=False, **keys)
            plain = solve(x)
            for contrast in INSERT_CONTRASTS:
                marked = solve(x + contrast * tissue * shadow, weight=plain.summary["weight"])
                change = (marked.image - plain.image)[discs > 0].mean()
                kept.setdefault((name, contrast), []).append(change / (contrast * tissue))
    for (name, contrast), shares in kept.items():
        print(f"inserts of {contrast:.0%}, {name}: {np.mean(shares):.0%} of the contrast survives")


def adapted() -> None:
    for name, picture in {
        "anatomy": unseen.anatomy(1)[0],
        "star": unseen.star(),
        "text": unseen.text(),
    }.items():
        x, truth = scanned(picture, *SCANS[0], finer=2)
        before = psnr(reconstruct(x, model="general").image, truth)
        seconds, result = timed(partial(reconstruct, x, adapt=True))
        gain = psnr(result.image, truth) - before
        print(
            f"adapt=true, {name}: {gain:+.2f} dB in {seconds:.0f} s; {result.summary['adaptation']}",
            flush=True,
        )


PARTS = anatomy, families, specialists, measured, lodopab, inserts, adapted

if __name__ == "__main__":
    for part in PARTS:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
